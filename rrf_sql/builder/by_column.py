"""Plain RRF over known lists. One GROUP BY does the vote and the sum, as a list's best rank has its largest term."""

from collections.abc import Sequence

from rrf_sql.builder import stages
from rrf_sql.builder.exact import exact_parts, exact_total
from rrf_sql.builder.guards import TWO_WEIGHTS, Rule, guard, row_rules
from rrf_sql.builder.pipeline import Pipeline
from rrf_sql.builder.plan import Plan
from rrf_sql.builder.text import Sql, number

MOST_LISTS = 4


def applies(plan: Plan, lists: int) -> bool:
    return plan.method == "rrf" and not (plan.is_scaled or plan.reads_whole_lists) and 0 < lists <= MOST_LISTS


def every_term(rows: Pipeline, plan: Plan, name: Sql = "terms") -> tuple[Pipeline, bool]:
    """Each row with its term, and whether some may be 0. Guarded rows that do not count stay, so that they are checked."""
    condition = stages.counts(rows, plan)
    if not plan.guarded:
        rows, condition = stages.cut(rows, plan), ""
    term = stages.term(plan, stages.weight_of(rows, plan), "CAST(t.list_rank AS DOUBLE)", "")
    term = f"CASE WHEN {condition} THEN {term} ELSE 0 END" if condition else term
    return rows.then(name, "SELECT {carried}, {term} AS term FROM {source} AS t", rows.adding("term"), term=term), bool(
        condition
    )


def summed(rows: Pipeline, plan: Plan, lists: Sequence[Sql]) -> Pipeline:
    """From the input to each document's score."""
    rows = stages.passed(rows, plan)
    terms, has_zeros = every_term(rows, plan)

    def column(n: int, name: Sql) -> Sql:
        own, weight = (
            f"CASE WHEN t.list_id = {name} THEN t.term ELSE 0 END",
            f"(CASE WHEN t.list_id = {name} THEN t.weight END)",
        )
        best = f"MAX({guard(own, row_rules(rows, plan) if plan.guarded and n == 1 else [])})"
        repeats = [Rule(f"MIN{weight} < MAX{weight}", TWO_WEIGHTS, ": ", "t.doc_id")] * plan.row_weights
        return f"{guard(best, repeats)} AS term_{number(n)}"

    best = ", ".join(column(n, name) for n, name in enumerate(lists, 1))
    votes = terms.then("by_list", "SELECT {keys}t.doc_id, {best} FROM {source} AS t GROUP BY {keys}t.doc_id", best=best)
    names: list[Sql] = [f"t.term_{number(n + 1)}" for n in range(len(lists))]
    parts = votes.then(
        "parts",
        "SELECT {keys}t.doc_id, {high} AS high, {low} AS low FROM {source} AS t {where}",
        high=" + ".join(exact_parts(name)[0] for name in names),
        low=" + ".join(exact_parts(name)[1] for name in names),
        where=f"WHERE {' + '.join(names)} > 0" if has_zeros else "",
    )
    template = "SELECT {keys}t.doc_id, {total} AS fused_score FROM {source} AS t"
    return parts.then("totals", template, ("doc_id", "fused_score"), total=exact_total("t.high", "t.low"))

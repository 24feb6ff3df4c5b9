"""Plain RRF over known lists. One GROUP BY does the vote and the sum, as a list's best rank has its largest term."""

from collections.abc import Sequence
from dataclasses import replace

from rrf_sql.builder import stages
from rrf_sql.builder.exact import exact_parts, exact_total
from rrf_sql.builder.guards import TWO_WEIGHTS, Rule, guard, row_rules
from rrf_sql.builder.pipeline import Pipeline
from rrf_sql.builder.plan import Plan
from rrf_sql.builder.text import Sql, number, verbatim

MOST_LISTS = 4


def applies(plan: Plan, lists: int) -> bool:
    return plan.method == "rrf" and not (plan.is_scaled or plan.reads_whole_lists) and 0 < lists <= MOST_LISTS


def every_term(rows: Pipeline, plan: Plan) -> Pipeline:
    """Each row with its term. Guarded rows that do not count stay, with a term of 0, so that they are checked."""
    condition = stages.counts(rows, plan)
    if not plan.guarded:
        rows, condition = stages.cut(rows, plan), ""
    term = stages.term(plan, stages.weight_of(rows, plan), "CAST(t.list_rank AS DOUBLE)", "")
    term = f"CASE WHEN {condition} THEN {term} ELSE 0 END" if condition else term
    return rows.then("terms", "SELECT {carried}, {term} AS term FROM {source} AS t", rows.adding("term"), term=term)


def has_zeros(rows: Pipeline, plan: Plan) -> bool:
    """Whether `every_term` may give 0."""
    return plan.guarded and bool(stages.counts(rows, plan))


def own_term(name: Sql) -> Sql:
    return f"CASE WHEN t.list_id = {name} THEN t.term ELSE 0 END"


def each_list(rows: Pipeline, with_depth: bool = False, where: Sql = "") -> Pipeline:
    weights = ", MIN(t.weight) AS lightest, MAX(t.weight) AS weight" if "weight" in rows.columns else ""
    return rows.then(
        "lists",
        "SELECT {keys}t.list_id{weights}{depth} FROM {source} AS t {where} GROUP BY {keys}t.list_id",
        weights=weights,
        where=where,
        depth=", MAX(t.list_rank) AS list_rank" if with_depth else "",
    )


def find_clash(rows: Pipeline, plan: Plan, lists: Pipeline) -> tuple[Pipeline, Plan]:
    """Checks for a document with two weights by a scan for `each_list`, in place of two more aggregates for each list."""
    clash = rows.then(
        "clash",
        """SELECT MIN(CAST(t.doc_id AS TEXT)) AS doc_id FROM (
             SELECT t.doc_id FROM {source} AS t WHERE {varies}
             GROUP BY {keys}t.list_id, t.doc_id HAVING MIN(t.weight) < MAX(t.weight)) AS t""",
        varies=verbatim(f"EXISTS (SELECT 1 FROM {lists.source} WHERE lightest < weight)"),
        lists=lists,
    )
    found = verbatim(f"(SELECT doc_id FROM {clash.source})")
    return replace(rows, stages=clash.stages), replace(plan, row_weights=False, clash=found)


def terms_to_check(rows: Pipeline, plan: Plan) -> tuple[Pipeline, Plan]:
    """`every_term`, with `find_clash` where its scan is cheap."""
    terms = every_term(rows, plan)
    if not (plan.row_weights and plan.rereads_cheaply and rows.keys) or plan.in_view:
        return terms, plan
    terms = replace(terms, unstored=(f"{terms.prefix}input", terms.source))
    return find_clash(terms, plan, each_list(terms))


def add_up(terms: Pipeline, plan: Plan, lists: Sequence[Sql], drops_zeros: bool = False) -> Pipeline:
    """From each row's term to each document's score."""

    def column(n: int, name: Sql) -> Sql:
        best = f"MAX({guard(own_term(name), row_rules(terms, plan) if plan.guarded and n == 1 else [])})"
        weight = f"(CASE WHEN t.list_id = {name} THEN t.weight END)"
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
        where=f"WHERE {' + '.join(names)} > 0" if drops_zeros else "",
    )
    template = "SELECT {keys}t.doc_id, {total} AS fused_score FROM {source} AS t"
    return parts.then("totals", template, ("doc_id", "fused_score"), total=exact_total("t.high", "t.low"))


def summed(rows: Pipeline, plan: Plan, lists: Sequence[Sql]) -> Pipeline:
    """From the input to each document's score."""
    rows = stages.passed(rows, plan)
    terms, plan = terms_to_check(rows, plan)
    return add_up(terms, plan, lists, has_zeros(rows, plan))

"""DuckDB's emitted plans for RRF with a small top. They pay for many queries, and lengthen the SQL."""

from collections.abc import Sequence
from dataclasses import replace

from rrf_sql.builder import by_column, heads, stages
from rrf_sql.builder.exact import exact_sum
from rrf_sql.builder.guards import TWO_WEIGHTS, Rule, guard, row_rules
from rrf_sql.builder.pipeline import Pipeline
from rrf_sql.builder.plan import Plan
from rrf_sql.builder.text import Sql
from rrf_sql.definition.fusion import FusionSpec

LARGEST = 100


def ranked(rows: Pipeline, plan: Plan, fusion: FusionSpec, lists: Sequence[Sql], known: int) -> Pipeline:
    """From the input to the top. `known` counts the lists, or is 0. `lists` names them if `by_column` applies."""
    rows = stages.passed(rows, plan)
    terms, zeros = by_column.every_term(rows, plan), by_column.has_zeros(rows, plan)
    head = None if plan.in_view else heads.head_for(fusion, known or by_column.MOST_LISTS)
    finds_clash = bool(lists) and plan.row_weights and not plan.in_view
    if lists and plan.rereads_cheaply and (head or finds_clash):
        # Here only the bound could be misled by a second scan, and it leaves a view alone.
        terms = replace(terms, unstored=(f"{terms.prefix}input", terms.source))
    elif head or finds_clash or not lists:
        terms = _from_one_reading(terms, plan)
    spans = None
    if finds_clash:
        spans = by_column.each_list(terms, with_depth=bool(head))
        terms, plan = by_column.find_clash(terms, plan, spans)
    kept = terms
    if head:
        kept, plan = heads.contenders(terms, plan, lists, head, spans), replace(plan, guarded=False)
    sums = by_column.add_up(kept, plan, lists, zeros) if lists else _at_once(terms, kept, plan, zeros)
    return stages.order_in_lists(sums, plan, fusion.top, LARGEST)


def _from_one_reading(terms: Pipeline, plan: Plan) -> Pipeline:
    """Several stages decide the result from these rows, and a view could give each of them other rows."""
    if plan.unranked or plan.keep:
        return replace(terms, stored=(terms.source,))
    # The input is narrower than the terms, so it is the quicker to store.
    return replace(terms, stored=(f"{terms.prefix}input",), unstored=(terms.source,))


def _at_once(terms: Pipeline, kept: Pipeline, plan: Plan, has_zeros: bool) -> Pipeline:
    """One GROUP BY sums the `kept` terms. Only a document that some list repeats needs a vote first."""
    bits = terms.then(
        "bits",
        """SELECT t.list_id, CAST(1 AS UBIGINT) << CAST(ROW_NUMBER() OVER () % 63 AS UBIGINT) AS list_bit
           FROM {source} AS t GROUP BY t.list_id""",
    )
    if plan.guarded:
        kept = stages.checked(kept, row_rules(kept, plan), "term")
    quick = kept.then(
        "at_once",
        """SELECT {keys}t.doc_id, {total} AS fused_score, COUNT(*) > BIT_COUNT(BIT_OR(b.list_bit)) AS is_repeated
           FROM {source} AS t LEFT JOIN {bits} AS b ON b.list_id = t.list_id GROUP BY {keys}t.doc_id""",
        total=exact_sum("t.term"),
        bits=bits,
    )
    votes = terms.then(
        "repeated",
        """SELECT {keys}t.doc_id, {best} AS term FROM {source} AS t
           SEMI JOIN {quick} AS q ON {same} AND q.is_repeated
           GROUP BY {keys}t.doc_id, t.list_id""",
        ("doc_id", "term"),
        best=guard("MAX(t.term)", [Rule("MIN(t.weight) < MAX(t.weight)", TWO_WEIGHTS)] * plan.row_weights),
        quick=quick,
        same=terms.matching("q", "doc_id"),
    )
    return stages.add_up(votes, plan).then(
        "scores",
        """SELECT {carried} FROM {source} AS t {where} UNION ALL
           SELECT {carried} FROM {quick} AS t WHERE NOT t.is_repeated {also}""",
        where="WHERE t.fused_score > 0" if has_zeros else "",
        also="AND t.fused_score > 0" if has_zeros else "",
        quick=quick,
    )

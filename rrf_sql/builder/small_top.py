"""DuckDB's emitted plans for RRF with a small top. They pay for many queries, and lengthen the SQL."""

from collections.abc import Sequence
from dataclasses import replace

from rrf_sql.builder import by_column, stages
from rrf_sql.builder.exact import exact_sum
from rrf_sql.builder.guards import guard, row_rules
from rrf_sql.builder.pipeline import Pipeline
from rrf_sql.builder.plan import Plan
from rrf_sql.builder.text import Sql, number, verbatim
from rrf_sql.definition.fusion import FusionSpec

LARGEST = 100
LONG = 3
"""Lists must be this many times as long as their heads for the bound to pay."""


def ranked(rows: Pipeline, plan: Plan, fusion: FusionSpec, lists: Sequence[Sql]) -> Pipeline:
    """From the input to the top. `lists` is empty where `by_column` does not apply."""
    if not lists:
        sums = _at_once(by_column.to_reread(stages.passed(rows, plan), plan), plan)
    elif plan.in_view:
        sums = by_column.summed(rows, plan, lists)
    else:
        sums = _bounded(stages.passed(rows, plan), plan, fusion, lists)
    return stages.order_in_lists(sums, plan, fusion.top, LARGEST)


def _bounded(rows: Pipeline, plan: Plan, fusion: FusionSpec, lists: Sequence[Sql]) -> Pipeline:
    """`by_column`, but a query with long lists first drops the documents that cannot reach the top."""
    # With full lists, a document needs a rank up to this one to reach the top.
    head = int(len(lists) * (fusion.k + (fusion.top or 0)) - fusion.k) + 1
    is_long = not (isinstance(fusion.depth, int) and fusion.depth <= LONG * head)
    terms = spans = by_column.every_term(rows, plan)
    zeros = by_column.has_zeros(rows, plan)
    if plan.row_weights:
        spans = by_column.each_list(terms, with_depth=is_long)
        terms, plan = by_column.find_clash(by_column.to_reread(terms, plan), plan, spans)
    if is_long:
        terms, plan = (
            _contenders(by_column.to_reread(terms, plan), plan, spans, lists, head),
            replace(plan, guarded=False),
        )
    return by_column.add_up(terms, plan, lists, zeros)


def _contenders(terms: Pipeline, plan: Plan, spans: Pipeline, lists: Sequence[Sql], head: int) -> Pipeline:
    """Checks every row, and keeps those of the documents that may reach the top.

    `spans` has each list's largest rank and weight among its rows.
    """
    tails = spans.then(
        "tails",
        """SELECT {keys}{gain} AS gain FROM {source} AS t WHERE t.list_rank > {head}
           {by} HAVING MAX(t.list_rank) > {long}""",
        gain=stages.term(plan, f"MAX({stages.weight_of(terms, plan)})", number(head), ""),
        head=head,
        long=LONG * head,
        by=terms.by("GROUP BY"),
    )
    heads = terms.then(
        "heads",
        """SELECT {keys}t.doc_id, {sure} AS sure FROM {source} AS t SEMI JOIN {tails} AS q ON {same}
           WHERE t.list_rank <= {head} GROUP BY {keys}t.doc_id""",
        sure=" + ".join(f"MAX({by_column.own_term(name)})" for name in lists),
        tails=tails,
        same=terms.matching("q"),
        head=head,
    )
    bars = heads.then(
        "bars",
        """SELECT {keys}q.gain, {bar} AS bar FROM {source} AS t JOIN {tails} AS q ON {same}
           GROUP BY {keys}q.gain HAVING bar > {lists} * q.gain""",
        bar=verbatim(f"0.999999 * MAX(t.sure, {plan.top})[{plan.top}]"),
        tails=tails,
        same=terms.matching("q"),
        lists=len(lists),
    )
    finalists = heads.then(
        "finalists",
        "SELECT {keys}t.doc_id FROM {source} AS t JOIN {bars} AS q ON {same} WHERE t.sure{others} >= q.bar",
        bars=bars,
        same=terms.matching("q"),
        others=" + q.gain" * (len(lists) - 1) if len(lists) < 3 else f" + {number(len(lists) - 1)} * q.gain",
    )

    def among(stage: Pipeline, *columns: Sql) -> Sql:
        names = (*terms.keys, *columns)
        return f"({', '.join(f't.{name}' for name in names)}) IN (SELECT {', '.join(names)} FROM {stage.source})"

    return replace(terms, stages=finalists.stages).then(
        "contenders",
        "SELECT {carried} FROM {source} AS t WHERE {kept}",
        kept=guard(verbatim(f"{among(finalists, 'doc_id')} OR NOT {among(bars)}"), row_rules(terms, plan)),
    )


def _at_once(rows: Pipeline, plan: Plan) -> Pipeline:
    """One GROUP BY checks and sums every row. Only a document that some list repeats goes through the usual stages."""
    terms, has_zeros = by_column.every_term(rows, plan, "row_terms"), by_column.has_zeros(rows, plan)
    bits = rows.then(
        "bits",
        """SELECT t.list_id, CAST(1 AS UBIGINT) << CAST(ROW_NUMBER() OVER () % 63 AS UBIGINT) AS list_bit
           FROM {source} AS t GROUP BY t.list_id""",
    )
    quick = terms.then(
        "at_once",
        """SELECT {keys}t.doc_id, {total} AS fused_score, COUNT(*) > BIT_COUNT(BIT_OR(t.list_bit)) AS is_repeated
           FROM (SELECT {keys}t.doc_id, b.list_bit, {term} AS term
                 FROM {source} AS t LEFT JOIN {bits} AS b ON b.list_id = t.list_id) AS t
           GROUP BY {keys}t.doc_id""",
        ("doc_id", "fused_score"),
        total=exact_sum("t.term"),
        term=guard("t.term", row_rules(rows, plan)),
        bits=bits,
    )
    leaders = quick.then(
        "leaders",
        """SELECT {keys}MAX({entry}, {top}) FILTER (WHERE NOT t.is_repeated {counted}) AS best,
             ARRAY_AGG(t.doc_id) FILTER (WHERE t.is_repeated) AS repeated FROM {source} AS t {by}""",
        entry=stages.entry(quick, plan),
        top=plan.top or "",
        counted="AND t.fused_score > 0" if has_zeros else "",
        by=rows.by("GROUP BY"),
    )
    repeated = rows.then(
        "repeated",
        """SELECT {carried} FROM {source} AS t
           SEMI JOIN (SELECT {keys}UNNEST(t.repeated) AS doc_id FROM {leaders} AS t) AS q ON {same}""",
        leaders=leaders,
        same=rows.matching("q", "doc_id"),
    )
    return stages.scored(repeated, replace(plan, guarded=False)).then(
        "scores",
        """SELECT {carried} FROM {source} AS t UNION ALL
           SELECT {keys}e.doc_id, e.fused_score FROM (SELECT {keys}UNNEST(t.best) AS e FROM {leaders} AS t) AS t""",
        leaders=leaders,
    )

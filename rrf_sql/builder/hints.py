"""Stages that change no result, and make one engine's plan faster."""

from collections.abc import Sequence
from dataclasses import replace

from rrf_sql.builder import by_column, stages
from rrf_sql.builder.dialects import Dialect
from rrf_sql.builder.exact import exact_sum
from rrf_sql.builder.guards import guard, row_rules
from rrf_sql.builder.pipeline import Pipeline
from rrf_sql.builder.plan import Plan
from rrf_sql.builder.text import Sql, literal, verbatim
from rrf_sql.definition.fusion import FusionSpec

SMALL_TOP = 100
BEST = """SELECT {keys}, UNNEST(best, max_depth := 2), GENERATE_SUBSCRIPTS(best, 1) AS fused_rank
  FROM (
    SELECT {keys}, MAX({{fused_score: fused_score, bytes: {bytes}, doc_id: doc_id}}, {top}) AS best
    FROM {source} GROUP BY {keys}
  )"""


def _hint(rows: Pipeline, name: Sql, fragment: Sql | None, **slots: Sql | int) -> Pipeline:
    if not (fragment and rows.keys):
        return rows
    select = fragment.format(keys=", ".join(rows.keys), source=rows.source, **slots)
    return rows.then(name, "SELECT {rest}", rest=verbatim(select.removeprefix("SELECT ")))


def by_query(rows: Pipeline, dialect: Dialect) -> Pipeline:
    return _hint(rows, "by_query", dialect.by_query)


def is_quick(rows: Pipeline, plan: Plan, dialect: Dialect, fusion: FusionSpec) -> bool:
    """Whether DuckDB's plans for RRF apply. They pay for many queries and a small top, and lengthen the SQL."""
    return (
        dialect.has_quick_top and bool(rows.keys) and 0 < (fusion.top or 0) <= SMALL_TOP and by_column.applies(plan, 1)
    )


def _mark_clashes(rows: Pipeline) -> Pipeline:
    """Finds a document with two weights, at almost no cost while each list has one weight."""
    varied = rows.then(
        "varied",
        "SELECT {keys}t.list_id FROM {source} AS t GROUP BY {keys}t.list_id HAVING MIN(t.weight) < MAX(t.weight)",
    )
    return rows.then(
        "compared",
        """SELECT {carried}, c.clashes, c.clash FROM {source} AS t CROSS JOIN (
             SELECT COUNT(*) AS clashes, MIN(t.doc_id) AS clash FROM (
               SELECT t.doc_id FROM {source} AS t SEMI JOIN {varied} AS v ON {same}
               GROUP BY {keys}t.list_id, t.doc_id HAVING MIN(t.weight) < MAX(t.weight)) AS t) AS c""",
        rows.adding("clashes", "clash"),
        varied=varied,
        same=rows.matching("v", "list_id"),
    )


def _summed_at_once(rows: Pipeline, plan: Plan) -> Pipeline:
    """One GROUP BY checks and sums every row. Only a document that some list repeats goes through the usual stages."""
    rows = stages.passed(rows, plan)
    terms, has_zeros = by_column.every_term(rows, plan, "row_terms")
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
        total=exact_sum("t.term"),
        term=guard("t.term", row_rules(rows, plan)),
        bits=bits,
    )
    repeated = rows.then(
        "repeated",
        "SELECT {carried} FROM {source} AS t SEMI JOIN (FROM {quick} WHERE is_repeated) AS q ON {same}",
        quick=quick,
        same=rows.matching("q", "doc_id"),
    )
    plan = replace(plan, guarded=False)
    return stages.scored(repeated, plan).then(
        "scores",
        """SELECT {carried} FROM {source} AS t
           UNION ALL SELECT {carried} FROM {quick} AS t WHERE NOT t.is_repeated {counted}""",
        quick=quick,
        counted="AND t.fused_score > 0" if has_zeros else "",
    )


def ranked(
    rows: Pipeline, plan: Plan, dialect: Dialect, fusion: FusionSpec, names: Sequence[str], ordered: bool
) -> Pipeline:
    """From the input to the ranking, with the dialect's hints. `names` are the lists, where they are known."""
    top, quick = fusion.top, is_quick(rows, plan, dialect, fusion)
    if dialect.by_column and by_column.applies(plan, len(names)):
        if quick and plan.row_weights:
            rows, plan = _mark_clashes(rows), replace(plan, row_weights=False)
        sums = by_column.summed(rows, plan, [literal(name) for name in names])
    else:
        sums = (_summed_at_once if quick else stages.summed)(rows, plan)
    if quick:
        bytes_ = (dialect.bytewise or "NULL").format("doc_id")
        ranking = _hint(replace(sums, columns=sums.adding("fused_rank")), "best", BEST, bytes=bytes_, top=top or 0)
    elif dialect.ranking and sums.keys:
        ranking = _hint(
            replace(sums, columns=sums.adding("fused_rank")),
            "ranking",
            dialect.ranking,
            arrays=", ".join(f"groupArray({name}) AS all_{name}" for name in sums.columns),
            picked=", ".join(f"arrayMap(i -> all_{name}[i], best) AS best_{name}" for name in sums.columns),
            entry=", ".join(f"best_{name} AS {name}" for name in sums.columns),
            bytewise=(dialect.bytewise or "NULL").format("id"),
            top=top or "count()",
        )
    else:
        ranking = stages.order(sums, plan)
    return _hint(ranking, "top", dialect.before_sort, top=f" {plan.within_top}".rstrip()) if ordered else ranking

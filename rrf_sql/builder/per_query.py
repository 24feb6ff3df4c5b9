"""Postgres fuses each query by itself. Its hash tables and sorts then fit in memory, where one for all rows would spill."""

from collections.abc import Sequence
from dataclasses import replace

from rrf_sql.builder import by_column, stages
from rrf_sql.builder.guards import Rule, guard, row_rules
from rrf_sql.builder.pipeline import Pipeline
from rrf_sql.builder.plan import Plan
from rrf_sql.builder.text import Sql

# UNNEST would flatten such ids, and so part them from their ranks.
NESTED = Rule("ARRAY_NDIMS(t.doc_id) > 1", "a doc_id is an array", ": ", "f.doc_id")


def applies(rows: Pipeline, plan: Plan) -> bool:
    """An array forgets the length of a varchar, and CREATE OR REPLACE VIEW would refuse that change of type."""
    return bool(rows.keys) and not (plan.chunk_map or plan.document or plan.in_view)


def ranked(rows: Pipeline, plan: Plan, lists: Sequence[Sql], limit: int | None) -> Pipeline:
    """From the input to the ranking, cut at `limit`. `lists` is empty if `by_column` is out."""
    rows = stages.passed(rows, plan)
    zeros = by_column.has_zeros(rows, plan)
    if lists:
        rows, plan = by_column.terms_to_check(rows, plan)
    value: Sql = "term" if lists else stages.value_of(plan)
    needed = {"list_id": True, "doc_id": True, "list_score": plan.uses_scores, "weight": plan.row_weights or not lists}
    columns: list[Sql] = [name for name in rows.columns if name == value or needed.get(name)]
    rows = stages.checked(rows, row_rules(rows, plan), value)
    # The planner expects ten rows from UNNEST, so it would plan a join badly.
    plan = replace(plan, guarded=False, in_windows=True)
    packed = rows.then(
        "packed",
        "SELECT {keys}{arrays} FROM {source} AS t {by}",
        arrays=", ".join(f"ARRAY_AGG(t.{name}) AS {name}" for name in columns),
        by=rows.by("GROUP BY"),
    )
    unpacked = Pipeline((), tuple(columns), "", prefix=rows.prefix).then(
        "unpacked", "SELECT {items}", items=", ".join(f"UNNEST(t.{name}) AS {name}" for name in columns)
    )
    sums = by_column.add_up(unpacked, plan, lists, zeros) if lists else stages.scored(unpacked, plan)
    if limit:
        template = "SELECT {carried} FROM {source} AS t ORDER BY t.fused_score DESC, {ties} LIMIT {limit}"
        sums = sums.then("first", template, ties=plan.descending("t.doc_id"), limit=limit)
    return packed.then(
        "fused",
        "SELECT {keys}f.doc_id, {score} AS fused_score, f.fused_rank FROM {source} AS t CROSS JOIN LATERAL ({one}) AS f",
        ("doc_id", "fused_score", "fused_rank"),
        score=guard("f.fused_score", [NESTED]),
        one=stages.order(sums, plan).select("SELECT {carried} FROM {source} AS t"),
    )

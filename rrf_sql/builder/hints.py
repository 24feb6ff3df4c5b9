"""Chooses the plan of an emitted fusion. Each gives the result of the plain stages, and is faster on some engine."""

from collections.abc import Sequence
from dataclasses import replace

from rrf_sql.builder import by_column, per_query, small_top, stages
from rrf_sql.builder.dialects import Dialect
from rrf_sql.builder.pipeline import Pipeline
from rrf_sql.builder.plan import Plan
from rrf_sql.builder.text import Sql, literal, verbatim
from rrf_sql.definition.fusion import FusionSpec


def _hint(rows: Pipeline, name: Sql, fragment: Sql, **slots: Sql | int) -> Pipeline:
    select = fragment.format(keys=", ".join(rows.keys), source=rows.source, **slots)
    return rows.then(name, "SELECT {rest}", rest=verbatim(select.removeprefix("SELECT ")))


def gathered(rows: Pipeline, plan: Plan, dialect: Dialect) -> Pipeline:
    """The input, made ready for the plain stages."""
    if dialect.inlines:
        return stages.mark_distances(rows, plan, in_window=True)
    return _hint(rows, "by_query", dialect.by_query) if dialect.by_query and rows.keys else rows


def ranked(
    rows: Pipeline, plan: Plan, dialect: Dialect, fusion: FusionSpec, names: Sequence[str]
) -> tuple[Pipeline, Plan]:
    """From the input to the ranking. `names` are the lists, where known. A top that is applied here leaves the plan."""
    lists: list[Sql] = [literal(name) for name in names] if by_column.applies(plan, len(names)) else []
    limit = fusion.top if rows.keys and 0 < (fusion.top or 0) <= small_top.LARGEST else None
    if dialect.fuses_apart and (plan.top or lists) and per_query.applies(rows, plan):
        return per_query.ranked(rows, plan, lists, limit), replace(plan, top=None) if limit else plan
    if dialect.has_small_top and limit and by_column.applies(plan, 1):
        return small_top.ranked(rows, plan, fusion, lists, len(names)), replace(plan, top=None)

    rows = gathered(rows, plan, dialect)
    sums = by_column.summed(rows, plan, lists) if lists else stages.summed(rows, plan)
    if not (dialect.ranking and sums.keys):
        return stages.order(sums, plan), plan
    ranking = _hint(
        replace(sums, columns=sums.adding("fused_rank")),
        "ranking",
        dialect.ranking,
        arrays=", ".join(f"groupArray({name}) AS all_{name}" for name in sums.columns),
        picked=", ".join(f"arrayMap(i -> all_{name}[i], best) AS best_{name}" for name in sums.columns),
        entry=", ".join(f"best_{name} AS {name}" for name in sums.columns),
        bytewise=(dialect.bytewise or "NULL").format("id"),
        top=plan.top or "count()",
    )
    return ranking, replace(plan, top=None)


def before_sort(ranking: Pipeline, plan: Plan, dialect: Dialect) -> tuple[Pipeline, Plan]:
    if not (dialect.before_sort and ranking.keys):
        return ranking, plan
    return _hint(ranking, "top", dialect.before_sort, top=f" {plan.within_top}".rstrip()), replace(plan, top=None)

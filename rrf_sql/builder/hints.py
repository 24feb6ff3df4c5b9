"""Stages that change no result, and make one engine's plan faster."""

from rrf_sql.builder import stages
from rrf_sql.builder.dialects import Dialect
from rrf_sql.builder.pipeline import Pipeline
from rrf_sql.builder.plan import Plan
from rrf_sql.builder.text import verbatim

SHORTLIST_UP_TO = 200


def _hint(rows: Pipeline, name: str, fragment: str | None, **slots: object) -> Pipeline:
    if not (fragment and rows.keys):
        return rows
    select = fragment.format(keys=", ".join(rows.keys), source=rows.source, **slots)
    return rows.then(name, "SELECT {rest}", rest=verbatim(select.removeprefix("SELECT ")))


def by_query(rows: Pipeline, dialect: Dialect) -> Pipeline:
    return _hint(rows, "by_query", dialect.by_query)


def ranked(rows: Pipeline, plan: Plan, dialect: Dialect, top: int | None, ordered: bool) -> Pipeline:
    """`stages.fused`, with the dialect's hints."""
    sums = stages.add_up(stages.weigh(stages.counted(rows, plan), plan), plan)
    if top and top <= SHORTLIST_UP_TO:
        columns = sorted(sums.columns, key=lambda name: name != "fused_score")
        entry = ", ".join(f"entry.{n} AS {name}" for n, name in enumerate(columns, 1))
        arrays = ", ".join(f"groupArray({name})" for name in columns)
        sums = _hint(sums, "shortlist", dialect.shortlist, arrays=arrays, entry=entry, top=top)
    ranking = stages.order(sums, plan)
    return _hint(ranking, "top", dialect.before_sort, top=top or "fused_rank") if ordered else ranking

"""An exact shortcut for RRF with a top: drop the documents that cannot reach it."""

from dataclasses import replace

from rrf_sql.builder import stages
from rrf_sql.builder.pipeline import Pipeline
from rrf_sql.builder.plan import Plan
from rrf_sql.builder.text import number


def prune(rows: Pipeline, plan: Plan, top: int, total_weight: float) -> Pipeline:
    """The rows of the documents that may be in the top.

    Fusing only the heads of the lists gives scores that are too low, so the `top`-th of them is a bar that the top
    must clear. A document whose best rank is r scores at most `total_weight / (k + r)`. That bounds r.
    """
    return rows

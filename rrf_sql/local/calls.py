"""`Fusion.run` and `Fusion.explain`."""

from typing import Any

from duckdb import DuckDBPyConnection, DuckDBPyRelation

from rrf_sql.fusion import Fusion
from rrf_sql.local.in_place import shrunk
from rrf_sql.local.job import Job
from rrf_sql.local.small import fuse_small
from rrf_sql.local.workspace import Workspace
from rrf_sql.options import Columns


def run(
    fusion: Fusion, runs: Any, con: DuckDBPyConnection | None, columns: Columns | None, memory_limit: str | None
) -> DuckDBPyRelation:
    if not (columns or memory_limit) and (small := fuse_small(fusion, runs, con)) is not None:
        return small
    if (fewer := shrunk(fusion, runs, con, columns)) is not None:
        runs, columns = fewer, None
    with Workspace(con, memory_limit) as workspace:
        return workspace.result(Job.load(workspace, fusion, runs, columns).fused())


def explain(
    fusion: Fusion,
    runs: Any,
    query: object,
    doc: object,
    con: DuckDBPyConnection | None,
    columns: Columns | None,
    memory_limit: str | None,
) -> DuckDBPyRelation:
    with Workspace(con, memory_limit) as workspace:
        return workspace.result(Job.load(workspace, fusion, runs, columns).explained(query, doc))

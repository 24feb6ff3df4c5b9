"""The emitted SQL beside the bare query, on each engine's default settings."""

from contextlib import contextmanager

import duckdb

from benchmarks.harness import call
from benchmarks.workloads import WORKLOADS
from rrf_sql import Fusion
from tests import engines, postgres_server

BARE = """SELECT * FROM (
  SELECT query_id, doc_id, ROW_NUMBER() OVER (PARTITION BY query_id ORDER BY score DESC, doc_id DESC) AS place, score
  FROM (SELECT query_id, doc_id, SUM({term}) AS score FROM {rows} GROUP BY query_id, doc_id) AS sums
) AS ranked WHERE place <= {top} ORDER BY query_id, place"""
RANGES = """(SELECT *, MIN(rank) OVER one AS low, MAX(rank) OVER one AS high FROM runs
             WINDOW one AS (PARTITION BY query_id, list_id)) AS ranged"""
CASES = {
    "top 10": (10, False, "rrf"),
    "top 10, declared lists": (10, True, "rrf"),
    "top 1000, declared lists": (1000, True, "rrf"),
    "sum of scores, top 10, declared lists": (10, True, "sum"),
}


def bare_query(top, method="rrf"):
    """`sum` reads the rank column as a distance."""
    if method == "rrf":
        return BARE.format(term="weight / (60 + rank)", rows="runs", top=top)
    return BARE.format(term="weight * (high - rank) / (high - low)", rows=RANGES, top=top)


def compare(bench, label, workload, start, cases=tuple(CASES)):
    """`start` is a context manager, which gives an engine with the table `runs`."""
    if not (wanted := [case for case in cases if bench.wants(f"{label}, {case}")]):
        return
    with start(bench.long_table(workload)) as engine:
        for case in wanted:
            top, is_declared, method = CASES[case]
            lists = [f"run{n}" for n in range(WORKLOADS[workload].lists)] if is_declared else None
            columns = "query_id,list_id,doc_id,weight," + ("rank" if method == "rrf" else "distance=rank")
            ours = Fusion(top=top, lists=lists, method=method).sql("runs", engine.dialect, columns=columns)
            # The engine reduces a long result, so that moving rows to Python is not what is timed.
            summary = (
                "{}" if top == 10 else "SELECT COUNT(doc_id), SUM(score), MAX(LENGTH(doc_id)) FROM (\n{}\n) AS fused"
            )
            both, found = [summary.format(sql) for sql in (ours, bare_query(top, method))], {}
            jobs = [call(lambda sql=sql, found=found: found.update({sql: engine.rows(sql)})) for sql in both]
            bench.compare(f"{label}, {case}", jobs[0], {"the bare query": jobs[1]})
            scores = ([row[3 if top == 10 else 1] for row in found[sql]] for sql in both)
            assert all(abs(one - other) <= 1e-9 * one for one, other in zip(*scores, strict=True))


@contextmanager
def in_duckdb(path):
    engine = engines.DuckDB()
    engine.execute(f"SET enable_progress_bar = false; CREATE TABLE runs AS FROM '{path}'")
    with engine.con:
        yield engine


@contextmanager
def in_postgres(path):
    with postgres_server.running() as server:
        engine = engines.Postgres(server)
        engine.execute("CREATE TABLE runs (query_id text, list_id text, doc_id text, rank integer, weight float8)")
        engine.insert("runs", duckdb.read_parquet(str(path)).fetchall())
        engine.execute("VACUUM ANALYZE runs")
        yield engine


@contextmanager
def in_clickhouse(path):
    engine = engines.ClickHouse()
    engine.execute(f"CREATE VIEW runs AS SELECT * FROM file('{path}')")
    yield engine


@contextmanager
def in_spark(path):
    engine = engines.Spark(**{"spark.driver.memory": "8g", "spark.sql.shuffle.partitions": 200})
    engine.execute(f"CREATE TEMP VIEW runs USING parquet OPTIONS (path '{path}')")
    yield engine


def run(bench):
    small_tops, rrf = list(CASES)[:2], list(CASES)[:3]
    compare(bench, "DuckDB, 3M", "3M", in_duckdb)
    for workload in ("21M", "20M in 4", "3M in 2", "3M in 20"):
        compare(bench, f"DuckDB, {workload}", workload, in_duckdb, small_tops)
    compare(bench, "Postgres, 3M", "3M", in_postgres)
    for workload in ("3M in 2", "3M in 20"):
        compare(bench, f"Postgres, {workload}", workload, in_postgres, small_tops[1:])
    compare(bench, "ClickHouse, 21M of Parquet", "21M", in_clickhouse, rrf)
    compare(bench, "Spark, 21M of Parquet", "21M", in_spark, rrf)

"""The Python interface and the macros, inside one process."""

from types import SimpleNamespace

import duckdb
import polars as pl
import sqlglot

from benchmarks.harness import call, same_scores
from benchmarks.warehouses import bare_query
from rrf_sql import Fusion, fuse, fuse_objects
from rrf_sql.ready.macros import macros

TWO_LISTS = """SELECT d, sum(1 / (60 + r)) AS s FROM (
    SELECT unnest($1) AS d, generate_subscripts($1, 1) AS r UNION ALL SELECT unnest($2), generate_subscripts($2, 1)
) GROUP BY d ORDER BY s DESC, d DESC"""


def dict_loop(lists):
    scores = {}
    for one in lists:
        for rank, doc in enumerate(one, 1):
            scores[doc] = scores.get(doc, 0) + 1 / (60 + rank)
    return sorted(scores.items(), key=lambda item: item[::-1], reverse=True)


def in_polars(frame):
    sums = frame.lazy().group_by("query_id", "doc_id").agg(score=(pl.col("weight") / (60 + pl.col("rank"))).sum())
    ordered = sums.sort(["query_id", "score", "doc_id"], descending=[False, True, True])
    return ordered.filter(pl.int_range(pl.len()).over("query_id") < 10).collect()


def agree(ours, theirs):
    duckdb.register("ours", ours)
    duckdb.register("theirs", theirs)
    same_scores("ours", "theirs")


def run(bench):
    con, bare = duckdb.connect(), bare_query(10)
    con.execute(";".join(macros().values()))
    lists = [[f"d{n * step}" for n in range(100)] for step in (1, 2)]
    for name, options in (("two lists of 100", {}), ("two lists of 100, with con=", {"con": con})):
        if bench.wants(name):
            peers = {"one DuckDB query": call(lambda: con.execute(TWO_LISTS, lists).fetchall(), 300)}
            peers |= {} if options else {"a dict loop": call(lambda: dict_loop(lists), 300)}
            bench.compare(name, call(lambda options=options: fuse(lists, **options).fetchall(), 300), peers)
            assert (
                [row[::2] for row in fuse(lists, **options).fetchall()]
                == con.execute(TWO_LISTS, lists).fetchall()
                == dict_loop(lists)
            )

    if bench.wants(name := "fuse_objects, two lists of 100"):
        objects = [[SimpleNamespace(id=id_) for id_ in one] for one in lists]
        bench.compare(
            name,
            call(lambda: fuse_objects(objects), 300),
            {"fuse on the ids": call(lambda: fuse(lists).fetchall(), 300)},
        )
        assert [(one.id, score) for one, score in fuse_objects(objects)] == dict_loop(lists)

    for workload in ("3M", "21M"):
        jobs = {
            f"{workload}, a DuckDB table, top 10": lambda: fuse("runs", top=10, con=con).pl(),
            f"{workload}, the macro rrf, top 10": lambda: con.sql("FROM rrf('runs', top := 10)").pl(),
        }
        for name, job in jobs.items():
            if bench.wants(name):
                con.execute(f"CREATE OR REPLACE TABLE runs AS FROM '{bench.long_table(workload)}'")
                bench.compare(name, call(job), {"the bare query": call(lambda: con.sql(bare).pl())})
                agree(job(), con.sql(bare).pl())

    for name, convert in (
        ("3M, a Polars frame, top 10", lambda frame: frame),
        ("3M, a pandas frame, top 10", pl.DataFrame.to_pandas),
    ):
        if bench.wants(name):
            runs = convert(pl.read_parquet(bench.long_table("3M")))
            other = duckdb.connect()
            other.register("runs", runs)
            peers = {
                "the bare query": call(lambda other=other: other.sql(bare).pl()),
                "Polars by hand": call(lambda runs=runs: in_polars(pl.DataFrame(runs))),
            }
            bench.compare(name, call(lambda runs=runs: fuse(runs, top=10).pl()), peers)
            agree(fuse(runs, top=10).pl(), in_polars(pl.DataFrame(runs)))

    if bench.wants(name := "SQL generation"):
        transpile = call(lambda: sqlglot.transpile(bare, "duckdb", "duckdb", pretty=True), 50)
        bench.compare(name, call(lambda: Fusion(top=10).sql("runs"), 50), {"sqlglot on the bare query": transpile})
        con.execute(f"CREATE OR REPLACE TABLE runs AS FROM '{bench.long_table('3M')}' LIMIT 5000")
        agree(con.sql(Fusion(top=10).sql("runs")).pl(), con.sql(sqlglot.transpile(bare, "duckdb", "duckdb")[0]).pl())

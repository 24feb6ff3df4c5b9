"""Hybrid search on the Vaswani collection: quality, latency, and many clients."""

import random
import re
import statistics
import subprocess
import time
from dataclasses import replace

import duckdb
import pghybrid
import psycopg
import pytrec_eval

from benchmarks.harness import SHARED, Measure, report
from rrf_sql import Search
from tests import postgres_server

# The two lists with nothing around them: the same scores and depth, in one round trip, and no fusion.
LISTS_ALONE = """
(SELECT id, ts_rank(fts, q) AS score FROM docs,
   CAST(replace(plainto_tsquery('english', %(text)s)::text, '&', '|') AS tsquery) AS q WHERE fts @@ q ORDER BY score DESC LIMIT 50)
UNION ALL (SELECT id, embedding <=> %(vector)s::vector AS score FROM docs ORDER BY score LIMIT 50)"""

# The usual two-CTE recipe: every word is required, and each list has 20 rows.
RECIPE = """
WITH near AS (SELECT id, rank() OVER (ORDER BY embedding <=> %(vector)s::vector) AS r
              FROM docs ORDER BY embedding <=> %(vector)s::vector LIMIT 20),
words AS (SELECT id, rank() OVER (ORDER BY ts_rank_cd(fts, q) DESC) AS r FROM docs, plainto_tsquery('english', %(text)s) AS q
          WHERE fts @@ q ORDER BY ts_rank_cd(fts, q) DESC LIMIT 20)
SELECT id FROM near FULL JOIN words USING (id)
ORDER BY coalesce(1.0 / (60 + near.r), 0) + coalesce(1.0 / (60 + words.r), 0) DESC LIMIT 10"""


def load(con, copies):
    """Further copies have their vectors moved a little, as an index stores equal vectors once."""
    rng, documents = random.Random(0), duckdb.read_parquet(str(SHARED / "data/vaswani/documents.parquet")).fetchall()
    con.execute("""DROP TABLE IF EXISTS docs; CREATE TABLE docs (id bigint PRIMARY KEY, text text, embedding vector(384),
                   fts tsvector GENERATED ALWAYS AS (to_tsvector('english', text)) STORED)""")
    with con.cursor().copy("COPY docs FROM STDIN") as copy:
        for n in range(copies):
            for id_, text, vector in documents:
                copy.write_row(
                    (
                        id_ + n * 100_000,
                        text,
                        str([round(x + (rng.random() - 0.5) / 20, 5) for x in vector] if n else vector),
                    )
                )
    con.execute("SET maintenance_work_mem = '1GB'")
    con.execute("CREATE INDEX ON docs USING gin (fts); CREATE INDEX ON docs USING hnsw (embedding vector_cosine_ops)")
    con.execute("VACUUM ANALYZE docs")


def quality(rankings):
    qrels = pytrec_eval.parse_qrel((SHARED / "data/vaswani/qrels.txt").read_text().splitlines())
    run = {str(query): {str(doc): -place for place, doc in enumerate(docs)} for query, docs in rankings.items()}
    return statistics.fmean(
        one["ndcg_cut_10"] for one in pytrec_eval.RelevanceEvaluator(qrels, {"ndcg_cut.10"}).evaluate(run).values()
    )


def searches(server, search):
    """Each way to search has its own connection, and gives ids."""

    def by_sql(sql, setup="SELECT", names=lambda text, vector: {"text": text, "vector": vector}):
        con = psycopg.connect(**server, autocommit=True)
        con.execute(setup)
        return lambda text, vector: [row[0] for row in con.execute(sql, names(text, vector))]

    con = psycopg.connect(**server, autocommit=True, row_factory=psycopg.rows.dict_row)
    config = pghybrid.Config(
        table="docs", text_column="text", vector_column="embedding", tsvector_column="fts", paramstyle="pyformat"
    )
    peer = pghybrid.HybridSearch(config, execute=lambda sql, params: con.execute(sql, params).fetchall())
    return {
        "function": by_sql("SELECT * FROM hybrid_search(%(text)s, %(vector)s::vector)"),
        "plain": by_sql("SELECT * FROM plain_search(%(text)s, %(vector)s::vector)"),
        "statement": by_sql(
            search.statement(), names=lambda text, vector: search.parameters(query_text=text, query_vector=vector)
        ),
        "the lists alone": by_sql(LISTS_ALONE, "SET hnsw.ef_search = 60"),
        "pghybrid": lambda text, vector: [row.id for row in peer.search(text, embedding=VECTORS[vector], limit=10)],
        "the two-CTE recipe": by_sql(RECIPE),
    }


QUERIES = duckdb.read_parquet(str(SHARED / "data/vaswani/queries.parquet")).fetchall()
VECTORS = {str(vector): vector for _, _, vector in QUERIES}


def many_clients(bench, server, con):
    con.execute("CREATE TABLE queries (n integer PRIMARY KEY, text text, embedding vector)")
    con.cursor().executemany(
        "INSERT INTO queries VALUES (%s, %s, %s)", [(n, q[1], str(q[2])) for n, q in enumerate(QUERIES)]
    )
    script = bench.folder / "search.sql"
    script.write_text(
        "\\set n random(0, 92)\nSELECT h.* FROM queries AS q, hybrid_search(q.text, q.embedding) AS h WHERE n = :n;\n"
    )
    flags = [
        "-h",
        server["host"],
        "-U",
        server["user"],
        "-n",
        "-c",
        "16",
        "-j",
        "2",
        "-T",
        "15",
        "-M",
        "prepared",
        "-f",
        script,
    ]
    output = subprocess.check_output([postgres_server.binaries() / "pgbench", *flags, server["dbname"]], text=True)
    done, failed, rate = (
        re.search(rf"{label} ([\d.]+)", output)[1] for label in ("processed:", "failed transactions:", "tps =")
    )
    print(f"| pgbench, 16 clients, 15 s | {done} searches, {failed} failed, {float(rate):.0f} a second | | | |")


def run(bench):
    bench.folder.mkdir(parents=True, exist_ok=True)
    search = Search.hybrid("docs", "id", "fts", "embedding")
    with postgres_server.running() as server, psycopg.connect(**server, autocommit=True) as con:
        con.execute("CREATE EXTENSION vector")
        for size, copies in (("11,429 rows", 1), ("114,290 rows", 10)):
            if not bench.wants(size):
                continue
            load(con, copies)
            con.execute(search.sql() + replace(search, name="plain_search", heads={}).sql())
            ways = searches(server, search)
            times, found = {name: [] for name in ways}, {name: {} for name in ways}
            for round_ in range(1 + (bench.repeats if copies == 1 else 1)):
                for name, way in ways.items():
                    for query, text, vector in [(query, text, str(vector)) for query, text, vector in QUERIES]:
                        start = time.perf_counter()
                        found[name][query] = way(text, vector)
                        times[name] += [time.perf_counter() - start] if round_ else []
            assert found["function"] == found["statement"] == found["plain"]
            assert (
                statistics.fmean(
                    set(ids) <= set(found["the lists alone"][query]) for query, ids in found["function"].items()
                )
                > 0.9
            )
            medians = {name: Measure(statistics.median(own)) for name, own in times.items()}
            labels = {
                name: name + (f" (nDCG@10 {quality(found[name]):.3f})" if copies == 1 and "lists" not in name else "")
                for name in ways
            }
            report(
                f"{size}, function without its shortcut",
                medians["plain"],
                "the lists alone",
                medians["the lists alone"],
            )
            for peer in list(ways)[3:]:
                report(f"{size}, {labels['function']}", medians["function"], labels[peer], medians[peer])
            report(f"{size}, statement", medians["statement"], "the lists alone", medians["the lists alone"])
            if copies == 1:
                many_clients(bench, server, con)

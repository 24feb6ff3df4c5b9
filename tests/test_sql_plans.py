"""The plans that some engines get for RRF with a top or with declared lists."""

import random

import pytest

from rrf_sql import Fusion
from tests import reference
from tests.fusing import GOOD, LONG, fused, plain

PLANS = [{"top": 1}, {"top": 1, "lists": ["A", "B"]}, {"lists": ["A", "B"]}]


@pytest.fixture(params=["DuckDB", "Postgres", pytest.param("ClickHouse", marks=pytest.mark.heavy)])
def engine(request, started):
    return started(request.param)


def long_lists(rng, lists, kind="text"):
    """Some queries have lists that agree, and others have lists that do not."""
    rows = reference.random_rows(rng, kind, lists, queries=4, length=60)
    docs = sorted({row[2] for row in rows})
    for query in {row[0] for row in rng.sample(rows, 1)}:
        rows = [
            (*row[:2], docs[(row[3] + rng.randrange(4)) % len(docs)], *row[3:]) if row[0] == query else row
            for row in rows
        ]
    return rows


@pytest.mark.parametrize("seed", range(24))
def test_a_small_top_is_that_of_the_reference(engine, seed):
    rng = random.Random(seed)
    names = [f"L{n}" for n in range(rng.randint(1, 4 if seed % 4 else 12))]
    rows = long_lists(rng, len(names), ["text", "int", "uuid"][seed % 3])
    if seed % 5 == 0:
        weights = {row[:3]: rng.choice([0.0, 0.5, 1.0, 9.0]) for row in rows}
        rows = [(*row[:4], weights[row[:3]], row[5]) for row in rows]
    options = reference.random_options(rng, rows) | {"k": rng.choice([0, 1, 2.5]), "top": rng.choice([1, 2, 3])}
    for declared in (names, None):
        assert fused(engine, rows, lists=declared, **options) == plain(reference.fuse(rows, **options))


def ladder(query, name, docs, weight=1.0):
    return [(query, name, doc, rank, weight, None) for rank, doc in enumerate(docs, 1)]


@pytest.mark.parametrize("lists", [["A", "B"], None])
def test_late_ranks_still_decide_the_top(engine, lists):
    """Ranks past 3 are late with the lists declared, and past 5 without. `b` wins by a late one, and `z` by those alone."""
    ranks = {
        ("q", "A"): {"a": 1.4, "b": 2, "x": 50},
        ("q", "B"): {"b": 4},
        ("r", "A"): {"y": 3, "z": 4, "x": 50},
        ("r", "B"): {"z": 4},
        ("s", "A"): {"a": 1.25, "b": 2.5, "x": 50},
        ("s", "B"): {"b": 4},
        ("t", "A"): {"y": 4, "z": 6, "x": 50},
        ("t", "B"): {"z": 6},
    }
    rows = [
        (*key, doc, rank, 2.0 if key == ("s", "B") else 1.0, None)
        for key, docs in ranks.items()
        for doc, rank in docs.items()
    ]
    got = fused(engine, rows, types={"rank": "float"}, k=0, top=1, lists=lists)
    assert got == [
        ("q", "b", 1, 1 / 2 + 1 / 4),
        ("r", "z", 1, 1 / 2),
        ("s", "b", 1, 1 / 2.5 + 2 / 4),
        ("t", "z", 1, 1 / 3),
    ]


@pytest.mark.parametrize("lists", [["A", "B"], None])
def test_duckdb_sums_few_documents_of_long_lists(started, lists):
    duck, docs = started("DuckDB"), [f"d{n}" for n in range(1000)]
    table = duck.table(LONG, ladder("q", "A", docs) + ladder("q", "B", docs), score="float")
    stages = Fusion(top=10, lists=lists).sql(table).rpartition("\nSELECT")[0]
    [(kept,)] = duck.rows(f"{stages} SELECT COUNT(DISTINCT doc_id) FROM rrf_contenders")
    assert 10 <= kept < 50


@pytest.mark.parametrize("options", PLANS[:2], ids=str)
def test_duckdb_tells_queries_apart_by_their_collation(started, options):
    select = """SELECT q COLLATE NOCASE AS query_id, list_id, doc_id, 1 AS rank, 1 AS weight
                FROM (VALUES ('q', 'A', 'a'), ('Q', 'B', 'b')) AS v(q, list_id, doc_id)"""
    assert [row[1:] for row in started("DuckDB").rows(Fusion(**options).sql(select))] == [("b", 1, 1 / 61)]


BAD = {
    "a rank is below 1": [("q", "B", "x", None, 1.0, None), ("q", "B", "x", 0, 1.0, None)],
    "an id is NULL": [
        (None, "B", "x", 50, 1.0, None),
        ("q", None, "x", 50, 1.0, None),
        ("q", "B", None, 50, 1.0, None),
    ],
    "a weight is negative": [("q", "B", "x", 50, None, None), ("q", "B", "x", 50, -1.0, None)],
}


@pytest.mark.parametrize("options", PLANS, ids=str)
@pytest.mark.parametrize(("message", "row"), [(message, row) for message in BAD for row in BAD[message]], ids=str)
def test_a_bad_row_raises_alone_or_far_from_the_top(engine, options, message, row):
    for others in ([], ladder("q", "A", "abcdefghijklmnop")):
        with pytest.raises(Exception, match=f"rrf: {message}"):
            fused(engine, [*others, row], k=0, **options)


@pytest.mark.parametrize("options", PLANS, ids=str)
def test_two_weights_raise_far_from_the_top(engine, options):
    rows = [*ladder("q", "A", "abcdefghijklmnop"), ("q", "A", "p", 50, 0.5, None)]
    with pytest.raises(Exception, match="rrf: a document is repeated with different weights"):
        fused(engine, rows, k=0, **options)


@pytest.mark.parametrize("options", PLANS, ids=str)
def test_rows_that_a_view_drops_do_not_raise(engine, options):
    table = engine.table(LONG, [*GOOD, ("other", "A", "x", 0, -1.0, 0.0)])
    keep, view = engine.table("wanted n", [("q", 1), ("r", 2), ("s", 3), ("t", 4)]), f"view_of_{table[1:-1]}"
    engine.execute(f"CREATE VIEW {view} AS SELECT r.* FROM {table} AS r JOIN {keep} AS k ON k.wanted = r.query_id")
    assert engine.rows(Fusion(**options).sql(view, engine.dialect)) == reference.fuse(GOOD, top=options.get("top"))


@pytest.mark.parametrize("lists", [None, ["L0", "L1", "L2"]])
@pytest.mark.parametrize("numbers", ["rank", "score"])
def test_two_partition_columns_and_a_weights_table(engine, lists, numbers):
    rows = long_lists(random.Random(1), 3)
    table = engine.table(f"day {LONG}", [(day, *row) for day in (1, 2) for row in rows])
    fusion = Fusion(k=1, top=2, lists=lists, weights=engine.table("list_id weight", [("L0", 2.0), ("L1", 0.0)]))
    got = engine.rows(fusion.sql(table, engine.dialect, columns=f"query_id=day,query_id,list_id,doc_id,{numbers}"))
    rows = [(*row[:3], row[3] if numbers == "rank" else None, *row[4:]) for row in rows]
    expected = reference.fuse(rows, k=1, top=2, weights={"L0": 2, "L1": 0, "L2": 1})
    assert got == [(day, *row) for day in (1, 2) for row in expected]


@pytest.mark.parametrize("name", ["DuckDB", "Postgres"])
@pytest.mark.parametrize("options", PLANS, ids=str)
def test_a_select_runs_once(started, name, options):
    engine = started(name)
    table = engine.table(LONG, ladder("q", "A", "abcdefghijklmnop"), score="float")
    engine.execute(f"CREATE SEQUENCE reads_of_{table[1:-1]}")
    count = f"nextval('reads_of_{table[1:-1]}')"
    engine.rows(Fusion(k=0, **options).sql(f"SELECT * FROM {table} WHERE {count} > rank - 99", engine.dialect))
    assert engine.rows(f"SELECT {count}") == [(17,)]


@pytest.mark.parametrize("lists", [["A"], None])
@pytest.mark.parametrize("numbers", ["rank,weight", "rank", "score"])
def test_a_view_that_changes_between_scans_still_gives_a_true_top(started, lists, numbers):
    duck = started("DuckDB")
    duck.execute(
        """CREATE OR REPLACE VIEW shuffled AS
           SELECT 'q' AS query_id, 'A' AS list_id, doc_id, score, ROW_NUMBER() OVER (ORDER BY score DESC) AS rank, 1 AS weight
           FROM (SELECT range AS doc_id, random() AS score FROM range(1000))"""
    )
    got = duck.rows(Fusion(top=10, lists=lists).sql("shuffled", columns=f"query_id,list_id,doc_id,{numbers}"))
    assert [row[3] for row in got] == [1 / (60 + rank) for rank in range(1, 11)]


@pytest.mark.parametrize("options", PLANS, ids=str)
def test_a_postgres_view_reads_only_the_query_asked_for(started, options):
    postgres = started("Postgres")
    table = postgres.table(LONG, GOOD)
    postgres.execute(Fusion(**options).sql(table, "postgres", create_view=(view := f"fused_{table[1:-1]}")))
    plan = "\n".join(line for (line,) in postgres.rows(f"EXPLAIN SELECT * FROM {view} WHERE query_id = 'q'"))
    assert plan.count(f"Scan on {table[1:-1]}") == plan.count("Filter: (query_id = 'q'::text)") == 1


def test_a_postgres_view_can_be_replaced_by_one_with_a_top(started):
    postgres = started("Postgres")
    table = postgres.table(LONG, GOOD)
    postgres.execute(f"ALTER TABLE {table} ALTER doc_id TYPE varchar(20)")
    for options in ({}, *PLANS[:2]):
        postgres.execute(Fusion(**options).sql(table, "postgres", create_view="replaced"))
    assert postgres.rows("SELECT * FROM replaced") == reference.fuse(GOOD, top=1)


def test_postgres_refuses_ids_that_it_would_flatten(started):
    select = "SELECT 'q' AS query_id, 'A' AS list_id, ARRAY[1, 2] AS doc_id, 1 AS rank, 1 AS weight"
    with pytest.raises(Exception, match="rrf: a doc_id is an array"):
        started("Postgres").rows(Fusion(top=1).sql(select, "postgres"))


@pytest.mark.parametrize("top", [2, 101])
@pytest.mark.parametrize("method", ["sum", "borda", "med", "isr"])
def test_postgres_fuses_each_query_apart_by_any_method(started, method, top):
    rows = reference.random_rows(random.Random(4), length=80)
    got = fused(started("Postgres"), rows, method=method, top=top)
    expected = reference.fuse(rows, method=method, top=top)
    assert [row[:3] for row in got] == [row[:3] for row in expected]
    assert [row[3] for row in got] == pytest.approx([row[3] for row in expected], rel=1e-12)

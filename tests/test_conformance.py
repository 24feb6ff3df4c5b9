"""The SQL gives the reference ranking on every engine."""

import math
import random

import pytest

from rrf_sql import Fusion
from tests import reference
from tests.fusing import GOOD, LONG, fused, one_query, plain


@pytest.mark.parametrize("lists", range(1, 10))
def test_rrf_has_the_reference_bits(engine, lists):
    for seed in range(1 if engine.dialect in ("spark", "bigquery", "trino") else 9):
        rng = random.Random(100 * lists + seed)
        rows = reference.random_rows(rng, ["text", "int", "uuid"][(lists + seed) % 3], lists)
        options = reference.random_options(rng, rows)
        declared = [f"L{n}" for n in range(lists + 1)] if (seed + lists) % 2 else None
        assert fused(engine, rows, lists=declared, **options) == plain(reference.fuse(rows, **options))


METHODS = [{"method": name} for name in ("isr", "log_isr", "rbc", "borda", "mnz", "max", "anz", "med", "min")]
METHODS += [{"method": "sum", "bounds": ends} for ends in ((-2, 49), {"L0": (-4, None), "L1": (None, 2.5)})]
METHODS += [{"method": "sum", "norm": norm} for norm in ("none", "minmax", "max", "zscore", "dbsf")]


@pytest.mark.parametrize("options", METHODS, ids=lambda options: "-".join(map(str, options.values())))
@pytest.mark.parametrize("ranked", [True, False], ids=["ranked", "scores"])
def test_other_methods_agree_to_twelve_digits(engine, options, ranked):
    rows = reference.random_rows(random.Random(7), lists=4)
    rows = [(q, name, doc, r if ranked else None, w, -s if name == "L1" else s) for q, name, doc, r, w, s in rows]
    rows += [] if ranked else [(*rows[0][:2], "unscored", None, rows[0][4], None)]
    options = options | {"lower_is_better": ["L1"]} | ({"depth": 9} if ranked else {"top": 50})
    got = fused(engine, rows, "query_id,list_id,doc_id,weight,score" + ",rank" * ranked, **options)
    expected = {row[:2]: row[3] for row in reference.fuse(rows, **options)}
    assert {row[:2]: row[3] for row in got} == pytest.approx(expected, rel=1e-12, abs=1e-12)
    assert got == sorted(
        reference.best_first(got, lambda row: row[3], lambda row: row[1]), key=lambda row: row[0].encode()
    )


def test_rbc_keeps_its_order_a_thousand_deep(engine):
    got = one_query(engine, {"A": [f"d{n}" for n in range(1000)]}, method="rbc")
    assert [row[0] for row in got] == [f"d{n}" for n in range(1000)]
    assert got[-1][2] == pytest.approx(0.2 * 0.8**999, rel=1e-12, abs=0)


@pytest.mark.parametrize("weight", [1e-30, 1e30])
def test_extreme_weights_keep_their_bits(engine, weight):
    rows = [("q", name, doc, rank, 1.0, None) for name in "ABC" for rank, doc in enumerate("xyz", 1)]
    weights = dict.fromkeys("ABC", weight)
    assert fused(engine, rows, weights=weights) == reference.fuse(rows, weights=weights)


@pytest.mark.parametrize("ranked", [True, False])
def test_thresholds_and_distances(engine, ranked):
    rows = reference.random_rows(random.Random(3), queries=4)
    rows = [(q, name, doc, r if ranked else None, w, -s if name == "L1" else s) for q, name, doc, r, w, s in rows]
    rows += [(*rows[0][:2], "unscored", 99 if ranked else None, rows[0][4], None)]
    options = {"threshold": {"L0": -4, "L1": 0.5}, "lower_is_better": ["L1"]}
    columns = "query_id,list_id,doc_id,weight,score" + (",rank" if ranked else "")
    assert fused(engine, rows, columns, **options) == reference.fuse(rows, **options)


@pytest.mark.parametrize("kind", ["text", "uuid"])
def test_chunk_map(engine, kind):
    rng = random.Random(5)
    rows = reference.random_rows(rng, kind)
    documents = reference.random_ids(rng, "int", 7)
    chunks = {row[2]: rng.choice(documents) for row in rows}
    table = engine.table("id page", [*chunks.items()] * 2)
    got = fused(engine, rows, chunks=table, chunk_columns="chunk_id=id,doc_id=page", depth=4)
    assert got == plain(reference.fuse(rows, chunks=chunks, depth=4))


@pytest.mark.parametrize("separator", ["#", "::", ".*", "é", "]", "\\"])
def test_separator_cuts_at_its_last_occurrence(engine, separator):
    ids = [text.replace("|", separator) for text in ("日|a|1", "日|a|2", "b|1", "whole", f"c{separator[0]}|3")]
    rows = [("q", "A", id_, rank, 1.0, None) for rank, id_ in enumerate(ids, 1)]
    chunks = {id_: id_.rpartition(separator)[0] or id_ for id_ in ids}
    assert fused(engine, rows, chunk_separator=separator) == reference.fuse(rows, chunks=chunks)


def test_integer_columns_do_not_divide_to_zero(engine):
    assert one_query(engine, {"A": "ab", "B": "b"}) == [("b", 1, 1 / 61 + 1 / 62), ("a", 2, 1 / 61)]


def test_a_tie_at_the_top_goes_to_the_larger_id(engine):
    assert one_query(engine, {"A": "mn", "B": "nm"}, top=1) == [("n", 1, 1 / 61 + 1 / 62)]


def test_ties_are_bytewise_whatever_the_collation(engine):
    got = one_query(engine, {"X": "B", "Y": "a", "Z": "é"}, types={"doc_id": "collated"})
    assert [row[0] for row in got] == ["é", "a", "B"]


def test_the_same_terms_in_another_order_tie(engine):
    ranks = {"u": (1, 2, 7), "v": (7, 2, 1)}
    rows = [("q", f"L{n}", doc, rank, 1.0, None) for doc in ranks for n, rank in enumerate(ranks[doc])]
    total = math.fsum([1 / 61, 1 / 62, 1 / 67])
    assert fused(engine, rows) == [("q", "v", 1, total), ("q", "u", 2, total)]


def test_no_rows(engine):
    assert one_query(engine, {}) == []


@pytest.mark.heavy
@pytest.mark.parametrize("norm", ["minmax", "zscore"])
def test_trino_reads_its_input_once(started, norm):
    trino = started("Trino")
    [(plan,)] = trino.rows("EXPLAIN " + Fusion(method="sum", norm=norm).sql(trino.table(LONG, GOOD), "trino"))
    assert plan.count("table = memory:") == 1


def test_explain_gives_each_reason(engine):
    rows = [("q", "A", doc, rank, 1.0, 5.0 - rank) for rank, doc in enumerate("abcd", 1)]
    rows += [("q", "B", "b", 1, 2.0, 9.0), ("q", "C", "a", 1, 0.0, 9.0)]
    got = fused(engine, rows, explain=True, threshold={"A": 1.5}, depth=2, top=1)
    assert len(got) == 4 * 3
    assert [row[1:] for row in got if row[-1] != "absent"] == [
        ("b", 1, 1 / 62 + 2 / 61, "A", 2, 3.0, 1.0, 1 / 62, "counted"),
        ("b", 1, 1 / 62 + 2 / 61, "B", 1, 9.0, 2.0, 2 / 61, "counted"),
        ("a", 2, 1 / 61, "A", 1, 4.0, 1.0, 1 / 61, "past the top"),
        ("a", 2, 1 / 61, "C", 1, 9.0, 0.0, 0, "switched off"),
        ("d", None, None, "A", 4, 1.0, 1.0, 0, "under the threshold"),
        ("c", None, None, "A", 3, 2.0, 1.0, 0, "past the depth"),
    ]


def test_explain_by_document(engine):
    rows = [("q", "A", id_, rank, 1.0, None) for rank, id_ in enumerate(["d#1", "d#2", "e#1"], 1)]
    got = fused(engine, rows, explain=True, chunk_separator="#")
    assert [(row[1], row[5], row[-1]) for row in got] == [("d", 1, "d#1"), ("e", 2, "e#1")]


@pytest.mark.heavy
def test_spark_shuffles_by_query_once(started):
    spark = started("Spark")
    sql = Fusion(top=3, chunk_separator="#").sql(spark.table(LONG, GOOD), "spark")
    [(plan,)] = spark.rows(f"EXPLAIN {sql}")
    assert plan.count("Exchange hashpartitioning") == 1

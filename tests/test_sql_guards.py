"""On every engine, the SQL raises on a bad row, and the check query lists it."""

import math
import random

import pytest

from rrf_sql import Fusion, OptionError
from tests import reference
from tests.engines import source
from tests.fusing import GOOD, LONG, fused

BAD = {
    "rank 0": (("q", "B", "x", 0, 1.0, 1.0), "rank is below 1"),
    "NULL rank": (("q", "B", "x", None, 1.0, 1.0), "rank is below 1"),
    "NULL document": (("q", "B", None, 9, 1.0, 1.0), "id is NULL"),
    "NULL query": ((None, "B", "x", 9, 1.0, 1.0), "id is NULL"),
    "NULL list": (("q", None, "x", 9, 1.0, 1.0), "id is NULL"),
    "negative weight": (("q", "B", "x", 9, -1.0, 1.0), "weight is negative"),
    "NULL weight": (("q", "B", "x", 9, None, 1.0), "weight is negative"),
    "NaN weight": (("q", "B", "x", 9, math.nan, 1.0), "weight is negative"),
    "infinite score": (("q", "B", "x", 9, 1.0, math.inf), "score is not finite"),
}


@pytest.mark.parametrize(("row", "message"), BAD.values(), ids=BAD)
def test_a_bad_row_raises_even_past_the_depth_and_the_check_lists_it(engine, row, message):
    with pytest.raises(Exception, match=f"rrf: an? {message}"):
        fused(engine, [*GOOD, row], depth=2, top=1)
    [found] = fused(engine, [*GOOD, row], check=True)
    assert found[:3] == row[:3]
    assert message in found[-1]


@pytest.mark.parametrize(
    "options", [{}, {"top": 1}, {"lists": ["A", "B"]}, {"explain": True}, {"method": "sum"}], ids=str
)
def test_a_repeat_with_another_weight_raises(engine, options):
    rows = [*GOOD, ("q", "A", "b", 900, 5.0, 0.0)]
    with pytest.raises(Exception, match="rrf: a document is repeated with different weights"):
        fused(engine, rows, **options)
    assert options or len(fused(engine, rows, check=True)) == 2


@pytest.mark.parametrize("options", [{}, {"top": 1, "lists": ["A"]}], ids=str)
def test_a_repeat_in_a_segment_of_another_weight_raises(engine, options):
    table = engine.table("query_id list_id doc_id rank shop", [("q", "A", "a", 1, "x"), ("q", "A", "a", 2, "y")])
    fusion = Fusion(weights=engine.table("list_id shop weight", [("A", "y", 5.0)]), **options)
    with pytest.raises(Exception, match="rrf: a document is repeated with different weights"):
        engine.rows(fusion.sql(table, engine.dialect, columns="query_id,list_id,doc_id,rank", weights_by="shop"))


@pytest.mark.parametrize("weight", [1e-4, 1e-20, 1e7])
def test_a_weight_column_is_exact_or_raises(engine, weight):
    with pytest.raises(Exception, match="rrf: a weight is outside"):
        fused(engine, [("q", "A", "a", 1, weight, 1.0)])


@pytest.mark.parametrize(
    "options",
    [{"weights": {"a": 5}}, {"depth": {"a": 1}, "top": 1}, {"lower_is_better": "a", "method": "sum"}],
    ids=str,
)
def test_a_name_that_no_row_has_raises_and_the_check_lists_it(engine, options):
    with pytest.raises(Exception, match="rrf: an option names an unknown list"):
        fused(engine, GOOD, **options)
    [found] = fused(engine, GOOD, check=True, **options)
    assert (found[1], found[-1]) == ("a", "an option names an unknown list")


def test_no_rows_at_all_is_no_misspelling(engine):
    assert fused(engine, [], weights={"A": 2}) == fused(engine, [], weights={"A": 2}, check=True) == []


@pytest.mark.parametrize("options", [{}, {"top": 1, "depth": 2}, {"method": "sum"}], ids=str)
def test_declared_lists_may_be_empty_and_admit_no_other(engine, options):
    declared = {"lists": ["A", "empty"], "weights": [2, 3], **options}
    assert fused(engine, GOOD, **declared) == reference.fuse(GOOD, weights={"A": 2}, **options)
    rows = [*GOOD, ("q", "B", "x", 900, 1.0, 1.0)]
    with pytest.raises(Exception, match="rrf: a list is not declared"):
        fused(engine, rows, **declared)
    assert [row[1] for row in fused(engine, rows, check=True, **declared)] == ["B"]


def test_one_query_asks_for_its_lists():
    with pytest.raises(OptionError, match="--lists"):
        Fusion(weights={"A": 2}).sql("runs", columns="list_id,doc_id,rank")


def test_the_check_passes_good_rows(engine):
    assert fused(engine, reference.random_rows(random.Random(1)), check=True, method="sum") == []


@pytest.mark.parametrize(
    ("pairs", "message"),
    [([("a", "d")], "not in the chunk map"), ([("a", "d"), ("b", "d"), ("b", "e")], "mapped to two documents")],
)
def test_a_bad_chunk_raises(engine, pairs, message):
    chunks = engine.table("chunk_id doc_id", pairs)
    with pytest.raises(Exception, match=f"rrf: a chunk is {message}"):
        fused(engine, GOOD, chunks=chunks, depth=1)
    assert {row[2] for row in fused(engine, GOOD, chunks=chunks, check=True)} == {"b"}


def test_rows_that_the_select_drops_do_not_raise(engine):
    table = engine.table(LONG, [*GOOD, ("other", "A", "x", 0, -1.0, 0.0)])
    keep = engine.table("wanted n", [("q", 1)])
    select = f"SELECT r.* FROM {source(table)} AS r JOIN {source(keep)} AS k ON k.wanted = r.query_id; -- only q"
    assert engine.rows(Fusion().sql(select, engine.dialect)) == reference.fuse(GOOD)


@pytest.mark.parametrize("top", [None, 1])
def test_score_fusion_without_ranks_still_checks_its_rows(engine, top):
    for row, message in (
        BAD["NULL document"],
        BAD["infinite score"],
        (("q", "A", "b", 9, 2.0, 0.0), "document is repeated"),
    ):
        with pytest.raises(Exception, match=f"rrf: an? {message}"):
            fused(engine, [*GOOD, row], "query_id,list_id,doc_id,weight,score", method="sum", top=top)


def test_undeclared_distances_raise_where_scores_are_used(engine):
    rows = [("q", "A", doc, rank, 1.0, rank / 10) for rank, doc in enumerate("abc", 1)]
    with pytest.raises(Exception, match=r"rrf: .*lower_is_better"):
        fused(engine, rows, method="sum")
    assert fused(engine, rows) == reference.fuse(rows)

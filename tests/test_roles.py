"""Each column gets the role that the evidence settles, or the input is refused with the option for each reading."""

import io
import json
import os
import pty
import random
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from rrf_sql import Fusion, FusionError, InputError, evaluate, fuse, overlap, tune


@pytest.fixture(params=["csv", "parquet", "jsonl", "frame", "records"])
def table(request, write):
    """Makes an input from lines joined by slashes."""

    def make(text, name="run"):
        frame = text if isinstance(text, pd.DataFrame) else pd.read_csv(io.StringIO(text.replace(" / ", "\n")))
        forms = {
            "csv": lambda: write(name, frame.to_csv(index=False)),
            "parquet": lambda: write(name, frame.to_parquet()),
            "jsonl": lambda: write(name, frame.to_json(orient="records", lines=True)),
            "frame": lambda: frame,
            "records": lambda: frame.to_dict("records"),
        }
        return forms[request.param]()

    return make


def order(runs, **options):
    """The documents, with a bar before each query but the first."""
    rows = fuse(runs, **options).select("doc_id, rank").fetchall()
    return "".join(("|" if rank == 1 else "") + str(doc) for doc, rank in rows)[1:]


RISING = " / ".join(f"{doc},{n / 10}" for n, doc in enumerate("abcdefg", 1))
FALLING = " / ".join(f"{doc},{1 - n / 10}" for n, doc in enumerate("abcdefg", 1))
CLEAR = {
    "qid,docid,docno,rank,score / 1,10,11,0,3 / 1,11,12,1,2": "1112",
    "id,distance / b,0.4 / a,0.1 / c,0.7": "abc",
    "id,_distance / b,0.4 / a,0.1": "ab",
    f"id,dist / {RISING}": "abcdefg",
    "id,score / c,1 / b,2 / a,3": "abc",
    "id,score,document / a,2,some text / b,1,the words": "ab",
    "id,doc_id,score / 1,a,2 / 2,b,1": "ab",
    "id,score,position / a,2,1 / b,1,2": "ab",
    "id,score,distance / a,9,5 / b,8,90 / c,7,2": "abc",
    "id,rank,distance / a,1,5 / b,2,90 / c,3,2": "abc",
    "id,score,category,author_id / a,9,x,1 / b,8,x,1 / c,7,y,2 / d,6,y,2": "abcd",
    "id,score,topic / a,2,cats / b,1,cats": "ab",
    "topic,docno,rank / 1,a,1 / 1,b,2 / 2,c,1": "ab|c",
    "topic,docno,score / 1,a,9 / 1,b,1 / 2,c,8 / 2,d,2": "ab|cd",
    "system,doc_id,rank / x,a,1 / x,b,2 / y,b,1": "ba",
    "qid,query,docno,score / 1,cats,a,2 / 2,cats,b,1": "a|b",
    "doc_id,rank,title / a,1,A / b,1,B / c,3,C / d,4,D": "bacd",
}


@pytest.mark.parametrize(("text", "expected"), CLEAR.items())
def test_clear_inputs_need_no_option(table, text, expected):
    assert order(table(text)) == expected


SEARCHES = "s1,a,9 / s1,b,7 / s1,c,1 / s2,d,8 / s2,e,2 / s2,f,1"
AMBIGUOUS = {
    f"search_id,doc_id,score / {SEARCHES}": {"query_id=search_id": "abc|def", "ignore=search_id": "adbefc"},
    f"batch,doc_id,score / {SEARCHES}": {"query_id=batch": "abc|def", "list_id=batch": "daebfc"},
    "search_id,doc_id,score / s1,a,9 / s2,c,8 / s1,b,7 / s2,d,2": {"query_id=search_id": "ab|cd"},
    "sid,doc_id,score / 1,b,7 / 2,c,8 / 2,d,2 / 1,a,9": {"query_id=sid": "ab|cd"},
    "qid,source,doc_id,rank / 1,x,a,1 / 1,x,b,2 / 1,y,b,1": {"list_id=source": "ba"},
    "qid,model,doc_id,score / 1,x,a,9 / 1,x,b,8 / 1,y,b,0.9 / 1,y,c,0.8": {"list_id=model": "bac"},
    f"id,score / {RISING}": {"similarity=score": "gfedcba"},
    f"id,distance / {FALLING}": {"similarity=distance": "abcdefg", "distance=distance": "gfedcba"},
    "query_id,id,score,weight / 1,a,9,0.2 / 1,b,7,30": {"ignore=weight": "ab", "weight=weight": "ba"},
    "id,score,position / a,9,480 / b,7,0 / c,1,120": {"ignore=position": "abc", "rank=position": "bca"},
    "id,score,position / a,9,3 / b,7,2 / c,1,1": {"ignore=position": "abc"},
    "id,score,topic / a,9,x / b,7,y / c,1,x": {"ignore=topic": "abc", "query_id=topic": "ac|b"},
    "id,score,system / a,9,x / b,7,x / c,1,y": {"ignore=system": "abc", "list_id=system": "cab"},
    "id,score,document / a,2,x / b,1,y": {"doc_id=id": "ab", "doc_id=document": "xy"},
    "id,document_id,score / a,x,2 / b,y,1": {"doc_id=id": "ab"},
    "id,doc_id,score / a,x,3 / b,x,2 / c,y,1": {"doc_id=id": "abc", "doc_id=doc_id": "xy"},
    "id,distance,score / a,0.1,4 / b,0.2,1 / c,0.3,5": {"score=distance": "abc", "score=score": "cab"},
    "run_id,retriever,id,rank / 1,x,a,1 / 1,x,b,2 / 1,y,b,1": {"list_id=retriever": "ba"},
    "id,score / 4,2 / -1,1": {"doc_id": "4-1"},
}


@pytest.mark.parametrize(("text", "readings"), AMBIGUOUS.items())
def test_a_refusal_names_options_that_work(table, text, readings):
    with pytest.raises(InputError) as caught:
        fuse(table(text))
    for columns, expected in readings.items():
        assert f"--columns {columns}" in str(caught.value)
        assert order(table(text), columns=columns) == expected


def test_naming_one_column_does_not_hide_another(table):
    with pytest.raises(InputError, match="search_id"):
        fuse(table(f"search_id,doc_id,points / {SEARCHES}"), columns="score=points")


@pytest.mark.parametrize("text", ["search_id,list_id,weight / s1,A,2", "day,list_id,weight / 1,A,2 / 2,A,3"])
def test_a_weights_table_accounts_for_its_columns(table, text):
    column, value = text.split(",")[0], text.split(" / ")[1].split(",")[0]
    runs = {"A": {value: ["a"], "other": ["a"]}}
    weights = table(text)
    if isinstance(weights, list):
        weights = pd.DataFrame(weights)
    with pytest.raises(InputError, match=column):
        fuse(runs, weights=weights)
    assert [row[3] for row in fuse(runs, weights=weights, columns=f"query_id={column}").fetchall()].count(2 / 61) == 1


def test_a_column_named_as_a_distance_is_one(table):
    assert order(table("id,l2,cosine_distance / b,0,0.4 / a,9,0.1"), columns="score=cosine_distance") == "ab"
    assert order(table("id,l2 / b,0.4 / a,0.1 / c,0.9"), columns="distance=l2", threshold=0.5) == "ab"


def test_rising_scores_with_no_name(write):
    run = {"q": {doc: n for n, doc in enumerate("abcdefg", 1)}}
    for source in (run, write("run.json", json.dumps(run))):
        with pytest.raises(
            InputError, match=r"distances or ranks.*--lower-is-better A.*--columns rank.*--columns similarity"
        ):
            fuse({"A": source})
        assert order({"A": source}, lower_is_better="A") == order({"A": source}, columns="rank") == "abcdefg"
        assert order({"A": source}, columns="similarity") == "gfedcba"
    with pytest.raises(InputError, match="distances or ranks"):
        fuse([{str(q): {"a": 0.1, "b": 0.2} for q in range(10)}])
    with pytest.raises(InputError, match="distances or ranks"):
        fuse([{f"d{n}": n - 1.5 * (n == 7) for n in range(20)}])


def test_one_tiny_inversion_does_not_hide_distances(write):
    run = write(
        "dense",
        "".join(
            f"q Q0 {doc} {n} {x} r\n"
            for n, (doc, x) in enumerate(zip("abcd", [0.1, 0.4, 0.3999999, 0.7], strict=True), 1)
        ),
    )
    with pytest.raises(InputError, match="distances"):
        fuse(run)


def test_two_trec_runs_in_one_file(write):
    run = write("run", "q Q0 a 1 9 A\nq Q0 b 2 8 A\nq Q0 b 1 0.9 B\nq Q0 c 2 0.1 B\n")
    with pytest.raises(InputError, match="--columns list_id=tag"):
        fuse(run)
    assert order(run, columns="list_id=tag", weights={"B": 3}) == "bca"
    assert (
        order(run, columns="ignore=tag") == order(write("run", "q Q0 a 0 3 x\nq Q0 b 0 2 y\nq Q0 c 0 1 z\n")) == "abc"
    )


def test_a_trec_files_rank_column_can_be_followed(write):
    runs = [write("a", "q Q0 d 2 1.0 r\n"), write("b", "q Q0 d 3 1.0 r\n")]
    assert [round(fuse(runs, columns=columns).fetchall()[0][3], 6) for columns in (None, "rank")] == [
        0.032787,
        0.032002,
    ]


@pytest.mark.parametrize("runs", [[[4, -1], [7, -1]], np.array([[4, -1], [7, -1]]), [[("4", 0.5), ("-1", 0.0)]]])
def test_faiss_padding(runs):
    with pytest.raises(InputError, match="FAISS"):
        fuse(runs)


def test_names_for_each_input(table):
    runs = {
        "text": table("q,sku,score / 1,a,9 / 1,b,7", "text"),
        "dense": table("q,item,distance / 1,c,0.3 / 1,b,0.1", "dense"),
        "shelf": table("q,sku,pos,item / 1,b,1,x / 1,d,2,y", "shelf"),
    }
    general = {"query_id": "q", "doc_id": "sku", "rank": "pos"}
    for columns in (general | {"dense": {"doc_id": "item"}}, ["query_id=q,doc_id=sku,rank=pos", "dense:doc_id=item"]):
        assert order(runs, columns=columns) == "badc"
    qrels = table("q,sku,stars / 1,a,1", "qrels")
    assert (
        evaluate({"text": runs["text"]}, qrels, "RR", columns="query_id=q,doc_id=sku,relevance=stars").fetchall()[0][2]
        == 1
    )
    for columns, message in [("txet:score=x", "no role and no input"), ("text:score=pos", "no column is named 'pos'")]:
        with pytest.raises(FusionError, match=message):
            fuse(runs, columns=["query_id=q,doc_id=sku,rank=pos", "dense:doc_id=item", columns])


def test_names_reach_qrels_beside_runs_with_no_header(cli, write):
    run, qrels = write("run", "u Q0 a 1 1.5 r\n"), write("qrels", "user_id,item_id,rating\nu,a,4\n")
    assert "run,RR,1.0" in cli("evaluate", run, "--qrels", qrels, "-m", "RR", "--columns", "query_id=user_id").stdout


def test_several_partition_columns(table):
    runs = {
        "A": table("tenant,day,doc_id,rank / x,1,a,1 / x,2,b,1 / y,1,c,1", "A"),
        "B": pd.DataFrame({"tenant": ["x"], "day": [2], "doc_id": ["b"], "rank": [1]}),
    }
    result = fuse(runs, columns="query_id=tenant,query_id=day")
    assert result.columns == ["tenant", "day", "doc_id", "rank", "score"]
    assert [(row[0], int(row[1]), row[4]) for row in result.fetchall()] == [
        ("x", 1, 1 / 61),
        ("x", 2, 2 / 61),
        ("y", 1, 1 / 61),
    ]
    qrels = table("tenant,day,doc_id,label / x,2,b,1 / y,1,a,1", "qrels")
    assert evaluate(runs, qrels, "RR", columns={"query_id": ["tenant", "day"]}).fetchall()[0][2] == 0.5
    by_query = evaluate(runs, qrels, "RR", per_query=True, columns="query_id=tenant,query_id=day")
    assert by_query.columns == ["list_id", "metric", "value", "tenant", "day"]
    assert overlap(runs, columns="query_id=tenant,query_id=day").columns[3:5] == ["tenant", "day"]
    tuning = tune(runs, qrels, columns="query_id=tenant,query_id=day")
    assert [(row["tenant"], int(row["day"]), row["default"]) for row in tuning.by_query] == [("x", 2, 1), ("y", 1, 0)]
    assert len(Fusion().explain(runs, query=("x", 2), columns="query_id=tenant,query_id=day")) == 2


def test_files_with_no_header_or_no_ranks(write):
    assert order(write("run", "q,b,1\nq,a,2.5\n"), columns="query_id,doc_id,score") == "ab"
    assert order(write("run", "b q 1\na q 2.5\n"), columns="doc_id,query_id,score") == "ab"
    run = write("run", "QueryId,DocumentId\n1,b\n1,a\n2,c\n")
    with pytest.raises(InputError, match="rank=rows"):
        fuse(run)
    assert order(run, columns="rank=rows") == "ba|c"
    assert order(write("run", "Query Text,Doc ID,Doc Position\na tap,b,2\na tap,a,1\n")) == "ab"


def test_grades_below_one():
    run, qrels = {"q": ["a", "b"]}, {"q": {"a": 0.4, "b": 0.9}}
    with pytest.raises(InputError, match=r"no document is relevant.*RR\(rel=0.9\)"):
        evaluate(run, qrels, "RR")
    assert [row[1:3] for row in evaluate(run, qrels, "RR(rel=0.5) AP(rel=0.5)").fetchall()] == [
        ("RR(rel=0.5)", 0.5),
        ("AP(rel=0.5)", 0.5),
    ]


def test_a_flag_for_chunks_replaces_the_saved_separator(cli, write):
    arguments = ["--config", write("f.toml", 'chunk_separator = "#"'), "--chunks", write("map", "a#1 page\n")]
    assert cli("fuse", write("run", "q Q0 a#1 1 1.5 r\n"), *arguments).stdout.split()[2] == "page"


def test_a_terminal_is_told_how_each_input_was_read(write):
    run, qrels = write("dense.csv", "qid,id,_distance\n1,a,0.1\n1,b,0.2\n2,a,0.1\n"), write("qrels", "1 0 a 1\n")
    ours, theirs = pty.openpty()
    subprocess.run(
        [sys.executable, "-m", "rrf_sql", "evaluate", run, "--qrels", qrels, "-o", "out"], stderr=theirs, check=True
    )
    assert os.read(ours, 4096).decode().splitlines() == [
        "dense.csv: 3 rows, 2 queries; query_id='qid', doc_id='id', score='_distance'; by score, lower is better",
        "qrels: 1 row, 1 query; query_id, doc_id, relevance",
    ]


METADATA = """document doc position ranking topic topic_id system run run_id weight distance similarity sim id title source page
    category author_id user_id label rating tag text url year price model type index offset document_id chunk_id item_id"""


@pytest.mark.parametrize("name", METADATA.split())
def test_an_unrelated_column_never_changes_a_ranking_in_silence(name):
    rng = random.Random(name)
    for _ in range(6):
        base = pd.DataFrame(
            [
                (q, f"d{d}", n, 9 - n - rng.random())
                for q in range(3)
                for n, d in enumerate(rng.sample(range(20), 8), 1)
            ],
            columns=["query_id", "doc", "rank", "score"],
        ).rename(columns={"doc": rng.choice([one for one in ("doc_id", "docno", "id") if one != name])})
        base = base.drop(columns=rng.choice([[], ["rank"], ["rank"], ["score"]]))
        base = base[:8].drop(columns="query_id") if rng.random() < 0.5 else base
        base = base.sample(frac=1, random_state=1) if rng.random() < 0.3 else base
        draw = rng.choice(
            [
                rng.random,
                lambda: rng.randrange(3),
                lambda: rng.randrange(900),
                lambda: rng.choice("xyz"),
                lambda: f"text {rng.random()}",
            ]
        )
        expected, message = fuse(base).fetchall(), ""
        try:
            assert fuse(base.assign(**{name: [draw() for _ in base.index]})).fetchall() == expected
        except InputError as error:
            message = str(error)
        assert not message or re.search(rf"\b{name}\b", message)

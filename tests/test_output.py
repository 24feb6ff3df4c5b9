"""Results tables, and writing and drawing from Python."""

from pathlib import Path

import pytest

import rrf_sql
from rrf_sql import Fusion, FusionError, evaluate, fuse, overlap, plot, tune
from rrf_sql.output.formats import FORMATS
from tests.conftest import ROOT

RUNS, QRELS = sorted((ROOT / "examples/runs").glob("*.trec")), ROOT / "examples/runs/qrels.txt"


def compared():
    runs = {
        name: dict.fromkeys(range(9), docs)
        for name, docs in (("a_b|c", ["x", "hit"]), ("50% & [up]", ["hit"]), ("low", ["x"]))
    }
    return evaluate(runs, {q: {"hit": 1} for q in range(9)}, "RR R@2", baseline="a_b|c")


def test_the_results_table_in_markdown():
    assert rrf_sql.write(compared(), format="markdown").splitlines()[:5] == [
        "| Run | RR | R@2 |",
        "|---|--:|--:|",
        r"| a\_b\|c | 0.5000 | **1.0000** |",
        r"| 50% \& \[up\] | **1.0000**† | **1.0000** |",
        "| low | 0.0000‡ | 0.0000‡ |",
    ]


def test_the_results_table_in_latex():
    assert rrf_sql.write(compared(), format="latex").splitlines()[4:6] == [
        r"a\_b\textbar{}c & 0.5000 & \textbf{1.0000} \\",
        r"50\% \& {[}up{]} & \textbf{1.0000}$^\dagger$ & \textbf{1.0000} \\",
    ]


def test_named_fusions_on_the_command_line(cli):
    Fusion(weights={"semantic": 0}).save("only.toml")
    cli(
        "evaluate",
        *RUNS,
        "--qrels",
        QRELS,
        "--fusion",
        "rrf",
        "--fusion",
        "scores=sum",
        "--fusion",
        "only.toml",
        "-o",
        "table.md",
    )
    rows = dict(line.strip("| ").split(" | ") for line in Path("table.md").read_text().splitlines()[2:])
    assert list(rows) == ["keyword", "semantic", "rrf", "scores", "only"] and rows["only"] == rows["keyword"]


@pytest.mark.parametrize("format_", [one for one in FORMATS if one not in ("xlsx", "parquet")])
def test_python_writes_what_the_command_writes(cli, format_):
    assert rrf_sql.write(fuse(RUNS), format=format_) == cli("fuse", *RUNS, "--format", format_).stdout


@pytest.mark.parametrize("name", ["run.trec.gz", "run.xlsx", "run.parquet"])
def test_a_written_file_reads_back(tmp_path, name):
    rrf_sql.write(fuse(RUNS), tmp_path / name, tag="mine")
    assert [row[:3] for row in fuse(tmp_path / name).fetchall()] == [row[:3] for row in fuse(RUNS).fetchall()]


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda: Fusion().explain(RUNS), "contributes"),
        (lambda: evaluate(RUNS, QRELS, "RR AP"), "AP"),
        (lambda: evaluate(RUNS, QRELS, baseline="keyword", per_query=True), "gain in nDCG@10"),
        (lambda: tune(RUNS, QRELS), "added by keyword"),
        (lambda: overlap(RUNS), "100%"),
    ],
)
def test_each_result_has_a_picture(tmp_path, call, text):
    assert plot(call(), tmp_path / "picture.svg").axes
    assert text in (tmp_path / "picture.svg").read_text()


@pytest.mark.parametrize(
    "call",
    [lambda: plot(fuse(RUNS)), lambda: rrf_sql.write([]), lambda: rrf_sql.write(fuse(RUNS), format="trec", tag="a b")],
)
def test_refusals(call):
    with pytest.raises(FusionError):
        call()


def test_pictures_tell_queries_apart_by_several_columns(write):
    run = write("run.csv", "shop,user,doc_id,rank\ns,1,a,1\ns,1,b,2\ns,2,c,1\nt,1,d,1\n")
    qrels, columns = write("qrels.csv", "shop,user,doc_id,relevance\ns,1,b,1\ns,2,c,1\n"), "query_id=shop,query_id=user"
    [axes] = plot(Fusion().explain({"A": run}, columns=columns)).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["1. a", "2. b"]
    assert axes.get_title().endswith("query s,1")
    assert plot(evaluate({"A": run}, qrels, "RR", per_query=True, columns=columns)).get_suptitle() == "RR by query"


def test_a_picture_finds_the_query_column_in_any_place():
    explained = Fusion().explain({"A": {"q": {"a": 2.0}, "r": {"b": 1.0}}})
    [axes] = plot(explained.select("* EXCLUDE (query_id), query_id")).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["1. a"]

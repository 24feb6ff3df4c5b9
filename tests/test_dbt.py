"""Real dbt builds the example, with the package installed from a git subdirectory."""

import os
import shutil
import subprocess

import duckdb
import psycopg
import pytest

from rrf_sql import fuse
from tests.conftest import ROOT

pytestmark = pytest.mark.heavy
SEEDS = ROOT / "examples/dbt/seeds"
ODD = 'it\'s \\ 100% "odd"'
MORE_MODELS = {
    "odd_lists": "select 's' as \"Shop\", query_id as q,"
    " case when list_id = 'keyword' then 'it''s \\ 100% \"odd\"' else list_id end as source,"
    " doc_id as sku, rank as \"order\" from {{ ref('runs') }}",
    "by_shop": f"{{{{ rrf_sql.rrf(ref('odd_lists'), query_id=['Shop', 'q'], list_id='source', doc_id='sku', rank='order', k=0.5,"
    f" weights={{{ODD!r}: 0.1}}, depth={{{ODD!r}: 2}}, chunk_separator='#') }}}}",
    "one_query": "{{ rrf_sql.rrf(\"(select 'A' as list_id, 7 as doc_id, 1 as rank, 2 as weight)\", query_id=none) }}",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dbt")
    shutil.copytree(ROOT / "sql/dbt", folder / "repository/sql/dbt")
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "package"]):
        subprocess.run(["git", *command], cwd=folder / "repository", check=True, capture_output=True)
    shutil.copytree(
        ROOT / "examples/dbt",
        folder / "project",
        ignore=shutil.ignore_patterns("dbt_packages", "target", "*.duckdb", "*lock*"),
    )
    (folder / "project/packages.yml").write_text(
        f"packages:\n  - git: file://{folder}/repository\n    subdirectory: sql/dbt\n"
    )
    for name, sql in MORE_MODELS.items():
        (folder / f"project/models/{name}.sql").write_text(sql)
    return folder / "project"


@pytest.fixture(scope="module")
def dbt(project, server):
    def run(*arguments, succeeds=True):
        command = [ROOT / ".venv-dbt/bin/dbt", "--no-version-check", *arguments]
        environment = os.environ | {
            "PGHOST": server["host"],
            "PGUSER": "postgres",
            "PGPORT": "5432",
            "PGDATABASE": "postgres",
        }
        done = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        return done.stdout

    run("deps")
    return run


@pytest.mark.parametrize("target", ["duckdb", "postgres"])
def test_models_equal_fuse(dbt, project, server, target):
    assert "PASS rrf_sql_valid_lists_runs" in dbt("build", "--target", target)
    runs = SEEDS / "runs.csv"
    expected = {
        "fused_chunks": fuse(runs, k=20, weights={"semantic": 1.5}, depth=5, top=4).fetchall(),
        "fused_pages": fuse(runs, chunk_separator="#").fetchall(),
        "by_shop": [
            ("s", *row)
            for row in fuse(runs, k=0.5, weights={"keyword": 0.1}, depth={"keyword": 2}, chunk_separator="#").fetchall()
        ],
        "one_query": [(7, 1, 2 / 61)],
    }
    with (
        duckdb.connect(project / "example.duckdb")
        if target == "duckdb"
        else psycopg.connect(**server, options="-c search_path=fusion_example") as con
    ):
        for name, rows in expected.items():
            assert sorted(con.execute(f"SELECT * FROM {name}").fetchall()) == sorted(rows)


def test_the_generic_test_fails_on_a_bad_row(dbt, project):
    seed = project / "seeds/runs.csv"
    good = seed.read_text()
    seed.write_text(good + "leak,keyword,x,0\n")
    assert "FAIL 1 rrf_sql_valid_lists_runs" in dbt("build", "--select", "runs", succeeds=False)
    seed.write_text(good)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("k=-1", "k must be"),
        ("top=1.5", "top must be"),
        ("weights={'a': '1; drop table runs'}", "a weight must be"),
        ("weights={'a': 1}, weight='w'", "not from both"),
        ("dpeth=5", "unknown argument dpeth"),
    ],
)
def test_bad_arguments_fail_at_compile_time(dbt, arguments, message):
    output = dbt("compile", "--inline", f"{{{{ rrf_sql.rrf(ref('runs'), {arguments}) }}}}", succeeds=False)
    assert "rrf: " in output and message in output

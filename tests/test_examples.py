"""The examples run, and the package works when installed elsewhere."""

import os
import shutil
import subprocess
import sys

import psycopg
import pytest

from tests.conftest import ROOT


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def example(name, *arguments, **options):
    return output(sys.executable, ROOT / "examples" / name, *arguments, **options)


def test_what_k_does():
    assert example("what_k_does.py").splitlines()[:2] == [
        "k = 60: hit 0.0164, steady 0.0317",
        "k = 1: hit 0.5000, steady 0.5000",
    ]


def test_tune_and_deploy():
    assert "FROM search.runs" in example("tune_and_deploy.py")


@pytest.mark.heavy
def test_spark(tmp_path):
    assert "|  shop|kettle|copper|   1|" in example(
        "on_spark.py", cwd=tmp_path, env=os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"}
    )


@pytest.mark.heavy
def test_search_from_an_empty_database(server):
    with psycopg.connect(**server, autocommit=True) as con:
        con.execute("CREATE DATABASE empty")
    found = example("search/search.py", psycopg.conninfo.make_conninfo(**server | {"dbname": "empty"}), "my tap drips")
    assert found.startswith("1. Replace a tap washer (text rank 1, vector rank 1)")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_fuses_the_examples(tmp_path, source):
    copy = tmp_path / "copy"
    shutil.copytree(ROOT / "rrf_sql", copy / "rrf_sql", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    if source == "wheel":
        output(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, copy)
        [requirement] = tmp_path.glob("*.whl")
    else:
        for command in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "copy"],
        ):
            output("git", *command, cwd=copy)
        requirement = f"git+file://{copy}"
    output(sys.executable, "-m", "venv", tmp_path / "env")
    output(tmp_path / "env/bin/pip", "install", "--no-compile", requirement)
    shutil.rmtree(copy)
    command, runs = tmp_path / "env/bin/rrf-sql", sorted((ROOT / "examples/runs").glob("*.trec"))
    assert output(command, "fuse", *runs, cwd=tmp_path).startswith(
        f"descale Q0 descale-kettle 1 {1 / 61 + 1 / 62!r} rrf\n"
    )
    assert "COLLATE" in output(command, "sql", "runs", "--dialect", "postgres", cwd=tmp_path)

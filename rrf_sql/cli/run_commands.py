"""The commands that read runs."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from rrf_sql.cli.flags import fusion_from
from rrf_sql.errors import OptionError
from rrf_sql.inputs.names import Named
from rrf_sql.local.job import Job
from rrf_sql.local.workspace import Workspace
from rrf_sql.output import format_of, write


def _run(text: str) -> Named | str:
    """A path that holds `=` is a path, if it exists."""
    name, equals, path = text.partition("=")
    return Named(name, path) if equals and name and path and not os.path.lexists(text) else text


@contextmanager
def _job(arguments: Namespace, need_queries: bool = False) -> Iterator[Job]:
    fusion, runs = fusion_from(arguments), [_run(text) for text in arguments.runs]
    paths = [run.source if isinstance(run, Named) else run for run in runs]
    if [*paths, *(vars(arguments).get(flag) for flag in ("qrels", "chunks", "weights", "documents"))].count("-") > 1:
        raise OptionError("standard input can be read only once")
    with Workspace(memory_limit=arguments.memory_limit) as workspace:
        workspace.show_progress(sys.stderr.isatty() and sys.stdout.isatty())
        yield Job.load(workspace, fusion, runs, arguments.columns, need_queries)


def _format(arguments: Namespace, default: str = "csv") -> str:
    to_terminal = arguments.output in (None, "-") and sys.stdout.isatty()
    return arguments.format or format_of(arguments.output) or ("table" if to_terminal else default)


def fuse(arguments: Namespace) -> None:
    with _job(arguments) as job:
        default = "trec" if job.lists.rows.keys and job.fusion.documents is None else "csv"
        write(job.workspace, job.fused(), arguments.output, _format(arguments, default), tag=job.fusion.method)


def explain(arguments: Namespace) -> None:
    with _job(arguments) as job:
        write(job.workspace, job.explained(arguments.query, arguments.doc), arguments.output, _format(arguments))

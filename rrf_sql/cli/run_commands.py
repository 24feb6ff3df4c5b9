"""The commands that read runs."""

import os
import sys
from argparse import Namespace
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from rrf_sql.analysis.evaluation import FUSED, Scores, read_alike
from rrf_sql.analysis.metric_names import parse_metric, parse_metrics
from rrf_sql.analysis.overlap import COLUMNS, TOP, report
from rrf_sql.analysis.pool import SIZE, sheet
from rrf_sql.analysis.verdict import Tuning
from rrf_sql.builder.text import Sql
from rrf_sql.cli.flags import fusion_from, protect
from rrf_sql.definition.config import as_toml
from rrf_sql.definition.fusion import TUNED, FusionSpec
from rrf_sql.definition.methods import METHODS
from rrf_sql.definition.options import checked
from rrf_sql.errors import OptionError, shown
from rrf_sql.lists.names import Named
from rrf_sql.output import plots
from rrf_sql.output.files import replacing, write_text
from rrf_sql.output.formats import as_table, format_of, write
from rrf_sql.output.trec import splice
from rrf_sql.output.tuning import write_tuning
from rrf_sql.run.job import Job, opened


def _run(text: str) -> Named | str:
    """A path that holds `=` is a path, if it exists."""
    name, equals, path = text.partition("=")
    return Named(name, path) if equals and name and path and not os.path.lexists(text) else text


def job_of(arguments: Namespace, fusion: FusionSpec | None = None, *also_read: object) -> AbstractContextManager[Job]:
    fusion, runs = fusion or fusion_from(arguments), [_run(text) for text in arguments.runs]
    paths = [run.source if isinstance(run, Named) else run for run in runs]
    inputs = [*paths, vars(arguments).get("qrels"), fusion.chunks, fusion.weights, fusion.documents, *also_read]
    if inputs.count("-") > 1:
        raise OptionError("standard input can be read only once")
    protect(inputs, arguments)
    tell = (lambda line: print(line, file=sys.stderr)) if sys.stderr.isatty() else None
    qrels, columns = vars(arguments).get("qrels"), arguments.columns
    return opened(
        fusion,
        runs,
        qrels,
        arguments.command == "pool",
        tell=tell,
        columns=columns,
        memory_limit=arguments.memory_limit,
    )


def format_for(arguments: Namespace, default: str = "csv") -> str:
    to_terminal = arguments.output in (None, "-") and sys.stdout.isatty()
    return arguments.format or format_of(arguments.output) or ("table" if to_terminal else default)


def _plotting(arguments: Namespace, job: Job, subject: Tuning | Sql) -> AbstractContextManager[None]:
    return plots.plotting(arguments.plot, lambda: plots.drawn(job.workspace, subject))


def fuse(arguments: Namespace) -> None:
    with job_of(arguments) as job:
        default = "trec" if job.lists.rows.keys and job.fusion.documents is None and not job.lists.partition else "csv"
        format_, tag = format_for(arguments, default), job.fusion.method
        check = not job.lists.bare_ids or job.fusion.by_document
        job = job.without_chunk_ids() if format_ == "trec" else job
        if format_ == "trec" and job.strategy.splice and default == "trec":
            splice(job.workspace, job.pieces(), job.lists.queries(), arguments.output, tag, check)
        else:
            write(job.workspace, job.fused(), arguments.output, format_, tag=tag, check_ids=check)


def explain(arguments: Namespace) -> None:
    with job_of(arguments) as job:
        workspace, select = job.workspace, job.explained(arguments.query, arguments.doc)
        source = workspace.table(select) if arguments.plot else f"({select})"
        with _plotting(arguments, job, f"FROM {source}"):
            write(workspace, f"FROM {source}", arguments.output, format_for(arguments))


def overlap(arguments: Namespace) -> None:
    with job_of(arguments, (fusion := fusion_from(arguments)).but(top=fusion.top or TOP)) as job:
        workspace, table, format_ = job.workspace, report(job), format_for(arguments)
        selects: list[Sql] = [
            job.partitioned(f"SELECT {columns} FROM {table} WHERE scope = '{scope}'")
            for scope, columns in COLUMNS.items()
            if arguments.by in (None, scope)
        ]
        with _plotting(arguments, job, f"FROM {table}"):
            if format_ == "table":
                write_text(
                    "".join(as_table(workspace, select, arguments.output, 4) for select in selects), arguments.output
                )
            else:
                write(
                    workspace,
                    selects[0] if arguments.by else job.partitioned(f"FROM {table}"),
                    arguments.output,
                    format_,
                )


def evaluate(arguments: Namespace) -> None:
    metrics, baseline = parse_metrics(arguments.metric or "nDCG@10"), arguments.baseline
    flagged, files = fusion_from(arguments), []
    given = {FUSED: flagged} if arguments.fuse or arguments.config else {}
    for item in map(_run, arguments.fusion or ()):
        name, source = (item.name, item.source) if isinstance(item, Named) else (Path(item).stem, item)
        if name in given:
            raise OptionError(f"--fusion: {shown(name)} is given twice")
        own = {"method": source, "config": None} if source in METHODS else {"config": source}
        given[name] = fusion_from(Namespace(**vars(arguments) | own))
        files += [own["config"], given[name].weights]
    first, fusions = read_alike(flagged, given, {})
    with job_of(arguments, first, *files) as job:
        scores = Scores.of(job, metrics, fusions, arguments.ignore_identical_ids)
        select = (
            job.partitioned(scores.by_query(baseline))
            if arguments.per_query
            else scores.means(baseline, arguments.test)
        )
        with _plotting(
            arguments, job, scores.by_query(baseline or (scores.names[0] if len(scores.names) > 1 else None))
        ):
            write(job.workspace, select, arguments.output, format_for(arguments), decimals=4)


def tune(arguments: Namespace) -> None:
    from rrf_sql.analysis.tuning import tune_job  # It loads NumPy.

    metric = parse_metric(arguments.metric)
    with job_of(arguments, fusion_from(arguments).but(**{name: getattr(FusionSpec, name) for name in TUNED})) as job:
        tuning = tune_job(job, metric, arguments.folds, arguments.method, arguments.ignore_identical_ids)
        with _plotting(arguments, job, tuning), ExitStack() as stack:
            if arguments.save:
                stack.enter_context(replacing(arguments.save)).write_text(as_toml(tuning.best), encoding="utf-8")
            write_tuning(job.workspace, tuning, arguments.output, format_for(arguments), arguments.per_query)


def pool(arguments: Namespace) -> None:
    fusion = fusion_from(arguments).but(top=checked("cutoff", arguments.cutoff))
    with job_of(arguments, fusion, arguments.queries) as job:
        write(
            job.workspace, sheet(job, arguments.top or SIZE, arguments.queries), arguments.output, format_for(arguments)
        )

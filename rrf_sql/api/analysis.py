"""`evaluate`, `tune`, `pool` and `overlap`. Beside options of `Fusion`, each takes `con`, `columns` and `memory_limit`."""

from collections.abc import Mapping
from typing import Any

from duckdb import DuckDBPyRelation

from rrf_sql.analysis.evaluation import FUSED, Scores, read_alike
from rrf_sql.analysis.metric_names import parse_metric, parse_metrics
from rrf_sql.analysis.overlap import TOP, report
from rrf_sql.analysis.pool import CUTOFF, SIZE, sheet
from rrf_sql.analysis.verdict import Tuning
from rrf_sql.api.fusion import Fusion
from rrf_sql.definition.fusion import TUNED
from rrf_sql.definition.options import checked
from rrf_sql.errors import OptionError
from rrf_sql.run.job import opened


def evaluate(
    runs: Any,
    qrels: Any,
    metrics: object = "nDCG@10",
    *,
    per_query: bool = False,
    baseline: str | None = None,
    fusion: Fusion | Mapping[str, Fusion] | None = None,
    test: str = "t",
    ignore_identical_ids: bool = False,
    **options: Any,
) -> DuckDBPyRelation:
    """Rows of list_id, metric and value. `fusion` adds the fused runs as the list `fused`, or is a dict of fusions by name.

    `options` change each fusion. Without one, they are `chunks`, `chunk_separator` and `lower_is_better`.
    """
    wanted = parse_metrics(metrics)
    reading = {name: options.pop(name, None) for name in ("con", "columns", "memory_limit")}
    given = fusion if isinstance(fusion, Mapping) else {} if fusion is None else {FUSED: fusion}
    if not all(isinstance(one, Fusion) for one in given.values()):
        raise OptionError("fusion is a Fusion, or a dict of them by name")
    first, fusions = read_alike(Fusion(), {str(name): one for name, one in given.items()}, options)
    with opened(first, runs, qrels, **reading) as job:
        scores = Scores.of(job, wanted, fusions, ignore_identical_ids)
        return job.workspace.result(
            job.partitioned(scores.by_query(baseline)) if per_query else scores.means(baseline, test)
        )


def tune(
    runs: Any,
    qrels: Any,
    metric: object = "nDCG@10",
    *,
    folds: int = 10,
    method: str | None = None,
    ignore_identical_ids: bool = False,
    **options: Any,
) -> Tuning:
    """Fit the weights for RRF at several k, and for score fusion where every list has scores. `options` stay fixed."""
    from rrf_sql.analysis.tuning import tune_job  # It loads NumPy.

    if fixed := options.keys() & TUNED:
        raise OptionError(f"tune chooses {min(fixed)} itself")
    with opened(Fusion(), runs, qrels, **options) as job:
        return tune_job(job, parse_metric(metric), folds, method, ignore_identical_ids)


def pool(
    runs: Any, qrels: Any = None, *, top: int = SIZE, cutoff: int = CUTOFF, queries: Any = None, **options: Any
) -> DuckDBPyRelation:
    """For each query, the `top` unjudged documents most worth judging, from the first `cutoff` of each list and the fusion.

    `queries` and `documents` add their texts. Once its `relevance` is filled in, the result is qrels.
    """
    with opened(Fusion(top=checked("cutoff", cutoff)), runs, qrels, need_queries=True, **options) as job:
        return job.workspace.result(sheet(job, top, queries))


def overlap(runs: Any, **options: Any) -> DuckDBPyRelation:
    """A row for each list, each ordered pair, and each query where a list collapses; `scope` tells which.

    `options` are those of `Fusion`. The fused top is the top 10, unless `top` is given.
    """
    options["top"] = TOP if options.get("top") is None else options["top"]
    with opened(Fusion(), runs, **options) as job:
        return job.workspace.result(job.partitioned(f"FROM {report(job)}"))

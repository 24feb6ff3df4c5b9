"""Finds the best fusion of some runs, and says honestly how well it will do."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from rrf_sql.analysis import fit
from rrf_sql.analysis.evaluation import Scores
from rrf_sql.analysis.fit import Setting
from rrf_sql.analysis.metrics import Metric
from rrf_sql.analysis.trials import Trials
from rrf_sql.analysis.verdict import FEW_QUERIES, Gain, Tuning
from rrf_sql.builder.exact import mean_of
from rrf_sql.definition.fusion import FusionSpec
from rrf_sql.definition.options import checked
from rrf_sql.errors import InputError, OptionError, shown, warn
from rrf_sql.lists.ranks import runs_backwards
from rrf_sql.run.job import Job

MAX_LISTS, MAX_FOLDS = 64, 100


def tune_job(job: Job, metric: Metric, folds: int, method: str | None, skip_self: bool = False) -> Tuning:
    workspace, names = job.workspace, job.lists.names
    if not 2 <= len(names) <= MAX_LISTS:
        raise InputError(f"tune takes from 2 to {MAX_LISTS} lists, and there are {len(names)}")
    if not 2 <= checked("folds", folds) <= MAX_FOLDS:
        raise OptionError(f"folds must be from 2 to {MAX_FOLDS}")
    job = _without_weights(job).without_chunk_ids()
    queries = workspace.rows(job.partitioned(f"SELECT DISTINCT query_id FROM {job.qrels.table} ORDER BY query_id"))
    if len(queries) < 2:
        raise InputError("tune needs at least 2 judged queries, so that it can hold some out")
    methods, folds = _methods(job, method), min(folds, len(queries))
    scores = Scores.of(job, [metric], {}, skip_self)
    singles = [
        row[0]
        for row in workspace.rows(
            f"SELECT list(value ORDER BY query_id) FROM {scores.values} GROUP BY run ORDER BY run"
        )
    ]
    single = max(range(len(names)), key=lambda n: mean_of(singles[n]))
    trials = Trials(job, metric, folds, "sum" in methods, skip_self)
    data = fit.evidence(trials.leaders(), len(names))

    @cache
    def fitted(family: Setting) -> list[tuple[float, Setting]]:
        return fit.fitted(data, family, folds, len(queries))

    def only(family: Setting, keep: Callable[[int], bool]) -> Setting:
        return replace(family, weights=tuple(float(keep(n)) for n in range(len(names))))

    # For each fold, and last for all queries, the family with the least loss. No choice sees its own fold.
    families = fit.families(methods, len(names))
    chosen = [min(families, key=lambda one: fitted(one)[fold][0] + fit.handicap(one)) for fold in range(folds + 1)]
    tuned, best = tuple(fitted(chosen[fold])[fold][1] for fold in range(folds)), fitted(chosen[-1])[-1][1]
    without = [
        tuple(fitted(only(chosen[fold], left_out.__ne__))[fold][1] for fold in range(folds))
        for left_out in range(len(names))
    ]
    untuned = Setting("rrf", (1.0,) * len(names))
    alone = only(untuned, single.__eq__)
    tried = dict.fromkeys(
        [untuned, best, *(fitted(one)[-1][1] for one in families), chosen[-1], alone, *_sweep(best, single)]
    )
    values = trials.run([tuned, *without, *((one,) for one in tried)])

    held_out, default = values[tuned], values[(untuned,)]
    # A fusion keeps a list's own order among its ties, which evaluating it alone does not. That is no gain from fusing.
    to_beat = max(singles[single], values[(alone,)], key=mean_of)
    keeps_default = (
        len(queries) >= FEW_QUERIES and method != "sum" and mean_of(held_out) <= mean_of(default) >= mean_of(to_beat)
    )
    best = untuned if keeps_default else best

    def fusion(setting: Setting) -> FusionSpec:
        return job.fusion.but(
            lists=names, method=setting.method, k=setting.k, weights=dict(zip(names, setting.weights, strict=True))
        )

    keys = dict(zip(job.lists.partition or ["query_id"], zip(*queries, strict=True), strict=True))
    columns = {**keys, "held_out": held_out, "default": default, "best_single": singles[single]}
    return Tuning(
        metric=str(metric),
        best=fusion(best),
        held_out=mean_of(held_out),
        in_sample=mean_of(values[(best,)]),
        default=mean_of(default),
        best_single=mean_of(singles[single]),
        best_single_list=names[single],
        queries=len(queries),
        folds=folds,
        over_default=Gain.of(held_out, default),
        over_best=Gain.of(default if keeps_default else held_out, to_beat),
        adds={name: Gain.of(held_out, values[trial]) for name, trial in zip(names, without, strict=True)},
        by_query=[dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
        surface=[(fusion(one), mean_of(values[(one,)])) for one in tried],
        keeps_default=keeps_default,
    )


def _sweep(setting: Setting, moved: int) -> list[Setting]:
    """One list's share of the weight from none to all. The others keep their proportions."""
    others = [0.0 if n == moved else weight or 1e-3 for n, weight in enumerate(setting.weights)]
    return [
        replace(
            setting,
            weights=tuple(
                round(share if n == moved else (1 - share) * w / sum(others), 3) for n, w in enumerate(others)
            ),
        )
        for share in (step / 10 for step in range(11))
    ]


def _without_weights(job: Job) -> Job:
    """An exported table carries the weights that were in use. Tuning replaces them."""
    if any((facts.lightest, facts.heaviest) != (1, 1) for facts in job.lists.facts):
        warn("tune ignores the weight column, as it chooses the weights")
    return replace(job, lists=job.lists.unweighted())


def _methods(job: Job, method: str | None) -> list[str]:
    if method not in (None, "rrf", "sum"):
        raise OptionError(f"tune searches the methods rrf and sum, not {shown(method)}")
    if method == "rrf":
        return ["rrf"]
    for n, facts in enumerate(job.lists.facts):
        problem = None
        if (facts.size and not facts.scores) or (facts.scores < facts.size and not facts.by_score):
            problem = f"{shown(facts.name)} lacks scores"
        elif not facts.by_score and runs_backwards(job.workspace, job.lists.rows, job.plan, n):
            problem = f"the scores of {shown(facts.name)} run against its ranks; for distances, give --lower-is-better"
        if problem and method:
            raise InputError(f"score fusion cannot be tuned: {problem}")
        if problem:
            if facts.scores:
                warn(f"score fusion was not tried: {problem}")
            return ["rrf"]
    return [method] if method else ["rrf", "sum"]

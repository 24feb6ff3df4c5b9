"""explain, overlap, evaluate and tune."""

import json
import warnings

import polars as pl
import pytest

from benchmarks.harness import PEERS, RRF_SQL, Measure, call, command, report, same_scores


def run(bench):
    ours, theirs = bench.folder / "ours.csv", bench.folder / "theirs.csv"
    for workload in ("43 queries", "3M"):
        for task, top in (("explain", 10**6), ("overlap", 10)):
            if not bench.wants(name := f"{task}, {workload}"):
                continue
            runs = bench.runs(workload)
            peer = command(PEERS / "duckdb_by_hand.py", task, theirs, top, *runs)
            bench.compare(name, command(RRF_SQL, task, *runs, "-o", ours), {"DuckDB by hand": peer})
            if task == "explain":
                same_scores(
                    *(
                        f"(SELECT query_id, doc_id, sum(contribution) AS score FROM '{path}' GROUP BY ALL)"
                        for path in (ours, theirs)
                    )
                )
            else:
                pairs = pl.read_csv(ours).filter(scope="pair")["overlap"].to_list()
                assert pairs == pytest.approx(pl.read_csv(theirs)["overlap"].to_list())

    for workload in ("43 queries", "3M", "21M"):
        if bench.wants(name := f"evaluate, {workload}"):
            runs, qrels = bench.runs(workload), bench.qrels(workload)
            peer = command(PEERS / "with_pytrec_eval.py", theirs, qrels, *runs)
            bench.compare(
                name, command(RRF_SQL, "evaluate", *runs, "--qrels", qrels, "-o", ours), {"pytrec_eval": peer}
            )
            assert pl.read_csv(ours)["value"].to_list() == pytest.approx(
                pl.read_csv(theirs)["value"].to_list(), abs=1e-5
            )

    for workload in ("43 queries", "3M"):
        if bench.wants(name := f"tune, {workload}, each setting"):
            tune(bench, name, bench.runs(workload), bench.qrels(workload))


def tune(bench, name, runs, qrels):
    """Our time is the whole process, loading included. ranx's leaves out its imports, loading and compilation."""
    import ranx

    warnings.simplefilter("ignore")
    output = bench.folder / "tuning.json"
    job = command(RRF_SQL, "tune", *runs, "--qrels", qrels, "-o", output)
    whole = sorted((job() for _ in range(bench.repeats)), key=lambda measure: measure.seconds)[bench.repeats // 2]
    outcome = json.loads(output.read_text())
    loaded, judged = (
        [ranx.Run.from_file(str(path), kind="trec") for path in runs],
        ranx.Qrels.from_file(str(qrels), kind="trec"),
    )
    default = ranx.evaluate(judged, ranx.fuse(loaded, norm=None, method="rrf"), "ndcg@10")
    assert outcome["default"] == pytest.approx(default, abs=2e-3)  # ranx orders ties in its own way.
    for method, norm, options, settings in (
        ("rrf", None, {}, 10),
        ("wsum", "min-max", {"step": 0.25}, {2: 5, 3: 15}[len(runs)]),
    ):

        def search(method=method, norm=norm, options=options):
            ranx.optimize_fusion(judged, loaded, norm, method, "ndcg@10", show_progress=False, **options)

        search()
        label = f"{name} ({outcome['trials']} in {whole})"
        report(
            label,
            Measure(whole.seconds / outcome["trials"]),
            f"ranx, {method}",
            Measure(call(search)().seconds / settings),
        )

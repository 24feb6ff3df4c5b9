"""Find out whether fusion helps, and print the best one as SQL."""

from pathlib import Path

from rrf_sql import Fusion, evaluate, tune

folder = Path(__file__).parent / "runs"
runs, qrels = [folder / "keyword.trec", folder / "semantic.trec"], folder / "qrels.txt"

evaluate(runs, qrels, ["nDCG@3", "RR"], fusion=Fusion()).show()
tuning = tune(runs, qrels, "nDCG@3", method="rrf")
print(tuning.verdict)
print(tuning.best.sql("search.runs", dialect="postgres", top=10))

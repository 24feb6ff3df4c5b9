"""Mean nDCG@10 of each run, with pytrec_eval's own readers. Usage: OUTPUT QRELS RUN..."""

import statistics
import sys
from pathlib import Path

import pytrec_eval

output, qrels, *runs = map(Path, sys.argv[1:])
with qrels.open() as lines:
    evaluator = pytrec_eval.RelevanceEvaluator(pytrec_eval.parse_qrel(lines), {"ndcg_cut.10"})
means = []
for run in runs:
    with run.open() as lines:
        means.append(
            statistics.fmean(one["ndcg_cut_10"] for one in evaluator.evaluate(pytrec_eval.parse_run(lines)).values())
        )
output.write_text("value\n" + "\n".join(map(str, means)))

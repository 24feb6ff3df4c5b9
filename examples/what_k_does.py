"""`hit` is first in one list and absent from the other. `steady` is third in both. k decides which wins."""

from rrf_sql import fuse

lists = [["hit", "p", "steady"], ["q", "r", "steady"]]
for k in (60, 1, 0.5):
    scores = {doc: score for doc, _, score in fuse(lists, k=k).fetchall()}
    print(f"k = {k}: hit {scores['hit']:.4f}, steady {scores['steady']:.4f}")

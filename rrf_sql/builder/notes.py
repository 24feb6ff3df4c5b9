"""The comments that emitted SQL carries, by the name of the stage."""

EXACT = "FLOOR splits each term into two whole numbers, at 2^24 and 2^44, so that its sum is the same in any row order."
NOTES = {
    "weights": "Rows that disagree on a weight give -1, which raises below.",
    "by_query": "Brings each query's rows together once, for all the stages below.",
    "unknown": "A misspelt name would lose its weight or its direction in silence.",
    "directions": "A list whose scores improve as its ranks worsen, but for tiny inversions, holds undeclared distances.",
    "listed": "A row with no score is not in its list. No stage reads ranks, so none are given.",
    "numbered": "Ranks the lists that have only scores.",
    "owners": "Counts each chunk's documents, of which there must be one.",
    "passed": "Written with NOT, so that NaN stays in and raises.",
    "repeats": "Numbers the repeats of a document within a list, best first.",
    "votes": "A document that a list repeats counts once, at its best rank.",
    "by_list": "A column for each list. A document that a list repeats counts once, at its best rank.",
    "renumbered": "Each document has kept its best chunk, so the ranks close up.",
    "units": "Each score's place between its list's lowest and highest.",
    "moments": "FLOOR splits each value into two whole numbers, so that the mean is the same in any row order.",
    "pooled": "N, the number of the query's documents.",
    "documents": "From all of a document's terms. A magnitude is a power of 2 that scales them without rounding.",
    "sums": EXACT,
    "parts": EXACT,
    "clash": "A document with two weights in one list, or NULL. EXISTS skips the search while each list has one weight.",
    "tails": "From here to the contenders, the stages only save time.\n"
    "For each query with long lists: the most that a late rank can add to a score.\n"
    "A view that is not stored is left out, as it could give each scan other rows.",
    "heads": "What the early ranks give each document, which its score cannot fall below.",
    "bars": "The top's last document scores at least the n-th of those, less room for rounding. That is the bar.\n"
    "A document needs enough to reach it with a late rank in every other list. If late ranks alone could, there is no bar.",
    "contenders": "A query with a bar keeps only its finalists.",
    "packed": "One row for each query.",
    "fused": "Each query is fused by itself, so that its hash tables and sorts fit in memory.",
    "bits": "A bit for each list. Lists that share one only make more documents look repeated.",
    "at_once": f"Right unless a list repeats the document, which then has more rows than bits.\n{EXACT}",
    "repeated": "The few documents that a list repeats count once there, at their best rank.",
    "best": "MAX(x, n) keeps the n best without a sort. Ties go to the larger id.",
}


def notes_for(prefix: str) -> dict[str, str]:
    return {prefix + name: note for name, note in NOTES.items()}

"""The rules that rows must follow. A fusion raises on a row that breaks one; the check query lists such rows."""

from rrf_sql.builder.pipeline import Pipeline
from rrf_sql.builder.plan import Plan
from rrf_sql.builder.text import literal

Rule = tuple[str, str]
"""A condition that is true of bad rows, and what is wrong with them."""

TWO_WEIGHTS = "a document is repeated with different weights"


def row_rules(rows: Pipeline, plan: Plan) -> list[Rule]:
    """Numbers are tested by range, because engines disagree on where NaN sorts."""
    has = set(rows.columns)
    ids = [*rows.keys, "list_id", "chunk_id" if "chunk_id" in has else "doc_id"]
    rules = [(" OR ".join(f"t.{name} IS NULL" for name in ids), "an id is NULL")]
    rules.append(("t.list_rank IS NULL OR NOT (t.list_rank BETWEEN 1 AND 1e15)", "a rank is below 1, NULL or NaN"))
    if "weight" in has:
        rules.append(
            ("t.weight IS NULL OR NOT (t.weight BETWEEN 0 AND 1e100)", "a weight is negative, NULL or not finite")
        )
    if "list_score" in has:
        rules.append(("NOT (t.list_score BETWEEN -1e100 AND 1e100)", "a score is not finite"))
    if plan.uses_scores:
        rules.append(("t.list_score IS NULL", "a score is NULL"))
    if "owners" in has:
        rules.append(("t.owners = 0 OR t.doc_id IS NULL", "a chunk is not in the chunk map"))
        rules.append(("t.owners > 1", "a chunk is mapped to two documents"))
    if "backwards" in has:
        rules.append(("t.backwards = 1", "scores improve as rank worsens, like distances: check lower_is_better"))
    return rules


def guard(value: str, rules: list[Rule], place: str = "list", column: str = "t.list_id") -> str:
    """`value`, or an error. It must stand where the engine has to compute it: in an aggregate or a sort key."""
    where = f"COALESCE(CAST({column} AS TEXT), 'NULL')"
    cases = " ".join(
        f"WHEN {bad} THEN fail({bad}, {literal(f'rrf: {why}')}, {literal(f'rrf: {why}, in {place} ')} || {where})"
        for bad, why in rules
    )
    return f"CASE {cases} ELSE {value} END" if rules else value

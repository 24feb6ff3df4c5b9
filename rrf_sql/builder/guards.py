"""The rules of `definition/rules.py` as SQL. A fusion raises on a row that breaks one; the check query lists such rows."""

from collections.abc import Mapping
from typing import NamedTuple

from rrf_sql.builder.pipeline import Pipeline
from rrf_sql.builder.plan import ALL, Plan
from rrf_sql.builder.text import Sql, literal, number, trusted
from rrf_sql.definition.rules import ARGUMENTS, PLAIN_WEIGHTS, ROWS, Range


class Rule(NamedTuple):
    bad: Sql
    """A condition that is true of bad rows."""
    why: str
    place: str = ", in list "
    column: Sql = "t.list_id"
    """The message ends with `place` and this."""


NUMBERS: dict[str, tuple[Sql, str]] = {
    "rank": ("list_rank", "a rank is below 1, NULL or NaN"),
    "weight": ("weight", "a weight is negative, NULL or not finite"),
    "score": ("list_score", "a score is not finite"),
}
TWO_WEIGHTS = "a document is repeated with different weights"
UNKNOWN = "an option names an unknown list"


def _between(value: Sql, allowed: Range) -> Sql:
    """Numbers are tested by range, because engines disagree on where NaN sorts."""
    return f"({value} BETWEEN " + trusted(f"{allowed.low:g} AND {allowed.high:g})".replace("+0", "").replace("+", ""))


def bad_value(role: str, value: Sql) -> Sql:
    """The condition that a row's number breaks its rule."""
    return ("" if role == "score" else f"{value} IS NULL OR ") + f"NOT {_between(value, ROWS[role])}"


def argument_rules(values: Mapping[str, Sql], typed: bool = True) -> list[tuple[Sql, str]]:
    """For the SQL of each argument. A count may be NULL, and one that is `typed` is an integer already."""
    rules: list[tuple[Sql, str]] = []
    for name, value in values.items():
        allowed, fraction = ARGUMENTS[name], "" if typed else f" OR {value} % 1 <> 0"
        bad = (
            f"{value} < {number(allowed.low)}{fraction}" if allowed.whole else f"{_between(value, allowed)} IS NOT TRUE"
        )
        rules.append((bad, f"rrf: {name} must be {allowed}"))
    return rules


def row_rules(rows: Pipeline, plan: Plan) -> list[Rule]:
    has = set(rows.columns)
    ids: list[Sql] = [
        *rows.keys,
        *([] if plan.lists_known else ["list_id"]),
        "chunk_id" if "chunk_id" in has else "doc_id",
    ]
    rules = [Rule(" OR ".join(f"t.{name} IS NULL" for name in ids), "an id is NULL")]
    if plan.declared and not plan.lists_known:
        rules.append(Rule(f"t.list_id NOT IN ({plan.declared})", "a list is not declared", ": "))
    if "unknown_lists" in has:
        rules.append(Rule("t.unknown_lists > 0", UNKNOWN, ": ", "t.unknown_list"))
    # Ranks that we gave need no check, nor do the scores from which they came need one for NULL.
    numbers = has - ({"list_rank"} if plan.unranked == ALL else set())
    rules.extend(
        Rule(bad_value(role, f"t.{column}"), why) for role, (column, why) in NUMBERS.items() if column in numbers
    )
    if "weight" in has and plan.formula.sums and not plan.is_scaled:
        why = f"a weight is outside {PLAIN_WEIGHTS.low:g} to {PLAIN_WEIGHTS.high:.0f}, where sums are exact"
        rules.append(Rule(f"t.weight > 0 AND NOT {_between('t.weight', PLAIN_WEIGHTS)}", why))
    if plan.uses_scores and plan.unranked != ALL and not plan.own_formula:
        rules.append(Rule("t.list_score IS NULL", "a score is NULL"))
    if plan.clash:
        rules.append(Rule(f"{plan.clash} IS NOT NULL", TWO_WEIGHTS, ": ", plan.clash))
    if "owners" in has:
        rules.append(Rule("t.owners = 0 OR t.doc_id IS NULL", "a chunk is not in the chunk map"))
        rules.append(Rule("t.owners > 1", "a chunk is mapped to two documents"))
    if "backwards" in has:
        rules.append(Rule("t.backwards = 1", "scores improve as rank worsens, like distances: check lower_is_better"))
    return rules


def repeat_rule(rows: Pipeline) -> Rule:
    repeats = rows.fill(
        "OVER (PARTITION BY {keys}t.list_id, t.{id})", id="chunk_id" if "chunk_id" in rows.columns else "doc_id"
    )
    return Rule(f"MIN(t.weight) {repeats} < MAX(t.weight) {repeats}", TWO_WEIGHTS)


def guard(value: Sql, rules: list[Rule]) -> Sql:
    """`value`, or an error. It must stand where the engine has to compute it: in an aggregate or a sort key."""

    def case(rule: Rule) -> Sql:
        message = literal(f"rrf: {rule.why}{rule.place}")
        message += f" || COALESCE(CAST({rule.column} AS TEXT), 'NULL')"
        return f"WHEN {rule.bad} THEN fail({rule.bad}, {literal(f'rrf: {rule.why}')}, {message})"

    return f"CASE {' '.join(map(case, rules))} ELSE {value} END" if rules else value

"""Brings any number of runs into one canonical view of ranked lists."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from rrf_sql.builder import stages
from rrf_sql.builder.pipeline import Pipeline
from rrf_sql.builder.plan import Plan, by_list, plan_for
from rrf_sql.builder.text import literal
from rrf_sql.errors import InputError, OptionError, shown
from rrf_sql.fusion import Fusion
from rrf_sql.inputs import agreement, ranks
from rrf_sql.inputs.kinds import RUN
from rrf_sql.inputs.load import load
from rrf_sql.inputs.names import Named, named_inputs
from rrf_sql.inputs.values import Table, common_type
from rrf_sql.local.workspace import Workspace
from rrf_sql.options import MAX_LISTS, RUN_ROLES, Columns, column_pairs, roles


@dataclass(frozen=True)
class ListFacts:
    name: str
    size: int = 0
    scores: int = 0
    """How many rows have a score."""
    first_rank: float | None = None
    whole_ranks: bool = True
    lightest: float = 1
    heaviest: float = 1
    stored_id: Any = None
    """The value of `list_id` in its input."""
    by_score: bool = False
    """Its order comes from its scores."""


@dataclass(frozen=True)
class Lists:
    rows: Pipeline
    """A view of [query_id], list_id, doc_id, list_rank, list_score and [weight]. `list_id` is an index into `facts`."""
    facts: tuple[ListFacts, ...]
    query_type: str
    doc_type: str

    @property
    def names(self) -> list[str]:
        return [facts.name for facts in self.facts]

    def label(self, name: str) -> str:
        return str(self.names.index(name))

    def name_of(self, list_id: str) -> str:
        """SQL for the name of the list with this id."""
        return f"CAST([{', '.join(map(literal, self.names))}] AS VARCHAR[])[{list_id} + 1]"

    def roster(self) -> str:
        """A SELECT of each list's id and name, for empty lists too."""
        return f"SELECT list_id, {self.name_of('list_id')} AS name FROM range({len(self.facts)}) AS r(list_id)"


def load_runs(
    workspace: Workspace, runs: Any, fusion: Fusion, columns: Columns | None = None, need_queries: bool = False
) -> Lists:
    chosen = roles(column_pairs(columns or ()), RUN_ROLES)
    inputs = [_load_run(workspace, item, chosen) for item in named_inputs(runs, need_queries)]
    names = [facts.name for _, lists in inputs for facts in lists]
    _check_names(names, fusion, any(len(lists) > 1 for _, lists in inputs))
    filled = [table for table, lists in inputs if any(facts.size for facts in lists)]
    typed = filled or [table for table, _ in inputs]
    with_queries = [table for table in typed if "query_id" in table.types]
    if without := [table for table in filled if "query_id" not in table.types and (with_queries or need_queries)]:
        other = f", but {with_queries[0].label} has" if with_queries else "; it needs a query_id column"
        raise InputError(f"{without[0].label} has no query ids{other}")
    keys = ("query_id",) if with_queries or need_queries else ()
    weighted = any("weight" in table.types for table in typed)
    lists = Lists(
        Pipeline(keys, ("list_id", "doc_id", "list_rank", "list_score", *(["weight"] if weighted else [])), ""),
        tuple(facts for _, own in inputs for facts in own),
        common_type([table.types["query_id"] for table in with_queries]),
        common_type([table.types["doc_id"] for table in typed]),
    )
    fusion.require_scores([facts.name for facts in lists.facts if facts.size and not facts.scores], names)
    plan = replace(plan_for(fusion, names, lists.label), guarded=False, bytewise=False)
    if keys:
        agreement.require_shared_queries(workspace, filled, lists.query_type)
    agreement.refuse_padded_twins(workspace, filled)
    selects = [_ranked(workspace, table, own, lists, fusion, plan) for table, own in inputs if table in filled]
    empty = f"SELECT {_items(lists, {'list_id': '0', 'list_rank': '1'})} WHERE FALSE"
    return replace(lists, rows=replace(lists.rows, source=workspace.view(" UNION ALL ".join(selects) or empty)))


def _load_run(workspace: Workspace, item: Named, chosen: Mapping[str, str]) -> tuple[Table, list[ListFacts]]:
    table = load(workspace, item.source, RUN, f"list {shown(item.name)}", chosen)
    if table.raw.layout == "three":
        table = ranks.settle_third_column(workspace, table, chosen)
    has = table.types
    if table.raw.layout != "objects" and not table.raw.stored and "score" not in chosen:
        if has.keys() == {"query_id", "doc_id", "score"} and table.raw.layout != "rising":
            ranks.refuse_grades(workspace, table)
    if "query_id" not in has and "rank" in has and table.raw.extras:
        agreement.warn_of_hidden_queries(workspace, table)

    def column(role: str, default: str = "NULL") -> str:
        return role if role in has else default

    survey = workspace.rows(
        f"""SELECT CAST({column("list_id")} AS VARCHAR), count(*), count({column("score")}), min({column("rank")}),
              {"bool_and(rank = floor(rank))" if has.get("rank") == "DOUBLE" else "TRUE"},
              min({column("weight", "1")}), max({column("weight", "1")})
            FROM {table.name} {"GROUP BY list_id ORDER BY list_id" if "list_id" in has else ""} LIMIT {MAX_LISTS + 1}"""
    )
    by_score = table.raw.layout == "trec" or "rank" not in has
    own_names = "list_id" in has and not (item.explicit and len(survey) == 1)
    lists = [ListFacts(name if own_names else item.name, *row, name, by_score) for name, *row in survey if row[0]]  # type: ignore[call-arg,misc]
    return table, lists or ([] if "list_id" in has and not item.explicit else [ListFacts(item.name)])


def _check_names(names: list[str], fusion: Fusion, has_long_table: bool) -> None:
    if len(names) > MAX_LISTS:
        raise InputError(f"there are more than {MAX_LISTS} lists, which is the limit")
    if twice := [name for name, seen in Counter(names).items() if seen > 1]:
        raise InputError(f"two lists are named {shown(twice[0])}; give each its own name")
    for option in ("weights", "depth", "threshold"):
        if has_long_table and isinstance(getattr(fusion, option), tuple):
            raise OptionError(f"the lists of one table have no order: give {option} by name")


def _items(lists: Lists, values: Mapping[str, str]) -> str:
    """A SELECT list in the canonical columns and types."""
    types = {"query_id": lists.query_type, "list_id": "SMALLINT", "doc_id": lists.doc_type}
    types |= {"list_score": "DOUBLE", "weight": "DOUBLE"}
    items = {name: values.get(name, "NULL") for name in (*lists.rows.keys, *lists.rows.columns)}
    return ", ".join(
        f"CAST({v} AS {types[name]}) AS {name}" if name in types else f"{v} AS {name}" for name, v in items.items()
    )


def _ranked(workspace: Workspace, table: Table, own: list[ListFacts], lists: Lists, fusion: Fusion, plan: Plan) -> str:
    """A SELECT of one input's rows in the canonical columns."""
    has, is_trec = table.types, table.raw.layout == "trec"

    def per_list(value: Callable[[ListFacts], str]) -> str:
        values = {facts.stored_id: value(facts) for facts in own}
        last = value(own[-1])
        return (
            last
            if len(set(values.values())) == 1
            else by_list(values, last, lambda id_: f"CAST({literal(id_)} AS {has['list_id']})")
        )

    def select(rank: str) -> str:
        values = {
            "query_id": "t.query_id",
            "list_id": per_list(lambda facts: lists.label(facts.name)),
            "doc_id": "t.doc_id",
        }
        values |= {"list_rank": rank, "list_score": "t.score" if "score" in has else "NULL"}
        return f"SELECT {_items(lists, values | {'weight': 't.weight' if 'weight' in has else '1'})} FROM {table.name} AS t"

    given = replace(lists.rows, source=f"({select('t.rank' if 'rank' in has else 'NULL')})")
    in_order = is_trec and ranks.follow_scores(workspace, given, plan)
    for facts in own:
        declared = fusion.lower_is_better is True or facts.name in (fusion.lower_is_better or ())
        if table.raw.layout == "rising" and not declared:
            raise ranks.distance_error(table.label, facts.name, declared)
        if "rank" in has and not in_order and (is_trec or fusion.reads_scores_of(facts.name, lists.names)):
            if ranks.runs_backwards(workspace, given, plan, int(lists.label(facts.name))):
                raise ranks.distance_error(table.label, facts.name, declared)
        if "rank" in has and fusion.uses_scores and facts.scores < facts.size:
            raise InputError(
                f"{table.label}: the method {fusion.method} needs scores, and a row of {shown(facts.name)} has none"
            )

    if not in_order and own[0].by_score:
        unnumbered = replace(given, columns=tuple(name for name in given.columns if name != "list_rank"))
        numbered = stages.rank(unnumbered, plan, ties="t.list_rank ASC, t.doc_id DESC" if is_trec else None)
        name = workspace.table(numbered.select("SELECT {carried} FROM {source} AS t", carried=given.carry()))
        return f"FROM {name}"
    rank = f"CAST(t.rank AS {'BIGINT' if all(facts.whole_ranks for facts in own) else 'DOUBLE'})"
    shift = per_list(lambda facts: "1" if facts.first_rank == 0 else "0")
    return select(rank if shift == "0" else f"{rank} + {shift}")

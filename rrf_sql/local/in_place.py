"""Prunes a large table where it lies, so that only the rows which may reach the top are copied out of its database.

The statements here only read, and cannot raise. A table with anything amiss is copied whole, and gets its error there.
"""

from pathlib import Path
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from rrf_sql.builder import shortcuts
from rrf_sql.builder.pipeline import Pipeline
from rrf_sql.builder.plan import local_plan
from rrf_sql.builder.text import identifier
from rrf_sql.fusion import Fusion
from rrf_sql.inputs.kinds import RUN
from rrf_sql.inputs.lists import ListFacts
from rrf_sql.inputs.values import is_integer
from rrf_sql.local import pruning
from rrf_sql.options import MAX_LISTS, RUN_ROLES, Columns, column_pairs, roles


def shrunk(
    fusion: Fusion, runs: Any, con: DuckDBPyConnection | None, columns: Columns | None
) -> DuckDBPyRelation | None:
    """A long table with the same top as `runs`, or None."""
    by_position = isinstance(fusion.weights, tuple) or isinstance(fusion.depth, tuple)
    if not pruning.applies(fusion) or by_position or fusion.has_weights_table or (table := _table(runs, con)) is None:
        return None
    found = RUN.match("the table", table.columns, roles(column_pairs(columns or ()), RUN_ROLES))
    if not found.keys() >= {"query_id", "list_id", "doc_id", "rank"} or len(table) < pruning.FROM_ROWS:
        return None
    values = {}
    for role, position in found.items():
        name, type_ = identifier(table.columns[position]), str(table.types[position])
        if role == "list_id" or (role.endswith("_id") and type_ == "VARCHAR"):
            values[role] = f'CAST({name} AS VARCHAR) COLLATE "binary"'
        elif is_integer(type_) or (role.endswith("_id") and type_ == "UUID"):
            values[role] = name
        elif role in ("score", "weight") and type_.startswith(("DOUBLE", "FLOAT", "DECIMAL")):
            values[role] = f"CAST({name} AS DOUBLE)"
        else:
            return None
    source = f"(SELECT {', '.join(f'{value} AS {role}' for role, value in values.items())} FROM rrf_table)"
    facts = _facts(table, source, "weight" in values, "score" in values)
    pruner = facts and pruning.Pruner.of(fusion, facts)
    if not facts or not pruner:
        return None

    kept = ("list_id", "doc_id", "list_rank", *(["weight"] if "weight" in values else []))
    rows = Pipeline(("query_id",), kept, f"(SELECT *, rank AS list_rank FROM {source})")
    plan = local_plan(fusion, [one.name for one in facts])
    # First ranks keep every list and query in sight. They add only scores that are too low for the top.
    select = shortcuts.prune(rows, plan, pruner.top, pruner.head, pruner.total_weight).select(
        "FROM {source} UNION ALL SELECT {carried} FROM {whole} AS t WHERE t.list_rank = 1",
        carried=rows.carry(),
        whole=rows.source,
    )
    return table.query("rrf_table", f"SELECT * RENAME (list_rank AS rank) FROM ({select})")


def _table(runs: Any, con: DuckDBPyConnection | None) -> DuckDBPyRelation | None:
    """Only a stored table gives the same rows, cheaply, each time that it is read."""
    if isinstance(runs, str) and con is not None and not Path(runs).exists():
        try:
            runs = con.table(runs)
        except duckdb.Error:
            return None
    return runs if isinstance(runs, DuckDBPyRelation) and runs.type == "TABLE_RELATION" else None


def _facts(table: DuckDBPyRelation, source: str, weighted: bool, scored: bool) -> list[ListFacts] | None:
    weight = "weight" if weighted else "1"
    sound = f"count(doc_id) = count(*) AND count(rank) = count(*) AND count({weight}) = count(*)"
    sound += " AND min(rank) = 1 AND max(rank) <= 1e15"
    sound += " AND coalesce(min(score) >= -1e100 AND max(score) <= 1e100, TRUE)" if scored else ""
    survey = f"""
        SELECT list_id, sum(size), count(*), min(low), max(high),
          bool_and(sound AND query_id IS NOT NULL AND list_id IS NOT NULL AND low >= 0 AND high <= 1e100)
        FROM (SELECT list_id, query_id, count(*) AS size, min({weight}) AS low, max({weight}) AS high, {sound} AS sound
              FROM {source} GROUP BY ALL)
        GROUP BY list_id LIMIT {MAX_LISTS + 1}"""
    answer = table.query("rrf_table", survey)
    rows = [] if answer is None else answer.fetchall()
    if not all(row[-1] for row in rows):
        return None
    return [
        ListFacts(name, size=size, queries=queries, lightest=low, heaviest=high)
        for name, size, queries, low, high, _ in rows
    ]

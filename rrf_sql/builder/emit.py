"""A fusion as one standalone statement over the user's own tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from rrf_sql.builder import hints, results
from rrf_sql.builder.dialects import DIALECTS
from rrf_sql.builder.notes import notes_for
from rrf_sql.builder.plan import ALL, Plan, plan_for
from rrf_sql.builder.render import render, render_name
from rrf_sql.builder.sources import Branch, WeightsTable, branch, input_stage
from rrf_sql.builder.text import Sql, comment, identifier, is_select, literal, name_parts, relation, unused_prefix
from rrf_sql.definition.columns import DIRECTED, pairs_by_input
from rrf_sql.definition.fusion import FusionSpec
from rrf_sql.definition.options import Columns, column_pairs, roles
from rrf_sql.errors import OptionError, listed, shown


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The keyword arguments of `Fusion.sql` that describe the tables and the statement."""

    columns: Columns | None = None
    rank_columns: Mapping[str, str] | None = None
    score_columns: Mapping[str, str] | None = None
    chunk_columns: Columns | None = None
    document_columns: Columns | None = None
    weights_by: Sequence[str] = ()
    explain: bool = False
    check: bool = False
    create_view: str | None = None
    create_table: str | None = None

    @property
    def segments(self) -> Sequence[str]:
        return [self.weights_by] if isinstance(self.weights_by, str) else self.weights_by


def emit(fusion: FusionSpec, table: str | Mapping[str, str], dialect: str, layout: Layout) -> str:
    if dialect not in DIALECTS:
        raise OptionError(f"unknown dialect {shown(dialect)}; choose from {listed(list(DIALECTS))}")
    if layout.explain and layout.check:
        raise OptionError("choose one of explain and check")
    if layout.create_view and layout.create_table:
        raise OptionError("choose one of create_view and create_table")
    fragments = DIALECTS[dialect]
    branches = _branches(fusion, table, layout)
    partition, given = branches[0].partition, [one.name for one in branches if one.name is not None]
    names, fusion = fusion.with_absent(given) or None, _directed(fusion, branches)
    if (fusion.named or fusion.has_weights_table) and not (names or partition):
        raise OptionError(
            "all rows are one query, where a list may be empty, so a misspelt name could not be noticed; "
            "declare the lists with --lists (in Python, lists=[...])"
        )
    weights = None
    if fusion.has_weights_table:
        weights = WeightsTable(relation(_table_name("weights", fusion.weights), dialect), layout.segments)
    elif layout.weights_by:
        raise OptionError("weights_by needs a weights table")
    own = [*(one.table for one in branches), fusion.chunks, fusion.documents, fusion.weights]
    prefix = unused_prefix("rrf_", map(str, own))
    plan = _plan(fusion, branches, names, layout, dialect, prefix)
    rows = input_stage(branches, weights, bool(names or plan.named), prefix, dialect)

    create = layout.create_view or layout.create_table
    key_names: list[Sql] | None = [identifier(name) for name in partition] if len(partition) > 1 else None
    if key_names and (taken := set(partition) & {"doc_id", "rank", "score", "chunk_id", "list_id"}):
        raise OptionError(f"the partition column {shown(taken.pop())} has the name of a result column")
    if layout.check:
        select = results.bad_rows(hints.gathered(rows, plan, fragments), plan, key_names)
    elif layout.explain:
        lists = " UNION ALL ".join(f"SELECT {literal(n)} AS list_id, {literal(n)} AS name" for n in names or ())
        rows = hints.gathered(rows, plan, fragments)
        select = results.explanation(rows, plan, lists or None, key_names=key_names, ordered=not create)
    else:
        ranked, plan = hints.ranked(rows, plan, fragments, fusion, names or ())
        if not create:
            ranked, plan = hints.before_sort(ranked, plan, fragments)
        select = results.ranking(ranked, plan, _documents(fusion, layout, dialect), key_names, ordered=not create)

    lines = [render(select, dialect, notes=notes_for(prefix)), fragments.settings]
    if create:
        name = render_name(dialect, *name_parts(create, keep_quotes=dialect == "snowflake"))
        lines.insert(0, (fragments.view if layout.create_view else fragments.table).format(name))
    return _header(fusion, dialect, layout, branches) + "\n".join(filter(None, lines))


def _branches(fusion: FusionSpec, table: str | Mapping[str, str], layout: Layout) -> list[Branch]:
    """What to read for each list."""
    ranks, scores = layout.rank_columns or {}, layout.score_columns or {}
    tables = list(table.values()) if isinstance(table, Mapping) else [table]
    if not tables or not all(isinstance(name, str) for name in tables):
        raise OptionError("sql takes a table name, a SELECT, or a dict of them by list")
    wide, long = bool(ranks or scores), isinstance(table, str)
    if wide and not long:
        raise OptionError("rank_columns and score_columns read one wide table")
    default = ["query_id", *(["list_id"] if long and not wide else []), "doc_id", *([] if wide else ["rank"])]
    default += ["weight"] if long and not wide and fusion.weights is None else []
    default += ["score"] if fusion.needs_scores and not wide else []
    given = pairs_by_input(layout.columns)
    if unknown := [name for name in given if name is not None and (long or name not in map(str, table))]:
        raise OptionError(f"columns: {shown(unknown[0])} is no role, and no list with a table of its own")
    pairs, allowed = given[None] or column_pairs(default), ["doc_id", "rank", "score", "weight"]

    def of_list(source: str, name: str) -> Branch:
        own = given.get(name, [])
        replaced = {role for role, _ in own}
        if replaced & {"rank", "score", *DIRECTED}:
            replaced |= {"rank", "score", *DIRECTED}
        return branch(source, [pair for pair in pairs if pair[0] not in replaced] + own, allowed, name)

    if not isinstance(table, str):
        branches = [of_list(source, str(name)) for name, source in table.items()]
    elif wide:
        kinds = (("rank", ranks), ("score", scores))
        own = {name: [(role, one[name]) for role, one in kinds if name in one] for name in {**ranks, **scores}}
        branches = [branch(table, pairs + numbers, allowed, name, wide=True) for name, numbers in own.items()]
    else:
        branches = [branch(table, pairs, ["list_id", *allowed])]
    if fusion.weights is not None and any("weight" in one.columns for one in branches):
        raise OptionError("weights come from a weight column or from the weights option, not from both")
    if len({len(one.partition) for one in branches}) > 1:
        raise OptionError("the tables differ in their number of query_id columns")
    return branches


def _directed(fusion: FusionSpec, branches: list[Branch]) -> FusionSpec:
    """With the lists whose column is named as a distance. In a long table, names in the option say more."""
    lower = [one.name for one in branches if one.lower]
    if not lower or fusion.lower_is_better is True or (None in lower and fusion.lower_is_better):
        return fusion
    return fusion.but(lower_is_better=None in lower or [*lower, *(fusion.lower_is_better or ())])


def _plan(
    fusion: FusionSpec, branches: list[Branch], names: list[str] | None, layout: Layout, dialect: str, prefix: Sql
) -> Plan:
    fusion.require_scores([one.name for one in branches if "score" not in one.columns], names)
    named: list[Sql] = [f"SELECT {literal(name)} AS list_id" for name in fusion.named if not names]
    if fusion.has_weights_table:
        named.append(f"SELECT w.list_id FROM {prefix}weights AS w")
    unranked: list[Sql] = [literal(str(one.name)) for one in branches if "rank" not in one.columns]
    plan = replace(
        plan_for(fusion, names),
        unranked=ALL
        if len(unranked) == len(branches)
        else f"t.list_id IN ({', '.join(unranked)})"
        if unranked
        else None,
        row_weights=any("weight" in one.columns for one in branches)
        or not set(layout.segments) <= set(branches[0].partition),
        lists_known=branches[0].name is not None,
        declared=", ".join(map(literal, names or ())) or None,
        named=" UNION ALL ".join(named) or None,
        rescans=DIALECTS[dialect].rescans
        and not (fusion.has_weights_table or any(is_select(one.table) for one in branches)),
        table_names=", ".join(
            f"LOWER({literal(name_parts(one.table)[-1])})" for one in branches if not is_select(one.table)
        ),
        shows_ranks=layout.explain or layout.check,
        in_view=bool(layout.create_view),
        in_windows=DIALECTS[dialect].inlines,
    )
    if fusion.chunk_separator:
        return replace(plan, document=f"before_last(CAST(t.doc_id AS TEXT), {literal(fusion.chunk_separator)})")
    if fusion.chunks is None:
        return plan
    own = roles(column_pairs(layout.chunk_columns or ()), ("chunk_id", "doc_id"))
    items = ", ".join(f"c.{identifier(own.get(role, role))} AS {role}" for role in ("chunk_id", "doc_id"))
    return replace(
        plan, chunk_map=f"SELECT {items} FROM {relation(_table_name('chunks', fusion.chunks), dialect)} AS c"
    )


def _documents(fusion: FusionSpec, layout: Layout, dialect: str) -> results.Documents | None:
    if fusion.documents is None:
        return None
    columns = dict(column_pairs(layout.document_columns or ()))
    key = columns.pop("doc_id", "doc_id")
    if not columns:
        raise OptionError(
            "sql cannot see the documents table: name its columns, as in document_columns='doc_id=id,title'"
        )
    if taken := [name for name in columns if name.lower() in results.OUTPUT_COLUMNS]:
        raise OptionError(
            f"the result already has a column {shown(taken[0])}: rename it, as in doc_{taken[0]}={taken[0]}"
        )
    table = relation(_table_name("documents", fusion.documents), dialect)
    return results.Documents(table, f"d.{identifier(key)} = t.doc_id", columns)


def _table_name(option: str, value: object) -> str:
    if not isinstance(value, str):
        raise OptionError(f"for sql, {option} is the name of a table or a SELECT, not a {type(value).__name__}")
    return value


def _header(fusion: FusionSpec, dialect: str, layout: Layout, branches: list[Branch]) -> str:
    what = "Bad rows for a" if layout.check else "Explanation of a" if layout.explain else "A"
    detail = {"rrf": f"k = {fusion.k:g}", "rbc": f"phi = {fusion.phi:g}"}.get(fusion.method)
    method = ", ".join(filter(None, [fusion.method, fusion.norm if fusion.uses_scores else detail]))
    lines = [f"{what} rank fusion ({method}) for {dialect}, generated by rrf-sql."]
    for one in branches:
        source = "the SELECT below" if is_select(one.table) else one.table
        lines.append(f"Reads {source} ({', '.join([*one.partition, *one.columns.values()])}).")
    if not branches[0].partition:
        lines.append("All rows belong to one query.")
    if not DIALECTS[dialect].executed:
        lines.append("This dialect is generated only: the tests of rrf-sql do not execute it.")
    return comment(*lines)

"""What the stages need to know: a fusion's options as SQL expressions, and facts about the input."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from rrf_sql.builder.text import Sql, literal, number
from rrf_sql.definition.fusion import FusionSpec
from rrf_sql.definition.methods import BY_MOMENTS, METHODS, Method
from rrf_sql.definition.options import lower_lists, per_list

ALL: Sql = "TRUE"


@dataclass(frozen=True)
class Plan:
    """Expressions may be constants, arguments of a function or macro, or depend on `t.list_id`."""

    method: str = "rrf"
    norm: str = "minmax"
    k: Sql = "60"
    phi: Sql = "0.8e0"
    last: Sql = "2063"
    """The deepest rank that RBC tells apart."""
    weight: Sql | None = None
    switches_off: bool = True
    """`weight` may be 0."""
    depth: Sql | None = None
    top: Sql | None = None
    keep: Sql | None = None
    """The condition of the thresholds."""
    merit: Sql = "t.list_score"
    """The raw score, turned so that higher is better."""
    bounds: tuple[Sql, Sql] | None = None
    """The merits that min-max turns into 0 and 1. NULL stands for the list's own."""
    unranked: Sql | None = None
    """The condition for the lists that have only scores, or `ALL`."""
    chunk_map: Sql | None = None
    """A SELECT of chunk_id and doc_id."""
    document: Sql | None = None
    """In place of a map: the document of the chunk `t.doc_id`."""
    extreme: bool = False
    """Terms may fall outside the range in which the sum is exact, so they are scaled first."""
    guarded: bool = True
    """Bad rows raise. Off for rows that a loader has checked."""
    bytewise: bool = True
    """Ids may carry a collation or a type that does not sort by bytes."""
    names_chunk: bool = True
    """The result says which chunk contributed most."""
    shows_ranks: bool = True
    """Something besides the method and the depth reads the votes' ranks."""
    unique: bool = False
    """No list repeats a document."""
    row_weights: bool = False
    """The weights are the input's own, so a repeated document may have two. That raises."""
    clash: Sql | None = None
    """In place of `row_weights`: the id of such a document, or NULL."""
    lists_known: bool = False
    """`list_id` is a constant of the query's own."""
    declared: Sql | None = None
    """The lists that a row may belong to, for IN."""
    named: Sql | None = None
    """A SELECT of each `list_id` that an option names. One that is not declared, or without that has no row, raises."""
    rescans: bool = False
    """The input is named tables, and no SELECT of the user's, on an engine that scans quickly."""
    table_names: Sql = ""
    """Their names, without schemas and in lower case, for IN."""
    in_view: bool = False
    """The reader may ask for one query, so no shortcut should scan the others."""
    in_windows: bool = False
    """Statistics of a list come from windows, and not from a join that reads the votes again."""
    own_formula: Method | None = None
    own_norm: Sql | None = None
    """These two stand in for the method and the norm, where those are arguments of a macro."""

    @property
    def formula(self) -> Method:
        return self.own_formula or METHODS[self.method]

    @property
    def uses_scores(self) -> bool:
        return self.formula.from_scores

    @property
    def skips_ranks(self) -> bool:
        """The lists have only scores, and nothing would read their ranks."""
        is_read = self.shows_ranks or not self.uses_scores or self.depth or self.chunk_map or self.document
        return not is_read and self.unranked == ALL

    @property
    def reads_whole_lists(self) -> bool:
        """The first rows of the lists, and their best and worst scores, put no bound on a document's score."""
        by_document = bool(self.chunk_map or self.document)
        return by_document or self.formula.pooled or self.norm in BY_MOMENTS or not self.formula.grows

    @property
    def rereads_cheaply(self) -> bool:
        """Only a scan lies behind the rows that may vote."""
        return self.rescans and not (self.unranked or self.keep or self.reads_whole_lists)

    @property
    def is_scaled(self) -> bool:
        is_raw = self.uses_scores and self.norm == "none"
        return (self.extreme or is_raw or self.formula.extreme) and self.formula.sums

    @property
    def within_top(self) -> Sql:
        return f"WHERE t.fused_rank <= {self.top}" if self.top else ""

    def aggregate(self, total: Sql, votes: Sql, largest: Sql, **others: Sql) -> Sql:
        return self.formula.aggregate.format(total=total, votes=votes, largest=largest, **others)

    def descending(self, column: Sql) -> Sql:
        return f"bytewise({column}) DESC, {column} DESC" if self.bytewise else f"{column} DESC"

    def ascending(self, column: Sql) -> Sql:
        return f"bytewise({column}) ASC, {column} ASC" if self.bytewise else f"{column} ASC"


def by_list(values: Mapping[str, Sql], default: Sql, label: Callable[[str], Sql] = literal) -> Sql:
    cases = " ".join(f"WHEN {label(name)} THEN {value}" for name, value in values.items())
    return f"CASE t.list_id {cases} ELSE {default} END" if cases else default


def plan_for(fusion: FusionSpec, names: Sequence[str] | None = None, label: Callable[[str], Sql] = literal) -> Plan:
    """The plan for a fusion's numbers. `names` are the lists, where known; `label` gives a list's `list_id`."""
    weights = {} if fusion.has_weights_table else per_list("weights", fusion.weights, names)
    lower = lower_lists(fusion.lower_is_better, names)
    turned = "-t.list_score"
    merit = turned if lower is True else by_list(dict.fromkeys(lower, turned), "t.list_score", label)

    def passes(limit: float, is_lower: bool) -> Sql:
        # Written with NOT, so that NaN stays in and meets the guard.
        return f"NOT (t.list_score {'>' if is_lower else '<'} {number(limit)})"

    keep = depth = None
    if isinstance(fusion.threshold, int | float):
        others = passes(fusion.threshold, lower is True)
        keep = by_list({} if lower is True else dict.fromkeys(lower, passes(fusion.threshold, True)), others, label)
    elif limits := per_list("threshold", fusion.threshold, names):
        keep = by_list({n: passes(limit, lower is True or n in lower) for n, limit in limits.items()}, "TRUE", label)
    if isinstance(fusion.depth, int):
        depth = number(fusion.depth)
    elif depths := per_list("depth", fusion.depth, names):
        depth = by_list({name: number(value) for name, value in depths.items()}, "t.list_rank", label)

    sizes = [1.0, *filter(None, weights.values())]
    return Plan(
        method=fusion.method,
        norm=fusion.norm,
        k=number(fusion.k),
        phi=number(fusion.phi),
        last=number(int(math.log(1e-200, fusion.phi))),
        switches_off=0 in weights.values(),
        weight=by_list({name: number(value) for name, value in weights.items()}, "1", label) if weights else None,
        depth=depth,
        top=None if fusion.top is None else number(fusion.top),
        keep=keep,
        merit=merit,
        bounds=_bounds(fusion, names, label) if fusion.bounds else None,
        extreme=min(sizes) / (fusion.k + 1000) < 2**-16 or max(sizes) > 2**20,
    )


def _bounds(fusion: FusionSpec, names: Sequence[str] | None, label: Callable[[str], Sql]) -> tuple[Sql, Sql]:
    def end(pair: Sequence[float], is_lower: bool, side: int) -> Sql:
        value = -pair[1 - side] if is_lower else pair[side]
        return f"CAST({number(value) if math.isfinite(value) else 'NULL'} AS DOUBLE)"

    if isinstance(fusion.bounds, Mapping):
        pairs, others = per_list("bounds", fusion.bounds, names), (-math.inf, math.inf)
    else:
        lower = fusion.lower_is_better
        pairs, others = dict.fromkeys(() if isinstance(lower, bool) else lower, fusion.bounds), fusion.bounds

    def side(n: int) -> Sql:
        own: dict[str, Sql] = {name: end(pair or others, fusion.is_lower(name), n) for name, pair in pairs.items()}
        return by_list(own, end(others, fusion.lower_is_better is True, n), label)

    return side(0), side(1)


def local_plan(fusion: FusionSpec, names: Sequence[str], label: Callable[[str], Sql] = literal) -> Plan:
    """The plan for rows in DuckDB that are known to be sound, and whose ids sort by bytes."""
    return replace(plan_for(fusion, names, label), guarded=False, bytewise=False)

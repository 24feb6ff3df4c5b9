"""The stages of a fusion. Running, explaining, tuning and every kind of emitted SQL chain these same templates.

The input has the pipeline's keys, `list_id` and `doc_id`, then any of `list_rank`, `list_score`, `weight` and
`chunk_id`. A stage that the plan does not need adds nothing to the query.
"""

from collections.abc import Mapping
from dataclasses import replace

from rrf_sql.builder.exact import exact_sum
from rrf_sql.builder.guards import TWO_WEIGHTS, Rule, guard, repeat_rule, row_rules
from rrf_sql.builder.normalise import count_candidates, normalise
from rrf_sql.builder.pipeline import Pipeline
from rrf_sql.builder.plan import ALL, Plan
from rrf_sql.builder.text import Sql, number

FOR_GUARDS: tuple[Sql, ...] = ("owners", "backwards", "unknown_lists", "unknown_list")


def rank(rows: Pipeline, plan: Plan, ties: Sql | None = None) -> Pipeline:
    """Number the lists that have only scores. A threshold cuts the tail of such a list, so it can come after."""
    if "list_rank" in rows.columns and plan.unranked in (None, ALL):
        return rows
    if plan.skips_ranks:
        return rows.then("listed", "SELECT {carried} FROM {source} AS t WHERE t.list_score IS NOT NULL")
    place = rows.fill(
        "ROW_NUMBER() OVER (PARTITION BY {keys}t.list_id ORDER BY {merit} DESC, {ties})",
        merit=plan.merit,
        ties=ties or plan.descending("t.doc_id"),
    )
    listed = "t.list_score IS NOT NULL"
    if plan.unranked and "list_rank" in rows.columns:
        place = f"CASE WHEN {plan.unranked} THEN CAST({place} AS DOUBLE) ELSE t.list_rank END"
        listed += f" OR NOT ({plan.unranked})"
    return rows.then(
        "numbered",
        "SELECT {carried}, {place} AS list_rank FROM {source} AS t WHERE {listed}",
        rows.adding("list_rank"),
        carried=rows.carry("list_rank"),
        place=place,
        listed=listed,
    )


def _steps(rows: Pipeline, plan: Plan) -> Sql:
    """A SELECT of the rows with `step`: by how much the score improved since the rank before, or NULL."""
    order = "PARTITION BY {keys}t.list_id, t.list_score IS NULL ORDER BY t.list_rank ASC, {merit} ASC"
    return rows.fill(
        """SELECT {carried}, CASE WHEN t.list_rank > LAG(t.list_rank) OVER ({order})
             THEN NULLIF({merit} - LAG({merit}) OVER ({order}), 0) END AS step FROM {source} AS t""",
        merit=plan.merit,
        order=rows.fill(order, merit=plan.merit),
    )


BACKWARDS = """CASE WHEN SUM(t.step){over} > 0.98e0 * SUM(ABS(t.step)){over} AND SUM(SIGN(t.step)){over} >= 0
                 THEN 1 ELSE 0 END AS backwards"""


def directions(rows: Pipeline, plan: Plan) -> Pipeline:
    """One row for each list whose scores change: whether they rise as rank worsens, but for a few tiny inversions."""
    template = "SELECT t.list_id, {backwards} FROM ({steps}) AS t WHERE t.step IS NOT NULL GROUP BY t.list_id"
    return rows.then("directions", template, backwards=BACKWARDS.format(over=""), steps=_steps(rows, plan))


def mark_distances(rows: Pipeline, plan: Plan, in_window: bool = False) -> Pipeline:
    """A window reads the input only once, but puts a whole list, of all queries, on one worker."""
    if (
        not (plan.guarded and (plan.keep or plan.uses_scores) and "list_rank" in rows.columns)
        or "backwards" in rows.columns
    ):
        return rows
    if in_window:
        backwards = BACKWARDS.format(over=" OVER (PARTITION BY t.list_id)")
        template = "SELECT {carried}, {backwards} FROM ({steps}) AS t"
        return rows.then("directed", template, rows.adding("backwards"), backwards=backwards, steps=_steps(rows, plan))
    return rows.then(
        "directed",
        "SELECT {carried}, d.backwards FROM {source} AS t LEFT JOIN {found} AS d ON d.list_id = t.list_id",
        rows.adding("backwards"),
        found=directions(rows, plan),
    )


def unknown_names(rows: Pipeline, plan: Plan) -> Pipeline:
    """The lists that an option names and that do not exist."""
    known = plan.declared or rows.fill(
        "SELECT t.list_id FROM {source} AS t WHERE t.list_id IS NOT NULL GROUP BY t.list_id"
    )
    template = "SELECT n.list_id FROM ({named}) AS n WHERE n.list_id NOT IN ({known})"
    return rows.then("unknown", template, named=plan.named or "", known=known)


def mark_unknown_names(rows: Pipeline, plan: Plan) -> Pipeline:
    if not plan.named:
        return rows
    return rows.then(
        "named",
        """SELECT {carried}, u.unknown_lists, u.unknown_list FROM {source} AS t
           CROSS JOIN (SELECT COUNT(*) AS unknown_lists, MIN(n.list_id) AS unknown_list FROM {unknown} AS n) AS u""",
        rows.adding("unknown_lists", "unknown_list"),
        unknown=unknown_names(rows, plan),
    )


def map_chunks(rows: Pipeline, plan: Plan) -> Pipeline:
    carried = rows.carry("doc_id")
    if plan.document:
        template = "SELECT {carried}, t.doc_id AS chunk_id, {document} AS doc_id FROM {source} AS t"
        return rows.then("mapped", template, rows.adding("chunk_id"), carried=carried, document=plan.document)
    if not plan.chunk_map:
        return rows
    if not plan.guarded:
        template = """SELECT {carried}, t.doc_id AS chunk_id, m.doc_id
                      FROM {source} AS t JOIN ({map}) AS m ON m.chunk_id = t.doc_id"""
        return rows.then("mapped", template, rows.adding("chunk_id"), carried=carried, map=plan.chunk_map)
    owners = rows.then(
        "owners",
        """SELECT m.chunk_id, m.doc_id, COUNT(*) OVER (PARTITION BY m.chunk_id) AS owners
           FROM ({map}) AS m WHERE m.chunk_id IN (SELECT t.doc_id FROM {source} AS t) GROUP BY m.chunk_id, m.doc_id""",
        map=plan.chunk_map,
    )
    return rows.then(
        "mapped",
        """SELECT {carried}, t.doc_id AS chunk_id, m.doc_id, COALESCE(m.owners, 0) AS owners
           FROM {source} AS t LEFT JOIN {owners} AS m ON m.chunk_id = t.doc_id""",
        rows.adding("chunk_id", "owners"),
        carried=carried,
        owners=owners,
    )


def threshold(rows: Pipeline, plan: Plan) -> Pipeline:
    if not plan.keep:
        return rows
    return rows.then("passed", "SELECT {carried} FROM {source} AS t WHERE {keep}", keep=plan.keep)


def vote(rows: Pipeline, plan: Plan, whole_row: bool = False) -> Pipeline:
    """Keep one row for each list and document: the one with the best rank. Lists of chunks are then renumbered."""
    if plan.unique:
        return rows
    chunked = "chunk_id" in rows.columns
    by_row = whole_row or (plan.uses_scores and not plan.skips_ranks) or (chunked and plan.names_chunk)
    votes = (_best_rows if by_row else _best_values)(rows, plan, row_rules(rows, plan) if plan.guarded else [])
    if not chunked:
        return votes
    return votes.then(
        "renumbered",
        """SELECT {carried}, ROW_NUMBER() OVER (PARTITION BY {keys}t.list_id ORDER BY t.list_rank ASC, {ties}) AS list_rank
           FROM {source} AS t""",
        carried=votes.carry("list_rank"),
        ties=plan.descending("t.doc_id"),
    )


def value_of(plan: Plan) -> Sql:
    """The column that every vote reads."""
    return "list_score" if plan.skips_ranks else "list_rank"


def checked(rows: Pipeline, rules: list[Rule], column: Sql = "list_rank") -> Pipeline:
    """The rows, with a column that raises for a bad one."""
    return rows.then(
        "checked",
        "SELECT {carried}, {guarded} AS {column} FROM {source} AS t",
        tuple(name for name in rows.columns if name not in FOR_GUARDS),
        carried=rows.carry(*FOR_GUARDS, column),
        guarded=guard(f"t.{column}", rules),
        column=column,
    )


def _best_values(rows: Pipeline, plan: Plan, rules: list[Rule]) -> Pipeline:
    """The best rank alone or, where there are no ranks, the best score as a merit."""
    columns: tuple[Sql, ...] = ("list_id", "doc_id", value_of(plan))
    best = f"MAX({guard(plan.merit, rules)})" if plan.skips_ranks else f"MIN({guard('t.list_rank', rules)})"
    weight = ""
    if "weight" in rows.columns:
        repeats = [Rule("MIN(t.weight) < MAX(t.weight)", TWO_WEIGHTS)] * plan.row_weights
        weight = f", {guard('MAX(t.weight)', repeats)} AS weight"
    return rows.then(
        "votes",
        """SELECT {keys}t.list_id, t.doc_id, {best} AS {value}{weight}
           FROM {source} AS t GROUP BY {keys}t.doc_id, t.list_id""",
        (*columns, "weight") if weight else columns,
        best=best,
        value=value_of(plan),
        weight=weight,
    )


def _best_rows(rows: Pipeline, plan: Plan, rules: list[Rule]) -> Pipeline:
    """Slower than `_best_values`, but it keeps the rank, the score and the chunk."""
    if plan.guarded:
        rows = checked(rows, rules + [repeat_rule(rows)] * plan.row_weights)
    ties: dict[Sql, Sql] = {
        "chunk_id": plan.descending("t.chunk_id"),
        "list_score": f"COALESCE({plan.merit}, -1e300) DESC",
    }
    return rows.then(
        "repeats",
        """SELECT {carried}, ROW_NUMBER() OVER (PARTITION BY {keys}t.list_id, t.doc_id ORDER BY {order}) AS nth
           FROM {source} AS t""",
        order=", ".join(["t.list_rank ASC", *(key for name, key in ties.items() if name in rows.columns)]),
    ).then("votes", "SELECT {carried} FROM {source} AS t WHERE t.nth = 1")


def counts(votes: Pipeline, plan: Plan) -> Sql:
    """The condition that a vote is within the depth, and in a list that is not switched off. Empty, if all are."""
    conditions: list[Sql] = [f"t.list_rank <= {plan.depth}"] if plan.depth else []
    if plan.switches_off if plan.weight else "weight" in votes.columns:
        conditions.append(f"{plan.weight or 't.weight'} > 0")
    return " AND ".join(conditions)


def weight_of(votes: Pipeline, plan: Plan) -> Sql:
    return "t.weight" if "weight" in votes.columns and not plan.weight else f"CAST({plan.weight or '1'} AS DOUBLE)"


def cut(votes: Pipeline, plan: Plan) -> Pipeline:
    """Apply the weights option, and drop the votes that do not count."""
    if not ((condition := counts(votes, plan)) or plan.weight):
        return votes
    return votes.then(
        "counted",
        "SELECT {carried} FROM {source} AS t {where}",
        votes.adding("weight") if plan.weight else votes.columns,
        carried=f"{votes.carry('weight')}, {weight_of(votes, plan)} AS weight" if plan.weight else votes.carry(),
        where=condition and f"WHERE {condition}",
    )


def term(plan: Plan, weight: Sql, rank: Sql, score: Sql) -> Sql:
    return plan.formula.term.format(
        weight=weight,
        rank=rank,
        score=score,
        k=plan.k,
        phi=f"CAST({plan.phi} AS DOUBLE)",
        last=plan.last,
    )


def weigh(votes: Pipeline, plan: Plan) -> Pipeline:
    """Give each vote its term."""
    rows, score = votes, ""
    if plan.uses_scores:
        rows, score = normalise(votes, plan)
    if plan.formula.pooled:
        rows = count_candidates(rows, plan)
    weight = "t.weight" if "weight" in votes.columns else "CAST(1 AS DOUBLE)"
    return rows.then(
        "terms",
        "SELECT {carried}, {term} AS term FROM {source} AS t",
        votes.adding("term"),
        carried=votes.carry(),
        term=term(plan, weight, "CAST(t.list_rank AS DOUBLE)", f"({score})"),
    )


def add_up(terms: Pipeline, plan: Plan, extras: Mapping[Sql, Sql] | None = None) -> Pipeline:
    """One row for each document, with its score, the chunk with its largest term, and any extra aggregates."""
    extras = extras or {}
    total = exact_sum("t.term")
    document = terms.fill("PARTITION BY {keys}t.doc_id")
    windows, chunk = [], ""
    if plan.is_scaled:
        # Dividing by a power of two near the document's largest term is exact, and brings its terms into range.
        largest = f"GREATEST(MAX(ABS(t.term)) OVER ({document}), 1e-280)"
        windows.append(f"POWER(CAST(2 AS DOUBLE), FLOOR(LN({largest}) * 1.4427e0)) AS magnitude")
        total = f"{exact_sum('t.term / t.magnitude')} * MAX(t.magnitude)"
    if plan.formula.by_side:
        windows.append(f"2 * ROW_NUMBER() OVER ({document} ORDER BY t.term ASC) - COUNT(*) OVER ({document}) AS side")
    middle = "CASE WHEN t.side BETWEEN 0 AND 2 THEN t.term END"
    if "chunk_id" in terms.columns and plan.names_chunk:
        order = f"ORDER BY t.term DESC, {plan.descending('t.chunk_id')}"
        frame = "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"
        windows.append(f"FIRST_VALUE(t.chunk_id) OVER ({document} {order} {frame}) AS chunk_id")
        chunk = ", t.chunk_id"
    if windows:
        template = "SELECT {carried}, {windows} FROM {source} AS t"
        terms = terms.then("documents", template, carried=terms.carry("chunk_id"), windows=", ".join(windows))
    return terms.then(
        "sums",
        "SELECT {keys}t.doc_id{chunk}, {score} AS fused_score{extras} FROM {source} AS t GROUP BY {keys}t.doc_id{chunk}",
        ("doc_id", "fused_score", *(["chunk_id"] if chunk else []), *extras),
        extras="".join(f", {aggregate} AS {name}" for name, aggregate in extras.items()),
        chunk=chunk,
        score=plan.aggregate(
            total, "COUNT(*)", "MAX(t.term)", smallest="MIN(t.term)", median=f"(MIN({middle}) + MAX({middle})) / 2"
        ),
    )


def order(sums: Pipeline, plan: Plan) -> Pipeline:
    return sums.then(
        "ranking",
        """SELECT {carried}, ROW_NUMBER() OVER ({query} ORDER BY t.fused_score DESC, {ties}) AS fused_rank
           FROM {source} AS t""",
        sums.adding("fused_rank"),
        query=sums.by("PARTITION BY"),
        ties=plan.descending("t.doc_id"),
    )


def order_in_lists(sums: Pipeline, plan: Plan, top: int | None, largest_heap: int = 30) -> Pipeline:
    """For DuckDB: `order` and the top, by a heap or a sorted list for each query. It is faster, but a list cannot spill."""
    fields: list[Sql] = ["fused_score: t.fused_score", *(["bytes: bytewise(t.doc_id)"] if plan.bytewise else [])]
    entry = "{" + ", ".join(fields + [f"{name}: t.{name}" for name in sums.columns if name != "fused_score"]) + "}"
    best = (
        f"max({entry}, {number(top)})"
        if top and top <= largest_heap
        else f"list_sort(list({entry}), 'DESC')[:{number(top) if top else ''}]"
    )
    return sums.then(
        "best", "SELECT {keys}{best} AS best FROM {source} AS t {by}", best=best, by=sums.by("GROUP BY")
    ).then(
        "ranking",
        "SELECT {keys}unnest(t.best, max_depth := 2), generate_subscripts(t.best, 1) AS fused_rank FROM {source} AS t",
        sums.adding("fused_rank"),
    )


def prepare(rows: Pipeline, plan: Plan) -> Pipeline:
    """Every input row, with a rank and a document."""
    return map_chunks(rank(mark_distances(mark_unknown_names(rows, plan), plan), plan), plan)


def passed(rows: Pipeline, plan: Plan) -> Pipeline:
    """From the input to the rows that may vote."""
    return threshold(prepare(rows, plan), plan)


def counted(rows: Pipeline, plan: Plan, whole_row: bool = False) -> Pipeline:
    """From the input to the votes that count."""
    return cut(vote(passed(rows, plan), plan, whole_row), plan)


def scored(rows: Pipeline, plan: Plan, whole_row: bool = False) -> Pipeline:
    """From the rows that may vote to each document's score."""
    votes = cut(vote(rows, plan, whole_row), plan)
    return add_up(weigh(votes, replace(plan, merit="t.list_score") if plan.skips_ranks else plan), plan)


def summed(rows: Pipeline, plan: Plan, whole_row: bool = False) -> Pipeline:
    """From the input to each document's score."""
    return scored(passed(rows, plan), plan, whole_row)

"""Stages of emitted RRF for DuckDB that drop the documents which cannot reach the top.

The first ranks of each list are its head. They give each document a least score, and the `top`-th of those is a bar that the
true top clears. `bound.py` does the same for every method of a local run, in more SQL than a reviewer should be given.
"""

from collections.abc import Sequence
from dataclasses import replace

from rrf_sql.builder import by_column, stages
from rrf_sql.builder.guards import guard, row_rules
from rrf_sql.builder.pipeline import Pipeline
from rrf_sql.builder.plan import Plan
from rrf_sql.builder.text import Sql, number, verbatim
from rrf_sql.definition.fusion import FusionSpec

LONG = 3
"""Lists must be this many times as long as their heads for these stages to pay."""


def head_for(fusion: FusionSpec, lists: int) -> int | None:
    """With so many full lists, no document reaches the top without a rank up to this. None, where it would not pay."""
    head = int(lists * (fusion.k + (fusion.top or 0)) - fusion.k) + 1
    is_short = isinstance(fusion.depth, int) and fusion.depth <= LONG * head
    return None if is_short or lists > by_column.MOST_LISTS else head


def _tails(terms: Pipeline, plan: Plan, spans: Pipeline, lists: Sequence[Sql], head: int) -> Pipeline:
    count, late, also = "", f"WHERE t.list_rank > {number(head)}", ""
    if not lists:
        any_long = verbatim(f"EXISTS (SELECT 1 FROM {terms.source} WHERE list_rank > {number(LONG * head)})")
        spans = by_column.each_list(terms, with_depth=True, where=f"WHERE {any_long}")
        count, late, also = ", COUNT(*) AS lists", "", f"AND COUNT(*) <= {number(by_column.MOST_LISTS)}"
    elif plan.rereads_cheaply:
        late += f" AND NOT EXISTS (SELECT 1 FROM duckdb_views() AS v WHERE LOWER(v.view_name) IN ({plan.table_names}))"
    if plan.row_weights:
        also += f" AND {verbatim('BOOL_AND(t.lightest = t.weight)')}"
    return spans.then(
        "tails",
        "SELECT {keys}{gain} AS gain{count} FROM {source} AS t {late} {by} HAVING MAX(t.list_rank) > {long} {also}",
        gain=stages.term(plan, f"MAX({stages.weight_of(terms, plan)})", number(head), ""),
        count=count,
        late=late,
        by=terms.by("GROUP BY"),
        long=LONG * head,
        also=also,
    )


def _heads(terms: Pipeline, tails: Pipeline, lists: Sequence[Sql], head: int) -> Pipeline:
    early = "FROM {source} AS t SEMI JOIN {tails} AS q ON {same} WHERE t.list_rank <= {head} GROUP BY {keys}t.doc_id"
    votes = f"FROM (SELECT {{keys}}t.doc_id, MAX(t.term) AS term {early}, t.list_id) AS t GROUP BY {{keys}}t.doc_id"
    return terms.then(
        "heads",
        "SELECT {keys}t.doc_id, {sure} AS sure " + (early if lists else votes),
        sure=" + ".join(f"MAX({by_column.own_term(name)})" for name in lists) or "SUM(t.term)",
        tails=tails,
        same=terms.matching("q"),
        head=head,
    )


def contenders(terms: Pipeline, plan: Plan, lists: Sequence[Sql], head: int, spans: Pipeline | None) -> Pipeline:
    """Checks every row, and keeps those of the documents that may reach the top.

    `spans` is `by_column.each_list`, if the query has that stage already.
    """
    tails = _tails(terms, plan, spans or terms, lists, head)
    heads = _heads(terms, tails, lists, head)
    most: Sql = f"{number(len(lists)) if lists else 'q.lists'} * q.gain"
    bars = heads.then(
        "bars",
        """SELECT {keys}{bar} - {most} + q.gain AS needed FROM {source} AS t JOIN {tails} AS q ON {same}
           GROUP BY {keys}q.gain{count} HAVING {bar} > {most}""",
        bar=verbatim(f"0.999999 * MAX(t.sure, {plan.top})[{plan.top}]"),
        most=most,
        tails=tails,
        same=terms.matching("q"),
        count="" if lists else ", q.lists",
    )
    finalists = heads.then(
        "finalists",
        "SELECT {keys}t.doc_id FROM {source} AS t JOIN {bars} AS q ON {same} WHERE t.sure >= q.needed",
        bars=bars,
        same=terms.matching("q"),
    )

    def among(stage: Pipeline, *columns: Sql) -> Sql:
        names = (*terms.keys, *columns)
        return f"({', '.join(f't.{name}' for name in names)}) IN (SELECT {', '.join(names)} FROM {stage.source})"

    return replace(terms, stages=finalists.stages).then(
        "contenders",
        "SELECT {carried} FROM {source} AS t WHERE {kept}",
        kept=guard(verbatim(f"{among(finalists, 'doc_id')} OR NOT {among(bars)}"), row_rules(terms, plan)),
    )

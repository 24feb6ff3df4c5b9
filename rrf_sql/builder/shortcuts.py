"""Stages for DuckDB alone, which give exactly the result of the plain ones in less time."""

from dataclasses import replace

from rrf_sql.builder import stages
from rrf_sql.builder.pipeline import Pipeline
from rrf_sql.builder.plan import Plan
from rrf_sql.builder.text import number


def prune(rows: Pipeline, plan: Plan, top: int, head: int, total_weight: float) -> Pipeline:
    """For RRF, the rows of only those documents that may reach the top. Every query must have a row in the head.

    Fusing just the first `head` ranks gives each document a lower bound, and the `top`-th of those is a bar that the
    true top clears. A list that lacks a document in its head can add at most `weight / (k + head)`, which gives an
    upper bound. Where even a document outside every head could clear the bar, the query keeps all its rows.
    """
    heads = replace(rows, prefix="head_").then(
        "rows", "SELECT {carried} FROM {source} AS t WHERE t.list_rank <= {head}", carried=rows.carry(), head=head
    )
    terms = stages.weigh(stages.counted(heads, plan), plan)
    # The margin is far wider than the rounding of these sums.
    total, tail = number(total_weight * (1 + 1e-9)), f"({plan.k} + CAST({head} AS DOUBLE))"
    bounds = terms.then(
        "bounds",
        """SELECT {keys}t.doc_id, sum(t.term) AS least, sum(t.term) + ({total} - {seen}) / {tail} AS most
           FROM {source} AS t GROUP BY ALL""",
        total=total,
        seen="sum(t.weight)" if "weight" in terms.columns else "count(*)",
        tail=tail,
    )
    bars = bounds.then(
        "bars",
        """SELECT {keys}coalesce(max(t.least, {top})[{top}], 0) * (1 - 1e-9) AS bar, bar > {total} / {tail} AS holds
           FROM {source} AS t GROUP BY ALL""",
        top=top,
        total=total,
        tail=tail,
    )
    candidates = bounds.after(bars).then(
        "candidates",
        "SELECT {keys}t.doc_id FROM {source} AS t JOIN {bars} AS b ON {query} WHERE b.holds AND t.most >= b.bar",
        bars=bars.source,
        query=rows.matching("b"),
    )
    return rows.after(candidates).then(
        "contenders",
        # The first test reads one column and rejects nearly every row.
        """SELECT {carried} FROM (FROM {source} WHERE doc_id IN (SELECT doc_id FROM {candidates})) AS t
           SEMI JOIN {candidates} AS c ON {document}
           UNION ALL
           SELECT {carried} FROM {source} AS t SEMI JOIN (FROM {bars} WHERE NOT holds) AS b ON {query}""",
        carried=rows.carry(),
        candidates=candidates.source,
        bars=bars.source,
        document=rows.matching("c", "doc_id"),
        query=rows.matching("b"),
    )


def order_in_lists(sums: Pipeline, top: int | None) -> Pipeline:
    """`stages.order`, by sorting a list for each query. It needs each query to fit in memory."""
    fields = ["fused_score", *(name for name in sums.columns if name != "fused_score")]
    entry = "{" + ", ".join(f"{name}: t.{name}" for name in fields) + "}"
    best = f"max({entry}, {top})" if top and top <= 30 else f"list_sort(list({entry}), 'DESC')[:{top or ''}]"
    return sums.then("sorted", "SELECT {keys}{best} AS best FROM {source} AS t GROUP BY ALL", best=best).then(
        "ranking",
        "SELECT {keys}unnest(t.best, max_depth := 2), unnest(range(1, len(t.best) + 1)) AS fused_rank FROM {source} AS t",
        sums.adding("fused_rank"),
    )

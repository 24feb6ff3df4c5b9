"""Fetches the best rows of each of the user's SELECTs, through an index where there is one, and never too few."""

from collections.abc import Sequence
from dataclasses import dataclass

from rrf_sql.builder.text import literal

SCAN_SETTINGS = ("hnsw.iterative_scan", "ivfflat.iterative_scan")
CHUNKS_PER_DOCUMENT = (4, 32)
"""How many chunks to fetch for each wanted document, in the first and the second try."""


@dataclass(frozen=True)
class Source:
    name: str
    rows: str
    """What follows FROM: the user's SELECT as `l`."""
    weight: str
    depth: str
    is_distance: bool
    """Lower is better, so an approximate index may serve the order."""


def _tries(n: int, source: Source, chunked: bool) -> tuple[list[str], list[str]]:
    """The CTEs of one list, and the SELECTs of which exactly one gives rows.

    An approximate index can stop early, and chunks can belong to few documents. A try that finds too few documents
    gives way to the next, and the last is exact. Postgres does not run a try that is not needed.
    """
    columns = "l.doc_id, l.score" + (", l.chunk_id" if chunked else "")
    order = "l.score" if source.is_distance else "l.score DESC NULLS LAST"
    ties = "l.doc_id DESC" + (", l.chunk_id DESC" if chunked else "")
    every = f"list_{n}"
    ctes = [f"{every} AS NOT MATERIALIZED (\n  SELECT {columns} FROM {source.rows}\n  WHERE {source.weight} > 0\n)"]
    if not (chunked or source.is_distance):
        return ctes, [f"SELECT * FROM {every} AS l ORDER BY {order}, {ties} LIMIT {source.depth}"]

    selects, failed = [], list[str]()
    for factor in CHUNKS_PER_DOCUMENT if chunked else (1,):
        name, size = (
            f"{every}_try_{factor}",
            source.depth if factor == 1 else f"{factor} * CAST({source.depth} AS BIGINT)",
        )
        # A second sort key would keep Postgres from using a vector index.
        limit = f" FETCH FIRST ({size}) ROWS WITH TIES" if source.is_distance else f", {ties} LIMIT {size}"
        where = " AND ".join([*failed, *(["l.score IS NOT NULL"] if source.is_distance else [])]) or "TRUE"
        ctes.append(
            f"{name} AS MATERIALIZED (\n  SELECT * FROM {every} AS l WHERE {where}\n  ORDER BY {order}{limit}\n)"
        )
        short = f"count({'DISTINCT doc_id' if chunked else '*'}) < {source.depth}"
        short += "" if source.is_distance else f" AND count(*) = {size}"
        selects.append(f"SELECT * FROM {name} WHERE NOT (SELECT {short} FROM {name})")
        failed.append(f"(SELECT {short} FROM {name})")
    exact = (
        f"(SELECT DISTINCT ON (l.doc_id) * FROM {every} AS l ORDER BY l.doc_id, {order}, {ties})" if chunked else every
    )
    unindexed = order.replace("l.score", "l.score + 0")
    return ctes, [
        *selects,
        f"SELECT * FROM {exact} AS l WHERE {' AND '.join(failed)}\n    ORDER BY {unindexed}, {ties} LIMIT {source.depth}",
    ]


def candidates(sources: Sequence[Source], chunked: bool, id_type: str | None) -> str:
    """A SELECT of list_id, doc_id, list_score and [chunk_id]. A row whose score is NULL or NaN is not in its list."""
    doc_id = f"CAST(l.doc_id AS {id_type})" if id_type else "l.doc_id"
    ctes, lists = [], []
    for n, source in enumerate(sources, 1):
        own, selects = _tries(n, source, chunked)
        ctes += own
        tries = "\n    UNION ALL ".join(f"({select})" for select in selects)
        lists.append(
            f"SELECT {literal(source.name)} AS list_id, {doc_id} AS doc_id, CAST(l.score AS DOUBLE PRECISION) AS list_score"
            f"{', l.chunk_id' if chunked else ''} FROM (\n    {tries}\n  ) AS l"
        )
    ctes.append("found AS (\n  " + "\n  UNION ALL\n  ".join(lists) + "\n)")
    return "WITH " + ", ".join(ctes) + "\nSELECT * FROM found WHERE list_score <> 'NaN'"


def scan_settings() -> tuple[str, str, str]:
    """Expressions that read the caller's settings, let vector indexes scan on past `ef_search`, and restore `saved`."""
    read = ", ".join(f"NULLIF(current_setting('{name}', TRUE), '')" for name in SCAN_SETTINGS)
    change = ", ".join(f"set_config('{name}', 'relaxed_order', TRUE)" for name in SCAN_SETTINGS)
    restore = ", ".join(f"set_config('{name}', saved[{n}], TRUE)" for n, name in enumerate(SCAN_SETTINGS, 1))
    return f"ARRAY[{read}]", f"ARRAY[{change}]", f"ARRAY[{restore}]"

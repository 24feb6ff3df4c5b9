"""The common search: a tsvector column and a vector column of one table."""

from collections.abc import Sequence
from typing import Any

from rrf_sql.builder.render import render_name
from rrf_sql.builder.text import literal, name_parts
from rrf_sql.errors import OptionError, listed, shown
from rrf_sql.postgres.spec import Search

OPERATORS = {"cosine": "<=>", "l2": "<->", "ip": "<#>", "l1": "<+>"}

# Any word or "quoted phrase" may match, and none marked with a minus. Postgres's own parsers read each piece, so no
# character of the search text is syntax. The rank leaves the exclusions out, which would flatten it.
TEXT = """SELECT {document}, ts_rank(d.{tsvector}, q.wanted, 1){chunk}
FROM {table} AS d, (
  SELECT
    CAST(string_agg(term, ' | ') FILTER (WHERE m[1] = '') AS tsquery) AS wanted,
    COALESCE(' & ' || string_agg('!' || term, ' & ') FILTER (WHERE m[1] = '-'), '') AS unwanted
  FROM regexp_matches(args.query_text, '(-?)("[^"]*"|[^[:space:]"]+)', 'g') AS m,
    concat('(', CASE WHEN m[1] = '-' OR m[2] LIKE '"%' THEN phraseto_tsquery({config}, m[2])::text
      ELSE replace(plainto_tsquery({config}, m[2])::text, ' & ', ' | ') END, ')') AS term
  WHERE length(to_tsvector({config}, m[2])) > 0
) AS q
WHERE d.{tsvector} @@ CAST('(' || q.wanted::text || ')' || q.unwanted AS tsquery){filters}"""

VECTOR = """SELECT {document}, d.{vector} {operator} args.query_vector{chunk}
FROM {table} AS d
WHERE args.query_vector IS NOT NULL{filters}"""


def hybrid(
    table: str,
    id: str,
    tsvector: str,
    vector: str,
    *,
    distance: str = "cosine",
    text_config: str = "english",
    document: str | None = None,
    filters: Sequence[str] = (),
    required_filters: Sequence[str] = (),
    **rest: Any,
) -> Search:
    """Each filter column adds the argument `filter_COLUMN`. NULL admits every row, or no row if it is required."""
    operator = OPERATORS.get(distance, distance)
    if operator not in OPERATORS.values():
        raise OptionError(
            f"unknown distance {shown(distance)}; choose from {listed([*OPERATORS, *OPERATORS.values()])}"
        )
    source = render_name("postgres", *name_parts(table))

    def column(name: str) -> str:
        return render_name("postgres", name)

    arguments, conditions = {"query_text": "text", "query_vector": f"{source}.{column(vector)}%TYPE"}, []
    for name in dict.fromkeys([*required_filters, *filters]):
        value, required = f"args.{column(f'filter_{name}')}", name in required_filters
        arguments[f"filter_{name}"] = f"{source}.{column(name)}%TYPE" + ("" if required else " DEFAULT NULL")
        conditions.append(
            f"d.{column(name)} = {value}" if required else f"({value} IS NULL OR d.{column(name)} = {value})"
        )
    slots = {
        "table": source,
        "document": f"d.{column(document or id)}",
        "chunk": f", d.{column(id)}" if document else "",
        "tsvector": column(tsvector),
        "vector": column(vector),
        "operator": operator,
        "config": literal(text_config),
        "filters": "".join(f"\n  AND {condition}" for condition in conditions),
    }
    return Search(
        lists={"text": TEXT.format(**slots), "vector": VECTOR.format(**slots)},
        lower_is_better=["vector"],
        arguments=arguments,
        table=table,
        id=id,
        document=document,
        where=" AND ".join(conditions) or None,
        **rest,
    )

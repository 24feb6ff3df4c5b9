"""A dialect is a few fragments of its own SQL, which stand in for the functions that templates make up.

- `fail(condition, constant, message)` raises. It is reached only where `condition` holds.
- `bytewise(id)` is a sort key that orders text by its bytes, and is constant for numbers.
- `before_last(id, separator)` is the id up to the separator's last occurrence, or all of it.
"""

from dataclasses import dataclass, replace

from rrf_sql.builder.text import Sql

BY_REVERSING = (
    "CASE WHEN {find}(REVERSE({{0}}), REVERSE({{1}})) = 0 THEN {{0}} ELSE "
    "SUBSTR({{0}}, 1, LENGTH({{0}}) - {find}(REVERSE({{0}}), REVERSE({{1}})) - LENGTH({{1}}) + 1) END"
)
BY_CAST = "A bad row raises: casting its message to an integer fails, and shows it."


@dataclass(frozen=True)
class Dialect:
    fail: Sql
    bytewise: Sql | None
    """None where every type already sorts as we need."""
    before_last: Sql
    fail_note: str = "A bad row raises."
    bytewise_note: str = (
        "Text is compared by its bytes, whatever its collation, so that ties fall alike on every engine."
    )
    executed: bool = True
    """The test suite runs this dialect on its engine."""
    floor: Sql | None = None
    """Where FLOOR of a double is not a double."""
    by_query: Sql | None = None
    """A stage after the input that brings each query's rows together, so that no later stage has to."""
    ranking: Sql | None = None
    """In place of the window that ranks: a sort of each query's arrays."""
    before_sort: Sql | None = None
    """A stage of the rows within the top, before the final ORDER BY."""
    settings: Sql = ""
    view: Sql = "CREATE OR REPLACE VIEW {0} AS"
    table: Sql = "CREATE TABLE {0} AS"
    substitutes: bool = False
    """The engine replaces `${name}` in the text of a statement, even inside quotes."""
    has_small_top: bool = False
    """The plans of `small_top.py` apply."""
    fuses_apart: bool = False
    """The plan of `per_query.py` applies."""
    rescans: bool = False
    """A second scan of a table costs less than a wide GROUP BY."""
    stores: bool = False
    """The engine stores a CTE that is read twice, unless it is NOT MATERIALIZED."""
    inlines: bool = False
    """The engine runs a CTE again wherever it is read."""
    alias_all: bool = False
    """In a join, the engine may name an unaliased result column `t.doc_id`."""


SPARK = Dialect(
    fail="RAISE_ERROR({2})",
    bytewise="CASE WHEN TYPEOF({0}) LIKE 'string collate%' THEN CAST(CAST({0} AS STRING) AS BINARY) END",
    before_last=BY_REVERSING.format(find="INSTR"),
    floor="IF(ABS({0}) < 1e18, CAST(FLOOR({0}) AS DOUBLE), {0})",
    by_query="SELECT /*+ REPARTITION({keys}) */ * FROM {source}",
    # To sort, Spark samples its input. Without this it would compute the fusion twice.
    before_sort="SELECT /*+ REBALANCE */ * FROM {source} AS t{top}",
    substitutes=True,
)

DIALECTS = {
    "duckdb": Dialect(
        fail="ERROR({2})",
        has_small_top=True,
        rescans=True,
        stores=True,
        bytewise="CASE WHEN TYPEOF({0}) SIMILAR TO '(?s)VARCHAR.*|ENUM.*' THEN ENCODE(CAST({0} AS TEXT)) END",
        # The first pattern is four times faster.
        before_last="IF(LENGTH({1}) = 1, "
        "REGEXP_REPLACE({0}, REGEXP_ESCAPE({1}) || '[^' || REGEXP_ESCAPE({1}) || ']*$', ''), "
        r"REGEXP_REPLACE({0}, '(?s)^(.*)' || REGEXP_ESCAPE({1}) || '.*', '\1'))",
    ),
    "postgres": Dialect(
        fail="CAST(CONCAT({2}) AS INT)",
        fail_note=f"{BY_CAST}\nCONCAT keeps the planner from trying that cast on a constant.",
        bytewise_note="PG_TYPEOF tells text from numbers. Text is compared by its bytes, so ties fall alike on every engine.",
        # COALESCE turns a domain into its base type.
        bytewise="CASE WHEN PG_TYPEOF(COALESCE({0}, NULL)) <> ALL ('{{int2,int4,int8,numeric,float4,float8}}'::regtype[]) "
        'THEN CAST({0} AS TEXT) COLLATE "C" END',
        before_last=BY_REVERSING.format(find="STRPOS"),
        # Then both sums and the ranking read sorted rows, where they would each spill a hash table.
        by_query="SELECT * FROM {source} ORDER BY {keys}",
        fuses_apart=True,
        rescans=True,
        stores=True,
    ),
    "sqlite": Dialect(
        fail="JSON_EXTRACT('{{}}', {2})",
        fail_note="A bad row raises: its message is given as a JSON path, which fails and shows it.",
        bytewise="{0} COLLATE BINARY",
        before_last="(WITH RECURSIVE p(i) AS (SELECT LENGTH({0}) UNION ALL SELECT i - 1 FROM p WHERE i > 0 AND "
        "SUBSTR({0}, i, LENGTH({1})) <> {1}) SELECT IIF(MIN(i) > 0, SUBSTR({0}, 1, MIN(i) - 1), {0}) FROM p)",
        view="CREATE VIEW {0} AS",
    ),
    "spark": SPARK,
    "databricks": replace(SPARK, executed=False),
    "clickhouse": Dialect(
        fail="throwIf({0}, {1})",
        bytewise="if(match(toTypeName({0}), 'UUID|Enum'), toString({0}), '')",
        before_last=BY_REVERSING.format(find="POSITION"),
        ranking="""SELECT {keys}, {entry}, fused_rank
  FROM (
    SELECT {keys}, {arrays},
      arrayResize(
        arrayPartialReverseSort(
          (i, score, id) -> (score, {bytewise}, id),
          least({top}, count()), arrayEnumerate(all_doc_id), all_fused_score, all_doc_id),
        least({top}, count())) AS best
    FROM {source} GROUP BY {keys}
  ) ARRAY JOIN arrayEnumerate(best) AS fused_rank, {picked}""",
        alias_all=True,
        rescans=True,
        settings="SETTINGS join_use_nulls = 1, cast_keep_nullable = 1",
        table="CREATE TABLE {0} ENGINE = MergeTree ORDER BY tuple() AS",
    ),
    "bigquery": Dialect(
        fail="ERROR({2})",
        bytewise="IF(TYPEOF({0}) = 'STRING', CAST(CAST({0} AS STRING) AS BYTES), NULL)",
        before_last=BY_REVERSING.format(find="STRPOS"),
    ),
    "snowflake": Dialect(
        # Snowflake may compute a branch that CASE does not take, so the cast itself must be harmless on good rows.
        fail="CAST(IFF({0}, {2}, NULL) AS INT)",
        fail_note=BY_CAST,
        bytewise="IFF(IS_VARCHAR(TO_VARIANT({0})), TO_BINARY(CAST({0} AS VARCHAR), 'UTF-8'), NULL)",
        before_last="IFF(POSITION(REVERSE({1}), REVERSE({0})) = 0, {0}, "
        "SUBSTR({0}, 1, LENGTH({0}) - POSITION(REVERSE({1}), REVERSE({0})) - LENGTH({1}) + 1))",
        executed=False,
    ),
    "trino": Dialect(
        fail="CAST({2} AS INTEGER)",
        bytewise=None,
        before_last=BY_REVERSING.format(find="STRPOS"),
        fail_note=BY_CAST,
        inlines=True,
    ),
}

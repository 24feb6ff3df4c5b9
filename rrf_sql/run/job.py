"""The executor: a fusion and its loaded inputs, run by a strategy."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from rrf_sql.builder import bound, by_column, results, stages
from rrf_sql.builder.pipeline import Pipeline
from rrf_sql.builder.plan import Plan
from rrf_sql.builder.text import Sql, identifier, literal, number, trusted
from rrf_sql.database.workspace import Workspace
from rrf_sql.definition.fusion import FusionSpec
from rrf_sql.errors import InputError, shown
from rrf_sql.lists import lookups
from rrf_sql.lists.agreement import warn_of_strangers
from rrf_sql.lists.qrels import Qrels, load_qrels
from rrf_sql.lists.ranked import Lists
from rrf_sql.lists.ranks import distance_error, runs_backwards
from rrf_sql.lists.reader import Reader
from rrf_sql.lists.runs import check_options, load_runs
from rrf_sql.run.batches import split
from rrf_sql.run.strategy import Strategy, choose


@dataclass(frozen=True)
class Job:
    reader: Reader
    fusion: FusionSpec
    lists: Lists
    plan: Plan
    doc_type: Sql
    """The type of the fused ids, which are documents where the lists hold chunks."""
    strategy: Strategy

    judgments: Qrels | None
    loaded: Lists
    """The lists before the fusion's weights."""

    @property
    def workspace(self) -> Workspace:
        return self.reader.workspace

    @property
    def qrels(self) -> Qrels:
        if self.judgments is None:
            raise InputError("the qrels are missing")
        return self.judgments

    def partitioned(self, select: Sql) -> Sql:
        """With the user's own partition columns in place of `query_id`, where there are several."""
        if not self.lists.partition:
            return select
        keys = ", ".join(
            f"query_id.key_{number(n)} AS {identifier(name)}" for n, name in enumerate(self.lists.partition, 1)
        )
        names = self.workspace.types(f"({select})")
        return f"SELECT {', '.join(keys if name == 'query_id' else identifier(name) for name in names)} FROM ({select})"

    def applied(self, fusion: FusionSpec) -> "Job":
        """Another fusion of the same lists. It must read them as this one does."""
        fusion, by_query = lookups.load_weights(self.reader, self.loaded.directed(fusion))
        check_options(self.loaded, fusion)
        lists = lookups.weighted(self.workspace, self.loaded, fusion, by_query)
        plan = replace(lists.plan(fusion), chunk_map=self.plan.chunk_map, document=self.plan.document)
        for n, facts in enumerate(lists.facts):
            is_read = not facts.by_score and fusion.reads_scores_of(facts.name, lists.names)
            if is_read and runs_backwards(self.workspace, lists.rows, plan, n):
                raise distance_error(f"list {shown(facts.name)}", facts.name, fusion.is_lower(facts.name))
        return replace(self, fusion=fusion, lists=lists, plan=plan, strategy=choose(fusion, plan, lists))

    def without_chunk_ids(self) -> "Job":
        return replace(self, plan=replace(self.plan, names_chunk=False))

    def batches(self, rows: int | None) -> list[Pipeline]:
        return split(self.workspace, self.lists, rows) if rows else [self.lists.rows]

    def gather(self, select: Callable[[Pipeline], Sql], activity: str, parts: list[Pipeline] | None = None) -> Sql:
        """A view of the rows that each batch gives, in no particular order."""
        parts = parts or self.batches(self.strategy.batch_rows)
        tables = self.workspace.each(lambda rows: self.workspace.table(select(rows)), parts, activity)
        return self.workspace.view(" UNION ALL ".join(f"FROM {trusted(table)}" for table in tables))

    def row_plan(self, rows: Pipeline) -> Plan:
        """The plan for work that needs each vote's whole row. Proving that nothing repeats is cheaper than choosing."""
        if self.fusion.by_document:
            return self.plan
        unique = rows.select("SELECT count(*) = count(DISTINCT hash({keys}t.list_id, t.doc_id)) FROM {source} AS t")
        return replace(self.plan, unique=self.workspace.value(unique))

    def _narrowed(self, rows: Pipeline) -> Sql:
        return bound.contenders(rows, self.plan, self.strategy.head or 0).select("FROM {source}")

    def contenders(self, rows: Pipeline) -> Pipeline:
        """Rows with the same top: fewer, if the strategy has a head."""
        return replace(rows, source=self.workspace.table(self._narrowed(rows))) if self.strategy.head else rows

    def ranked(self, rows: Pipeline) -> Pipeline:
        """The stages from a batch to a ranking that is right down to the top."""
        plan, lists = self.plan, self.lists
        if self.strategy.by_column:
            sums = by_column.summed(rows, plan, [lists.label(name) for name in lists.names])
        else:
            plan = self.row_plan(rows) if plan.uses_scores or lists.weights_vary else plan
            sums = stages.summed(rows, plan, lists.weights_vary)
        return self.order(sums, self.fusion.top)

    def order(self, sums: Pipeline, top: int | None) -> Pipeline:
        """The best `top` of each query, with `fused_rank`."""
        if self.strategy.in_lists:
            return stages.order_in_lists(sums, self.plan, top)
        within = replace(self.plan, top=number(top) if top else None).within_top
        return stages.order(sums, self.plan).then("top", "FROM {source} AS t {within}", within=within)

    def top(self, rows: Pipeline) -> Sql:
        return self.ranked(rows).select("FROM {source}")

    def _to_fuse(self) -> list[Pipeline]:
        parts = self.batches(self.strategy.head_rows if self.strategy.head else self.strategy.batch_rows)
        if self.strategy.head:
            read = tuple(name for name in parts[0].columns if name != "list_score" or self.fusion.needs_scores)
            kept = self.gather(self._narrowed, "Narrowing", [replace(rows, columns=read) for rows in parts])
            parts = [replace(parts[0], columns=read, source=kept)]
        if self.lists.rows.keys:
            sample = replace(parts[0], source=f"(FROM {parts[0].source} WHERE list_rank <= 30)")
            samples = (stages.prepare(rows, self.plan) for rows in (sample, self.lists.rows))
            warn_of_strangers(self.workspace, samples, self.lists.facts)
        return parts

    def pieces(self) -> list[Sql]:
        """For splicing: SELECTs that hold the result between them, with each query's rows together and in order."""
        return [results.ranking(self.ranked(rows), self.plan, ordered=False) for rows in self._to_fuse()]

    def fused(self) -> Sql:
        source = self.gather(self.top, "Fusing", self._to_fuse())
        documents = None
        if self.fusion.documents is not None:
            documents = lookups.load_documents(self.reader, self.fusion.documents, source, self.doc_type)
        chunk: list[Sql] = ["chunk_id"] if self.fusion.by_document and self.plan.names_chunk else []
        ranked = Pipeline(self.lists.rows.keys, ("doc_id", "fused_score", "fused_rank", *chunk), source)
        return self.partitioned(results.ranking(ranked, self.plan, documents))

    def explained(self, query: object = None, doc: object = None) -> Sql:
        rows, doc_id = self.lists.rows, None
        if query is not None:
            if not rows.keys:
                raise InputError("the runs have no query ids, so there is no query to choose")
            query = ",".join(map(str, query)) if isinstance(query, tuple) else query
            text = (
                "concat_ws(',', "
                + ", ".join(f"query_id.key_{number(n + 1)}" for n in range(len(self.lists.partition)))
                + ")"
            )
            text = text if self.lists.partition else "CAST(query_id AS VARCHAR)"
            rows = replace(rows, source=f"(FROM {rows.source} WHERE {text} = {literal(str(query))})")
            if not self.workspace.row(f"FROM {rows.source}"):
                raise InputError(f"no run has the query {shown(str(query))}")
        if doc is not None:
            doc_id = f"TRY_CAST({literal(str(doc))} AS {self.doc_type})"
            if self.workspace.value(f"SELECT CAST({doc_id} AS VARCHAR)") != str(doc):
                raise InputError(f"{shown(doc)} cannot be a document: their ids are of type {self.doc_type}")

        def select(rows: Pipeline) -> Sql:
            return results.explanation(rows, self.row_plan(rows), self.lists.roster(), doc_id, ordered=False)

        source = self.gather(select, "Explaining", None if query is None else [rows])
        return self.partitioned(f"FROM {source} ORDER BY {'query_id, ' if rows.keys else ''}rank, doc_id DESC, list_id")


@contextmanager
def opened(
    fusion: FusionSpec, runs: Any, qrels: Any = None, need_queries: bool = False, tell: Any = None, **options: Any
) -> Iterator[Job]:
    """The way in for every call and command. `options` are `con`, `columns`, `memory_limit` and changes to the fusion.

    `need_queries` is for work that can do without judgments, but not without query ids.
    `tell` gets a line for each input that says how it was read.
    """
    con, columns, memory_limit = (options.pop(name, None) for name in ("con", "columns", "memory_limit"))
    fusion = fusion.but(**options)
    with Workspace(con, memory_limit) as workspace:
        reader = Reader(workspace, columns, tell)
        fusion, by_query = lookups.load_weights(reader, fusion)
        loaded = load_runs(reader, runs, fusion, need_queries or qrels is not None)
        lists, fusion = lookups.weighted(workspace, loaded, fusion, by_query), loaded.directed(fusion)
        plan, doc_type = lists.plan(fusion), lists.doc_type
        if fusion.chunks is not None:
            chunk_map, doc_type = lookups.load_chunk_map(reader, fusion.chunks, lists)
            plan = replace(plan, chunk_map=chunk_map)
        elif fusion.chunk_separator:
            plan, doc_type = (
                replace(plan, document=lookups.cut_ids(workspace, fusion.chunk_separator, lists)),
                "VARCHAR",
            )
        judgments = None if qrels is None else load_qrels(reader, qrels, lists, doc_type, optional=need_queries)
        reader.finish(["documents"] * (fusion.documents is not None) + ["queries"] * need_queries)
        yield Job(reader, fusion, lists, plan, doc_type, choose(fusion, plan, lists), judgments, loaded)

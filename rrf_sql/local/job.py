"""A fusion and its loaded inputs, as SELECTs that the workspace can run."""

from dataclasses import dataclass, replace
from typing import Any

from rrf_sql.builder import results, stages
from rrf_sql.builder.dialects import DIALECTS
from rrf_sql.builder.pipeline import Pipeline
from rrf_sql.builder.plan import Plan, plan_for
from rrf_sql.builder.prune import prune
from rrf_sql.builder.text import literal
from rrf_sql.errors import InputError, OptionError, shown
from rrf_sql.fusion import Fusion
from rrf_sql.inputs import lookups
from rrf_sql.inputs.agreement import warn_of_strangers
from rrf_sql.inputs.runs import Lists, load_runs
from rrf_sql.inputs.values import Table
from rrf_sql.local.workspace import Workspace
from rrf_sql.options import Columns, per_list

SHORTCUT_ROWS = 200_000
"""Below this size the plain plan is the faster one."""


@dataclass(frozen=True)
class Job:
    workspace: Workspace
    fusion: Fusion
    lists: Lists
    plan: Plan
    doc_type: str
    """The type of the fused ids, which are documents where the lists hold chunks."""

    @classmethod
    def load(
        cls, workspace: Workspace, fusion: Fusion, runs: Any, columns: Columns | None = None, need_queries: bool = False
    ) -> "Job":
        weights: Any = fusion.weights
        if weights is not None and not fusion.has_weight_values:
            weights = lookups.load_weights(workspace, weights)
            fusion = fusion.but(weights=None if isinstance(weights, Table) else weights)
        lists = load_runs(workspace, runs, fusion, columns, need_queries)
        if weights is not None and "weight" in lists.rows.columns:
            raise OptionError("weights come from a weight column or from the weights option, not from both")
        if isinstance(weights, Table):
            lists = lookups.weigh_by_query(workspace, weights, lists)
        plan = replace(plan_for(fusion, lists.names, lists.label), guarded=False, bytewise=False)
        doc_type = lists.doc_type
        if fusion.chunks is not None:
            chunk_map, doc_type = lookups.load_chunk_map(workspace, fusion.chunks, lists)
            plan = replace(plan, chunk_map=chunk_map)
        elif fusion.chunk_separator:
            lookups.require_separator(workspace, fusion.chunk_separator, lists)
            document = DIALECTS["duckdb"].before_last.format(
                "CAST(t.doc_id AS VARCHAR)", literal(fusion.chunk_separator)
            )
            plan, doc_type = replace(plan, document=document), "VARCHAR"
        return cls(workspace, fusion, lists, plan, doc_type)

    def warn_of_strangers(self) -> None:
        if self.lists.rows.keys:
            names = {n: facts.name for n, facts in enumerate(self.lists.facts) if facts.size}
            warn_of_strangers(self.workspace, stages.prepare(self.lists.rows, self.plan), names)

    def ranked(self, rows: Pipeline) -> Pipeline:
        """The stages from `rows` to a ranking that is right down to the top."""
        facts, plan = self.lists.facts, self.plan
        varying = any(one.lightest < one.heaviest for one in facts)
        is_large = sum(one.size for one in facts) >= SHORTCUT_ROWS
        if is_large and self.fusion.top and plan.method == "rrf" and not (plan.chunk_map or plan.document or varying):
            weights = per_list("weights", self.fusion.weights, self.lists.names)
            total = sum(weights.get(one.name, one.heaviest) for one in facts)
            rows = prune(rows, plan, self.fusion.top, total)
        return stages.fused(stages.counted(rows, plan, whole_row=varying), plan)

    def fused(self) -> str:
        self.warn_of_strangers()
        ranked, documents = self.ranked(self.lists.rows), None
        if self.fusion.documents is not None:
            top = f"WHERE fused_rank <= {self.plan.top}" if self.plan.top else ""
            table = self.workspace.table(ranked.select("FROM {source} {top}", top=top))
            ranked = replace(ranked, source=table, stages=())
            documents = lookups.load_documents(self.workspace, self.fusion.documents, table, self.doc_type)
        return results.ranking(ranked, self.plan, documents)

    def explained(self, query: object = None, doc: object = None) -> str:
        rows, doc_id = self.lists.rows, None
        if query is not None:
            if not rows.keys:
                raise InputError("the runs have no query ids, so there is no query to choose")
            rows = replace(rows, source=f"(FROM {rows.source} WHERE CAST(query_id AS VARCHAR) = {literal(str(query))})")
            if not self.workspace.row(f"FROM {rows.source}"):
                raise InputError(f"no run has the query {shown(str(query))}")
        if doc is not None:
            doc_id = f"TRY_CAST({literal(str(doc))} AS {self.doc_type})"
            if self.workspace.value(f"SELECT CAST({doc_id} AS VARCHAR)") != str(doc):
                raise InputError(f"{shown(doc)} cannot be a document: their ids are of type {self.doc_type}")
        return results.explanation(rows, self.plan, self.lists.roster(), doc_id)

"""Turns a filled template into readable SQL for a dialect. This is the only module that imports sqlglot."""

import re
import secrets
import textwrap
from collections.abc import Mapping
from functools import cache
from itertools import groupby

import sqlglot
from sqlglot import exp

from rrf_sql.builder.dialects import DIALECTS
from rrf_sql.builder.notes import EXACT
from rrf_sql.builder.text import Sql, trusted, writable
from rrf_sql.errors import OptionError, shown

# Reserved on some engine, and unknown to the tokenizers that `_reserved` asks.
RESERVED = """analyse analyze array asymmetric at authorization both cast check checks collation column concurrently
    constraint current current_catalog current_role current_schema current_user deferrable do extract foreign freeze
    grant group groups initially leading localtime new no of only order placing primary session_user symmetric
    system_user to trailing transaction trigger user variadic verbose add deferred nothing raise indexed account
    connection database gscluster increment issue minus organization regexp revoke sample start whenever normalize
    prepare deallocate listagg skip trim uescape grouping auto current_path json_array json_exists json_object
    json_query json_table json_value similar overlaps isnull notnull binary lambda pivot_longer pivot_wider unpack"""

STORAGE = {None: "", True: "MATERIALIZED ", False: "NOT MATERIALIZED "}


@cache
def _reserved(dialect: str) -> frozenset[str]:
    target = sqlglot.Dialect.get_or_raise(dialect)
    words = [*target.tokenizer_class.KEYWORDS, *target.generator_class.RESERVED_KEYWORDS, *RESERVED.split()]
    return frozenset(word for phrase in words for word in phrase.lower().split())


def _quote_if_needed(node: exp.Identifier, dialect: str) -> None:
    name = node.name
    if not name:
        raise OptionError("a table or column name is empty")
    if DIALECTS[dialect].substitutes and "${" in name:
        raise OptionError(f"{dialect} cannot name a table or column {shown(name)}")
    if dialect == "postgres" and len(name.encode()) > 63:
        raise OptionError(f"Postgres would cut the name {shown(name)} at 63 bytes")
    if dialect == "snowflake" and re.fullmatch('"(?:[^"]|"")+"', name):
        node.set("this", name[1:-1].replace('""', '"'))
    elif re.fullmatch("[a-z_][a-z0-9_]*", name, re.ASCII | (re.IGNORECASE if dialect == "snowflake" else 0)):
        node.set("quoted", name.lower() in _reserved(dialect))
        if node.quoted and dialect == "snowflake":
            node.set("this", name.upper())


class Writer:
    """Rewrites one tree for one dialect."""

    def __init__(self, dialect: str) -> None:
        self.dialect = dialect
        self.fragments = DIALECTS[dialect]
        self.target = sqlglot.Dialect.get_or_raise(dialect)
        self.nonce = "x" + secrets.token_hex(6)
        self.held: list[str] = []

    def hold(self, text: str) -> exp.Var:
        """A stand-in for finished text, which keeps it from the generator and the pretty-printer."""
        self.held.append(text)
        return exp.Var(this=f"{self.nonce}_{len(self.held) - 1}_")

    def draft(self, node: exp.Expr, pretty: bool = False) -> str:
        """Its SQL, with the stand-ins."""
        return self.target.generate(node, pretty=pretty, unsupported_level=sqlglot.ErrorLevel.RAISE)

    def write(self, node: exp.Expr, pretty: bool = False, indent: str = "") -> str:
        return self.release(textwrap.indent(self.draft(node, pretty), indent))

    def release(self, text: str) -> str:
        return re.sub(rf"{self.nonce}_(\d+)_", lambda match: self.held[int(match[1])], text)

    def commented(self, query: exp.Expr, comments: Mapping[str, str]) -> str:
        """A draft in which each stage, at any depth, opens with its comments."""
        stages = []
        for stage in query.ctes if isinstance(query, exp.Query) else ():
            body = textwrap.indent(comments[stage.alias] + self.commented(stage.this, comments), "  ")
            how = STORAGE[stage.args.get("materialized")] if self.fragments.stores else ""
            stages.append(f"{stage.alias} AS {how}(\n{body}\n)")
        query.set("with_", None)
        while (nested := query.find(exp.With)) and nested.parent:
            nested.parent.replace(exp.Var(this=self.commented(nested.parent, comments)))
        is_fragment = isinstance(query, exp.Select) and len(query.selects) == 1 and not query.find(exp.From)
        return f"WITH {', '.join(stages)}\n" * bool(stages) + self.draft(query, pretty=not is_fragment)

    def translate(self, node: exp.Expr) -> None:
        """Called on each node after its children."""
        if isinstance(node, exp.Identifier) and node.quoted:
            _quote_if_needed(node, self.dialect)
            if not node.name.isprintable():
                node.replace(exp.Identifier(this=self.hold(self.write(node)).name, quoted=False))
        elif isinstance(node, exp.Div):
            # Every division in a template has a double on one side, and a divisor that is not 0.
            node.set("safe", self.target.SAFE_DIVISION)
            node.set("typed", self.target.TYPED_DIVISION)
        elif isinstance(node, exp.Ordered):
            # No sort key in a template mixes NULL with values, so each engine may keep its own NULL order.
            descending = bool(node.args.get("desc"))
            node.set("desc", descending or None)
            node.set(
                "nulls_first", ("nulls_are_large" if descending else "nulls_are_small") == self.target.NULL_ORDERING
            )
        elif isinstance(node, exp.Least | exp.Greatest):
            # Their arguments are never NULL either.
            node.set("ignore_nulls", self.target.LEAST_GREATEST_IGNORES_NULLS)
        elif isinstance(node, exp.Floor) and self.fragments.floor:
            node.replace(self.hold(self.fragments.floor.format(self.write(node.this))))
        elif isinstance(node, exp.Literal) and node.is_string and ("${" in node.name or not node.name.isprintable()):
            # Indenting must not reach the lines of a text.
            if not (isinstance(node.parent, exp.Anonymous) and node.parent.name == "verbatim"):
                text = self.write(node)
                node.replace(self.hold(text.replace("${", "\\u0024{") if self.fragments.substitutes else text))
        elif isinstance(node, exp.Anonymous) and node.name == "verbatim":
            node.replace(self.hold(node.expressions[0].name))
        elif isinstance(node, exp.Anonymous) and node.name in ("fail", "bytewise", "before_last"):
            if fragment := getattr(self.fragments, node.name):
                node.replace(self.hold(fragment.format(*map(self.write, node.expressions))))
            elif node.parent:
                node.parent.pop()
        elif isinstance(node, exp.Select):
            for item in node.selects:
                if self.fragments.alias_all and isinstance(item, exp.Column) and not item.is_star:
                    item.replace(item.as_(item.this))
                elif not self.fragments.alias_all and isinstance(item, exp.Alias) and _is_own_name(item):
                    item.replace(item.this)

    def compact(self, node: exp.Expr) -> None:
        """Keep arithmetic and runs of plain columns on one line."""
        if isinstance(node, exp.Paren | exp.Cast | exp.Window) and not node.find(exp.Select):
            node.replace(self.hold(self.write(node)))
        elif isinstance(node, exp.Select | exp.Group) and node.expressions:
            items: list[exp.Expr] = []
            for plain, group in groupby(node.expressions, lambda item: isinstance(item, exp.Column)):
                run = list(group)
                items += [self.hold(", ".join(map(self.write, run)))] if plain else run
            node.set("expressions", items)

    def finish(self, tree: exp.Expr) -> None:
        for rewrite in (self.translate, self.compact):
            for node in reversed(list(tree.walk())):
                rewrite(node)

    def remarks(self, select: exp.Expr, note: str | None) -> list[str]:
        """The stage's own note, and one for each trick of the dialect that it uses."""
        own = select.walk(prune=lambda node: isinstance(node, exp.With))
        used = {node.name for node in own if isinstance(node, exp.Anonymous)}
        is_idle = note == EXACT and not select.find(exp.Floor)
        tricks = (
            ("fail", self.fragments.fail_note),
            ("bytewise", self.fragments.bytewise and self.fragments.bytewise_note),
        )
        return [*([note] if note and not is_idle else []), *(text for name, text in tricks if name in used and text)]


def _is_own_name(item: exp.Alias) -> bool:
    return isinstance(item.this, exp.Column) and item.this.name == item.alias


def render_name(dialect: str, *parts: str) -> Sql:
    """A table, column or function name, quoted only where it must be."""
    names = [exp.Identifier(this=writable(part), quoted=True) for part in parts]
    for name in names:
        _quote_if_needed(name, dialect)
    return trusted(".".join(name.sql(dialect) for name in names))


def render(sql: str, dialect: str, pretty: bool = True, notes: Mapping[str, str] | None = None) -> str:
    """A statement with the dialect's fragments in place and the user's own SQL untouched. `notes` are comments by stage."""
    writer, tree = Writer(dialect), sqlglot.parse_one(sql, read="duckdb")
    comments, said = {}, set()
    for stage in tree.find_all(exp.CTE, bfs=False) if notes else ():
        remarks = [text for text in writer.remarks(stage.this, (notes or {}).get(stage.alias)) if text not in said]
        said.update(remarks)
        comments[stage.alias] = "".join(f"-- {line}\n" for text in remarks for line in text.splitlines())
    writer.finish(tree)
    return writer.release(writer.commented(tree, comments)) if comments else writer.write(tree, pretty)

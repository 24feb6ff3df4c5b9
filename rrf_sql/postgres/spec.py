"""The definition of a search."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from rrf_sql.builder.text import number
from rrf_sql.config import read_toml
from rrf_sql.errors import FusionError, OptionError, listed, shown
from rrf_sql.fusion import Fusion
from rrf_sql.options import lower_lists, per_list

MAX_ARGUMENTS = 100
"""Postgres allows a function no more."""


class Argument(NamedTuple):
    name: str
    type: str
    default: str | None


@dataclass(frozen=True, kw_only=True)
class Search:
    """Ranked lists that Postgres computes, and how to fuse them. `docs/postgres.md` describes each field."""

    lists: Mapping[str, str]
    """A SELECT for each list. Its first columns are the id, the score and, with `document`, the chunk's id."""
    arguments: Mapping[str, str] = field(default_factory=dict)
    """Each argument's type, and any `DEFAULT`. A SELECT reads one as `args.NAME`."""
    heads: Mapping[str, str] = field(default_factory=dict)
    """For a list, a cheaper SELECT of some of its rows, which outscore all its others. It is used if it has enough."""
    name: str = "hybrid_search"
    lower_is_better: Sequence[str] = ()
    fusion: Fusion = field(default_factory=Fusion)
    table: str | None = None
    id: str | None = None
    """The key of `table`. It gives its type to the ids, and finds the columns to return."""
    document: str | None = None
    """If the rows of `table` are chunks, the column that names their document."""
    id_type: str | None = None
    """In place of `table` and `id`."""
    returns: Sequence[str] = ()
    where: str | None = None
    """A further condition on the row of `table` whose columns are returned."""

    def __post_init__(self) -> None:
        for name in ("lists", "heads", "arguments"):
            value = getattr(self, name)
            if not isinstance(value, Mapping) or not all(
                isinstance(text, str) and text.strip() for text in value.values()
            ):
                raise OptionError(f"{name} maps each name to its SQL, as text")
        for name in ("lower_is_better", "returns"):
            if not isinstance(value := getattr(self, name), list | tuple) or not all(isinstance(v, str) for v in value):
                raise OptionError(f"{name} is a list of names")
        for name in ("name", "table", "id", "document", "id_type", "where"):
            if not isinstance(getattr(self, name), str | None):
                raise OptionError(f"{name} must be text")
        if not self.lists:
            raise OptionError("a search needs at least one list")
        if not (self.table and self.id) and (self.returns or self.document or not self.id_type):
            raise OptionError("give table and id; id_type alone is enough if there are no chunks or columns to return")
        fusion = self.fusion
        if fusion.by_document or fusion.documents is not None:
            raise OptionError("a search takes its chunks from document, and its columns from returns")
        if fusion.has_weights_table:
            raise OptionError("a search takes its weights as numbers, not from a table")
        self._check_names()

    def _check_names(self) -> None:
        names = [argument.name for argument in self.signature()]
        if len(names) > MAX_ARGUMENTS:
            raise OptionError(f"a function has at most {MAX_ARGUMENTS} arguments, and each list takes one")
        results = ["doc_id", "rank", "score", "chunk_id", "list_id", "weight", "documents"]
        results += [f"{name}_{part}" for name in self.lists for part in ("rank", "score")]
        names += [*results, "args", *self.returned()]
        if twice := [name for name in names if names.count(name) > 1]:
            raise OptionError(f"{shown(twice[0])} would name two arguments or result columns; rename one")
        defaults = [argument.default is not None for argument in self.signature()]
        if defaults != sorted(defaults):
            raise OptionError("arguments with a DEFAULT must come after those without")
        for name in self.arguments:
            # A bare name would mean the column, if the table has one of that name, and `tenant = tenant` is always true.
            pattern = rf'(?i)\bargs\s*\.\s*"?{re.escape(name.replace(chr(34), chr(34) * 2))}(?!\w)'
            if not any(re.search(pattern, sql) for sql in self.lists.values()):
                raise OptionError(f"no list reads the argument {shown(name)}; write it as args.{name}")
        lower_lists(self.lower_is_better, list(self.lists))
        per_list("heads", self.heads, list(self.lists))

    def signature(self) -> list[Argument]:
        """The user's arguments, then those of every search."""
        fusion, weights = self.fusion, per_list("weights", self.fusion.weights, list(self.lists))
        own = [
            (name, *re.split(r"(?i)\s+default\s+", text.strip(), maxsplit=1), None)
            for name, text in self.arguments.items()
        ]
        return [
            *(Argument(str(item[0]), str(item[1]), item[2]) for item in own),
            Argument("top", "integer", str(fusion.top or 10)),
            Argument("k", "double precision", number(fusion.k)),
            *(Argument(f"{name}_weight", "double precision", number(weights.get(name, 1))) for name in self.lists),
            Argument("depth", "integer", "NULL"),
            Argument("skip", "integer", "0"),
        ]

    def returned(self) -> dict[str, str]:
        """The table's column for each name in the result. One named like a column of ours gets the prefix `doc_`."""
        ours = {"rank", "score", "weight", "top", "k", "depth", "skip", "documents", "list_id", "chunk_id", "doc_id"}
        return {f"doc_{name}" if name in ours or name in self.arguments else name: name for name in self.returns}

    @staticmethod
    def hybrid(table: str, id: str, tsvector: str, vector: str, **options: Any) -> "Search":
        """Text and vector search over one table. See `preset.hybrid` for the options."""
        from rrf_sql.postgres.preset import hybrid

        return hybrid(table, id, tsvector, vector, **options)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Search":
        settings, known = read_toml(path), [one.name for one in fields(Search)]
        try:
            if unknown := settings.keys() - set(known):
                raise OptionError(f"unknown setting {shown(min(unknown))}; the settings are {listed(known)}")
            if not isinstance(fusion := settings.pop("fusion", {}), dict):
                raise OptionError("fusion is a table of options")
            return Search(**{"lists": {}, **settings}, fusion=Fusion().but(**fusion))
        except FusionError as error:
            raise OptionError(f"{path}: {error}") from None

    def sql(self) -> str:
        """A migration that creates the functions. It can be applied again."""
        from rrf_sql.postgres.migration import migration

        return migration(self)

    def statement(self, driver: str = "psycopg") -> str:
        """The search as one statement with the placeholders of psycopg, asyncpg or sqlalchemy."""
        from rrf_sql.postgres.statement import statement

        return statement(self, driver)

    def parameters(self, **values: Any) -> dict[str, Any]:
        """Every parameter of `statement`, in order. None stands for the default."""
        signature = {argument.name: argument for argument in self.signature()}
        if unknown := values.keys() - signature.keys():
            raise OptionError(f"unknown argument {shown(min(unknown))}; the arguments are {listed(list(signature))}")
        if missing := [name for name, argument in signature.items() if argument.default is None and name not in values]:
            raise OptionError(f"the argument {shown(missing[0])} has no default")
        return {name: values.get(name) for name in signature}

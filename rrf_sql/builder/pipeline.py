"""A chain of named SELECTs, each of which reads the one before it as `t`."""

from dataclasses import dataclass, replace
from typing import Self

from rrf_sql.builder.text import Sql, trusted


@dataclass(frozen=True)
class Pipeline:
    keys: tuple[Sql, ...]
    """The columns that tell one query from another; none for a single query."""
    columns: tuple[Sql, ...]
    """The other columns of the last stage."""
    source: Sql
    stages: tuple[tuple[Sql, Sql], ...] = ()
    prefix: Sql = "rrf_"
    stored: tuple[Sql, ...] = ()
    """The stages that must run only once."""
    unstored: tuple[Sql, ...] = ()
    """The stages that are quicker to run again, wherever they are read, than to store."""

    def __format__(self, _: str) -> str:
        return self.source

    def fill(self, template: Sql, **slots: "Slot") -> Sql:
        """Fill every slot. `{carried}` is every column unless given. `{keys}` ends with a comma, as it may be empty."""
        keys = "".join(f"t.{key}, " for key in self.keys)
        return trusted(template.format_map({"source": self.source, "keys": keys, "carried": self.carry(), **slots}))

    def then(self, name: Sql, template: Sql, columns: tuple[Sql, ...] | None = None, **slots: "Slot") -> Self:
        """Add a stage. A pipeline in a slot stands for its last stage, and brings the others."""
        name = self.prefix + name
        branches = (stage for slot in slots.values() if isinstance(slot, Pipeline) for stage in slot.stages)
        stages = (*dict.fromkeys([*self.stages, *branches]), (name, self.fill(template, **slots)))
        return replace(self, columns=columns or self.columns, source=name, stages=stages)

    def carry(self, *without: Sql) -> Sql:
        """The columns of the last stage, for a SELECT list."""
        return ", ".join(f"t.{name}" for name in (*self.keys, *self.columns) if name not in without)

    def by(self, clause: Sql) -> Sql:
        """PARTITION BY or GROUP BY the keys. Nothing, for a single query."""
        return f"{clause} {', '.join(f't.{key}' for key in self.keys)}" if self.keys else ""

    def adding(self, *columns: Sql) -> tuple[Sql, ...]:
        return tuple(dict.fromkeys(self.columns + columns))

    def matching(self, alias: Sql, *columns: Sql) -> Sql:
        """The condition that joins `alias` to `t` on the keys and these columns."""
        return " AND ".join(f"{alias}.{name} = t.{name}" for name in (*self.keys, *columns)) or "TRUE"

    def select(self, template: Sql, **slots: "Slot") -> Sql:
        how: dict[Sql, Sql] = dict.fromkeys(self.stored, "MATERIALIZED ")
        how |= dict.fromkeys(self.unstored, "NOT MATERIALIZED ")
        ctes = ",\n".join(f"{name} AS {how.get(name, '')}({sql})" for name, sql in self.stages)
        return (f"WITH {ctes}\n" if ctes else "") + self.fill(template, **slots)


Slot = Sql | int | Pipeline

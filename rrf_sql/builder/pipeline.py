"""A chain of named SELECTs, each of which reads the one before it as `t`."""

from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class Pipeline:
    keys: tuple[str, ...]
    """The columns that tell one query from another; none for a single query."""
    columns: tuple[str, ...]
    """The other columns of the last stage."""
    source: str
    stages: tuple[tuple[str, str], ...] = ()
    prefix: str = "rrf_"

    def fill(self, template: str, **slots: object) -> str:
        """Fill every slot of a template. `{keys}` ends with a comma, as it may be empty."""
        keys = "".join(f"t.{key}, " for key in self.keys)
        return template.format(source=self.source, keys=keys, **slots)

    def then(self, name: str, template: str, columns: tuple[str, ...] | None = None, **slots: object) -> Self:
        name = self.prefix + name
        stages = (*self.stages, (name, self.fill(template, **slots)))
        return replace(self, columns=columns or self.columns, source=name, stages=stages)

    def after(self, other: "Pipeline") -> Self:
        """This pipeline, with the stages of a branch of it defined too."""
        return replace(self, stages=tuple(dict.fromkeys(self.stages + other.stages)))

    def carry(self, *without: str) -> str:
        """The columns of the last stage, for a SELECT list."""
        return ", ".join(f"t.{name}" for name in (*self.keys, *self.columns) if name not in without)

    def adding(self, *columns: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.columns + columns))

    def matching(self, alias: str, *columns: str) -> str:
        """The condition that joins `alias` to `t` on the keys and these columns."""
        return " AND ".join(f"{alias}.{name} = t.{name}" for name in (*self.keys, *columns)) or "TRUE"

    def select(self, template: str, **slots: object) -> str:
        ctes = ",\n".join(f"{name} AS ({sql})" for name, sql in self.stages)
        return (f"WITH {ctes}\n" if ctes else "") + self.fill(template, **slots)

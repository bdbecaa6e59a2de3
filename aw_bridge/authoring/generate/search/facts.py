"""The facts of a search world, whether they are invented or a user's."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

PLAIN_SENTENCE = "The {label} of {it} is {value}."


@dataclass(frozen=True)
class Column:
    label: str
    sentences: Sequence[str] = ()
    """Each has `{it}` and `{value}`."""
    link: str | None = None
    """The table whose rows its values name."""


@dataclass(frozen=True)
class FactTable:
    singular: str
    plural: str
    columns: Sequence[Column]
    rows: dict[str, list[str]]
    """By the entity's name, a value for each column. An empty one is not known."""

    def groups(self, at: int) -> dict[str, list[str]]:
        """The entities that have each value of a column."""
        found: dict[str, list[str]] = {}
        for name, values in self.rows.items():
            if values[at]:
                found.setdefault(values[at], []).append(name)
        return found


class Article(NamedTuple):
    title: str
    text: str
    name: str
    """Its file's, without a suffix."""


@dataclass(frozen=True)
class FactDatabase:
    topic: str
    tables: dict[str, FactTable]
    """By `singular`."""
    articles: Sequence[Article] = field(default_factory=list)

    @property
    def row_count(self) -> int:
        return sum(len(table.rows) for table in self.tables.values())

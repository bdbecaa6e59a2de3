"""The facts of a search world, which are either invented or imported from a user's files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

PLAIN_SENTENCE = "The {label} of {it} is {value}."


@dataclass(frozen=True)
class Column:
    """One kind of fact about the entities in a table."""

    label: str
    sentences: Sequence[str] = ()
    """Templates that state the fact. Each has `{it}` and `{value}`."""
    link: str | None = None
    """The table whose rows this column's values name, if there is one."""


@dataclass(frozen=True)
class FactTable:
    """The facts about one kind of entity."""

    singular: str
    plural: str
    columns: Sequence[Column]
    rows: dict[str, list[str]]
    """A value for each column, by the entity's name. An empty value is unknown."""

    def groups(self, at: int) -> dict[str, list[str]]:
        """Group the entities' names by their value in the column at this index."""
        found: dict[str, list[str]] = {}
        for name, values in self.rows.items():
            if values[at]:
                found.setdefault(values[at], []).append(name)
        return found


class Article(NamedTuple):
    """An imported document, which is published as it is."""

    title: str
    text: str
    name: str
    """The name of its file, without the suffix."""


@dataclass(frozen=True)
class FactDatabase:
    """All the tables and articles of a search world."""

    topic: str
    tables: dict[str, FactTable]
    """The tables, by their singular names."""
    articles: Sequence[Article] = field(default_factory=list)

    @property
    def row_count(self) -> int:
        return sum(len(table.rows) for table in self.tables.values())

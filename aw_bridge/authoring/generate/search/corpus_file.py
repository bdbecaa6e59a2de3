"""Writing a corpus: the database's tables, the pages, and their index."""

import hashlib
import json
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence

from aw_bridge.authoring.generate.search.facts import FactDatabase, FactTable
from aw_bridge_plugins.domains.search.corpus import APPLICATION_ID, SCHEMA, VERSION, Page, address_of, spaced, words_of

_OPTIMIZE_ABOVE = 5000
"""The index of fewer pages than this has almost nothing to merge, so it is not optimised."""


def write_corpus(connection: sqlite3.Connection, database: FactDatabase, pages: Sequence[Page]) -> None:
    connection.executescript(
        "PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; BEGIN; "
        f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION}; {SCHEMA}"
    )
    identity = hashlib.sha256()

    def rows() -> Iterator[tuple[object, ...]]:
        for number, page in enumerate(pages, 1):
            row = (page.url, page.title, page.date, page.text, json.dumps(page.facts), page.next)
            identity.update("\0".join(row).encode())
            yield number, address_of(page.url), *row

    connection.executemany("INSERT INTO _pages VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows())
    indexed = (
        (number, spaced(page.title), spaced(" ".join([page.text, *(fact.sentence for fact in page.facts)])))
        for number, page in enumerate(pages, 1)
    )
    connection.executemany("INSERT INTO _index (rowid, title, text) VALUES (?, ?, ?)", indexed)
    if len(pages) > _OPTIMIZE_ABOVE:
        connection.execute("INSERT INTO _index (_index) VALUES ('optimize')")
    connection.executemany("INSERT INTO _terms VALUES (?)", ((term,) for term in sorted(_terms(database))))
    connection.execute("INSERT INTO _about VALUES (?, ?)", (identity.hexdigest()[:32], len(pages)))
    names = dict(zip(database.tables, _identifiers(table.plural for table in database.tables.values()), strict=True))
    for table in database.tables.values():
        _write_table(connection, table, names)
    connection.commit()


def _write_table(connection: sqlite3.Connection, table: FactTable, names: dict[str, str]) -> None:
    key, *columns = _identifiers(["name", *(column.label for column in table.columns)])
    links = [f" REFERENCES {names[column.link]}" if column.link else "" for column in table.columns]
    declared = "".join(f", {name} TEXT{link}" for name, link in zip(columns, links, strict=True))
    connection.execute(f"CREATE TABLE {names[table.singular]} ({key} TEXT PRIMARY KEY{declared}) WITHOUT ROWID")
    rows = ([name, *(value or None for value in values)] for name, values in table.rows.items())
    connection.executemany(f"INSERT INTO {names[table.singular]} VALUES (?{', ?' * len(columns)})", rows)


def _identifiers(labels: Iterable[str]) -> list[str]:
    """Turn labels into distinct, quoted SQL identifiers that can't clash with those of SQLite or of the corpus."""
    found: list[str] = []
    for label in labels:
        name = re.sub(r"^sqlite_", "sqlite", "_".join(words_of(label))) or "unnamed"
        while name in found:
            name += "_"
        found.append(name)
    return [f'"{name}"' for name in found]


def _terms(database: FactDatabase) -> set[str]:
    """Return the names and short values, which are used to catch a rewording that brings in another entity's."""
    texts = {text for table in database.tables.values() for name, row in table.rows.items() for text in (name, *row)}
    return {" ".join(words_of(text)) for text in texts if 3 < len(text) <= 60 and text[0].isalpha()}

"""Reads a SQL database as tables of rows, for checks, diffs and the model's prompt."""

import re
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from itertools import count
from typing import Any

from aw_bridge.engine.log.row_changes import RowChange
from aw_bridge.engine.sql.database import Database
from aw_bridge.util.values import JSON

SCHEMA = "sqlite_master"
QUOTED_OR_COMMENT = r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/"""
_TOKEN = re.compile(rf"{QUOTED_OR_COMMENT}|(?P<parameter>\?\d*|(?<!\w)[:@$]\w+)", re.DOTALL)
_NOT_INTERNAL = "name NOT LIKE 'sqlite!_%' ESCAPE '!'"


@contextmanager
def _connect(database: Database) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(":memory:")) as connection:
        if image := database.image:
            connection.deserialize(image)
        connection.text_factory = lambda raw: raw.decode(errors="replace")
        yield connection


def quoted(name: str) -> str:
    """Quote a name as a SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def as_select(query: str) -> str:
    """Wrap a query in a SELECT that gives its rows and can't write. Duplicate column names become `a`, `a:1`."""
    bare = re.sub(rf"({QUOTED_OR_COMMENT})|;", lambda token: token[1] or "", query, flags=re.DOTALL)
    return f"SELECT * FROM (\n{bare}\n)"


def with_values(query: str, parameters: Sequence[Any] | JSON) -> str:
    """Inline a query's parameters as literals, for a server that takes no parameters."""
    numbers = count(1)

    def written(token: re.Match[str]) -> str:
        if not (mark := token["parameter"]):
            return token[0]
        value = parameters[mark[1:]] if isinstance(parameters, dict) else parameters[int(mark[1:] or next(numbers)) - 1]
        return f"({connection.execute('SELECT quote(?)', [value]).fetchone()[0]})"

    with closing(sqlite3.connect(":memory:")) as connection:
        return _TOKEN.sub(written, query) if parameters else query


@lru_cache(maxsize=4)
def definitions(database: Database) -> dict[str, str]:
    """Return the CREATE statement of each table and view, by name."""
    with _connect(database) as connection:
        query = f"SELECT name, sql FROM {SCHEMA} WHERE type IN ('table', 'view') AND {_NOT_INTERNAL}"
        return dict(connection.execute(query))


def rows_with(database: Database, values: Sequence[str], most: int) -> Iterator[tuple[str, JSON]]:
    """Yield (table, row) for up to `most` rows of each table that hold one of `values`, or else for its first two."""
    with _connect(database) as connection:
        for name in _tables(connection):
            columns, _ = _columns(connection, name)
            placeholders = ", ".join(f"?{number}" for number in range(1, len(values) + 1))
            condition = " OR ".join(f"{quoted(column)} IN ({placeholders})" for column in columns[:100])
            select = f"SELECT * FROM {quoted(name)}"
            rows = connection.execute(f"{select} WHERE {condition} LIMIT {most}", values).fetchall()
            for row in rows or connection.execute(f"{select} LIMIT 2"):
                yield name, _as_json(columns, row)


def all_rows(database: Database) -> dict[str, list[JSON]]:
    """Return the rows of each table."""
    with _connect(database) as connection:
        columns = {name: _columns(connection, name)[0] for name in _tables(connection)}
        return {
            name: [_as_json(own, row) for row in connection.execute(f"SELECT * FROM {quoted(name)}")]
            for name, own in columns.items()
        }


def key_column(database: Database, table: str) -> str:
    """Return the column that identifies a row: the primary key if that is one column, and otherwise `rowid`."""
    with _connect(database) as connection:
        _, primary = _columns(connection, table)
    return primary[0] if len(primary) == 1 else "rowid"


def sql_differences(before: Database, after: Database) -> list[RowChange]:
    """Return the rows that differ between two databases, matched by primary key where there is one.

    Tables and indexes count as rows of `sqlite_master`.
    """
    if before.image == after.image:
        return []
    changes = []
    with _connect(before) as old, _connect(after) as new:
        for table in dict.fromkeys([SCHEMA, *_tables(old), *_tables(new)]):
            (old_columns, old_key, old_rows), (columns, key, rows) = _read_table(old, table), _read_table(new, table)
            removed: dict[str | None, list[JSON]] = {}
            for row in (_as_json(old_columns, each) for each in (old_rows - rows).elements()):
                removed.setdefault(_row_key(old_key, row), []).append(row)
            for row in (_as_json(columns, each) for each in (rows - old_rows).elements()):
                name = _row_key(key, row)
                old_row = removed[name].pop() if name is not None and removed.get(name) else None
                changes.append(RowChange(kind="put", table=table, key=name, row=row, before=old_row))
            changes += [RowChange(kind="put", table=table, key=at, before=row) for at in removed for row in removed[at]]
    return changes


def _tables(connection: sqlite3.Connection) -> list[str]:
    """Return the names of the tables, except virtual ones, whose rows are stored in ordinary tables."""
    query = f"SELECT name FROM {SCHEMA} WHERE type = 'table' AND rootpage AND {_NOT_INTERNAL}"
    return [name for (name,) in connection.execute(query)]


def _columns(connection: sqlite3.Connection, table: str) -> tuple[list[str], list[str]]:
    """Return the names of all of a table's columns, and the names of its primary key's columns."""
    found = connection.execute("SELECT name, pk FROM pragma_table_xinfo(?)", (table,)).fetchall()
    return [name for name, _ in found], [name for name, place in sorted(found, key=lambda each: each[1]) if place]


def _read_table(connection: sqlite3.Connection, table: str) -> tuple[list[str], list[str], Counter[tuple[Any, ...]]]:
    """Return a table's columns, its primary key's columns, and its rows as a multiset."""
    if table == SCHEMA:
        found = connection.execute(f"SELECT name, sql FROM {SCHEMA} WHERE {_NOT_INTERNAL}")
        return ["name", "sql"], ["name"], Counter((name, _normalize(sql)) for name, sql in found)
    if table not in _tables(connection):
        return [], [], Counter()
    return *_columns(connection, table), Counter(connection.execute(f"SELECT * FROM {quoted(table)}"))


def _normalize(statement: str) -> str:
    """Normalize a statement's case, spacing, comments and quotes around names, so that it can be compared."""
    tokens = re.findall(rf"{QUOTED_OR_COMMENT}|\w+|\S", statement, re.DOTALL)
    words = (t if t[0] == "'" else t.strip('"`[]').lower() for t in tokens if not t.startswith(("--", "/*")))
    return " ".join(words)


def _row_key(columns: Sequence[str], row: JSON) -> str | None:
    return ", ".join(str(row[column]) for column in columns) if columns else None


def _as_json(columns: Sequence[str], row: Sequence[Any]) -> JSON:
    return {name: f"x'{v.hex()}'" if isinstance(v, bytes) else v for name, v in zip(columns, row, strict=False)}

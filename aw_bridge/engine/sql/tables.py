"""Looking at a SQL database as tables of rows: for checks, for diffs and for the model's prompt."""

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
_OWN = "name NOT LIKE 'sqlite!_%' ESCAPE '!'"


@contextmanager
def _opened(database: Database) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(":memory:")) as connection:
        if image := database.image:
            connection.deserialize(image)
        connection.text_factory = lambda raw: raw.decode(errors="replace")
        yield connection


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def as_select(query: str) -> str:
    """A statement that gives the query's rows and can't write. Columns with one name get different ones: `a`, `a:1`."""
    bare = re.sub(rf"({QUOTED_OR_COMMENT})|;", lambda token: token[1] or "", query, flags=re.DOTALL)
    return f"SELECT * FROM (\n{bare}\n)"


def with_values(query: str, parameters: Sequence[Any] | JSON) -> str:
    """The query with its parameters written in, for a server that takes none."""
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
    """The CREATE statement of each table and view, by name."""
    with _opened(database) as connection:
        return dict(connection.execute(f"SELECT name, sql FROM {SCHEMA} WHERE type IN ('table', 'view') AND {_OWN}"))


def rows_with(database: Database, values: Sequence[str], most: int) -> Iterator[tuple[str, JSON]]:
    """From each table, the rows that hold one of these values, or else its first two."""
    with _opened(database) as connection:
        for name in _tables(connection):
            columns, _ = _columns(connection, name)
            places = ", ".join(f"?{number}" for number in range(1, len(values) + 1))
            holds = " OR ".join(f"{quoted(column)} IN ({places})" for column in columns[:100])
            select = f"SELECT * FROM {quoted(name)}"
            rows = connection.execute(f"{select} WHERE {holds} LIMIT {most}", values).fetchall()
            for row in rows or connection.execute(f"{select} LIMIT 2"):
                yield name, _as_json(columns, row)


def key_column(database: Database, table: str) -> str:
    """The column that identifies a row."""
    with _opened(database) as connection:
        _, primary = _columns(connection, table)
    return primary[0] if len(primary) == 1 else "rowid"


def sql_differences(before: Database, after: Database) -> list[RowChange]:
    """The rows that differ, by primary key where there is one. Tables and indexes are rows of `sqlite_master`."""
    if before.image == after.image:
        return []
    changes = []
    with _opened(before) as old, _opened(after) as new:
        for table in dict.fromkeys([SCHEMA, *_tables(old), *_tables(new)]):
            (old_columns, old_key, old_rows), (columns, key, rows) = _read(old, table), _read(new, table)
            gone: dict[str | None, list[JSON]] = {}
            for row in (_as_json(old_columns, each) for each in (old_rows - rows).elements()):
                gone.setdefault(_key(old_key, row), []).append(row)
            for row in (_as_json(columns, each) for each in (rows - old_rows).elements()):
                name = _key(key, row)
                was = gone[name].pop() if name is not None and gone.get(name) else None
                changes.append(RowChange(kind="put", table=table, key=name, row=row, before=was))
            changes += [RowChange(kind="put", table=table, key=at, before=row) for at in gone for row in gone[at]]
    return changes


def _tables(connection: sqlite3.Connection) -> list[str]:
    """Without virtual tables, whose rows lie in ordinary ones."""
    return [
        name
        for (name,) in connection.execute(f"SELECT name FROM {SCHEMA} WHERE type = 'table' AND rootpage AND {_OWN}")
    ]


def _columns(connection: sqlite3.Connection, table: str) -> tuple[list[str], list[str]]:
    """All, and those of the primary key."""
    found = connection.execute("SELECT name, pk FROM pragma_table_xinfo(?)", (table,)).fetchall()
    return [name for name, _ in found], [name for name, place in sorted(found, key=lambda each: each[1]) if place]


def _read(connection: sqlite3.Connection, table: str) -> tuple[list[str], list[str], Counter[tuple[Any, ...]]]:
    if table == SCHEMA:
        found = connection.execute(f"SELECT name, sql FROM {SCHEMA} WHERE {_OWN}")
        return ["name", "sql"], ["name"], Counter((name, _plain(sql)) for name, sql in found)
    if table not in _tables(connection):
        return [], [], Counter()
    return *_columns(connection, table), Counter(connection.execute(f"SELECT * FROM {quoted(table)}"))


def _plain(statement: str) -> str:
    """The same for statements that differ only in case, spacing, comments and quotes around names."""
    tokens = re.findall(rf"{QUOTED_OR_COMMENT}|\w+|\S", statement, re.DOTALL)
    words = (t if t[0] == "'" else t.strip('"`[]').lower() for t in tokens if not t.startswith(("--", "/*")))
    return " ".join(words)


def _key(columns: Sequence[str], row: JSON) -> str | None:
    return ", ".join(str(row[column]) for column in columns) if columns else None


def _as_json(columns: Sequence[str], row: Sequence[Any]) -> JSON:
    return {name: f"x'{v.hex()}'" if isinstance(v, bytes) else v for name, v in zip(columns, row, strict=False)}

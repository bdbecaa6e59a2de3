"""Reading tables from JSON lines, JSON and SQLite files. Every value keeps the text that it was written as."""

import logging
import re
import sqlite3
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from aw_bridge.util.documents.json_document import JsonDocument
from aw_bridge.util.documents.json_lines import read_lines
from aw_bridge.util.documents.text import read_text
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON, clean_text, members, to_json
from aw_bridge_plugins.domains.search.corpus import APPLICATION_ID

logger = logging.getLogger(__name__)
_NULL_MARKERS = {"NULL", "null", "\\N", "N/A", "n/a", "#N/A", "NaN", "nan"}


class Sheet(NamedTuple):
    """A table of text cells, as it was read from a user's file."""

    name: str
    place: str
    """Where the table came from, for use in messages."""
    header: list[str]
    rows: list[list[str]]
    keys: Mapping[str, tuple[str, str | None]] = {}
    """The declared foreign keys. Each maps a column to another sheet and a column of that sheet."""


class _AsText(JsonDocument):
    decimal = str


def read_json_lines(path: Path, encoding: str | None) -> list[Sheet]:
    objects = [value for _, value in read_lines(path, encoding=encoding, as_text=True)]
    return [_sheet_from_objects(path.stem, path, objects)]


def read_json(path: Path, encoding: str | None) -> list[Sheet]:
    """Read a JSON file with one table or an object of tables, each a list of objects or an object of them by id."""
    data = _AsText(path, read_text(path, encoding)).data
    is_one = not isinstance(data, dict) or (_objects_in(data) and not any(map(_objects_in, data.values())))
    parts = {path.stem: data} if is_one else data
    if not (tables := {name: objects for name, part in parts.items() if (objects := _objects_in(part))}):
        raise InputError(f"{path} has no table. That is a list of objects, or an object with such lists.")
    if others := [name for name in parts if name not in tables]:
        logger.warning("%s: left out, since they are no tables: %s.", path, ", ".join(others[:20]))
    return [_sheet_from_objects(name, path, objects) for name, objects in tables.items()]


def _objects_in(value: Any) -> list[JSON]:
    given = [(key, item) for key, item in members(value) if item is not None]
    if not all(isinstance(item, dict) for _, item in given):
        return []
    return [{"id": key} | item if isinstance(key, str) else item for key, item in given]


def _sheet_from_objects(name: str, path: Path, objects: Sequence[JSON]) -> Sheet:
    flat = [dict(_flattened(each)) for each in objects]
    header = list(dict.fromkeys(key for each in flat for key in each))
    return Sheet(name, str(path), header, [row for each in flat if any(row := [each.get(key, "") for key in header])])


def _flattened(value: JSON, prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, item in value.items():
        if isinstance(item, dict) and len(prefix) < 200:
            yield from _flattened(item, f"{prefix}{cell(key)} ")
        else:
            yield prefix + cell(key), cell(item)


def read_sqlite(path: Path, encoding: str | None) -> list[Sheet]:
    listing = (
        "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite!_%' ESCAPE '!' ORDER BY name"
    )
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
            is_corpus = db.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID
            names = [name for (name,) in db.execute(listing) if not (is_corpus and name.startswith("_"))]
            virtual = db.execute("SELECT name || '_' FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL%'").fetchall()
            return [_sheet_from_sqlite(db, path, name) for name in names if not any(map(name.startswith, virtual))]
    except sqlite3.Error as error:
        raise InputError(f"{path} can't be read as SQLite: {error}.") from None


def _sheet_from_sqlite(db: sqlite3.Connection, path: Path, name: str) -> Sheet:
    quoted = '"' + name.replace('"', '""') + '"'
    keys = db.execute('SELECT "from", "table", "to" FROM pragma_foreign_key_list(?)', (name,)).fetchall()
    rows = db.execute(f"SELECT * FROM {quoted}")
    header, links = [column[0] for column in rows.description], {own: (table, to) for own, table, to in keys}
    return Sheet(name, f"{path}, table {name}", header, [list(map(cell, row)) for row in rows], links)


def cell(value: Any) -> str:
    """Convert a value to clean text. Nulls, blobs and markers such as `N/A` become empty."""
    if value is None or isinstance(value, bytes):
        return ""
    if isinstance(value, list):
        return ", ".join(filter(None, map(cell, value)))
    text = value if isinstance(value, str) else to_json(value)
    text = unicodedata.normalize("NFC", clean_text(text)).replace("\r\n", "\n").replace("\0", "")
    return "" if (text := re.sub("[\ufeff\u200b]", "", text).strip()) in _NULL_MARKERS else text

"""Reading the files that `--records` names, which hold a database as it was at the start."""

import gzip
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from aw_bridge.authoring.induction.names import are_alike, names_an_id, singular
from aw_bridge.authoring.induction.recordings.views import content_key
from aw_bridge.engine.loading.world_parts import plain, read_records
from aw_bridge.engine.sql import tables as sql_tables
from aw_bridge.engine.sql.database import Database
from aw_bridge.engine.sql.seed import image_of_file, image_of_script, is_sqlite_file
from aw_bridge.engine.world.clock import time_at
from aw_bridge.engine.world.state import State
from aw_bridge.engine.world.table import DEFAULT_KEY, Table
from aw_bridge.util.documents.text import read_text
from aw_bridge.util.errors import InputError
from aw_bridge.util.limits import MAX_JSON_BYTES
from aw_bridge.util.values import JSON

_NATURAL_KEYS = ("name", "email", "username")
_SQLITE_SUFFIXES = (".db", ".sqlite", ".sqlite3")


def read_dumps(paths: Sequence[Path], existing: State) -> State:
    """Return the files' tables, apart from those that `existing` has already.

    A file has all tables by name, or one table that is named after the file. Raises InputError for a table that would
    replace other rows.
    """
    records: JSON = {}
    keys: dict[str, str] = {}
    seen: set[str] = set()
    for path in paths:
        for name, collection in _collections_in(path).items():
            if name in seen:
                raise InputError(f"{path} has the table {name!r}, and so does an earlier --records file.")
            seen.add(name)
            table, key = _keyed(name, collection)
            if name in existing.records and existing.records[name] in (table, collection):
                continue
            if existing.records.get(name):
                raise InputError(
                    f"The world already has a table {name!r}, which differs from the one in {path}. Delete it from the "
                    "world's `state`, or learn into a new world."
                )
            records[name] = table
            if key:
                keys[name] = key
    return State(records=records, keys=keys)


def _collections_in(path: Path) -> JSON:
    if not path.is_file():
        raise InputError(f"There is no file {path} (see --records).")
    data = _unzipped_data(path) if path.suffix.lower() == ".gz" else _data_in(path)
    if not data or not isinstance(data, dict | list):
        raise InputError(f"{path} has no records. Write them as {{TABLE: [ROW, ...]}} or {{TABLE: {{KEY: ROW}}}}.")
    return {path.name.partition(".")[0]: data} if isinstance(data, list) or _has_rows_by_key(data) else data


def _data_in(path: Path) -> Any:
    if is_sqlite_file(path):
        return sql_tables.all_rows(Database(image_of_file(path)))
    if path.suffix.lower() in _SQLITE_SUFFIXES:
        raise InputError(f"{path} is not a SQLite database.")
    if path.suffix.lower() == ".sql":
        return sql_tables.all_rows(Database(image_of_script(read_text(path), str(path), time_at(0, ""))))
    return plain(read_records(path))


def _unzipped_data(path: Path) -> Any:
    try:
        with gzip.open(path) as file:
            content = file.read(MAX_JSON_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: can't unzip it: {error}.") from None
    if len(content) > MAX_JSON_BYTES:
        raise InputError(f"{path} holds over {MAX_JSON_BYTES >> 20} MiB, which is the limit.")
    with tempfile.TemporaryDirectory() as folder:
        (unzipped := Path(folder, path.stem)).write_bytes(content)
        try:
            return _data_in(unzipped)
        except InputError as error:
            raise InputError(str(error).replace(str(unzipped), str(path))) from None


def _has_rows_by_key(data: JSON) -> bool:
    """Whether a mapping is one table, and not tables by name: its values have the same fields, with plain values."""
    rows = list(data.values())
    if len(rows) < 2 or not all(isinstance(row, dict) and row.keys() == rows[0].keys() for row in rows):
        return False
    return any(not isinstance(value, dict | list) for value in rows[0].values())


def _keyed(name: str, collection: Any) -> tuple[Any, str | None]:
    """Return a collection as a table, with its key field if that is not the default. Rows with no key get one."""
    if not (isinstance(collection, list) and collection and all(isinstance(row, dict) for row in collection)):
        return collection, None
    for field in _possible_keys(name, list(collection[0])):
        if not Table(name, collection, field).flaw:
            return collection, None if field == DEFAULT_KEY else field
    by_content = {content_key(row): row for row in collection}
    if len(by_content) == len(collection) and "" not in by_content:
        return by_content, None
    return {str(number): row for number, row in enumerate(collection, 1)}, None


def _possible_keys(table: str, fields: Sequence[str]) -> list[str]:
    """Return the fields whose names suit a key, the likeliest first. Another table's id suits only as the first."""

    def is_foreign(field: str) -> bool:
        return field.lower().endswith("id") and field != DEFAULT_KEY and not are_alike(field, table)

    named = [field for field in fields if names_an_id(field) or field in (*_NATURAL_KEYS, singular(table))]
    own = [field for field in named if field == fields[0] or not is_foreign(field)]
    return sorted(own, key=lambda field: (field != DEFAULT_KEY, not are_alike(field, table), not names_an_id(field)))

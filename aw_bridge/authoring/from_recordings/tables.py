"""The tables that learning starts from, and the state that it adds to a world."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from aw_bridge.authoring.induction.names import are_alike, names_an_id
from aw_bridge.authoring.induction.recordings.tables import LearntTable
from aw_bridge.authoring.induction.recordings.views import content_key
from aw_bridge.engine.loading.world_parts import plain, read_records
from aw_bridge.engine.sql import tables as sql_tables
from aw_bridge.engine.sql.database import Database
from aw_bridge.engine.sql.seed import image_of_file, image_of_script, is_sqlite_file
from aw_bridge.engine.world.clock import time_at
from aw_bridge.engine.world.table import DEFAULT_KEY, Table
from aw_bridge.engine.world.world import State
from aw_bridge.util.documents.text import read_text
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON


def read_dumps(paths: Sequence[Path], existing: State) -> State:
    """Read the files that `--records` names, and return the tables that the world lacks.

    A file has all tables by name, or one table that is named after the file.
    """
    records: JSON = {}
    keys: dict[str, str] = {}
    for path in paths:
        for name, collection in _collections_in(path).items():
            if name in records:
                raise InputError(f"{path} has the table {name!r}, and so does an earlier --records file.")
            collection, key = _keyed(name, collection)
            if name in existing.records and existing.records[name] != collection:
                raise InputError(
                    f"The world already has a table {name!r}, which differs from the one in {path}. Delete it from the "
                    "world's `state.records`, or learn into a new world."
                )
            if name not in existing.records:
                records[name] = collection
                keys |= {name: key} if key else {}
    return State(records=records, keys=keys)


def _collections_in(path: Path) -> JSON:
    if not path.is_file():
        raise InputError(f"There is no file {path} (see --records).")
    if is_sqlite_file(path):
        return sql_tables.all_rows(Database(image_of_file(path)))
    if path.suffix.lower() == ".sql":
        return sql_tables.all_rows(Database(image_of_script(read_text(path), str(path), time_at(0, ""))))
    data = plain(read_records(path))
    if not data or not isinstance(data, dict | list):
        raise InputError(f"{path} has no records. Write them as {{TABLE: [ROW, ...]}} or {{TABLE: {{KEY: ROW}}}}.")
    return data if isinstance(data, dict) else {path.name.partition(".")[0]: data}


def _keyed(name: str, collection: Any) -> tuple[Any, str | None]:
    """Return a collection as a table, with its key field if that is not the default. Rows with no key get one."""
    if not (isinstance(collection, list) and collection and all(isinstance(row, dict) for row in collection)):
        return collection, None
    fields = sorted(collection[0], key=lambda field: (field != DEFAULT_KEY, not are_alike(field, name), not names_an_id(field)))
    for field in fields:
        is_foreign = names_an_id(field) and field.lower().endswith("id") and field != DEFAULT_KEY and not are_alike(field, name)
        is_own = field == next(iter(collection[0])) or not is_foreign
        if (names_an_id(field) or field in ("name", "email", "username")) and is_own and not Table(name, collection, field).flaw:
            return collection, None if field == DEFAULT_KEY else field
    by_content = {content_key(row): row for row in collection}
    is_distinct = len(by_content) == len(collection) and "" not in by_content
    return by_content if is_distinct else {str(number): row for number, row in enumerate(collection, 1)}, None


def given_tables(state: State) -> list[LearntTable]:
    """Return a world's tables in the form in which rules are learnt on them."""
    return [
        LearntTable(
            table.name,
            table.key_field if table.rows else None,
            dict(zip(table.keys, table.rows, strict=True)) | dict.fromkeys(table.absent),
            is_whole=table.name not in state.partial,
            kind="given",
        )
        for table in state.tables.values()
        if not table.flaw
    ]


def as_state(tables: Iterable[LearntTable]) -> State:
    """Return learnt tables as a world's state. A table is a list if its rows hold their keys, and else a mapping."""
    state: JSON = {"records": {}, "keys": {}, "partial": []}
    for table in tables:
        is_list = table.key_field is not None and None not in table.rows.values()
        state["records"][table.name] = list(table.rows.values()) if is_list else table.rows
        if is_list and table.key_field != DEFAULT_KEY:
            state["keys"][table.name] = table.key_field
        if not table.is_whole:
            state["partial"].append(table.name)
    return State(**state)

"""An episode's state as plain data, for a client that wants to look at it."""

from contextlib import closing, suppress
from typing import Any

from aw_bridge.engine.records.records import Records
from aw_bridge.engine.state.known import EpisodeState
from aw_bridge.util.errors import UnknownError
from aw_bridge.util.values import JSON

_SQL_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'"


def state_summary(state: EpisodeState, *, only_changed: bool) -> JSON:
    """Return the last known rows and files. With `only_changed`, return just the rows that the episode changed."""
    with closing(state.records_draft()) as records:
        rows = {table: _rows(records, table, only_changed) for table in records.tables}
        doubts = {table: keys for table in records.tables if (keys := records.keys_in_doubt(table))}
        sql = {} if only_changed else _sql_tables(records)
    files = () if only_changed else state.files().last_known_below("/")
    texts = {file.path: file.text for file in files if file.text is not None}
    return {"records": rows, "in_doubt": doubts, "sql": sql, "files": texts}


def _rows(records: Records, table: str, only_changed: bool) -> JSON:
    changed = {key: version.row for key, version in records.changed(table)}
    if only_changed:
        return changed
    initial = records.tables[table]
    rows: dict[str, Any] = dict(zip(initial.keys, initial.rows, strict=True)) | changed
    return {key: row for key, row in rows.items() if row is not None}


def _sql_tables(records: Records) -> dict[str, list[JSON]]:
    tables = {}
    with suppress(UnknownError):  # the world model may have changed the database
        for name in [row["name"] for row in records.sql(_SQL_TABLES)] if records.database else ():
            tables[name] = records.sql('SELECT * FROM "{}"'.format(name.replace('"', '""')))
    return tables

"""The SQL database that episodes start with, from a script or from a SQLite file."""

import re
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from pathlib import Path

from aw_bridge.engine.log.row_changes import Moment
from aw_bridge.engine.sql.connection import Connection
from aw_bridge.engine.sql.tables import QUOTED_OR_COMMENT
from aw_bridge.util.errors import InputError
from aw_bridge.util.limits import MAX_SEED_BYTES

_HEADER = b"SQLite format 3\0"
_COMMENTS = re.compile(r"(?:\s|--[^\n]*|/\*.*?\*/)*+", re.DOTALL)
_SCRIPT_TIME_FACTOR = 20


def is_sqlite_file(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(_HEADER)) == _HEADER
    except OSError:
        return False


def image_of_file(path: Path) -> bytes:
    """Return a compacted copy of a SQLite file, without any deleted content. The file itself is not written."""
    if (size := path.stat().st_size) > MAX_SEED_BYTES:
        raise InputError(f"{path}: the database has {size:,} bytes, and the limit is {MAX_SEED_BYTES >> 20} MiB.")
    # Even to read a database in WAL mode, SQLite makes files beside it, unless it is told that nobody is writing.
    is_in_use = any(Path(f"{path.resolve()}{suffix}").exists() for suffix in ("-wal", "-journal"))
    address = f"{path.resolve().as_uri()}?{'mode=ro' if is_in_use else 'immutable=1'}"
    try:
        with tempfile.TemporaryDirectory() as folder, closing(sqlite3.connect(address, uri=True)) as connection:
            connection.execute("VACUUM INTO ?", (str(copy := Path(folder, "copy.db")),))
            _restore_order(copy, connection.execute("SELECT rowid, type, name FROM sqlite_master").fetchall())
            return copy.read_bytes()
    except sqlite3.Error as error:
        raise InputError(f"{path}: it can't be read as a SQLite database: {error}.") from None


def _restore_order(path: Path, schema: list[tuple[int, str, str]]) -> None:
    """Put the schema back in its original order. VACUUM sorts it by kind, which would show in a list of the tables."""
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("PRAGMA writable_schema = ON")
        connection.execute("UPDATE sqlite_master SET rowid = -rowid")
        connection.executemany("UPDATE sqlite_master SET rowid = ? WHERE type = ? AND name = ?", schema)


def image_of_script(script: str, file: str, time: datetime) -> bytes:
    """Run a script under the same guards as an agent's SQL, and return the serialized database.

    Raises InputError with the line of a statement that fails.
    """
    connection = Connection(b"")
    connection.begin(Moment(time=time, seed=0), patience=_SCRIPT_TIME_FACTOR)
    for offset, statement in _statements(script):
        try:
            connection.execute(statement)
        except (sqlite3.Error, ValueError) as error:
            comments = _COMMENTS.match(statement)
            line = script.count("\n", 0, offset + (comments.end() if comments else 0)) + 1
            raise InputError(f"{file}:{line}: SQLite refuses this statement: {error}.") from None
    if connection.in_transaction:
        line = script.rstrip().count("\n") + 1
        raise InputError(f"{file}:{line}: the script ends inside a transaction. Add COMMIT.")
    if len(image := connection.finish()) > MAX_SEED_BYTES:
        raise InputError(f"{file}: the database has {len(image):,} bytes, and the limit is {MAX_SEED_BYTES >> 20} MiB.")
    return image


def _statements(script: str) -> Iterator[tuple[int, str]]:
    """Split a script into (offset, statement) pairs.

    Quoted text is skipped, so that SQLite is not asked about every semicolon in it.
    """
    start = 0
    for token in re.finditer(f"{QUOTED_OR_COMMENT}|;", script, re.DOTALL):
        if token[0] == ";" and sqlite3.complete_statement(statement := script[start : token.end()]):
            yield start, statement
            start = token.end()
    yield start, script[start:]

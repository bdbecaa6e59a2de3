"""The temporary database in which an import keeps what would not fit in memory."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from aw_bridge.util.errors import StoreError


@contextmanager
def scratch_database() -> Iterator[sqlite3.Connection]:
    """Open an empty database. Its file has no name, so nothing of it is left even if the process is killed."""
    try:
        with closing(sqlite3.connect("")) as database:
            database.executescript("PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA cache_size = -8192")
            yield database
    except sqlite3.OperationalError as error:
        raise StoreError(
            f"The import's temporary file failed: {error}. It needs about twice the size of the traces. "
            "Free some space, or set SQLITE_TMPDIR to a folder that has it."
        ) from None

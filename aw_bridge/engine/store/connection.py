"""Opening the store's file safely, and turning SQLite's failures into clear errors."""

import os
import shutil
import sqlite3
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from aw_bridge.engine.store.migrations import APPLICATION_ID, MIGRATIONS
from aw_bridge.util.errors import StoreError

BUSY_SECONDS = 10.0

_CAUSES = {
    sqlite3.SQLITE_BUSY: "is locked by another program. Close that program and try again.",
    sqlite3.SQLITE_FULL: "can't grow: the disk is full. Free some space, or delete episodes.",
    sqlite3.SQLITE_IOERR: "can't be read or written (disk I/O error). Is the disk full?",
    sqlite3.SQLITE_NOTADB: "is not an aw-bridge store. Choose another file with --store.",
    sqlite3.SQLITE_CORRUPT: "is damaged. Restore it from a backup, or choose another file with --store.",
    sqlite3.SQLITE_READONLY: "is read-only. Check the permissions of the file and its folder.",
    sqlite3.SQLITE_CANTOPEN: "can't be opened. Check that it is a file, in a folder that you may write to.",
}


class StoreConnection:
    """A connection to the store, whose files only their owner may read.

    A store that can't be written is refused. With `may_be_read_only` it opens, and each write fails instead.
    """

    def __init__(self, path: Path, *, may_be_read_only: bool = False) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._has_failed = False
        self._cleanup = ExitStack()
        real = Path(os.path.realpath(path))
        _create(path, real)
        size = real.stat().st_size if os.path.isfile(real) else None  # noqa: PTH113 (is_file raises if denied access)
        if size == 1:  # SQLite would take it for an empty database, and write over it
            raise StoreError(f"The store {path} {_CAUSES[sqlite3.SQLITE_NOTADB]}")
        try:
            if size is None or (os.access(real, os.W_OK) and os.access(real.parent, os.W_OK)):
                self._connect(real)
                self._prepare()
                _keep_private(real)
            elif may_be_read_only:
                self._open_read_only(real)
            else:
                raise StoreError(f"The store {path} {_CAUSES[sqlite3.SQLITE_READONLY]}")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._cleanup.close()

    def query(self, sql: str, *parameters: object) -> list[sqlite3.Row]:
        try:
            with self._lock:
                return self._connection.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._store_error(error) from error

    def check(self) -> None:
        """Raise StoreError if an earlier query failed and a write that changes nothing still fails."""
        if self._has_failed:
            self.query("PRAGMA busy_timeout = 0")
            try:
                self.query(f"PRAGMA application_id = {APPLICATION_ID}")
            finally:
                self.query(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000:.0f}")
            self._has_failed = False

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Run a block in a write transaction. A nested transaction joins the outer one."""
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            self.query("BEGIN IMMEDIATE")
            try:
                yield
                self.query("COMMIT")
            finally:
                if self._connection.in_transaction:
                    self.query("ROLLBACK")

    def _store_error(self, error: sqlite3.Error) -> StoreError:
        self._has_failed = True
        return StoreError(f"The store {self.path} {_CAUSES.get(_primary_error_code(error), f'failed: {error}.')}")

    def _connect(self, file: Path, options: str = "") -> None:
        try:
            self._connection = sqlite3.connect(
                file.as_uri() + options, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
            )
        except sqlite3.Error as error:
            raise self._store_error(error) from error
        self._cleanup.enter_context(closing(self._connection))
        self._connection.row_factory = sqlite3.Row

    def _open_read_only(self, file: Path) -> None:
        """Open the store without writing any file beside it.

        A store that needs a migration, or has a write-ahead log, is read from a temporary copy.
        """
        self._connect(file, "?immutable=1")
        logs = [log] if (log := Path(f"{file}-wal")).exists() else []
        if logs or self._version() < max(MIGRATIONS):
            self._cleanup.close()
            try:
                folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="aw-bridge-")))
                for part in (file, *logs):
                    shutil.copyfile(part, folder / part.name)
            except OSError as error:
                raise StoreError(f"The store {self.path} is read-only, and can't be copied: {error}.") from None
            self._connect(folder / file.name)
            self._prepare()
        self.query("PRAGMA query_only = ON")

    def _prepare(self) -> None:
        # Nothing is written before the file is known to be ours, and not from a newer version.
        needs_migration = self._version() < max(MIGRATIONS)
        self._use_write_ahead_log()
        # With a write-ahead log, NORMAL loses nothing when a process is killed, and stays whole when the power fails.
        self.query("PRAGMA synchronous = NORMAL")
        if needs_migration:
            with self.transaction():
                current = self._version()
                for version in (version for version in MIGRATIONS if version > current):
                    for statement in MIGRATIONS[version]:
                        self.query(statement)
                self.query(f"PRAGMA application_id = {APPLICATION_ID}")
                self.query(f"PRAGMA user_version = {max(MIGRATIONS)}")
        self.query("PRAGMA foreign_keys = ON")

    def _version(self) -> int:
        """Return the store's format version. Raises StoreError if this aw-bridge can't read it."""
        [(application, version, tables)] = self.query(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        )
        if application != APPLICATION_ID and (application or version or tables):
            raise StoreError(f"The store {self.path} is another program's database. Choose another file with --store.")
        if version > max(MIGRATIONS):
            raise StoreError(
                f"The store {self.path} has format version {version}, from a newer aw-bridge; "
                f"this one reads up to {max(MIGRATIONS)}. Upgrade aw-bridge."
            )
        if 0 < version < min(MIGRATIONS):
            raise StoreError(f"The store {self.path} is older than the first release. Choose another with --store.")
        return int(version)

    def _use_write_ahead_log(self) -> None:
        # This pragma does not wait for a lock, and sibling servers do create a store at the same moment.
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL").fetchall()
                return
            except sqlite3.Error as error:
                if _primary_error_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise self._store_error(error) from error
                time.sleep(0.01)


def _primary_error_code(error: sqlite3.Error) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _create(path: Path, real: Path) -> None:
    """Make a missing store and its folder, for their owner alone. SQLite gives its other files the store's mode."""
    try:
        if not path.parent.is_dir():
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            if path.parent.name == ".aw-bridge":
                (path.parent / ".gitignore").write_text("*\n")
    except OSError as error:
        raise StoreError(f"The store's folder {path.parent} can't be made: {error.strerror}.") from None
    with suppress(OSError):  # it exists, or connecting will report the cause
        real.touch(0o600, exist_ok=False)


def _keep_private(store: Path) -> None:
    """Take away any access that other users have to the store's files."""
    for suffix in ("", "-wal", "-shm", "-locks", "-calls"):
        with suppress(OSError):  # it is missing, or belongs to a user who chose to share it
            if (mode := (file := Path(f"{store}{suffix}")).stat().st_mode) & 0o077:
                file.chmod(mode & 0o700)

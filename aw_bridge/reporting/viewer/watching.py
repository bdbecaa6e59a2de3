"""Following the store at a path, which may be missing, change, or be deleted and made anew."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from aw_bridge.engine.store.store import Store
from aw_bridge.reporting.viewer.site import dead_runs
from aw_bridge.util.errors import BridgeError, InputError, StoreError
from aw_bridge.util.locks import Locks
from aw_bridge.util.values import digest

_SETTLING_NANOSECONDS = 2 * 10**9


class NoStoreError(InputError):
    """The store does not exist yet."""


class _Stamp(NamedTuple):
    inode: int
    size: int
    modified: int


class WatchedStore:
    """Opens a store for each request, and tells when it has changed.

    An open connection would go on reading a deleted store. It would also keep that store's `-shm` file in use, which
    breaks a new store of the same name.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._kept: tuple[list[_Stamp], Store] | None = None
        self._open_runs: tuple[object, list[str], Locks] | None = None

    def close(self) -> None:
        with self._lock:
            if self._kept:
                self._kept[1].close()
            self._kept = None

    @contextmanager
    def open(self) -> Iterator[Store]:
        """Yield the store, to one thread at a time. Raises NoStoreError rather than create one."""
        with self._lock:
            stamps = self._stamps()
            if self._kept and self._kept[0] != stamps:
                self.close()
            if not stamps:
                raise NoStoreError(f"There is no store at {self.path} yet. Episodes appear here as they run.")
            self._kept = self._kept or (stamps, Store(self.path, may_be_read_only=True))
            try:
                yield self._kept[1]
            finally:
                # A read-only store stays open, since opening it may mean copying it.
                if os.access(real := self.path.resolve(), os.W_OK) and os.access(real.parent, os.W_OK):
                    self.close()

    def version(self) -> str:
        """Return a token that changes when the store does, or when a run's process dies."""
        with self._lock:
            try:
                stamps, now = self._stamps(), time.time_ns()
                # The times of files are coarse, so a file that was just written may change again and keep its stamp.
                is_settled = all(abs(now - stamp.modified) > _SETTLING_NANOSECONDS for stamp in stamps)
                files = stamps, None if is_settled else now
                if self._open_runs is None or self._open_runs[0] != files:
                    with self.open() as store:
                        self._open_runs = files, store.catalogue.open_runs(), store.locks
            except BridgeError as error:
                return digest(str(error))
            return digest(files, dead_runs(*self._open_runs[1:]))

    def _stamps(self) -> list[_Stamp]:
        """Return the stamps of the store and of its write-ahead log. An empty file counts as missing."""
        stamps, real = [], os.path.realpath(self.path)
        try:
            for file in (Path(real), Path(f"{real}-wal")):
                if not (found := file.stat()).st_size:
                    break
                stamps.append(_Stamp(found.st_ino, found.st_size, found.st_mtime_ns))
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            raise StoreError(f"The store {self.path} can't be opened: {error.strerror}.") from None
        return stamps

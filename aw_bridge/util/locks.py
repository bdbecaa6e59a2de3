"""Named locks that hold across tasks, threads and processes, and die with their process.

Each name is one byte of one file. A file for each name would need a descriptor for each running episode, and
could not be deleted safely.
"""

import errno
import hashlib
import os
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from weakref import WeakValueDictionary

import anyio

from aw_bridge.util.errors import StoreError

if sys.platform == "win32":
    import msvcrt

    def _set_lock(descriptor: int, offset: int, locked: bool) -> None:
        os.lseek(descriptor, offset, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)

    def _is_locked(descriptor: int, offset: int) -> bool:
        os.lseek(descriptor, offset, os.SEEK_SET)
        try:
            os.read(descriptor, 1)  # Windows refuses to read a byte that another process has locked
        except PermissionError:
            return True
        return False

else:
    import fcntl
    import struct

    def _set_lock(descriptor: int, offset: int, locked: bool) -> None:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN, 1, offset)

    def _is_locked(descriptor: int, offset: int) -> bool:
        # The fields of `struct flock` are in one order on Linux, and in another on macOS and the BSDs.
        if sys.platform == "linux":
            layout, kind, fields = "hhqqi8x", 0, (fcntl.F_WRLCK, os.SEEK_SET, offset, 1, 0)
        else:
            layout, kind, fields = "qqihh8x", 3, (offset, 1, 0, fcntl.F_WRLCK, os.SEEK_SET)
        found = struct.unpack(layout, fcntl.fcntl(descriptor, fcntl.F_GETLK, struct.pack(layout, *fields)))
        return bool(found[kind] != fcntl.F_UNLCK)


# The system sees a process as one owner, and drops all its locks on a file when any descriptor of that file closes.
# So a process keeps one descriptor for each file while it holds any lock there, and tracks what it holds itself.
_guard = threading.Lock()
_held: dict[str, tuple[int, set[int]]] = {}


class Locks:
    """The named locks of one lock file."""

    def __init__(self, path: Path) -> None:
        self._path = str(path.resolve())
        self._queues: WeakValueDictionary[str, anyio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def hold(self, name: str) -> AsyncIterator[None]:
        """Wait for a lock and hold it. Tasks that share this object get the lock in the order in which they asked."""
        async with self._queues.setdefault(name, anyio.Lock(fast_acquire=True)):
            pause = 0.002
            while not self.try_acquire(name):
                await anyio.sleep(pause)
                pause = min(pause * 2, 0.05)
            try:
                yield
            finally:
                self.release(name)

    def try_acquire(self, name: str) -> bool:
        """Take a lock without waiting, and return whether that succeeded."""
        offset = _offset(name)
        with _guard:
            descriptor, offsets = _held.get(self._path) or (self._open(), set())
            if offset in offsets:
                return False
            try:
                _set_lock(descriptor, offset, True)
            except OSError as error:
                if not offsets:
                    os.close(descriptor)
                if error.errno in (errno.EACCES, errno.EAGAIN):
                    return False
                raise StoreError(f"Can't lock {self._path}: {error.strerror}. Use a folder on a local disk.") from None
            offsets.add(offset)
            _held[self._path] = descriptor, offsets
            return True

    def is_free(self, name: str) -> bool:
        """Whether no process holds a lock. It is false if the lock file can't be read, since one may.

        This only looks. It takes no lock and creates no file, so it is never in the way of `try_acquire`.
        """
        offset = _offset(name)
        with _guard, ExitStack() as cleanup:
            try:
                if self._path in _held:
                    descriptor, offsets = _held[self._path]
                    if offset in offsets:
                        return False
                else:
                    cleanup.callback(os.close, descriptor := os.open(self._path, os.O_RDONLY))
                return not _is_locked(descriptor, offset)
            except OSError as error:
                return isinstance(error, FileNotFoundError)

    def release(self, name: str) -> None:
        offset = _offset(name)
        with _guard:
            descriptor, offsets = _held[self._path]
            _set_lock(descriptor, offset, False)
            offsets.remove(offset)
            if not offsets:
                os.close(_held.pop(self._path)[0])

    def _open(self) -> int:
        try:
            return os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise StoreError(f"Can't open the lock file {self._path}: {error.strerror}.") from None


def _offset(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) >> 4

"""Marker files for calls that have begun and are not yet in the log.

A marker that outlives its call shows that the call was lost: its process was killed, or the store could not be written.
The marker is a separate file, since in the second case it could not go into the store either.
"""

import os
from contextlib import suppress
from pathlib import Path

from aw_bridge.util.errors import StoreError


class PendingCall:
    """The marker file of one episode. Only the holder of the episode's lock touches it."""

    def __init__(self, store: Path, key: int, started: float) -> None:
        # The name has the start time, so that a deleted store's markers mean nothing to a new store at the same path.
        self._path = Path(f"{store}-calls", f"{key}-{started:.6f}")
        self._name = str(self._path)  # every call uses the methods below, and pathlib doubles their cost

    def exists(self) -> bool:
        return os.access(self._name, os.F_OK)

    def note(self) -> None:
        """Create the marker, to record that a call has begun."""
        try:
            try:
                os.close(os.open(self._name, os.O_CREAT | os.O_WRONLY, 0o600))
            except FileNotFoundError:
                self._path.parent.mkdir(0o700, exist_ok=True)
                self._path.touch(0o600)
        except OSError as error:
            raise StoreError(f"The store's folder {self._path.parent} can't be written: {error.strerror}.") from None

    def clear(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._name)  # noqa: PTH108

"""Notes of calls that have begun and are not yet in the log.

A note that outlives its call shows that the call was lost: its process was killed, or the store could not be
written. It is a file of its own, since in the second case the store could not take it either.
"""

import os
from contextlib import suppress
from pathlib import Path

from aw_bridge.util.errors import StoreError


class PendingCall:
    """The note of one episode. Only the holder of the episode's lock touches it."""

    def __init__(self, store: Path, key: int, started: float) -> None:
        # With the time, so that a note from a store that was deleted means nothing to its successor.
        self._path = Path(f"{store}-calls", f"{key}-{started:.6f}")
        self._name = str(self._path)  # each call does all that is below, and pathlib doubles the cost

    def exists(self) -> bool:
        return os.access(self._name, os.F_OK)

    def note(self) -> None:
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

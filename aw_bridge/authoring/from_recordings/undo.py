"""Changing several files together, so that a failure leaves all of them as they were."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from aw_bridge.util.documents.text import write_bytes


class Undo:
    """Remembers files as they were before they were first written."""

    def __init__(self) -> None:
        self._before: dict[Path, bytes | None] = {}

    def remember(self, path: Path) -> None:
        """Call this before something else writes the file."""
        if path not in self._before:
            self._before[path] = path.read_bytes() if path.is_file() else None

    def write(self, path: Path, content: bytes) -> None:
        """Write a file, through a link if it is one, and keep its permissions."""
        self.remember(path := path.resolve())
        _replace(path, content)

    def restore(self) -> None:
        for path, content in self._before.items():
            if content is None and path.is_file():
                path.unlink()
            elif content is not None and path.read_bytes() != content:
                _replace(path, content)


@contextmanager
def undone_on_failure() -> Iterator[Undo]:
    """Yield an `Undo`, and restore its files if the block raises or is interrupted."""
    undo = Undo()
    try:
        yield undo
    except BaseException:
        undo.restore()
        raise


def _replace(path: Path, content: bytes) -> None:
    write_bytes(path, content, path.stat().st_mode & 0o777 if path.exists() else 0o666)

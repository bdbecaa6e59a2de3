"""The base class of all documents, which maps a value's location to its line for error messages."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, TypeAlias

from aw_bridge.util.errors import InputError

Location: TypeAlias = tuple[str | int, ...]
"""The keys and indexes that lead from the top of a document to a value."""


class Document(ABC):
    """A parsed file that knows the line of each of its values."""

    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        self.text = text
        try:
            self.data = self._parse()
        except RecursionError:
            raise self.error_at_line(1, "the file is nested too deeply to read.") from None

    @abstractmethod
    def _parse(self) -> Any: ...

    @abstractmethod
    def line(self, location: Location) -> int:
        """Return the line of the value at `location`, or of its nearest parent if there is no such value."""

    def error(self, location: Location, message: str) -> InputError:
        """Build an error that names the file and the line of the value at `location`."""
        return self.error_at_line(self.line(location), message)

    def error_at_line(self, line: int, message: str) -> InputError:
        return InputError(f"{self.path}:{line}: {message}")

    def line_of_offset(self, offset: int) -> int:
        before = self.text[:offset]
        return max(before.count("\n"), before.count("\r")) + 1


def dotted(location: Location) -> str:
    """Format a location as in `servers.shop.tools[0]`."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).removeprefix(".")

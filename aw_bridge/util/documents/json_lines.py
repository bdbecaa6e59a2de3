"""Files with one JSON object on each line."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from aw_bridge.util.documents.base import Document, Location
from aw_bridge.util.documents.text import read_text
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON


def read_lines(
    path: Path, *, may_be_cut_off: bool = False, encoding: str | None = None, as_text: bool = False
) -> Iterator[tuple[int, JSON]]:
    """Yield each object in a JSON Lines file, with its line number.

    `may_be_cut_off` skips a last line that a killed writer left unfinished. `as_text` keeps a decimal such as 9.50 as
    the text that was written.
    """
    # splitlines would also split at U+2028, which JSON may hold.
    lines = read_text(path, encoding).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    for number, line in enumerate(lines, 1):
        if not (line := line.lstrip("\ufeff").strip()):  # concatenated files each have a byte order mark
            continue
        try:
            value = json.loads(line, parse_float=str if as_text else None)
        except (ValueError, RecursionError) as error:
            if may_be_cut_off and number == len(lines) and line.startswith('{"'):
                return
            cause = f"{error.msg}, at column {error.colno}" if isinstance(error, json.JSONDecodeError) else "too deep"
            advice = "Each line holds one whole object, with no comma after it, no comments and no code fence."
            raise InputError(f"{path}:{number}: this line is not valid JSON ({cause}). {advice}") from None
        if not isinstance(value, dict):
            raise InputError(f"{path}:{number}: each line should be one JSON object.")
        yield number, value


class JsonLinesDocument(Document):
    """A JSON Lines file, parsed as a list of objects."""

    def _parse(self) -> list[JSON]:
        self._lines, rows = [], []
        for number, value in read_lines(self.path):
            self._lines.append(number)
            rows.append(dict(zip(map(sys.intern, value), value.values(), strict=True)))  # the rows share their keys
        return rows

    def line(self, location: Location) -> int:
        return self._lines[location[0]] if location and isinstance(location[0], int) else 1


def as_line(value: JSON) -> str:
    """Format an object as one line. It is ASCII, so that the line can still be decoded if it is cut off anywhere."""
    return json.dumps(value) + "\n"

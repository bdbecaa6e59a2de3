"""Reads the JSON values of a file one at a time, in memory that does not grow with the file."""

import codecs
import gzip
import json
import re
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from io import BufferedReader
from pathlib import Path
from typing import Any

from aw_bridge.util.documents.text import EncodingError, marked_encoding
from aw_bridge.util.errors import InputError
from aw_bridge.util.limits import MAX_JSON_BYTES

WINDOW = 1 << 20
"""How many characters are read ahead. An object that is longer is read member by member."""
_GZIP = b"\x1f\x8b"
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")  # concatenated files each have a byte order mark
_OPENS_ON_ITS_OWN_LINE = re.compile(r"[{\[][ \t]*\r?\n")
_LONGEST_TOKEN = 32
_DECODER = json.JSONDecoder()


class JsonStream:
    """Iterates over the (line, value) pairs of a file, which may be gzipped.

    The file may hold one value or many, on a line each or pretty-printed. A list yields its items, unless
    `keeps_list` is true of its first item. A long object yields the items under its `envelopes` keys, and then itself
    with those keys emptied.
    """

    def __init__(self, path: Path, envelopes: Collection[str], keeps_list: Callable[[Any], bool]) -> None:
        self.cut_line: int | None = None
        """The number of the last line, if it was only half written and has been skipped."""
        self._path, self._envelopes, self._keeps_list = path, envelopes, keeps_list
        self._text, self._at, self._is_all_read = "", 0, False
        self._counted_to, self._line = 0, 1

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        try:
            with ExitStack() as stack:
                file: BufferedReader | gzip.GzipFile = stack.enter_context(self._path.open("rb"))
                if file.peek(2).startswith(_GZIP):
                    file = stack.enter_context(gzip.GzipFile(fileobj=file))
                self._file = file
                self._decoder = codecs.getincrementaldecoder(marked_encoding(file.peek(4)) or "utf-8")()
                yield from self._top_values()
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{self._path}: can't read it: {getattr(error, 'strerror', None) or error}.") from None

    def _top_values(self) -> Iterator[tuple[int, Any]]:
        is_first = True
        while opening := self._peek():
            line = self._line_at(self._at)
            is_one_line = not _OPENS_ON_ITS_OWN_LINE.match(self._text, self._at)
            try:
                yield from self._values()
            except RecursionError:
                raise InputError(f"{self._path}:{line}: this is nested too deeply.") from None
            except ValueError as error:
                at = error.pos if isinstance(error, json.JSONDecodeError) else self._at
                if not is_first and self._is_last_line(line):
                    self.cut_line = line
                    return
                # The parser may only notice a line's missing end on a later line.
                line = line if is_one_line and opening == "{" else self._line_at(at)
                cause = getattr(error, "msg", str(error)).removesuffix(" at").removesuffix(" starting")
                advice = "Look for a missing end, a comma too many, a comment or a code fence."
                raise InputError(f"{self._path}:{line}: this is not valid JSON ({cause}). {advice}") from None
            is_first = False

    def _is_last_line(self, line: int) -> bool:
        return self._is_all_read and self._line + self._text.count("\n", self._counted_to) == line

    def _values(self) -> Iterator[tuple[int, Any]]:
        opening, line = self._peek(), self._line_at(self._at)
        if opening == "[":
            yield from self._list_items(line)
        elif opening != "{":
            yield line, self._whole_value()
        elif (found := self._value_in_window()) is not None:
            yield line, found[0]
        else:
            yield from self._long_object(line)

    def _list_items(self, line: int) -> Iterator[tuple[int, Any]]:
        kept: list[Any] = []
        for index in self._members("]"):
            is_list = self._peek() == "["
            for item_line, item in self._values():
                if kept or (index == 0 and not is_list and self._keeps_list(item)):
                    kept.append(item)
                else:
                    yield item_line, item
        if kept:
            yield line, kept

    def _long_object(self, line: int) -> Iterator[tuple[int, Any]]:
        rest: dict[str, Any] = {}
        for _ in self._members("}"):
            if self._peek() != '"':
                raise json.JSONDecodeError("Expecting property name enclosed in double quotes", self._text, self._at)
            key = self._whole_value()
            self._expect(":")
            if key in self._envelopes and self._peek() in ("[", "{"):
                yield from self._values()
                rest[key] = []
            else:
                rest[key] = self._whole_value()
        yield line, rest

    def _members(self, closing: str) -> Iterator[int]:
        """Step over the brackets and commas of a list or an object. The caller reads each member."""
        self._at += 1
        index = 0
        while self._peek() != closing:
            if index:
                self._expect(",")
            yield index
            index += 1
        self._at += 1

    def _expect(self, delimiter: str) -> None:
        if self._peek() != delimiter:
            raise json.JSONDecodeError(f"Expecting {delimiter!r} delimiter", self._text, self._at)
        self._at += 1

    def _whole_value(self) -> Any:
        self._peek()
        while (found := self._value_in_window()) is None:
            if len(self._text) - self._at > MAX_JSON_BYTES:
                where = f"{self._path}:{self._line_at(self._at)}"
                raise InputError(f"{where}: this value is larger than {MAX_JSON_BYTES >> 20} MB, and can't be split.")
            self._read(len(self._text))
        return found[0]

    def _value_in_window(self) -> tuple[Any] | None:
        """Parse the next value, or return None if it goes on beyond what has been read."""
        try:
            value, self._at = _DECODER.raw_decode(self._text, self._at)
        except json.JSONDecodeError as error:
            is_at_end = error.pos > len(self._text) - _LONGEST_TOKEN or error.msg.startswith("Unterminated string")
            if is_at_end and not self._is_all_read:
                return None
            raise
        return (value,)

    def _peek(self) -> str:
        """Skip white space and return the next character, which is empty at the end of the file."""
        while True:
            if space := _SPACE.match(self._text, self._at):
                self._at = space.end()
            if self._is_all_read or len(self._text) - self._at >= WINDOW:
                return self._text[self._at : self._at + 1]
            self._read(WINDOW)

    def _read(self, size: int) -> None:
        line, chunk = self._line_at(self._at), self._file.read(size)
        self._text, self._at, self._counted_to = self._text[self._at :], 0, 0
        try:
            self._text += self._decoder.decode(chunk)  # it holds back half a character, as a half-written line may end
        except UnicodeDecodeError as error:
            line += self._text.count("\n") + error.object.count(b"\n", 0, error.start)
            raise EncodingError(f"{self._path}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None
        self._is_all_read = not chunk

    def _line_at(self, position: int) -> int:
        self._line += self._text.count("\n", self._counted_to, position)
        self._counted_to = max(position, self._counted_to)
        return self._line

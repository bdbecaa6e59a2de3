"""JSON, JSON with comments and JSON5, with the place of every value in the text."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

from aw_bridge.util.documents.base import Document, Location

# The parsers give values but no positions. This only has to split text that one of them has accepted.
_TOKEN = re.compile(
    r"""//[^\r\n\u2028\u2029]* | /\*.*?\*/
      | (?P<token> "(?:[^"\\]|\\.)*+" | '(?:[^'\\]|\\.)*+' | [][{}] | [^][{}:,\s/\ufeff]+ )""",
    re.VERBOSE | re.DOTALL,
)
_BAD_ESCAPE = re.compile(r"""\\(?!["'/bfnrt\r\n]|u[0-9a-fA-F]{4})""")


class Span(NamedTuple):
    key_start: int
    start: int
    end: int


_SPACE = re.compile(r"[\s,:]*")
_MOST_JSON5_CHARS = 1 << 20


class _RepeatedKeyError(Exception):
    pass


def _unique(pairs: Any) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) != len(pairs):
        raise _RepeatedKeyError
    return mapping


class JsonDocument(Document):
    decimal: Callable[[str], Any] = float
    """What makes a value of a number that is not whole."""
    _is_plain = True
    """Whether it is plain JSON, in which a value is found without splitting all the text."""

    def _parse(self) -> Any:
        try:
            return json.loads(self.text, object_pairs_hook=_unique, parse_float=self.decimal)
        except _RepeatedKeyError:
            with suppress(ValueError):
                self._refuse_repeated_key(self._skip(0))
        except ValueError as error:
            self._before_json5(error)
        self._is_plain, data = False, self._parse_json5()
        _ = self.spans  # finds a repeated key, which would hide one of its values
        return data

    def _before_json5(self, error: ValueError) -> None:
        """Given why the text is not plain JSON. A subclass may refuse to go on."""

    def _skip(self, offset: int) -> int:
        found = _SPACE.match(self.text, offset)
        return found.end() if found else offset

    def _members(self, start: int) -> Iterator[tuple[str | int, int, int]]:
        """Of the value at an offset of plain JSON: each key or index, its offset, and the offset of its value."""
        decode, offset = json.JSONDecoder().raw_decode, self._skip(start + 1)
        for index in count() if self.text[start] in "[{" else ():
            if self.text[offset : offset + 1] in ("", "]", "}"):
                return
            key, end = decode(self.text, offset) if self.text[start] == "{" else (index, offset)
            yield key, offset, (value := self._skip(end))
            offset = self._skip(decode(self.text, value)[1])

    def _refuse_repeated_key(self, start: int) -> None:
        seen, decode = set(), json.JSONDecoder(object_pairs_hook=_unique).raw_decode
        for key, offset, value in self._members(start):
            if key in seen:
                raise self.error_at_line(self.line_of_offset(offset), f"the key {key!r} appears twice.")
            seen.add(key)
            try:
                decode(self.text, value)
            except _RepeatedKeyError:
                self._refuse_repeated_key(value)

    def _parse_json5(self) -> Any:
        import json5  # slow to import and to run, so plain JSON goes without it

        if not self.text.strip():
            raise self.error_at_line(1, "the file is empty.")
        # JSON5 would read C:\Users as C:Users without a word.
        for match in _TOKEN.finditer(self.text) if self.path.suffix.lower() != ".json5" else ():
            if match[0].startswith('"') and _BAD_ESCAPE.search(match[0].replace("\\\\", "")):
                line = self.line_of_offset(match.start())
                raise self.error_at_line(line, "not valid JSON: a backslash starts no escape. Double each backslash.")
        data, problem, offset = json5.parse(self.text, parse_float=self.decimal)
        if problem is None:
            return data
        found = self.text[offset : offset + 1]
        if not found:
            cause = "the file ends too early. Is a bracket or a quote left open?"
        elif found == "`":
            cause = "unexpected '`'. Remove the code fence."
        else:
            cause = f"unexpected {found!r}. Is a comma or a plain quote missing?"
        raise self.error_at_line(self.line_of_offset(offset), f"not valid JSON: {cause}")

    @cached_property
    def spans(self) -> dict[Location, Span]:
        tokens = (match for match in _TOKEN.finditer(self.text) if match["token"])
        spans: dict[Location, Span] = {}
        first = next(tokens)
        self._walk((), first, first, tokens, spans)
        return spans

    def _walk(
        self,
        location: Location,
        key: re.Match[str],
        first: re.Match[str],
        tokens: Iterator[re.Match[str]],
        spans: dict[Location, Span],
    ) -> None:
        if location in spans:
            raise self.error_at_line(self.line_of_offset(key.start()), f"the key {location[-1]!r} appears twice.")
        last = first
        if first[0] == "{":
            while (last := next(tokens))[0] != "}":
                self._walk((*location, _key_text(last[0])), last, next(tokens), tokens, spans)
        elif first[0] == "[":
            index = 0
            while (last := next(tokens))[0] != "]":
                self._walk((*location, index), last, last, tokens, spans)
                index += 1
        spans[location] = Span(key.start(), first.start(), last.end())

    def line(self, location: Location) -> int:
        if self._is_plain:
            offset = value = self._skip(0)
            for part in location:
                if (found := next((each for each in self._members(value) if each[0] == part), None)) is None:
                    break
                _, offset, value = found
            return self.line_of_offset(offset)
        while location not in self.spans:
            location = location[:-1]
        return self.line_of_offset(self.spans[location].key_start)


class DataDocument(JsonDocument):
    """JSON that may be large. JSON5 is read a thousand times more slowly, so only a small file may have comments."""

    def _before_json5(self, error: ValueError) -> None:
        if len(self.text) > _MOST_JSON5_CHARS:
            raise self.error_at_line(
                getattr(error, "lineno", 1),
                f"not valid JSON: {getattr(error, 'msg', error)}. "
                "A file of over 1 MiB can't have comments or trailing commas.",
            )


def _key_text(token: str) -> str:
    if "\\" not in token:
        return token[1:-1] if token[0] in "\"'" else token
    import json5

    return str(next(iter(json5.loads(f"{{{token}: 0}}"))))

"""Parses JSON, JSON with comments and JSON5, and finds the position of any value in the text."""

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
_SEPARATORS = re.compile(r"[\s,:]*")
_MAX_JSON5_CHARS = 1 << 20


class Span(NamedTuple):
    """The offsets of a value in the text. `key_start` equals `start` for a value that has no key."""

    key_start: int
    start: int
    end: int


class _RepeatedKeyError(Exception):
    pass


def _dict_with_unique_keys(pairs: Any) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) != len(pairs):
        raise _RepeatedKeyError
    return mapping


class JsonDocument(Document):
    """A JSON or JSON5 file. A repeated key is an error."""

    decimal: Callable[[str], Any] = float
    """Converts the text of a number that is not an integer."""
    _is_plain = True
    """Whether the text is plain JSON, in which a value can be found without tokenizing the whole text."""

    def _parse(self) -> Any:
        try:
            return json.loads(self.text, object_pairs_hook=_dict_with_unique_keys, parse_float=self.decimal)
        except _RepeatedKeyError:
            with suppress(ValueError):
                self._refuse_repeated_key(self._skip_separators(0))
        except ValueError as error:
            self._before_json5(error)
        self._is_plain, data = False, self._parse_json5()
        _ = self.spans  # finds a repeated key, which would hide one of its values
        return data

    def _before_json5(self, error: ValueError) -> None:
        """Called with the plain JSON parser's error before JSON5 is tried. A subclass may raise to prevent that."""

    def _skip_separators(self, offset: int) -> int:
        found = _SEPARATORS.match(self.text, offset)
        return found.end() if found else offset

    def _members(self, start: int) -> Iterator[tuple[str | int, int, int]]:
        """Yield (key or index, its offset, its value's offset) for the plain JSON container at `start`."""
        decode, offset = json.JSONDecoder().raw_decode, self._skip_separators(start + 1)
        for index in count() if self.text[start] in "[{" else ():
            if self.text[offset : offset + 1] in ("", "]", "}"):
                return
            key, end = decode(self.text, offset) if self.text[start] == "{" else (index, offset)
            yield key, offset, (value := self._skip_separators(end))
            offset = self._skip_separators(decode(self.text, value)[1])

    def _refuse_repeated_key(self, start: int) -> None:
        seen, decode = set(), json.JSONDecoder(object_pairs_hook=_dict_with_unique_keys).raw_decode
        for key, offset, value in self._members(start):
            if key in seen:
                raise self.error_at_line(self.line_of_offset(offset), f"the key {key!r} appears twice.")
            seen.add(key)
            try:
                decode(self.text, value)
            except _RepeatedKeyError:
                self._refuse_repeated_key(value)

    def _parse_json5(self) -> Any:
        import json5  # slow to import and to run, so it is not used for plain JSON

        if not self.text.strip():
            raise self.error_at_line(1, "the file is empty.")
        # JSON5 would read C:\Users as C:Users without an error.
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
        """The span of every value, by location."""
        tokens = (match for match in _TOKEN.finditer(self.text) if match["token"])
        spans: dict[Location, Span] = {}
        first = next(tokens)
        self._collect_spans((), first, first, tokens, spans)
        return spans

    def _collect_spans(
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
                self._collect_spans((*location, _key_text(last[0])), last, next(tokens), tokens, spans)
        elif first[0] == "[":
            index = 0
            while (last := next(tokens))[0] != "]":
                self._collect_spans((*location, index), last, last, tokens, spans)
                index += 1
        spans[location] = Span(key.start(), first.start(), last.end())

    def line(self, location: Location) -> int:
        if self._is_plain:
            offset = value = self._skip_separators(0)
            for part in location:
                if (found := next((each for each in self._members(value) if each[0] == part), None)) is None:
                    break
                _, offset, value = found
            return self.line_of_offset(offset)
        while location not in self.spans:
            location = location[:-1]
        return self.line_of_offset(self.spans[location].key_start)


class DataDocument(JsonDocument):
    """A JSON file that may be large.

    JSON5 parses a thousand times more slowly, so only a small file may have comments.
    """

    def _before_json5(self, error: ValueError) -> None:
        if len(self.text) > _MAX_JSON5_CHARS:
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

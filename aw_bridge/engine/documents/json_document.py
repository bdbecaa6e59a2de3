"""JSON, JSON with comments and JSON5, with the place of every value in the text."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from aw_bridge.engine.documents.base import Document, Location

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


class _RepeatedKeyError(Exception):
    pass


def _unique(pairs: Any) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) != len(pairs):
        raise _RepeatedKeyError
    return mapping


class JsonDocument(Document):
    def _parse(self) -> Any:
        try:
            return json.loads(self.text, object_pairs_hook=_unique)
        except (ValueError, _RepeatedKeyError):
            data = self._parse_json5()
        _ = self.spans  # finds a repeated key, which would hide one of its values
        return data

    def _parse_json5(self) -> Any:
        import json5  # slow to import and to run, so plain JSON goes without it

        if not self.text.strip():
            raise self.error_at_line(1, "the file is empty.")
        # JSON5 would read C:\Users as C:Users without a word.
        for match in _TOKEN.finditer(self.text) if self.path.suffix.lower() != ".json5" else ():
            if match[0].startswith('"') and _BAD_ESCAPE.search(match[0].replace("\\\\", "")):
                line = self.line_of_offset(match.start())
                raise self.error_at_line(line, "not valid JSON: a backslash starts no escape. Double each backslash.")
        data, problem, offset = json5.parse(self.text)
        if problem is None:
            return data
        found = self.text[offset : offset + 1]
        if not found:
            cause = "the file ends too early. Is a bracket or a quote left open?"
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
        while location not in self.spans:
            location = location[:-1]
        return self.line_of_offset(self.spans[location].key_start)


def _key_text(token: str) -> str:
    if "\\" not in token:
        return token[1:-1] if token[0] in "\"'" else token
    import json5

    return str(next(iter(json5.loads(f"{{{token}: 0}}"))))

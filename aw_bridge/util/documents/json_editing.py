"""Edits values in a JSON file, and preserves its comments, its layout and the spelling of all other values."""

import json
import re
from typing import Any

from aw_bridge.util.documents.base import Location
from aw_bridge.util.documents.json_document import JsonDocument
from aw_bridge.util.values import members

_COMMA = re.compile(r"(//[^\r\n]*|/\*.*?\*/)|,", re.DOTALL)


def json_text(value: Any, margin: str = "") -> str:
    """Format a value as indented JSON, to be inserted in a line that is indented by `margin`."""
    return json.dumps(value, indent=2, ensure_ascii=False).replace("\n", f"\n{margin}")


def with_values(document: JsonDocument, values: Any) -> str:
    """Return the document's text, edited to hold `values`. New keys and items go after the existing ones."""
    top = document.spans[()]
    return document.text[: top.start] + _edited_text(document, (), document.data, values) + document.text[top.end :]


def _edited_text(document: JsonDocument, location: Location, old: Any, new: Any) -> str:
    text, span = document.text, document.spans[location]
    if old == new:
        return text[span.start : span.end]
    if not (old and new and isinstance(old, dict | list) and isinstance(new, type(old))):
        return json_text(new, _margin(text, span.key_start))
    added, parts, end = dict(members(new)), [], span.start + 1
    for key, value in members(old):
        inner = document.spans[(*location, key)]
        if key in added:
            lead = _without_comma(text[end : inner.key_start]) + text[inner.key_start : inner.start]
            parts.append(lead + _edited_text(document, (*location, key), value, added.pop(key)))
        end = inner.end
    margin = _margin(text, inner.key_start)
    for key, value in added.items():
        name = f"{json_text(key)}: " if isinstance(new, dict) else ""
        parts.append(f"\n{margin}{name}{json_text(value, margin)}")
    return text[span.start] + ",".join(parts) + _without_comma(text[end : span.end])


def _without_comma(gap: str) -> str:
    return _COMMA.sub(r"\1", gap)


def _margin(text: str, offset: int) -> str:
    line = text[text.rfind("\n", 0, offset) + 1 : offset]
    return line[: len(line) - len(line.lstrip(" \t"))]

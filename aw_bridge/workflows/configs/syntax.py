"""Reading a config file, and writing it again with some entries replaced and all else as it was."""

import json
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Comment, InlineTable, Table, Whitespace

from aw_bridge.engine.documents.base import Document, Location
from aw_bridge.engine.documents.json_document import JsonDocument
from aw_bridge.engine.documents.text import read_text
from aw_bridge.engine.errors import InputError
from aw_bridge.engine.values import JSON


class TomlDocument(Document):
    def _parse(self) -> Any:
        try:
            return tomllib.loads(self.text)
        except tomllib.TOMLDecodeError as error:
            cause, _, place = str(error).rpartition(" (at ")
            line = re.match(r"line (\d+)", place)
            number = int(line[1]) if line else self.line_of_offset(len(self.text.rstrip()))
            raise self.error_at_line(number, f"not valid TOML: {cause}.") from None

    def line(self, location: Location) -> int:
        # Neither parser keeps positions, so each key is looked for after the one before it.
        offset = 0
        for part in location:
            key = re.compile(rf"""^[^#\n]*?(?<![\w-])({re.escape(str(part))})["']?\s*[=.\]]""", re.MULTILINE)
            if isinstance(part, str) and (found := key.search(self.text, self.text.rfind("\n", 0, offset) + 1)):
                offset = found.start(1)
        return self.line_of_offset(offset)


def read_config_file(path: Path) -> Document:
    if path.suffix.lower() in (".yaml", ".yml"):
        raise InputError(f"{path}:1: an MCP config is JSON, JSON5 or TOML, not YAML.")
    return (TomlDocument if path.suffix.lower() == ".toml" else JsonDocument)(path, read_text(path))


def with_entries(document: Document, entries: Mapping[Location, JSON]) -> str:
    """The document's text with these entries written anew. Comments inside them go: they may hold old secrets."""
    if isinstance(document, JsonDocument):
        return _json_with(document, entries)
    text = _toml_with(document.text.replace("\r\n", "\n"), entries)
    return text.replace("\n", "\r\n") if "\r\n" in document.text else text


def _json_with(document: JsonDocument, entries: Mapping[Location, JSON]) -> str:
    text = document.text
    newline = "\r\n" if "\r\n" in text else "\n"
    first_indent = re.search(r"^([ \t]+)\S", text, re.MULTILINE)
    unit = first_indent[1] if first_indent else "  "
    for span, entry in sorted(((document.spans[at], entry) for at, entry in entries.items()), reverse=True):
        line = text[text.rfind("\n", 0, span.key_start) + 1 : span.key_start]
        margin = line[: len(line) - len(line.lstrip(" \t"))]
        members = [f"{margin}{unit}{_dumps(key)}: {_dumps(value)}" for key, value in entry.items()]
        written = newline.join(["{", f",{newline}".join(members), f"{margin}}}"])
        text = text[: span.start] + written + text[span.end :]
    return text


def _dumps(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return json.dumps(value) if re.search("[\ud800-\udfff]", text) else text


def _toml_with(text: str, entries: Mapping[Location, JSON]) -> str:
    expected, editable = tomllib.loads(text), tomlkit.parse(text)
    for location, entry in entries.items():
        _parent(expected, location)[location[-1]] = entry
    try:
        for location, entry in entries.items():
            parent = _parent(editable, location)
            parent[location[-1]] = _toml_table(parent[location[-1]], entry)
        if tomllib.loads(edited := tomlkit.dumps(editable)) == expected:
            return edited
    except (ValueError, tomlkit.exceptions.TOMLKitError):
        pass
    # Tables that are spread over the file can defeat an edit in place. Then the values are kept, without the layout.
    return tomlkit.dumps(expected)


def _parent(data: Any, location: Location) -> Any:
    for part in location[:-1]:
        data = data[part]
    return data


def _toml_table(old: Any, entry: JSON) -> Table | InlineTable:
    table = tomlkit.inline_table() if isinstance(old, InlineTable) else tomlkit.table()
    table.update(entry)
    for item in _after_the_table(old):
        table.add(item)
    return table


def _after_the_table(table: Any) -> list[Comment | Whitespace]:
    """Comments that follow a table after a blank line. tomlkit files them under it, but they introduce what is next."""
    if not isinstance(table, Table) or not table.value.body:
        return []
    items = [item for _, item in table.value.body]
    if isinstance(items[-1], Table):
        return _after_the_table(items[-1])
    trailing: list[Comment | Whitespace] = []
    while items and isinstance(last := items.pop(), Comment | Whitespace):
        trailing.insert(0, last)
    while trailing and isinstance(trailing[0], Comment):
        del trailing[0]
    return trailing

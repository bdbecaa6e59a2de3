"""Reading a config file, and writing its values again with some entries replaced."""

import copy
import json
import operator
import re
import tomllib
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import tomlkit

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
    """The document with these entries replaced, as JSON or TOML.

    It is written from the values alone. A comment may hold a secret in any form, so none is copied.
    """
    data = copy.deepcopy(document.data)
    for (*path, key), entry in entries.items():
        reduce(operator.getitem, path, data)[key] = entry
    if isinstance(document, TomlDocument):
        return tomlkit.dumps(data)
    text = json.dumps(data, indent=2, ensure_ascii=False) + "\n"
    return text.encode(errors="backslashreplace").decode()  # half a surrogate pair can only be written as an escape

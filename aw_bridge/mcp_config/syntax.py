"""Reading a config file, and writing its values again with some entries replaced."""

import copy
import json
import operator
import re
import tomllib
from collections.abc import Callable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import tomlkit
from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from aw_bridge.util.documents.base import Document, Location
from aw_bridge.util.documents.json_document import JsonDocument
from aw_bridge.util.documents.text import read_text
from aw_bridge.util.documents.yaml_document import YamlDocument
from aw_bridge.util.documents.yaml_editing import yaml_text
from aw_bridge.util.documents.yaml_numbers import Spelled
from aw_bridge.util.values import JSON


class TomlDocument(Document):
    """A TOML file whose errors can name a line."""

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


SYNTAXES: dict[str, Callable[[Path, str], Document]] = {
    ".json": JsonDocument,
    ".toml": TomlDocument,
    ".yaml": YamlDocument,
    ".yml": YamlDocument,
}
_OLD_YAML_SCALAR = re.compile(r"y|n|yes|no|on|off|[-+]?[\d_:.]+", re.IGNORECASE)


def read_config_file(path: Path) -> Document:
    return SYNTAXES.get(path.suffix.lower(), JsonDocument)(path, read_text(path))


def with_entries(document: Document, entries: Mapping[Location, JSON]) -> str:
    """Return the document's text with these entries replaced, in its own syntax.

    The text is written from the values alone. A comment may hold a secret in any form, so no comment is copied.
    """
    data = copy.deepcopy(document.data)
    for (*path, key), entry in entries.items():
        reduce(operator.getitem, path, data)[key] = entry
    if isinstance(document, TomlDocument):
        return tomlkit.dumps(data)
    if isinstance(document, YamlDocument):
        # Such keys hold only anchors, with what the real servers share. Their aliases are written out.
        return yaml_text(_for_yaml({key: value for key, value in data.items() if not key.startswith(("x-", "."))}))
    text = json.dumps(data, indent=2, ensure_ascii=False) + "\n"
    return text.encode(errors="backslashreplace").decode()  # half a surrogate pair can only be written as an escape


def _for_yaml(value: Any) -> Any:
    """Copy a value without shared parts, and quote the strings that a YAML 1.1 client would read as another type."""
    if isinstance(value, dict):
        return {key: _for_yaml(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_for_yaml, value))
    if isinstance(value, Spelled):
        return YAML().load(value.typed)  # this writes it back as it was typed
    return DoubleQuotedScalarString(value) if isinstance(value, str) and _OLD_YAML_SCALAR.fullmatch(value) else value

"""Reading a world's document and the files that it names, and tracking which file each value came from."""

import base64
import os
from pathlib import Path
from typing import Any, NamedTuple

from aw_bridge.engine.sql.seed import image_of_file, is_sqlite_file
from aw_bridge.engine.world.world import MODEL_KEYS
from aw_bridge.util.documents.base import Document, Location, dotted
from aw_bridge.util.documents.csv_document import CSV_SUFFIXES, CsvDocument
from aw_bridge.util.documents.json_document import DataDocument, JsonDocument
from aw_bridge.util.documents.json_lines import JsonLinesDocument
from aw_bridge.util.documents.text import read_text, user_path
from aw_bridge.util.documents.yaml_document import YamlDocument
from aw_bridge.util.documents.yaml_numbers import as_numbers
from aw_bridge.util.errors import InputError
from aw_bridge.util.limits import MAX_JSON_BYTES, MAX_YAML_BYTES
from aw_bridge.util.values import JSON, as_mapping, clean, is_clean, members, shorten

LISTS = {"tools": "tools", "resources": "resources", "resource_templates": "resourceTemplates", "prompts": "prompts"}
"""Maps the key of each of a server's lists in a world to its key in an MCP result."""

JSON_SUFFIXES = (".json", ".jsonc", ".json5")
_JSON_LINES = (".jsonl", ".ndjson")
_TASK_FILES = (".yaml", ".yml", *_JSON_LINES, *JSON_SUFFIXES)
_OTHER_TABLES = (".xlsx", ".xls", ".ods", ".numbers", ".parquet", ".db", ".sqlite", ".sqlite3")
"""Table formats that are not supported. They get an error, or the file's name would be taken for the table's data."""


class NamedPath(NamedTuple):
    """A path as it was typed, somewhere in the value at `location`."""

    document: Path
    location: Location
    name: str


def read_document(path: Path) -> Document:
    """Read a YAML, JSON or JSON Lines file, going by its suffix. Raises InputError if it is too large."""
    is_json = path.suffix.lower() in (*_JSON_LINES, *JSON_SUFFIXES)
    if is_json:
        _check_size(path, MAX_JSON_BYTES)
    else:
        _check_size(path, MAX_YAML_BYTES, " Save it as JSON, which may be larger.")
    if path.suffix.lower() in _JSON_LINES:
        return JsonLinesDocument(path, "")
    return (JsonDocument if is_json else YamlDocument)(path, read_text(path))


def read_records(path: Path) -> Document:
    """Read a file of records, going by its suffix."""
    if (suffix := path.suffix.lower()) in _OTHER_TABLES:
        raise InputError(f"{path}: records are read from CSV, JSON or YAML. A SQLite file belongs in `state.sql`.")
    if suffix not in (*CSV_SUFFIXES, *JSON_SUFFIXES):
        return read_document(path)
    _check_size(path, MAX_JSON_BYTES)
    return (CsvDocument if suffix in CSV_SUFFIXES else DataDocument)(path, read_text(path))


def _check_size(path: Path, max_bytes: int, remedy: str = "") -> None:
    if (found := stamp(path)) and found[1] > max_bytes:
        raise InputError(f"{path}: the file has {found[1]:,} bytes, and the limit is {max_bytes >> 20} MiB.{remedy}")


def stamp(path: Path) -> tuple[int, int] | None:
    """Return a file's modification time and size, or None if it can't be accessed."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def plain(document: Document) -> Any:
    """Return the document's values as clean JSON, or raise InputError at the first one that JSON can't hold."""
    if isinstance(document, DataDocument | JsonLinesDocument | CsvDocument) and is_clean(document.data):
        return document.data
    try:
        return clean(document.data)
    except ValueError as error:
        raise document.error(_first_unclean(document.data), f"{error}. Put it in quotes.") from None


class WorldParts:
    """A world's document together with the files that it names. Errors point into the file that a value came from."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.stamps: dict[Path, tuple[int, int] | None] = {}
        self.files: list[Path] = []
        self.named: list[NamedPath] = []
        self._read: dict[Path, tuple[Document, Any]] = {}
        self._included: dict[Location, tuple[Document, Location]] = {}

    def error(self, location: Location, message: str) -> InputError:
        """Return an error that names the file and the line of the value at `location`."""
        document, place = self._source_of(location)
        return document.error(place, f"{dotted(location)}: {message}" if location else message)

    def include(self, data: JSON) -> None:
        """Replace each file name in `data` with what that file holds."""
        for name, server in as_mapping(data.get("servers")).items():
            for key in LISTS.keys() & as_mapping(server).keys():
                server[key] = self._list(server[key], ("servers", name, key))
            self._include_program_and_reads(as_mapping(server), ("servers", name))
        self._include_state(as_mapping(data.get("state")), ("state",))
        templates = as_mapping(data.get("templates"))
        for domain, path in templates.items():
            _check_size(file := self.file(str(path), ("templates", domain)), MAX_YAML_BYTES)
            templates[domain] = read_text(file).replace("\r\n", "\n")
        for role in MODEL_KEYS:
            if (name := str(as_mapping(data.get(role)).get("name"))).startswith("local:"):
                source = name.removeprefix("local:")
                if source.startswith(".") or self._beside(source).is_dir():
                    data[role]["name"] = f"local:{self.path(source, (role, 'name')).absolute()}"
        if isinstance(data.get("tasks"), list | str):
            data["tasks"] = self._tasks(data["tasks"], is_generated="made_by" in data)
            for index, task in enumerate(data["tasks"]):
                self._include_state(as_mapping(as_mapping(task).get("state")), ("tasks", index, "state"))

    def is_included(self, location: Location) -> bool:
        """Return whether the value at this location comes from a file of its own."""
        return location in self._included

    def is_yaml(self, location: Location) -> bool:
        """Return whether the value at this location comes from a YAML file."""
        return isinstance(self._source_of(location)[0], YamlDocument)

    def _include_program_and_reads(self, server: JSON, location: Location) -> None:
        if isinstance(name := server.get("program"), str):
            _check_size(file := self.file(name, (*location, "program")), MAX_YAML_BYTES)
            server["program"] = {"source": read_text(file).replace("\r\n", "\n"), "file": name}
        if isinstance(server.get("reads"), str):
            server["reads"] = self._records(server["reads"], (*location, "reads"))

    def _include_state(self, state: JSON, location: Location) -> None:
        if isinstance(name := state.get("records"), str):
            state["records"] = self._records(name, (*location, "records"))
            if not isinstance(state["records"], dict):
                problem = f"{name} holds one table, so give it a name: `records: {{NAME: {name}}}`."
                raise self.document.error(location, f"{dotted(location)}.records: {problem}")
        else:
            for table, name in (records := as_mapping(state.get("records"))).items():
                if is_table_file(name) and os.path.isfile(self._beside(name.replace("\\", "/"))):  # noqa: PTH113
                    records[table] = self._records(name, (*location, "records", table))
        if isinstance(name := state.get("sql"), str):
            if is_sqlite_file(file := self.file(name, (*location, "sql"))):
                state["sql"] = {"image": base64.b64encode(image_of_file(file)).decode(), "file": name}
            else:
                _check_size(file, MAX_JSON_BYTES)
                state["sql"] = {"script": read_text(file).replace("\r\n", "\n"), "file": name}

    def _records(self, name: str, location: Location) -> Any:
        if (file := self.file(name, location)) not in self._read:  # many tasks may name one file
            self._read[file] = (document := read_records(file)), plain(document)
        self._included[location] = self._read[file][0], ()
        return self._read[file][1]

    def path(self, name: str, location: Location) -> Path:
        """Resolve a path relative to the world file, and note that the value at `location` names it."""
        document, place = self._source_of(location)
        self.named.append(NamedPath(document.path, place, name))
        return self._beside(name.replace("\\", "/"))

    def file(self, name: str, location: Location) -> Path:
        """Resolve the path of a file that must exist, and note it as one of the world's files."""
        path = self.path(name, location)
        if not path.is_file():
            raise self.error(location, f"there is no file {path}. Paths are relative to the world file.")
        self.stamps[path] = stamp(path)
        self.files.append(path)
        return path

    def _beside(self, name: str) -> Path:
        return self.document.path.parent / user_path(name)

    def _source_of(self, location: Location) -> tuple[Document, Location]:
        """Return the document that holds the value at `location`, and the value's location within it."""
        for depth in range(len(location), 1, -1):
            if included := self._included.get(location[:depth]):
                return included[0], (*included[1], *location[depth:])
        return self.document, location

    def _list(self, value: Any, location: Location) -> Any:
        document, start = self.document, location
        if isinstance(value, str):
            document, start = read_document(self.file(value, location)), ()
            value = plain(document)
        for wrapper in ("result", LISTS[str(location[-1])]):
            if isinstance(value, dict) and wrapper in value:
                value, start = value[wrapper], (*start, wrapper)
        self._included[location] = document, start
        if isinstance(document, YamlDocument):
            as_numbers(value)
        return value

    def _tasks(self, given: Any, *, is_generated: bool) -> list[Any]:
        """Return the tasks that are given inline or in files.

        An empty file of tasks is an error, except in a generated world: one made from documents has no tasks.
        """
        found: list[tuple[Any, Document, Location]] = []
        for index, item in enumerate(given if isinstance(given, list) else [given]):
            location: Location = ("tasks", index) if isinstance(given, list) else ("tasks",)
            if not isinstance(item, str):
                found.append((item, self.document, location))
            elif not item.lower().endswith(_TASK_FILES):
                raise self.error(
                    location,
                    f"{shorten(item, 100)!r} is no .yaml, .json or .jsonl file, and tasks are read only from those. "
                    'A line of a .jsonl file looks like {"id": "a", "prompt": "Refund B7.", "checks": [...]}.',
                )
            elif not (tasks := plain(document := read_document(self.file(item, location)))) and not is_generated:
                raise self.error(location, f"{shorten(item, 100)!r} holds no task.")
            elif isinstance(tasks, list):
                found += [(task, document, (at,)) for at, task in enumerate(tasks)]
            else:
                raise document.error((), "a file of tasks holds a list of them, or as .jsonl one on each line.")
        self._included |= {("tasks", index): (document, start) for index, (_, document, start) in enumerate(found)}
        return [task for task, _, _ in found]


def is_table_file(value: Any) -> bool:
    """Return whether a value looks like the name of a file of records."""
    return isinstance(value, str) and value.lower().endswith((*_TASK_FILES, *CSV_SUFFIXES, *_OTHER_TABLES))


def _first_unclean(value: Any, location: Location = ()) -> Location:
    for key, item in members(value) if len(location) < 16 else ():
        try:
            clean(item)
        except ValueError:
            return _first_unclean(item, (*location, key))
    return location

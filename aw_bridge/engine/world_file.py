"""Loading a world file: every error names the file, the line and the cause."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from aw_bridge.engine.documents.base import Document, Location, dotted
from aw_bridge.engine.documents.json_document import JsonDocument
from aw_bridge.engine.documents.text import read_text
from aw_bridge.engine.documents.yaml_document import YamlDocument
from aw_bridge.engine.errors import InputError, suggest
from aw_bridge.engine.plugins import Plugins
from aw_bridge.engine.values import JSON, as_mapping, clean, members
from aw_bridge.engine.world import WORLD_VERSION, Kinded, Server, World

LISTS = {"tools": "tools", "resources": "resources", "resource_templates": "resourceTemplates", "prompts": "prompts"}
"""A server's lists: their key in a world, and in an MCP result."""

JSON_SUFFIXES = (".json", ".jsonc", ".json5")
_EXPECTED = {"model_type": "a mapping", "dict_type": "a mapping", "list_type": "a list", "string_type": "text"}
_SCHEMA_KEYS = {"type", "properties", "required", "$schema", "$ref", "anyOf", "oneOf", "allOf"}
_Parsed = TypeVar("_Parsed", bound=BaseModel)


def load_world(path: Path, plugins: Plugins, tools: Mapping[str, list[JSON]] | None = None) -> World:
    """`tools` gives the tools of servers that are defined in code. The file need not mention those servers."""
    return _Loader(_read(path), plugins).load(tools or {})


def world_from_data(data: JSON, plugins: Plugins, folder: Path, tools: Mapping[str, list[JSON]] | None = None) -> World:
    """A world given as Python values. Its paths are relative to `folder`."""
    return _Loader(_Values(folder / "world", data), plugins).load(tools or {})


class WorldFile:
    """A world that follows its files, for a server that outlives edits to them."""

    def __init__(self, path: Path, plugins: Plugins) -> None:
        self._path = path
        self._plugins = plugins
        self._load()

    def current(self) -> World:
        if any(_stamp(path) != stamp for path, stamp in self._stamps.items()):
            self._load()
        return self._world

    def _load(self) -> None:
        stamp = _stamp(self._path)
        loader = _Loader(_read(self._path), self._plugins)
        self._world = loader.load({})
        self._stamps = {self._path: stamp, **loader.stamps}


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def _read(path: Path) -> Document:
    kind = JsonDocument if path.suffix.lower() in JSON_SUFFIXES else YamlDocument
    return kind(path, read_text(path))


class _Values(Document):
    def __init__(self, path: Path, data: JSON) -> None:
        self._given = data
        super().__init__(path, "")

    def _parse(self) -> Any:
        return self._given

    def line(self, location: Location) -> int:
        return 1

    def error_at_line(self, line: int, message: str) -> InputError:
        return InputError(f"In the world: {message}")


class _Loader:
    def __init__(self, document: Document, plugins: Plugins) -> None:
        self._document = document
        self._plugins = plugins
        self.stamps: dict[Path, tuple[int, int] | None] = {}
        self._included: dict[Location, tuple[Document, Location]] = {}

    def load(self, tools: Mapping[str, list[JSON]]) -> World:
        data = self._plain(self._document)
        self._check_outline(data)
        for name, listed in tools.items():
            servers = data["servers"] = as_mapping(data.get("servers"))
            servers[name] = as_mapping(servers.get(name)) | {"tools": listed}
        self._include_files(data)
        world = self._validate(World, data, ())
        for name, server in world.servers.items():
            self._check_server(server, ("servers", name))
        for domain in world.templates:
            self._check_name(domain, self._plugins.domains, "domain", ("templates", domain))
        self._check_kinds(world, world.faults, "fault", ("faults",))
        for index, task in enumerate(world.tasks):
            if any(task.id == earlier.id for earlier in world.tasks[:index]):
                raise self._error(("tasks", index, "id"), f"another task already has the id {task.id!r}.")
            self._check_kinds(world, task.faults, "fault", ("tasks", index, "faults"))
            self._check_kinds(world, task.checks, "check", ("tasks", index, "checks"))
        return world

    def _error(self, location: Location, message: str) -> InputError:
        message = f"{dotted(location)}: {message}" if location else message
        if included := self._included.get(location[:3]):
            document, start = included
            return document.error((*start, *location[3:]), message)
        return self._document.error(location, message)

    def _plain(self, document: Document) -> Any:
        try:
            return clean(document.data)
        except ValueError as error:
            raise document.error(_first_unclean(document.data), f"{error}. Put it in quotes.") from None

    def _check_outline(self, data: Any) -> None:
        if not isinstance(data, dict):
            raise self._error((), "a world is a mapping with at least the key 'servers'.")
        if "mcpServers" in data or "mcp_servers" in data:
            raise self._error((), "this is an MCP config, not a world. Make a world from it with `aw-bridge clone`.")
        version = data.get("version")
        if isinstance(version, int) and version > WORLD_VERSION:
            raise self._error(
                ("version",),
                f"this world has format version {version}, and this aw-bridge reads up to {WORLD_VERSION}. "
                "Upgrade aw-bridge.",
            )

    def _include_files(self, data: JSON) -> None:
        for name, server in as_mapping(data.get("servers")).items():
            for key in LISTS.keys() & as_mapping(server).keys():
                server[key] = self._list(server[key], ("servers", name, key))
        templates = as_mapping(data.get("templates"))
        for domain, path in templates.items():
            templates[domain] = read_text(self._file(str(path), ("templates", domain))).replace("\r\n", "\n")
        model = as_mapping(data.get("model"))
        if (name := str(model.get("name"))).startswith("local:"):
            folder = self._document.path.parent / Path(name.removeprefix("local:")).expanduser()
            if name.startswith("local:.") or folder.is_dir():
                model["name"] = f"local:{folder.absolute()}"

    def _file(self, name: str, location: Location) -> Path:
        path = self._document.path.parent / Path(name.replace("\\", "/")).expanduser()
        if not path.is_file():
            raise self._error(location, f"there is no file {path}. Paths are relative to the world file.")
        self.stamps[path] = _stamp(path)
        return path

    def _list(self, value: Any, location: Location) -> Any:
        document, start = self._document, location
        if isinstance(value, str):
            document, start = _read(self._file(value, location)), ()
            value = self._plain(document)
        for wrapper in ("result", LISTS[str(location[-1])]):
            if isinstance(value, dict) and wrapper in value:
                value, start = value[wrapper], (*start, wrapper)
        self._included[location] = document, start
        return value

    def _validate(self, model: type[_Parsed], data: Any, location: Location) -> _Parsed:
        try:
            return model.model_validate(data)
        except ValidationError as error:
            first = error.errors()[0]
        location = (*location, *first["loc"])
        if first["type"] == "unknown_key":
            raise self._error((*location, first["ctx"]["key"]), first["msg"])
        if first["type"] == "missing":
            raise self._error(location[:-1], f"the key {location[-1]!r} is missing.")
        if expected := _EXPECTED.get(first["type"]):
            raise self._error(location, f"this should be {expected}.")
        raise self._error(location, f"{first['msg'].removeprefix('Value error, ')}.")

    def _check_name(self, name: str, known: dict[str, Any], what: str, location: Location) -> None:
        if name not in known:
            raise self._error(location, f"there is no {what} {name!r}. {suggest(name, known)}")

    def _check_server(self, server: Server, location: Location) -> None:
        self._check_name(server.domain, self._plugins.domains, "domain", (*location, "domain"))
        if not server.model_fields_set & LISTS.keys():
            raise self._error(location, "the server needs `tools`: a list, or the path of a tools/list result.")
        for index, tool in enumerate(server.tools):
            where = (*location, "tools", index)
            if server.tools_by_name[tool.name] is not tool:
                raise self._error(where, f"the server has two tools named {tool.name!r}.")
            if tool.input_schema.get("type", "object") != "object":
                raise self._error((*where, "inputSchema", "type"), "a tool's arguments must have the type 'object'.")
            if tool.input_schema and not tool.input_schema.keys() & _SCHEMA_KEYS:
                raise self._error((*where, "inputSchema"), "write it as {type: object, properties: {NAME: SCHEMA}}.")
            for key, problem in () if tool.name in server.unchecked else tool.schema_problems().items():
                raise self._error(
                    (*where, key),
                    f"not a valid JSON Schema: {problem}. "
                    f"Fix it, or list {tool.name!r} under the server's `unchecked`.",
                )
        for index, example in enumerate(server.examples):
            self._check_name(example.tool, server.tools_by_name, "tool", (*location, "examples", index, "tool"))

    def _check_kinds(self, world: World, items: list[Kinded], what: str, location: Location) -> None:
        kinds: dict[str, Any] = self._plugins.faults if what == "fault" else self._plugins.checks
        for index, item in enumerate(items):
            where = (*location, index)
            self._check_name(item.kind, kinds, f"{what} kind", (*where, "kind"))
            if problem := self._validate(kinds[item.kind], item.model_dump(), where).problem_in(world):
                raise self._error(where, problem)


def _first_unclean(value: Any, location: Location = ()) -> Location:
    for key, item in members(value) if len(location) < 16 else ():
        try:
            clean(item)
        except ValueError:
            return _first_unclean(item, (*location, key))
    return location

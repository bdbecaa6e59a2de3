"""Finding the servers in a config file."""

import logging
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from aw_bridge.mcp_config.clients import FAST_AGENT, GOOSE, detect_dialect
from aw_bridge.mcp_config.comments import drop_comments, drop_unused_servers
from aw_bridge.mcp_config.entries import URL_KEYS, Entry, is_launchable, is_surely_a_server
from aw_bridge.mcp_config.syntax import read_config_file, with_entries
from aw_bridge.mcp_config.yaml_clients import GOOSE_OWN_TYPES, fast_agent_secrets, is_goose_extension
from aw_bridge.util.documents.base import Document, Location, dotted
from aw_bridge.util.documents.text import write_text
from aw_bridge.util.errors import InputError, suggest
from aw_bridge.util.secrets.variables import is_secret_name
from aw_bridge.util.values import JSON, as_mapping, members

logger = logging.getLogger(__name__)
_CONTAINER = re.compile(r"(?:mcp[_.-]?servers|context_servers)$", re.IGNORECASE)
_DISABLED_LIST = re.compile(r"^_|disabled", re.IGNORECASE)
_NOTE_MARKS = ("$", "_", "#")
_LAUNCH_KEYS = {"command", "args", "target", *URL_KEYS}


@dataclass(frozen=True)
class Config:
    """An MCP client's config file, with the server entries that were found in it."""

    document: Document
    entries: list[Entry]

    def without(self, kept: Collection[str]) -> list[Entry]:
        """Return the entries that are not kept real. Raises InputError if one of them can't be understood."""
        names = [name for entry in self.entries for name in dict.fromkeys((entry.name, entry.written_name))]
        for name in kept:
            if name not in names:
                raise InputError(f"--keep: {self.document.path} has no server {name!r}. {suggest(name, names)}")
        entries = [e for e in self.entries if not (e.name in kept or e.written_name in kept or e.only_disables)]
        first: dict[str, Entry] = {}
        for entry in entries:
            launch = entry.launch()
            if entry.dialect is FAST_AGENT and fast_agent_secrets(self.document.path, entry.name).keys() & _LAUNCH_KEYS:
                raise entry.error("the file of secrets beside this one says how to reach it, and would undo the twin.")
            if not entry.disabled and first.setdefault(entry.name, entry).launch() != launch:
                raise entry.error("another server in this file has the same name. Rename one of them.")
        if not first:
            raise self.document.error((), "every server is disabled or kept, so there is nothing to do.")
        return entries

    def inputs(self, given: Mapping[str, str]) -> dict[str, str]:
        """Return the values for VS Code's `${input:ID}`: the declared defaults, overridden by `given`."""
        declared = self._declared_inputs().values()
        return {str(item.get("id")): str(item["default"]) for item in declared if "default" in item} | dict(given)

    def passwords(self, given: Mapping[str, str]) -> list[str]:
        """Return the values of the inputs that are secret."""
        return [value for name, value in self.inputs(given).items() if self._is_password(name)]

    def write_twin(self, target: Path, twins: Mapping[Location, JSON]) -> None:
        """Write a copy of the config with the entries in `twins` replaced.

        Settings outside the servers may be secret, so the copy is no more readable to others than its source.
        """
        text, changed = with_entries(self.document, twins), dict(twins)
        for location, item in self._declared_inputs().items():
            if self._is_password(name := str(item.get("id"))) and f"${{input:{name}}}" not in text:
                changed[location] = {key: value for key, value in item.items() if key != "default"}
        write_text(target, with_entries(self.document, changed), mode=self.document.path.stat().st_mode & 0o666 | 0o600)

    def _is_password(self, name: str) -> bool:
        declared = self._declared_inputs().values()
        return is_secret_name(name) or any(item.get("password") for item in declared if str(item.get("id")) == name)

    def _declared_inputs(self) -> dict[Location, JSON]:
        data = self.document.data
        place = ("inputs",) if data.get("inputs") else ("mcp", "inputs")
        declared = data.get("inputs") or as_mapping(data.get("mcp")).get("inputs")
        return {(*place, at): item for at, item in members(declared) if isinstance(item, dict)}


def read_config(path: Path) -> Config:
    """Read a config file and find its servers. Raises InputError if it has none."""
    document = read_config_file(path)
    data = document.data
    if not isinstance(data, dict):
        raise document.error((), "an MCP config is an object that holds servers, for example under `mcpServers`.")
    drop_comments(data)
    if as_mapping(data.get("mcp")).get("serverCommand"):
        raise document.error(("mcp", "serverCommand"), "this starts a real server. Move it under `mcpServers`.")
    containers = list(_find_containers(data, ()))
    if not containers and any(map(is_launchable, data.values())):
        containers = [((), data, data)]
    entries = [entry for container in containers for entry in _read_entries(document, *container)]
    if not entries:
        raise document.error(
            (), "no MCP servers found under `mcpServers`, `servers`, `mcp_servers`, `mcp` or `extensions`."
        )
    locations = {entry.location for entry in entries}
    drop_unused_servers(data, locations)
    for location in _find_stray_servers(data, (), locations):
        message = f"`{dotted(location)}` looks like a server, but is not in a list of servers. It stays REAL."
        logger.warning("%s", document.error(location, message))
    return Config(document, _with_unique_names(entries))


def _with_unique_names(entries: list[Entry]) -> list[Entry]:
    """Add the project's name to each server whose name means another server in another project, as in `db-shop`."""
    named, taken = [], {entry.name for entry in entries}
    for entry in entries:
        namesakes = (other for other in entries if other.name == entry.name and other.data != entry.data)
        if len(entry.location) > 3 and any(other.location[:-1] != entry.location[:-1] for other in namesakes):
            project = re.sub(r"[^\w.-]+", "-", re.split(r"[/\\]", str(entry.location[-3]).rstrip("/\\"))[-1])
            names = (f"{entry.name}-{project}{f'-{number}' if number > 1 else ''}" for number in count(1))
            entry = replace(entry, name=next(name for name in names if name not in taken))
            taken.add(entry.name)
        named.append(entry)
    return named


def _find_containers(data: Any, location: Location) -> Iterator[tuple[Location, Any, JSON]]:
    """Yield each list of servers as its location, its value and its parent object.

    The search goes to any depth, since the servers in a missed list would stay real.
    """
    for key, value in members(data):
        if _is_container(str(key), value, location):
            yield (*location, key), value, as_mapping(data)
        else:
            yield from _find_containers(value, (*location, key))


def _is_container(key: str, value: Any, location: Location) -> bool:
    items = [item for _, item in members(value)]
    if _CONTAINER.search(key):
        # Not a list of names or a switch, such as `disabledMcpServers` or `useMcpServers`.
        return any(isinstance(item, dict) for item in items) or (isinstance(value, dict) and key == "mcpServers")
    if key == "extensions":
        return any(map(is_goose_extension, items))
    if location == ("mcp",) and key in ("servers", "targets") and any("target" in as_mapping(item) for item in items):
        return True
    if key not in ("servers", "mcp") or is_launchable(value):
        return False
    # Gemini's `mcp` holds settings, and deep in a file `servers` could be any kind of server.
    return any(map(is_launchable if location in ((), ("mcp",)) else is_surely_a_server, items))


def _find_stray_servers(data: Any, location: Location, entries: Collection[Location]) -> Iterator[Location]:
    """Yield the locations of objects that look like servers, but are not among the `entries`."""
    for key, value in members(data):
        if (place := (*location, key)) not in entries:
            yield from [place] if is_surely_a_server(value) else _find_stray_servers(value, place, entries)


def _read_entries(document: Document, location: Location, container: Any, parent: JSON) -> Iterator[Entry]:
    notes = [key for key, data in members(container) if str(key).startswith(_NOTE_MARKS) and not isinstance(data, dict)]
    listed = [(key, data) for key, data in members(container) if key not in notes]
    for key in set(notes) - {"$schema"}:
        del container[key]
    dialect = detect_dialect(document, location, [data for _, data in listed if isinstance(data, dict)])
    is_list_disabled = bool(location) and _DISABLED_LIST.search(str(location[-1])) is not None
    for key, data in listed:
        fields = as_mapping(data)
        name = key if isinstance(key, str) else fields.get("name") or fields.get("id") or fields.get("uses")
        if not name or not isinstance(name, str):
            raise document.error((*location, key), "this server has no `name`.")
        is_disabled = is_list_disabled or _is_disabled(name, fields, parent)
        if dialect is GOOSE and fields.get("type") in GOOSE_OWN_TYPES:
            if not is_disabled:
                logger.warning("%s", document.error((*location, key), f"{name!r} is part of Goose. It stays REAL."))
            continue
        try:
            common = dialect.to_common(fields) if fields else data
        except ValueError as error:
            raise document.error((*location, key), f"server {name!r} can't be read: {error}.") from None
        yield Entry(name, (*location, key), common, is_disabled, dialect, document, name)


def _is_disabled(name: str, entry: JSON, parent: JSON) -> bool:
    if str(entry.get("disabled")).lower() in ("true", "1", "yes", "on"):
        return True
    if any(str(entry.get(key)).lower() in ("false", "0", "no", "off") for key in ("enabled", "isActive")):
        return True
    settings = as_mapping(parent.get("mcp"))
    allowed = settings.get("allowed") or parent.get("allowMCPServers")
    excluded = [settings.get("excluded"), parent.get("excludeMCPServers"), parent.get("disabledMcpServers")]
    if any(isinstance(names, list) and name in names for names in excluded):
        return True
    return isinstance(allowed, list) and name not in allowed

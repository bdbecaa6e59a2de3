"""Finding the servers in a config file."""

import logging
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aw_bridge.engine.documents.base import Document, Location, dotted
from aw_bridge.engine.documents.text import write_text
from aw_bridge.engine.errors import InputError, suggest
from aw_bridge.engine.masking.finding import is_secret_name
from aw_bridge.engine.values import JSON, as_mapping, members
from aw_bridge.workflows.configs.comments import drop_comments, drop_unused_servers
from aw_bridge.workflows.configs.dialects import detect_dialect
from aw_bridge.workflows.configs.entries import Entry, is_launchable, is_surely_a_server
from aw_bridge.workflows.configs.syntax import read_config_file, with_entries

logger = logging.getLogger(__name__)
_CONTAINER = re.compile(r"(?:mcp[_.-]?servers|context_servers)$", re.IGNORECASE)
_PARKED = re.compile(r"^_|disabled", re.IGNORECASE)
_NOTE = ("$", "_", "#")


@dataclass(frozen=True)
class Config:
    document: Document
    entries: list[Entry]

    def without(self, kept: Collection[str]) -> list[Entry]:
        """The entries that are not left real. Each is understood, or this raises."""
        names = [entry.name for entry in self.entries]
        for name in kept:
            if name not in names:
                raise InputError(f"--keep: {self.document.path} has no server {name!r}. {suggest(name, names)}")
        entries = [entry for entry in self.entries if entry.name not in kept and not entry.only_disables]
        first: dict[str, Entry] = {}
        for entry in entries:
            launch = entry.launch()
            if not entry.disabled and first.setdefault(entry.name, entry).launch() != launch:
                raise entry.error("another server in this file has the same name. Rename one of them.")
        if not first:
            raise self.document.error((), "every server is disabled or kept, so there is nothing to do.")
        return entries

    def inputs(self, given: Mapping[str, str]) -> dict[str, str]:
        """The values of VS Code's `${input:ID}`."""
        declared = self._declared_inputs().values()
        return {str(item.get("id")): str(item["default"]) for item in declared if "default" in item} | dict(given)

    def passwords(self, given: Mapping[str, str]) -> list[str]:
        return [value for name, value in self.inputs(given).items() if self._is_password(name)]

    def write_twin(self, target: Path, twins: Mapping[Location, JSON]) -> None:
        """Settings beside the servers may be secret, so the twin is no more readable than its source."""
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
    document = read_config_file(path)
    data = document.data
    if not isinstance(data, dict):
        raise document.error((), "an MCP config is an object that holds servers, for example under `mcpServers`.")
    drop_comments(data)
    if as_mapping(data.get("mcp")).get("serverCommand"):
        raise document.error(("mcp", "serverCommand"), "this starts a real server. Move it under `mcpServers`.")
    containers = list(_containers(data, ()))
    if not containers and any(map(is_launchable, data.values())):
        containers = [((), data, data)]
    entries = [entry for container in containers for entry in _entries(document, *container)]
    if not entries:
        raise document.error((), "no MCP servers found under `mcpServers`, `servers`, `mcp_servers` or `mcp`.")
    locations = {entry.location for entry in entries}
    drop_unused_servers(data, locations)
    for location in _strays(data, (), locations):
        message = f"`{dotted(location)}` looks like a server, but is not in a list of servers. It stays REAL."
        logger.warning("%s", document.error(location, message))
    return Config(document, entries)


def _containers(data: Any, location: Location) -> Iterator[tuple[Location, Any, JSON]]:
    """Each with the object that it is part of. At any depth, since a missed one would leave its servers real."""
    for key, value in members(data):
        if _is_container(str(key), value, location):
            yield (*location, key), value, as_mapping(data)
        else:
            yield from _containers(value, (*location, key))


def _is_container(key: str, value: Any, location: Location) -> bool:
    items = [item for _, item in members(value)]
    if _CONTAINER.search(key):
        # Not a list of names or a switch, such as `disabledMcpServers` or `useMcpServers`.
        return any(isinstance(item, dict) for item in items) or (isinstance(value, dict) and key == "mcpServers")
    if key not in ("servers", "mcp") or is_launchable(value):
        return False
    # Gemini's `mcp` holds settings, and deep in a file `servers` could be any kind of server.
    return any(map(is_launchable if location in ((), ("mcp",)) else is_surely_a_server, items))


def _strays(data: Any, location: Location, entries: Collection[Location]) -> Iterator[Location]:
    for key, value in members(data):
        if (*location, key) not in entries:
            yield from [(*location, key)] if is_surely_a_server(value) else _strays(value, (*location, key), entries)


def _entries(document: Document, location: Location, container: Any, beside: JSON) -> Iterator[Entry]:
    notes = [key for key, data in members(container) if str(key).startswith(_NOTE) and not isinstance(data, dict)]
    listed = [(key, data) for key, data in members(container) if key not in notes]
    for key in set(notes) - {"$schema"}:
        del container[key]
    dialect = detect_dialect(document, location, [data for _, data in listed if isinstance(data, dict)])
    parked = bool(location) and _PARKED.search(str(location[-1])) is not None
    for key, data in listed:
        name = key if isinstance(key, str) else as_mapping(data).get("name") or as_mapping(data).get("id")
        if not name or not isinstance(name, str):
            raise document.error((*location, key), "this server has no `name`.")
        yield Entry(
            name, (*location, key), data, parked or _is_disabled(name, as_mapping(data), beside), dialect, document
        )


def _is_disabled(name: str, entry: JSON, beside: JSON) -> bool:
    if str(entry.get("disabled")).lower() in ("true", "1"):
        return True
    if any(str(entry.get(key)).lower() in ("false", "0") for key in ("enabled", "isActive")):
        return True
    settings = as_mapping(beside.get("mcp"))
    allowed = settings.get("allowed") or beside.get("allowMCPServers")
    excluded = [settings.get("excluded"), beside.get("excludeMCPServers"), beside.get("disabledMcpServers")]
    if any(isinstance(names, list) and name in names for names in excluded):
        return True
    return isinstance(allowed, list) and name not in allowed

"""Finding the servers in a config file."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aw_bridge.engine.documents.base import Document, Location
from aw_bridge.engine.errors import InputError, suggest
from aw_bridge.workflows.configs.dialects import detect_dialect
from aw_bridge.workflows.configs.entries import Entry, is_launchable
from aw_bridge.workflows.configs.syntax import read_config_file

_CONTAINERS = ("mcpservers", "mcp_servers", "mcp-servers", "mcp.servers", "context_servers")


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
        for entry in entries:
            entry.launch()
        if all(entry.disabled for entry in entries):
            raise self.document.error((), "every server is disabled or kept, so there is nothing to simulate.")
        return entries


def read_config(path: Path) -> Config:
    document = read_config_file(path)
    data = document.data
    if not isinstance(data, dict):
        raise document.error((), "an MCP config is an object that holds servers, for example under `mcpServers`.")
    if isinstance(data.get("mcp"), dict) and data["mcp"].get("serverCommand"):
        raise document.error(("mcp", "serverCommand"), "this starts a real server. Move it under `mcpServers`.")
    containers = list(_containers(data, ()))
    if not containers and any(is_launchable(value) for value in data.values()):
        containers = [((), {name: value for name, value in data.items() if not name.startswith("$")})]
    entries: dict[str, Entry] = {}
    for location, container in containers:
        for entry in _entries(document, location, container):
            if entries.setdefault(entry.name, entry) is not entry:
                raise entry.error("another server in this file has the same name.")
    if not entries:
        raise document.error((), "no MCP servers found under `mcpServers`, `servers`, `mcp_servers` or `mcp`.")
    return Config(document, list(entries.values()))


def _containers(data: Any, location: Location) -> Iterator[tuple[Location, Any]]:
    """At any depth, since a container that was missed would leave its servers real without a word."""
    for key, value in data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ():
        if _is_container(str(key), value, location):
            yield (*location, key), value
        else:
            yield from _containers(value, (*location, key))


def _is_container(key: str, value: Any, parent: Location) -> bool:
    if key.lower().endswith(_CONTAINERS) and not key.startswith(("enabled", "disabled", "allow", "denied", "exclude")):
        return value is not None
    if key == "servers" and parent[-1:] in ((), ("mcp",)):
        return isinstance(value, dict | list) and not is_launchable(value)
    # Gemini's `mcp` holds settings, and VS Code's holds `servers`.
    return key == "mcp" and isinstance(value, dict) and any(is_launchable(item) for item in value.values())


def _entries(document: Document, location: Location, container: Any) -> Iterator[Entry]:
    members: list[tuple[str | int, Any]]
    if isinstance(container, dict):
        members = list(container.items())
    elif isinstance(container, list):
        members = list(enumerate(container))
    else:
        raise document.error(location, f"`{location[-1]}` should be an object or a list of servers.")
    dialect = detect_dialect(document, location, [data for _, data in members if isinstance(data, dict)])
    for key, data in members:
        name = key if isinstance(key, str) else isinstance(data, dict) and (data.get("name") or data.get("id"))
        if not name or not isinstance(name, str):
            raise document.error((*location, key), "this server has no `name`.")
        yield Entry(name, (*location, key), data, _is_disabled(document, name, data), dialect, document)


def _is_disabled(document: Document, name: str, data: Any) -> bool:
    flags = data if isinstance(data, dict) else {}
    if str(flags.get("disabled")).lower() in ("true", "1") or str(flags.get("enabled")).lower() in ("false", "0"):
        return True
    settings = document.data.get("mcp")
    allowed, excluded = (settings.get("allowed"), settings.get("excluded")) if isinstance(settings, dict) else ([], [])
    if isinstance(excluded, list) and name in excluded:
        return True
    return isinstance(allowed, list) and bool(allowed) and name not in allowed

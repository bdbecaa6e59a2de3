"""The tools of an import: those that its traces declare, and the others as all its calls show them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.engine.world.server import Server
from aw_bridge.engine.world.world import World
from aw_bridge.mcp_config.server_lists import with_object_schema
from aw_bridge.recording.inferred_tools import inferred_tool, merged_schema, merged_tools, schema_of
from aw_bridge.util.secrets.masker import Masker
from aw_bridge.util.values import JSON, as_mapping, clean, clean_text

_NAMES_ITS_SERVER = re.compile(r"mcp__(.+?)__(.+)")


class Toolbox:
    """Collects tool definitions and calls, and makes the world that the imported episodes share."""

    def __init__(self, default_server: str, masker: Masker) -> None:
        self._default_server, self._masker = default_server, masker
        self._declared: dict[tuple[str, str], JSON] = {}
        self._inferred: dict[tuple[str, str], JSON] = {}

    def locate(self, name: str, server: str | None) -> tuple[str, str]:
        """Return the server and the name of a tool. A name such as `mcp__shop__refund` has both."""
        if server is None and (match := _NAMES_ITS_SERVER.fullmatch(name)):
            server, name = match.groups()
        return clean_text(server or self._default_server), clean_text(name)

    def declare(self, definitions: Iterable[JSON]) -> None:
        """Keep tool definitions. A later one replaces an earlier one, unless it has no schema."""
        for definition in definitions:
            place = self.locate(definition["name"], definition.get("server"))
            if "inputSchema" in definition or "inputSchema" not in self._declared.get(place, ()):
                self._declared[place] = definition

    def declared_schema(self, server: str, tool: str) -> JSON | None:
        definition = self._declared.get((server, tool), {})
        return as_mapping(definition["inputSchema"]) if "inputSchema" in definition else None

    def add_call(self, server: str, tool: str, arguments: JSON) -> None:
        schema = schema_of(arguments)
        self._inferred[server, tool] = merged_schema(self._inferred.get((server, tool), schema), schema)

    def world(self) -> World:
        """Return a world of the servers that were called, each with all its tools."""
        called = {server for server, _ in self._inferred}
        tools: dict[str, list[Tool]] = defaultdict(list)
        for server, name in self._declared | self._inferred:
            if server in called:
                tools[server].append(self._tool(server, name))
        return _world_of(tools)

    def _tool(self, server: str, name: str) -> Tool:
        definition = {key: value for key, value in self._declared.get((server, name), {}).items() if key != "server"}
        description = None
        with suppress(ValueError):  # a definition that is not valid MCP is replaced by an inferred one
            listed = self._masker.mask_listing(clean(definition)) | {"name": name}
            tool = Tool.model_validate(with_object_schema(listed))
            if "inputSchema" in definition:
                return tool
            description = tool.description
        return inferred_tool(name, self._inferred.get((server, name), {"type": "object"}), description)


def merged_world(older: World, newer: World) -> World:
    """Return a world with the tools of two imports."""
    tools: dict[str, list[Tool]] = defaultdict(list)
    for name, server in (*older.servers.items(), *newer.servers.items()):
        tools[name] = merged_tools([*tools[name], *server.tools])
    return _world_of(tools)


def _world_of(tools: dict[str, list[Tool]]) -> World:
    unchecked = {name: [tool.name for tool in listed if tool.schema_problems()] for name, listed in tools.items()}
    return World(servers={name: Server(tools=listed, unchecked=unchecked[name]) for name, listed in tools.items()})

"""Selects the calls that a fault or a check applies to."""

from fnmatch import fnmatchcase
from typing import Any

from aw_bridge.engine.log.steps import GET_PROMPT, READ_RESOURCE
from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.engine.world.world import World
from aw_bridge.util.errors import suggest
from aw_bridge.util.schemas import Schema
from aw_bridge.util.section import Section
from aw_bridge.util.values import JSON


class Target(Section):
    """Selects calls by their server, tool and arguments."""

    server: str | None = None
    """Match only calls to this server."""
    tool: str = "*"
    """The tool's name, or a glob."""
    arguments: JSON = {}
    """Arguments that the call must have, with these values."""

    def _matches_tool(self, tool: str) -> bool:
        return tool == self.tool or fnmatchcase(tool, self.tool)

    def is_aimed_at(self, server: str, tool: str) -> bool:
        """Whether the server and the tool match, whatever the arguments."""
        return self.server in (None, server) and self._matches_tool(tool)

    def matches(self, server: str, tool: str, arguments: JSON) -> bool:
        """Whether the server, the tool and the arguments all match."""
        given = self.arguments.items()
        return self.is_aimed_at(server, tool) and all(key in arguments and arguments[key] == v for key, v in given)

    def problem_in(self, world: World) -> str | None:
        """Explain why this target can't match any call in `world`, or return None."""
        if self.server is not None and self.server not in world.servers:
            return f"there is no server {self.server!r}. {suggest(self.server, world.servers)}"
        servers = [server for name, server in world.servers.items() if self.server in (None, name)]
        tools = [tool for server in servers for tool in server.tools]
        if any(server.resources or server.resource_templates for server in servers):
            tools.append(Tool(name=READ_RESOURCE))
        if any(server.prompts for server in servers):
            tools.append(Tool(name=GET_PROMPT))
        chosen = [tool for tool in tools if self._matches_tool(tool.name)]
        if self.tool != "*" and not chosen:
            return f"no tool matches {self.tool!r}. {suggest(self.tool, {tool.name for tool in tools})}"
        declared = [tool.input_schema.get("properties") for tool in chosen]
        # A misspelt argument would never match, and a check with `times: 0` would then always pass.
        for key, value in self.arguments.items() if declared and all(isinstance(d, dict) for d in declared) else ():
            schemas = [properties[key] for properties in declared if properties and key in properties]
            if not schemas:
                return f"{self.tool} has no argument {key!r}. {suggest(key, {k for d in declared for k in d or ()})}"
            problems = [_type_problem(schema, value) for schema in schemas]
            if all(problems):
                return f"no call can have this {key!r}: {problems[0]}."
        return None


def _type_problem(schema: Any, value: Any) -> str | None:
    try:
        return Schema({key: schema[key] for key in ("type", "enum") if key in schema}).problem(value)
    except (ValueError, TypeError):
        return None  # the schema is invalid, as an unchecked tool's may be

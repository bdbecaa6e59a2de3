"""The servers that one domain simulates, and how their tools are described to the world model."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Self

from aw_bridge.engine.domain import agentworld
from aw_bridge.engine.log.steps import GET_PROMPT, READ_RESOURCE
from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.engine.world.server import Server
from aw_bridge.engine.world.world import World
from aw_bridge.util.values import shorten, to_json

_MAX_LISTED_CHARS = 24_000
"""The size limit on all tools and their examples. Above it, each tool is described when it is first used."""
_INSTRUCTION_CHARS = 600
"""The length to which a server's instructions are cut when there are too many tools to list."""
_DEFINED_ON_FIRST_USE = "Each tool is defined after the first action that uses it."
_LIST_INTRODUCTIONS = {
    READ_RESOURCE: "The action {name} takes a `uri` and returns that resource's text. The resources are:",
    GET_PROMPT: "The action {name} takes a `name` and `arguments`, and returns that prompt filled in. The prompts are:",
}


@dataclass(frozen=True)
class Scope:
    """The servers of a world that one domain simulates."""

    servers: Mapping[str, Server]
    template: str = ""
    """The world's replacement for the domain's system prompt, if it has one."""

    @classmethod
    def of(cls, world: World, domain: str) -> Self:
        servers = {name: server for name, server in world.servers.items() if server.domain == domain}
        return cls(servers, world.templates.get(domain, ""))

    @cached_property
    def _tool_name_counts(self) -> Counter[str]:
        return Counter(tool.name for server in self.servers.values() for tool in server.tools)

    def label(self, server: str, tool: str) -> str:
        """Return a tool's name for the model. It is prefixed with the server's name only if it would be ambiguous."""
        every_server_could = tool in (READ_RESOURCE, GET_PROMPT) and len(self.servers) > 1
        return f"{server}__{tool}" if every_server_could or self._tool_name_counts[tool] > 1 else tool

    @cached_property
    def lists_tools(self) -> bool:
        """Whether the system message defines every tool. If not, a tool is defined in the first turn that uses it."""
        is_small = all(total <= _MAX_LISTED_CHARS for total in accumulate(self._sizes()))
        return is_small and not agentworld.has_own_actions(self.template)

    def definitions(self) -> str:
        """Describe the servers, with their tools if the system message lists them."""
        parts, count = [], 0
        for name, server in self.servers.items():
            parts.append(self._describe_server(name, server))
            if self.lists_tools:
                parts += [self._describe_tool(name, tool, f"{at}. ") for at, tool in enumerate(server.tools, count + 1)]
                parts += filter(None, (self._describe_items(name, method) for method in _LIST_INTRODUCTIONS))
                count += len(server.tools)
        return "\n\n".join(parts if self.lists_tools else [_DEFINED_ON_FIRST_USE, *parts])

    def definition(self, server: str, tool: Tool) -> str:
        """Describe one tool. For reading a resource or getting a prompt, describe the one that was asked for."""
        return f"This tool is of the server {server}:\n{self._describe_tool(server, tool)}"

    def _sizes(self) -> Iterator[int]:
        for name, server in self.servers.items():
            yield from (tool.described_chars for tool in server.tools)
            yield from (len(example.text) + len(to_json(example.arguments)) for example in server.examples)
            yield from (len(self._describe_items(name, method)) for method in _LIST_INTRODUCTIONS)

    def _describe_server(self, name: str, server: Server) -> str:
        lines = [f"## Server {name}"]
        if instructions := (server.instructions or "").strip():
            shown = instructions if self.lists_tools else shorten(instructions, _INSTRUCTION_CHARS)
            lines.append(f"It tells its clients: {shown}")
        if server.roots:
            lines.append(f"It works in: {', '.join(server.roots)}")
        return "\n".join(lines)

    def _describe_tool(self, server: str, tool: Tool, number: str = "") -> str:
        arguments, output = tool.shown_schemas
        hints = tool.annotations and tool.annotations.model_dump(exclude_none=True, exclude={"title"})
        more = {"outputSchema": output, "Annotations": hints}
        heading = number + self.label(server, tool.name)
        return agentworld.tool_definition(heading, tool.description or "", arguments, more)

    def _describe_items(self, name: str, method: str) -> str:
        server = self.servers[name]
        items = server.prompts if method == GET_PROMPT else [*server.resources, *server.resource_templates]
        lines = [item.model_dump_json(exclude_none=True, exclude={"icons", "_meta"}) for item in items]
        return "\n".join([_LIST_INTRODUCTIONS[method].format(name=self.label(name, method)), *lines]) if lines else ""

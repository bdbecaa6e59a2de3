"""The `mcp` domain: any tool, simulated from its description and its schemas."""

import json
from collections.abc import Callable

from aw_bridge.plugin import JSON, Call, Domain, Scope, hookimpl
from aw_bridge_plugins.mcp import observations, prompts
from aw_bridge_plugins.mcp.demonstration import DEMONSTRATION


class McpDomain(Domain):
    name = "mcp"
    role = prompts.ROLE
    demonstration = DEMONSTRATION

    def action_space(self, scope: Scope) -> str:
        parts = []
        for name, server in scope.servers.items():
            lines = [f"## Server {name}"]
            if server.instructions:
                lines.append(f"It tells its clients: {server.instructions.strip()}")
            for tool in server.tools:
                shown = {key: value for key, value in tool.as_listed().items() if key in prompts.TOOL_KEYS}
                lines.append(json.dumps(shown | {"name": scope.label(name, tool.name)}, ensure_ascii=False))
            for method, items, note in (
                ("resources/read", [*server.resources, *server.resource_templates], prompts.RESOURCES),
                ("prompts/get", server.prompts, prompts.PROMPTS),
            ):
                if items:
                    lines.append(note.format(name=scope.label(name, method)))
                    lines += [item.model_dump_json(exclude_none=True, exclude={"icons", "_meta"}) for item in items]
            parts.append("\n".join(lines))
        return "\n\n".join(parts)

    def reply_schema(self, call: Call) -> JSON | None:
        return observations.reply_schema(call.tool)

    def read(self, call: Call, observation: str) -> JSON:
        return observations.read(call, observation)


@hookimpl
def register_domains(register: Callable[[Domain], None]) -> None:
    register(McpDomain())

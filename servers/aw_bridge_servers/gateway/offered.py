"""The tools that an agent offers its model in a request, and those that the reply calls, in all three APIs."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from aw_bridge.util.values import JSON, as_mapping
from aw_bridge_servers.gateway.apis import objects, of_type

_RUN_BY_THE_AGENT = {
    "local_shell": "local_shell_call",
    "shell": "shell_call",
    "apply_patch": "apply_patch_call",
    "computer": "computer_call",
    "computer_use_preview": "computer_call",
}
"""The Responses API's tools that have no name, each with the type of its calls."""


class AgentTool(NamedTuple):
    """A tool as the agent describes it."""

    name: str
    description: str = ""
    parameters: frozenset[str] = frozenset()
    must_call_one: bool = False
    """Whether the request leaves the model no choice but to call a tool."""
    is_only_choice: bool = False
    """Whether the model has to call this very tool."""
    is_function: bool = False
    """Whether the tool is known to be a function that is written out in the agent's code."""
    makes_command: bool = False
    """Whether that function makes a LangGraph `Command`, as a handoff does."""


def offered_tools(request: JSON) -> list[AgentTool]:
    """Return the tools that a request offers the model."""
    definitions = list(_definitions([*objects(request.get("tools")), *objects(request.get("functions"))]))
    choice = request.get("tool_choice") or request.get("function_call") or "auto"
    mode = choice if isinstance(choice, str) else as_mapping(choice).get("mode") or as_mapping(choice).get("type")
    must_call_one = mode not in ("auto", "none", "allowed_tools")
    return [
        AgentTool(
            name=str(each.get("name") or each.get("type")),
            description=str(each.get("description") or ""),
            parameters=frozenset(as_mapping(_schema(each).get("properties"))),
            must_call_one=must_call_one,
            is_only_choice=must_call_one and len(definitions) == 1,
        )
        for each in definitions
    ]


def called_names(reply: Any) -> set[str]:
    """Return the names of the tools that a whole reply calls, in any of its choices."""
    body = as_mapping(reply)
    messages = [as_mapping(choice.get("message")) for choice in objects(body.get("choices"))]
    calls = [
        *(_unwrapped(call) for message in messages for call in objects(message.get("tool_calls"))),
        *(as_mapping(message.get("function_call")) for message in messages),
        *of_type("function_call", body.get("output")),
        *of_type("custom_tool_call", body.get("output")),
        *of_type("tool_use", body.get("content")),
    ]
    nameless = {name for name, kind in _RUN_BY_THE_AGENT.items() if of_type(kind, body.get("output"))}
    return {str(call["name"]) for call in calls if call.get("name")} | nameless


def _definitions(tools: list[JSON]) -> Iterator[JSON]:
    for tool in map(_unwrapped, tools):
        if tool.get("type") == "namespace":
            yield from _definitions(objects(tool.get("tools")))
        elif tool.get("name") or str(tool.get("type")) in _RUN_BY_THE_AGENT:
            yield tool


def _unwrapped(item: JSON) -> JSON:
    return as_mapping(item.get("function") or item.get("custom")) or item


def _schema(definition: JSON) -> JSON:
    return as_mapping(definition.get("parameters") or definition.get("input_schema"))

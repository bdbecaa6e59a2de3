"""Telling an agent's own tools from those of its MCP servers, and from those that only steer it."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from aw_bridge.engine.listed import Tool
from aw_bridge.engine.verbs import is_named_as_a_write
from aw_bridge_servers.gateway.offered import AgentTool

_HANDOFF = re.compile(
    r"(?!.*human)(?:transfer_(?:back_)?to_\w+|hand_?off(?:_to_\w+)?|\w+_to_coworker|To[A-Z]\w*(?:Agent|Assistant))"
)
_HANDOFF_PARAMETERS = {
    *("agent", "agent_name", "to_agent", "coworker", "context", "input", "instructions", "message", "query"),
    *("question", "reason", "request", "summary", "task", "task_description"),
}
_OUTPUT_TOOL = re.compile(
    r"final_result(?:_\w+)?|final_answer|set_model_response|response_format(?:_\w+)?|extract(?:-\d+)?|json"
    r"|StructuredOutput|structured_output"
)
"""What Pydantic AI, smolagents, ADK, LangChain, the AI SDK and others call the tool that takes a structured answer."""
_CLASS_NAME = re.compile(r"[A-Z][A-Za-z0-9]*")
_LEAST_TELLING_CHARS = 20


def is_served(tool: AgentTool, servers: Mapping[str, Sequence[Tool]]) -> bool:
    """Whether it is one of these servers' tools, under its own name or under one that a framework made of that."""
    return not tool.is_function and any(_is(tool, server, own) for server, tools in servers.items() for own in tools)


def _is(tool: AgentTool, server: str, own: Tool) -> bool:
    name, own_name = _letters(tool.name), _letters(own.name)
    said, own_said = _letters(tool.description), _letters(own.description or "")
    parameters = own.input_schema.get("properties", {}).keys()
    if not (said and own_said):  # then the name has to do, and may have only the server's added
        rest = name.replace(own_name, "", 1).replace(_letters(server), "", 1)
        return own_name in name and rest in ("", "mcp", "mcptool") and tool.parameters <= parameters
    # Frameworks add to a description, or cut a long one. Some also cut a long name, or give a tool another.
    if own_said not in said and not (own_said.startswith(said) and len(said) >= _LEAST_TELLING_CHARS):
        return False
    return own_name in name or (len(own_said) >= _LEAST_TELLING_CHARS and tool.parameters == parameters)


@lru_cache(maxsize=4096)
def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.lower())


def only_steers(tool: AgentTool) -> bool:
    """Whether it hands over to another agent or takes a structured answer, and so does nothing outside the agent."""
    if _HANDOFF.fullmatch(tool.name):  # unlike transfer_to_account(amount, iban)
        return tool.parameters <= _HANDOFF_PARAMETERS or _letters(tool.description).startswith("handoffto")
    if _OUTPUT_TOOL.fullmatch(tool.name) or "StructuredOutputTool" in tool.description:
        return True
    if _CLASS_NAME.fullmatch(tool.name):
        return tool.must_call_one
    return tool.is_only_choice and not is_named_as_a_write(tool.name)

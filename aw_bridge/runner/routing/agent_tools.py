"""Telling an agent's own tools from those of its MCP servers, and from those that only steer it."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.util.tool_names import names_a_write, words_of
from aw_bridge_servers.gateway.offered import AgentTool

_HANDOFF = re.compile(
    r"(?!.*human)(?:transfer_(?:back_)?to_\w+|hand_?off(?:_to_\w+)?|\w+_to_coworker|To[A-Z]\w*(?:Agent|Assistant))"
)
_HANDOFF_PARAMETERS = {
    *("agent", "agent_name", "to_agent", "coworker", "context", "input", "instructions", "message", "query"),
    *("question", "reason", "request", "summary", "task", "task_description"),
}
_FRAMEWORKS_OWN = re.compile(
    r"final_result(?:_\w+)?|final_answer|set_model_response|response_format(?:_\w+)?|extract(?:-\d+)?|json"
    r"|StructuredOutput|structured_output|write_todos|exit_loop"
)
"""Frameworks' names for the tool that takes a structured answer, and for those that keep a config or end a loop."""
_ANSWERS = [[word] for word in "answer decision info output config report response result status summary".split()]
_CLASS_NAME = re.compile(r"[A-Z][A-Za-z0-9]*")
_LEAST_TELLING_CHARS = 20


def is_served(tool: AgentTool, servers: Mapping[str, Sequence[Tool]]) -> bool:
    """Whether it is one of these servers' tools, under its own name or under one that a framework made of that."""
    return not tool.is_function and any(_is(tool, server, own) for server, tools in servers.items() for own in tools)


def _is(tool: AgentTool, server: str, own: Tool) -> bool:
    name, own_name = _letters(tool.name), _letters(own.name)
    said, own_said = _letters(tool.description), _letters(own.description or "")
    parameters = own.input_schema.get("properties", {}).keys()
    added = name.replace(own_name, "", 1).replace(_letters(server), "", 1)
    if own_name in name and added in ("", "mcp", "mcptool"):
        # Frameworks add to a description, or cut a long one.
        agrees = own_said in said or (own_said.startswith(said) and len(said) >= _LEAST_TELLING_CHARS)
        is_spelt_alike = re.sub(r"\W", "_", own.name) in re.sub(r"\W", "_", tool.name)
        return agrees if said and own_said else is_spelt_alike and tool.parameters <= parameters
    # With any other prefix, or a name that was cut or changed, the description has to tell.
    is_renamed = len(own_said) >= _LEAST_TELLING_CHARS and tool.parameters == parameters
    return bool(said) and said == own_said and (own_name in name or is_renamed)


@lru_cache(maxsize=4096)
def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.lower())


def only_steers(tool: AgentTool) -> bool:
    """Whether it hands over to another agent or takes a structured answer, and so does nothing outside the agent."""
    if tool.is_function:
        return bool(_HANDOFF.fullmatch(tool.name)) and (tool.makes_command or not tool.parameters)
    if _HANDOFF.fullmatch(tool.name):  # unlike transfer_to_account(amount, iban)
        return tool.parameters <= _HANDOFF_PARAMETERS or _letters(tool.description).startswith("handoffto")
    if _FRAMEWORKS_OWN.fullmatch(tool.name) or "StructuredOutputTool" in tool.description:
        return True
    is_forced = tool.is_only_choice or (tool.must_call_one and _CLASS_NAME.fullmatch(tool.name) is not None)
    return is_forced and (words_of(tool.name)[-1:] in _ANSWERS or not names_a_write(tool.name))

"""Tool calls as plain text, so that any chat model can drive an agent. Many templates would silently drop them."""

import json
import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from aw_bridge.util.schemas import rebase_refs
from aw_bridge.util.values import JSON, as_mapping, to_json
from aw_bridge_servers.gateway.translation import with_parsed_arguments

_OPEN, _CLOSE = "<tool_call>", "</tool_call>"
_OFFER = """\
You can call these functions:
<tools>{tools}</tools>

To call one, reply with nothing but this, filled in:
<tool_call>[{{"name": "function_name", "arguments": {{"argument": "value"}}}}]</tool_call>
You will then be given its result. When no more calls are needed, answer the user in plain words."""


def offer(tools: Sequence[JSON]) -> str:
    """Return the part of the system message that describes the tools and how to call them."""
    return _OFFER.format(tools=to_json(list(tools)))


def as_text(calls: Sequence[JSON]) -> str:
    """Write tool calls as the text of an assistant's message."""
    written = [call["function"] for call in with_parsed_arguments(calls)]
    return f"{_OPEN}{to_json(written)}{_CLOSE}" if written else ""


def result_as_text(result: str) -> str:
    return f"<tool_response>\n{result}\n</tool_response>"


def schema(tools: Sequence[JSON]) -> JSON:
    """Return the schema of a reply that has to be one call of these tools."""
    return {
        "anyOf": [
            {
                "type": "object",
                "properties": {"name": {"const": function.get("name")}, "arguments": _parameters(function, index)},
                "required": ["name", "arguments"],
                "additionalProperties": False,
            }
            for index, function in enumerate(as_mapping(tool.get("function")) for tool in tools)
        ]
    }


def read(reply: str) -> tuple[str, list[JSON]]:
    """Split a reply into its text and its tool calls. Anything but a well-formed call stays text, as it was written."""
    words, is_tagged, rest = reply.partition(_OPEN)
    items: list[Any] = []
    for block in rest.split(_OPEN) if is_tagged else [reply]:
        value = _parsed(block.partition(_CLOSE)[0])
        items += value if isinstance(value, list) else [value]
    if not all(isinstance(as_mapping(item).get("name"), str) and (is_tagged or "arguments" in item) for item in items):
        return reply, []
    return (words.strip() if is_tagged else ""), [as_call(item) for item in items]


def as_call(function: JSON) -> JSON:
    """Return a function's name and arguments as a tool call of Chat Completions, with a new id."""
    written = {"name": function["name"], "arguments": to_json(function.get("arguments") or {})}
    return {"id": f"call_{secrets.token_hex(8)}", "type": "function", "function": written}


def _parameters(function: JSON, index: int) -> Any:
    return rebase_refs(function.get("parameters") or {"type": "object"}, f"#/anyOf/{index}/properties/arguments")


def _parsed(text: Any) -> Any:
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(text)
    return text

"""Shorthands for writing tool definitions, and helpers for matching calls to them."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from aw_bridge.plugin import JSON, Call, Server, Tool


def tool(name: str, description: str, required: JSON, optional: JSON | None = None, *, reads: bool = False) -> Tool:
    """Define a tool. `required` and `optional` map arguments to schemas, and `reads` marks the tool as read-only."""
    schema = record(required, optional)
    return Tool.model_validate(
        {"name": name, "description": description, "inputSchema": schema, "annotations": {"readOnlyHint": reads}}
    )


def record(required: JSON, optional: JSON | None = None) -> JSON:
    """Return the schema of an object with these required and optional properties."""
    schema = {"type": "object", "properties": required | (optional or {})}
    return schema | ({"required": list(required)} if required else {})


def string(description: str = "", **more: Any) -> JSON:
    return _typed("string", description, more)


def integer(description: str = "", **more: Any) -> JSON:
    return _typed("integer", description, more)


def number(description: str = "", **more: Any) -> JSON:
    return _typed("number", description, more)


def boolean(description: str = "", **more: Any) -> JSON:
    return _typed("boolean", description, more)


def array(items: JSON, description: str = "", **more: Any) -> JSON:
    return _typed("array", description, {"items": items, **more})


def _typed(kind: str, description: str, more: JSON) -> JSON:
    return {"type": kind, **({"description": description} if description else {}), **more}


def by_name(*tools: Tool) -> dict[str, Tool]:
    return {tool.name: tool for tool in tools}


def match_tool(call: Call, tools: Mapping[str, Tool]) -> Call | None:
    """Return the call without stray arguments if it means the same to its namesake in `tools`, and otherwise None."""
    if (ours := tools.get(call.tool.name)) is None or ours.input_validator.problem(call.arguments):
        return None
    strays = call.arguments.keys() - ours.input_schema["properties"].keys()
    if strays & call.tool.input_schema.get("properties", {}).keys():
        return None
    return replace(call, arguments={key: value for key, value in call.arguments.items() if key not in strays})


def has_own_format(call: Call, server: Server, tools: Mapping[str, Tool], *, is_the_original: bool = False) -> bool:
    """Whether a server that defines a tool itself also says what that tool's results look like.

    `is_the_original` means that this is the real server that `tools` imitate, so its recordings show no other format.
    """
    examples = (example for example in server.examples if example.given is None or not is_the_original)
    has_examples = any(example.tool == call.tool.name for example in examples)
    return call.tool.output_schema is not None or (has_examples and call.tool != tools.get(call.tool.name))


def as_code(name: str, args: JSON) -> str:
    """Write a call in the style of Python, such as `refund(id="B7")`."""
    arguments = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in args.items())
    return f"{name}({', '.join(arguments)})"

"""Writing tool definitions briefly."""

import json
from collections.abc import Mapping
from typing import Any

from aw_bridge.plugin import JSON, Call, Tool


def tool(name: str, description: str, required: JSON, optional: JSON | None = None, *, reads: bool = False) -> Tool:
    """`required` and `optional` have the arguments' schemas. `reads` says that the tool changes nothing."""
    schema = record(required, optional)
    return Tool.model_validate(
        {"name": name, "description": description, "inputSchema": schema, "annotations": {"readOnlyHint": reads}}
    )


def record(required: JSON, optional: JSON | None = None) -> JSON:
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


def is_one_of(call: Call, tools: Mapping[str, Tool]) -> bool:
    """Whether a call means what it would to the tool of its name in `tools`. A server may define that name itself."""
    if (ours := tools.get(call.tool.name)) is None or ours.input_validator.problem(call.arguments):
        return False
    their_own = call.tool.input_schema.get("properties", {}).keys() - ours.input_schema["properties"].keys()
    return not their_own & call.arguments.keys()


def as_code(name: str, given: JSON) -> str:
    arguments = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in given.items())
    return f"{name}({', '.join(arguments)})"

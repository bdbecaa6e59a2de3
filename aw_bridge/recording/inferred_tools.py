"""Tool definitions for traces that have none, inferred from the calls.

An inferred schema names the arguments and their types. It requires none and allows others, since calls can't show
what a tool would refuse.
"""

from collections.abc import Iterable
from functools import reduce
from itertools import islice
from typing import Any

from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.util.values import JSON, as_mapping

INFERRED = "aw-bridge/inferred"
"""The key in a tool's `_meta` that marks its schema as inferred."""
_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
_MAX_DEPTH, _MAX_PROPERTIES = 4, 100


def inferred_tool(name: str, schema: JSON, description: str | None = None) -> Tool:
    """Return a tool with this input schema, marked as inferred."""
    listed = {"name": name, "description": description, "inputSchema": schema, "_meta": {INFERRED: True}}
    return Tool.model_validate(listed)


def is_inferred(tool: Tool) -> bool:
    return as_mapping((tool.model_extra or {}).get("_meta")).get(INFERRED) is True


def merged_tools(tools: Iterable[Tool]) -> list[Tool]:
    """Return one tool for each name, given several listings with the oldest first.

    The newest declared tool wins. If all are inferred, the result takes every call that any of them was inferred from.
    """
    merged: dict[str, Tool] = {}
    for tool in tools:
        earlier = merged.get(tool.name)
        if earlier is None or not is_inferred(tool):
            merged[tool.name] = tool
        elif is_inferred(earlier):
            schema = merged_schema(earlier.input_schema, tool.input_schema)
            merged[tool.name] = inferred_tool(tool.name, schema, tool.description or earlier.description)
    return list(merged.values())


def schema_of(value: Any, depth: int = 0) -> JSON:
    """Return a loose schema of one value. That of null is empty, since null shows nothing about the type."""
    if value is None:
        return {}
    schema: JSON = {"type": _TYPES[type(value)]}
    if depth < _MAX_DEPTH and isinstance(value, dict):
        schema["properties"] = {key: schema_of(value[key], depth + 1) for key in islice(value, _MAX_PROPERTIES)}
    elif depth < _MAX_DEPTH and isinstance(value, list) and value:
        schema["items"] = reduce(merged_schema, (schema_of(item, depth + 1) for item in value))
    return schema


def merged_schema(first: JSON, second: JSON) -> JSON:
    """Merge two inferred schemas. A property that only one of them has is optional, so it may also be null."""
    if first == second:
        return first
    types = sorted({*_types_in(first), *_types_in(second)}, key=lambda name: (name == "null", name))
    merged = first | second | {"type": types[0] if len(types) == 1 else types}
    if "items" in first and "items" in second:
        merged["items"] = merged_schema(first["items"], second["items"])
    if "properties" in first and "properties" in second:
        ours, theirs = first["properties"], second["properties"]
        keys = islice(ours | theirs, _MAX_PROPERTIES)
        merged["properties"] = {key: merged_schema(ours.get(key, {}), theirs.get(key, {})) for key in keys}
    return merged


def _types_in(schema: JSON) -> list[str]:
    types = schema.get("type", "null")
    return [types] if isinstance(types, str) else list(types)

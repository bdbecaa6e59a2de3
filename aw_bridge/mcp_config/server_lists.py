"""Converting what a real server says about itself and its tools into the form that a world stores."""

from typing import Any

from aw_bridge.util.values import JSON, as_mapping

_INFO = ("name", "title", "version", "description", "websiteUrl", "icons")


def about_server(info: JSON, capabilities: JSON, instructions: object) -> JSON:
    """Return a server's keys in a world, from what it reports when a client connects."""
    return {
        "info": {key: value for key, value in info.items() if key in _INFO},
        "capabilities": [name for name in ("logging", "completions") if capabilities.get(name) is not None],
        "instructions": instructions,
    }


def with_object_schema(tool: Any) -> Any:
    """Make a listed tool's input schema describe an object. Some servers list `{}`, or another type."""
    if not isinstance(tool, dict):
        return tool
    schema, kind = as_mapping(tool.get("inputSchema")), as_mapping(tool.get("inputSchema")).get("type", "object")
    is_object = "object" in kind if isinstance(kind, list) else kind == "object" or "properties" in schema
    return tool | {"inputSchema": {"type": "object"} | schema | {"type": "object"} if is_object else {"type": "object"}}

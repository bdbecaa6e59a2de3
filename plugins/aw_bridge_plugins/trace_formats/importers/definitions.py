"""Tool definitions in the form of any model API, converted to MCP's."""

from collections.abc import Iterator
from typing import Any

from aw_bridge.plugin import JSON
from aw_bridge_plugins.trace_formats.importers.fields import first, mapping, name_in, objects, parsed

_SCHEMA_KEYS = ("inputSchema", "input_schema", "parameters_json_schema", "parametersJsonSchema", "parameters")
_MCP_KEYS = ("title", "description", "outputSchema", "annotations", "_meta")


def tools_in(definitions: Any, server: str | None = None) -> list[JSON]:
    """Convert a list of tool definitions, which may be JSON text."""
    listed = parsed(definitions)
    return list(_tools([parsed(item) for item in listed], server)) if isinstance(listed, list) else []


def _tools(definitions: Any, server: str | None) -> Iterator[JSON]:
    for definition in objects(definitions):
        if declarations := first(definition, "function_declarations", "functionDeclarations"):
            yield from _tools(_from_gemini(declarations), server)
            continue
        fields = mapping(first(definition, "function", "toolSpec")) or definition
        if name := name_in(fields, "name"):
            tool = {"name": name} | {key: fields[key] for key in _MCP_KEYS if fields.get(key) is not None}
            if isinstance(schema := parsed(first(fields, *_SCHEMA_KEYS)), dict):
                tool["inputSchema"] = schema["json"] if schema.keys() == {"json"} else schema
            yield tool | {"server": server} if server else tool


def _from_gemini(value: Any) -> Any:
    """Convert Gemini's schemas, which have types in capitals and mark null with `nullable`, to JSON Schema."""
    if isinstance(value, list):
        return [_from_gemini(item) for item in value]
    if not isinstance(value, dict):
        return value
    schema = {key: _from_gemini(item) for key, item in value.items()}
    if isinstance(kind := schema.get("type"), str) and kind.isupper():
        schema["type"] = [kind.lower(), "null"] if schema.pop("nullable", False) else kind.lower()
    return schema

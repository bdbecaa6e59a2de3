"""Finding the problems in a world's server entry that go beyond the types of its keys."""

from collections.abc import Iterator

from aw_bridge.engine.world.server import Server
from aw_bridge.util.documents.base import Location
from aw_bridge.util.errors import suggest

_SCHEMA_KEYS = {"type", "properties", "required", "$schema", "$ref", "anyOf", "oneOf", "allOf"}


def problems_in(server: Server) -> Iterator[tuple[Location, str]]:
    """Yield each problem of a server, with its location in the server's entry."""
    for index, tool in enumerate(server.tools):
        where = ("tools", index)
        if server.tools_by_name[tool.name] is not tool:
            yield where, f"the server has two tools named {tool.name!r}."
        if tool.input_schema.get("type", "object") != "object":
            yield (*where, "inputSchema", "type"), "a tool's arguments must have the type 'object'."
        if tool.input_schema and not tool.input_schema.keys() & _SCHEMA_KEYS:
            yield (*where, "inputSchema"), "write it as {type: object, properties: {NAME: SCHEMA}}."
        for key, problem in () if tool.name in server.unchecked else tool.schema_problems().items():
            advice = f"Fix it, or list {tool.name!r} under the server's `unchecked`."
            yield (*where, key), f"not a valid JSON Schema: {problem}. {advice}"
    for key in ("null_arguments", "null_results", "changes"):
        for name in getattr(server, key).keys() - server.tools_by_name.keys():
            yield (key, name), f"there is no tool {name!r}. {suggest(name, server.tools_by_name)}"
    for index, name in enumerate(server.ignore_steering):
        if name not in server.tools_by_name:
            yield ("ignore_steering", index), f"there is no tool {name!r}. {suggest(name, server.tools_by_name)}"
    for index, read in enumerate(server.reads):
        blocks = read.result.get("content")
        if not isinstance(blocks, list) or not all(map(_is_block, blocks)):
            yield ("reads", index, "result"), 'write it as an MCP result: {"content": [{"type": "text", "text": ...}]}.'
    for index, example in enumerate(server.examples):
        if example.tool not in server.tools_by_name:
            advice = suggest(example.tool, server.tools_by_name)
            yield ("examples", index, "tool"), f"there is no tool {example.tool!r}. {advice}"


def _is_block(block: object) -> bool:
    return (
        isinstance(block, dict) and "type" in block and (block["type"] != "text" or isinstance(block.get("text"), str))
    )

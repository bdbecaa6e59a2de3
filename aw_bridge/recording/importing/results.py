"""Turning what a trace has of a call's result into an MCP result."""

from typing import Any

from aw_bridge.engine.log.blocks import is_block
from aw_bridge.engine.log.steps import text_result
from aw_bridge.util.values import JSON, as_mapping, clean, clean_text, parse_container, to_json

_RESULT_KEYS = {"content", "isError", "is_error", "structuredContent", "structured_content"}
_OTHER_KEYS = {"_meta", "meta", "resultType", "result_type"}


def result_of(value: Any) -> JSON:
    """Return the MCP result for a value. Text stays as it is, and any other value that is not MCP's becomes JSON."""
    return as_mcp(value) or text_result(clean_text(value if isinstance(value, str) else to_json(value)))


def as_mcp(value: Any) -> JSON | None:
    """Return a value as a result if it is an MCP result or content blocks, also in JSON text. Otherwise None."""
    if isinstance(value, str):
        value = parse_container(value) if '"content"' in value[:200] or '"type"' in value[:200] else None
    fields = as_mapping(value)
    if fields.keys() <= _RESULT_KEYS | _OTHER_KEYS and isinstance(fields.get("content"), list):
        blocks = fields["content"]
    elif "annotations" in fields and "type" in fields:  # the OpenAI Agents SDK sends a single block bare
        blocks, fields = [fields], {}
    elif isinstance(value, list) and value:
        blocks = value
    else:
        return None
    blocks = [{key: item for key, item in as_mapping(block).items() if item is not None} for block in blocks]
    if not all(map(is_block, blocks)):
        return None
    result: JSON = {"content": blocks}
    if (structured := fields.get("structuredContent", fields.get("structured_content"))) is not None:
        result["structuredContent"] = structured
    try:
        return as_mapping(clean(result)) | {"isError": bool(fields.get("isError") or fields.get("is_error"))}
    except ValueError:
        return None

"""Turning a real server's reply into a step."""

from typing import Any

from aw_bridge.engine.log.step_draft import StepDraft
from aw_bridge.engine.log.steps import GET_PROMPT, READ_RESOURCE, error_result
from aw_bridge.util.values import JSON, as_mapping, members


def of_error(error: JSON) -> StepDraft:
    """Make a step from a JSON-RPC error."""
    code = error.get("code")
    result = error_result(str(error.get("message", "")))
    return StepDraft("real", result, error_code=code if isinstance(code, int) else 0)


def of_result(tool: str, result: JSON) -> StepDraft:
    """Make a step from the result of a tool call, a resource read or a prompt request."""
    blocks: list[Any]
    if tool == READ_RESOURCE and "contents" in result:
        parts = [as_mapping(part) for _, part in members(result["contents"])]
        blocks = [
            {"type": "text", "text": p["text"]} if "text" in p else {"type": "resource", "resource": p} for p in parts
        ]
    elif tool == GET_PROMPT and "messages" in result:
        blocks = [as_mapping(message).get("content") for _, message in members(result["messages"])]
    else:
        blocks = [block for _, block in members(result.get("content"))]
    kept: JSON = {"content": list(filter(_is_block, blocks))}
    if result.get("structuredContent") is not None:
        kept["structuredContent"] = result["structuredContent"]
    return StepDraft("real", kept | {"isError": bool(result.get("isError"))})


def _is_block(block: Any) -> bool:
    kind = as_mapping(block).get("type")
    return isinstance(kind, str) and (kind != "text" or isinstance(block.get("text"), str))

"""Turning what the model predicted into an MCP result that every client accepts."""

import json
import re
from collections.abc import Sequence
from typing import Any

from aw_bridge.engine.comparing import shown
from aw_bridge.engine.failures import is_marked, may_be_a_failure, shows_text
from aw_bridge.engine.listed import Tool
from aw_bridge.engine.manner import FAILED, Manner
from aw_bridge.engine.schemas import moved
from aw_bridge.engine.steps import Call, error_result, result_text, text_result
from aw_bridge.engine.values import JSON, as_mapping, parse_container, to_json
from aw_bridge.engine.world import Example

_NOT_JSON = object()
_FENCED = re.compile(r"\A\s*```(?:json)?[ \t]*\r?\n(.*)\n\s*```\s*\Z", re.DOTALL | re.IGNORECASE)
_FAILURE_SCHEMA = {
    "type": "object",
    "properties": {"isError": {"const": True}, "message": {"type": "string"}},
    "required": ["isError", "message"],
    "additionalProperties": False,
}


class UnusableReplyError(Exception):
    """The model's reply can't be an answer to this call. The model is told the message and asked again."""


class UnclearOutcomeError(UnusableReplyError):
    """The reply may or may not mean that the call failed."""

    def __init__(self, text: str) -> None:
        super().__init__(
            f'it is unclear whether the call failed. Start a failure with "{FAILED}", and write a success that looks '
            'like one as {"content": [{"type": "text", "text": "..."}], "isError": false}'
        )
        self.text = text


def read(
    call: Call, observation: str, examples: Sequence[Example] = (), failed: bool | None = None
) -> tuple[JSON, bool]:
    """The result, and whether the call failed, which not every server flags. `failed` is that, where it is known."""
    tool, manner = call.tool, Manner(examples, call.tool.name)
    text, value, flag = _unwrapped(tool, observation)
    if flag is not None:
        return (error_result(text) if flag else _success(tool, text, value)), flag
    message = value[key] if (key := _wrapper(tool)) and isinstance(as_mapping(value).get(key), str) else text
    recorded = manner.example_with(message)
    if failed is None:
        failed = _has_failed(call, message, value, recorded, manner)
    is_own_output = any(_is_valid_output(tool, value, key) for key in ("success", "ok", "error", "isError"))
    is_flagged = recorded.error if recorded else not (is_own_output or manner.has_unflagged_errors)
    if failed and is_flagged:
        is_ours = as_mapping(value).keys() == {"isError", "message"}
        return error_result(manner.error(str(value["message"]) if is_ours else message.strip())), True
    return (manner.is_known and _like_examples(tool, manner, text)) or _success(tool, text, value), failed


def _has_failed(call: Call, text: str, value: Any, recorded: Example | None, manner: Manner) -> bool:
    """By a recording of the same text, or by the model's mark. Raises UnclearOutcomeError if neither settles it."""
    reads = call.tool.seems_to_read
    if recorded and (recorded.error or reads or shows_text(call) or manner.flags_errors):
        return recorded.error
    text = to_json(value) if isinstance(value, dict) and _FENCED.match(text) else text
    if is_marked(text, call):
        is_output = any(_is_valid_output(call.tool, value, key) for key in as_mapping(value))
        if reads and is_output:
            return False  # such as a log, or the answer of a health check
        may_be_a_log = reads and (manner.succeeds_like_a_failure or (value is _NOT_JSON and _has_lines(text)))
        if not (may_be_a_log or is_output or shows_text(call)):
            return True
    elif not may_be_a_failure(text, call):
        return False
    raise UnclearOutcomeError(text)


def _has_lines(text: str) -> bool:
    return "\n" in text.strip() and not text.lstrip().lower().startswith("status:")


def _unwrapped(tool: Tool, observation: str) -> tuple[str, Any, bool | None]:
    """The text and the value in a reply that may be an MCP result or a text block, and its `isError` if it has one."""
    value = _parse(observation)
    blocks = value if isinstance(value, list) else [value]
    are_blocks = blocks and all(as_mapping(block).keys() == {"type", "text"} for block in blocks)
    if are_blocks and not _is_valid_output(tool, value, "text") and _is_mcp_result(tool, {"content": blocks}):
        value = {"content": blocks}
    if not _is_mcp_result(tool, value):
        return observation, value, None
    text, flag = "\n".join(block["text"] for block in value.get("content", [])), value.get("isError")
    if (structured := value.get("structuredContent")) is not None and not flag:
        return text or json.dumps(structured, ensure_ascii=False), structured, False
    return text, _parse(text), None if flag is None else bool(flag)


def _like_examples(tool: Tool, manner: Manner, observation: str) -> JSON | None:
    """A real server's text need not be its structured content, as when the text is a list and that wraps it."""
    text = manner.text(observation)
    if tool.output_schema is None:
        return text_result(text)
    for structured in (*manner.structured(text), *plain_structures(tool, text)):
        if tool.output_validator.problem(structured) is None:
            return text_result(text) | {"structuredContent": structured}
    return None


def plain_structures(tool: Tool, text: str) -> list[Any]:
    """The structured contents that commonly go with a text."""
    value, only = _parse(text), list(_declared(tool)) if len(_declared(tool)) == 1 else []
    wrapped = [{key: item} for key in only for item in (value, text) if item is not _NOT_JSON]
    return [*([value] if isinstance(value, dict | list) else []), *wrapped]


def marked(text: str, is_error: bool) -> str:
    """A result's text as the world model would write it, so that its outcome is plain."""
    if is_error:
        return text if is_marked(text) else FAILED + text
    return to_json(text_result(text)) if is_marked(text) and parse_container(text) is None else text


def as_observation(result: JSON) -> str:
    return marked(shown(result), bool(result.get("isError")))


def with_structure(tool: Tool, result: JSON) -> JSON:
    """A success with the structured content that the tool's outputSchema promises."""
    if tool.output_schema is None or result.get("isError") or "structuredContent" in result:
        return result
    text, key = result_text(result), _wrapper(tool)
    if key and tool.output_validator.problem({key: text}) is None:
        return result | {"structuredContent": {key: text}}
    return _success(tool, text, _parse(text))


def reply_schema(tool: Tool) -> JSON | None:
    """The output schema, or a failure: a constraint must not force a call that should fail to succeed."""
    if tool.output_schema is None:
        return None
    output = {key: value for key, value in tool.output_schema.items() if key not in ("$schema", "$id")}
    return {
        "anyOf": [{"$ref": "#/$defs/output"}, _FAILURE_SCHEMA],
        "$defs": {"output": moved(output, "#/$defs/output")},
    }


def _parse(text: str) -> Any:
    fenced = _FENCED.match(text)
    try:
        return json.loads(fenced[1] if fenced else text, strict=False)
    except (ValueError, RecursionError):
        return _NOT_JSON


def _declared(tool: Tool) -> JSON:
    properties: JSON = (tool.output_schema or {}).get("properties") or {}
    return properties


def _wrapper(tool: Tool) -> str | None:
    """The one key under which SDKs put a return value that is not an object."""
    return next((key for key in ("result", "content") if _declared(tool).keys() == {key}), None)


def _is_valid_output(tool: Tool, value: Any, key: str) -> bool:
    """Whether `key` is part of the tool's own output, and so means nothing special."""
    mentioned = value is not _NOT_JSON and f'"{key}":' in json.dumps(tool.output_schema)
    return mentioned and tool.output_validator.problem(value) is None


def _is_mcp_result(tool: Tool, value: Any) -> bool:
    if not isinstance(value, dict) or not value.keys() <= {"content", "structuredContent", "isError"}:
        return False
    blocks = value.get("content", [] if "structuredContent" in value else None)
    return (
        isinstance(blocks, list)
        and all(isinstance(b, dict) and b.get("type") == "text" and isinstance(b.get("text"), str) for b in blocks)
        and (bool(blocks) or len(value) > 1 or "structuredContent" in value)
        and not _is_valid_output(tool, value, "content")
    )


def _success(tool: Tool, text: str, value: Any) -> JSON:
    if tool.output_schema is None:
        return text_result(text)
    key = _wrapper(tool)
    if key is None:
        candidates = [] if value is _NOT_JSON or value is None else [value]  # MCP can't tell null from absent
    elif isinstance(value, dict) and value.keys() == {key}:
        candidates = [value]
    else:
        candidates = [{key: text}] if value is _NOT_JSON or isinstance(value, str) else [{key: value}, {key: text}]
    for structured in candidates:
        if tool.output_validator.problem(structured) is None:
            inner = structured[key] if key else structured
            return text_result(inner if isinstance(inner, str) else to_json(inner)) | {"structuredContent": structured}
    problem = (
        "it is not a JSON value"
        if value is _NOT_JSON or not candidates
        else tool.output_validator.problem(candidates[0])
    )
    raise UnusableReplyError(
        f"the result does not match the tool's outputSchema ({problem}). "
        "If the call fails instead, give an object with isError set to true and the server's message as message"
    )

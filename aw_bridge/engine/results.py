"""Turning what the model predicted into an MCP result that every client accepts."""

import json
import re
from collections.abc import Sequence
from typing import Any

from aw_bridge.engine.comparing import shown
from aw_bridge.engine.listed import Tool
from aw_bridge.engine.manner import FAILED, Manner
from aw_bridge.engine.schemas import moved
from aw_bridge.engine.steps import Call, error_result, result_text, text_result
from aw_bridge.engine.values import JSON, to_json
from aw_bridge.engine.world import Example

_NOT_JSON = object()
_FENCED = re.compile(r"\A\s*```(?:json)?[ \t]*\r?\n(.*)\n\s*```\s*\Z", re.DOTALL | re.IGNORECASE)
# The ways in which real servers start an error, but not "Error rate: 2%" or "Error handling guide".
_ERROR = re.compile(
    r"""\s*(?: (?:\w*Error|ERROR|error|fatal) (?:[ ]\(?-?\d+\)?)? (?::|[ ]-[ ])
            | MCP[ ]error[ ]-?\d+:
            | Error[ ](?:while[ ])?\w+ing\b[^\n]*:
            | E(?:NOENT|ACCES|PERM|EXIST|ISDIR|NOTDIR|NOTEMPTY|NOSPC):
            | (?:Access|Permission)[ ]denied\b )""",
    re.VERBOSE,
)
_FAILURE = re.compile(r'\s*\{[^{]*"(?:error":\s*["{]|(?:success|ok)":\s*false)')
_ABOUT_AN_ERROR = {"error", "message", "code", "status", "detail", "details", "reason", "success", "ok"}
_FAILURE_SCHEMA = {
    "type": "object",
    "properties": {"isError": {"const": True}, "message": {"type": "string"}},
    "required": ["isError", "message"],
    "additionalProperties": False,
}


class UnusableReplyError(Exception):
    """The model's reply can't be an answer to this call. The model is told the message and asked again."""


def read(call: Call, observation: str, examples: Sequence[Example] = ()) -> JSON:
    tool, value, manner = call.tool, _parse(observation), Manner(examples, call.tool.name)
    if _is_mcp_result(tool, value):
        return _from_mcp_result(tool, value)
    if _ERROR.match(observation) and not manner.succeeds_with(_ERROR):
        return error_result(manner.error(observation.strip()))
    if _reports_failure(call, value) and not manner.succeeds_with(_FAILURE):
        message = value["message"] if value.keys() == {"isError", "message"} else observation.strip()
        return error_result(manner.error(message))
    if manner.is_known and (result := _like_examples(tool, manner, observation)):
        return result
    return _success(tool, observation, value)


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
    """A result's text as the world model would write it."""
    return FAILED + text if is_error and not _ERROR.match(text) else text


def as_observation(result: JSON) -> str:
    text = shown(result)
    if not result.get("isError") and _ERROR.match(text):
        return to_json(text_result(text))
    return marked(text, bool(result.get("isError")))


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
    mentioned = f'"{key}":' in json.dumps(tool.output_schema)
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


def _from_mcp_result(tool: Tool, value: JSON) -> JSON:
    text = "\n".join(block["text"] for block in value.get("content", []))
    if value.get("isError"):
        return error_result(text)
    if (structured := value.get("structuredContent")) is not None:
        return _success(tool, text or json.dumps(structured, ensure_ascii=False), structured)
    return _success(tool, text, _parse(text))


def _reports_failure(call: Call, value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    if value.get("isError") is True:
        return not _is_valid_output(call.tool, value, "isError")
    # A record that merely has an `error` field, such as a failed job's, is a successful read of that record.
    if any(key not in _ABOUT_AN_ERROR and item not in call.arguments.values() for key, item in value.items()):
        return False
    signs = [key for key in ("success", "ok") if value.get(key) is False] + (["error"] if value.get("error") else [])
    return bool(signs) and not any(_is_valid_output(call.tool, value, key) for key in signs)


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

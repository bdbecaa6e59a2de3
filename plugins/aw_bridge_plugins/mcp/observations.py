"""Turning what the model predicted into an MCP result that every client accepts."""

import json
import re
from typing import Any

from aw_bridge.plugin import JSON, Tool, UnusableReplyError, error_result, text_result

_NOT_JSON = object()
_FENCED = re.compile(r"\A\s*```(?:json)?[ \t]*\r?\n(.*)\n\s*```\s*\Z", re.DOTALL | re.IGNORECASE)
# "Error: ...", "ValueError: ...", "Error executing tool x: ...", "MCP error -32603: ...", but not "Error rate: 2%".
_ERROR = re.compile(
    r"\s*(?:(?:\w*Error|ERROR|error|fatal)(?: \(?-?\d+\)?)?:|MCP error -?\d+:|Error (?:executing|calling|processing) )"
)
_FAILURE_SCHEMA = {
    "type": "object",
    "properties": {"isError": {"const": True}, "message": {"type": "string"}},
    "required": ["isError", "message"],
    "additionalProperties": False,
}


def read(tool: Tool, observation: str) -> JSON:
    value = _parse(observation)
    if _is_mcp_result(tool, value):
        return _from_mcp_result(tool, value)
    if _ERROR.match(observation):
        return error_result(observation.strip())
    if _reports_failure(tool, value):
        return error_result(value["message"] if value.keys() == {"isError", "message"} else observation.strip())
    return _success(tool, observation, value)


def reply_schema(tool: Tool) -> JSON | None:
    """The output schema, or a failure: a constraint must not force a call that should fail to succeed."""
    if tool.output_schema is None:
        return None
    output = {key: value for key, value in tool.output_schema.items() if key not in ("$schema", "$id")}
    return {"anyOf": [{"$ref": "#/$defs/output"}, _FAILURE_SCHEMA], "$defs": {"output": _moved(output)}}


def _moved(schema: Any) -> Any:
    """`schema` with its references pointing to where it stands in the reply schema."""
    if isinstance(schema, list):
        return [_moved(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    moved = {key: _moved(value) for key, value in schema.items()}
    if isinstance(target := schema.get("$ref"), str) and (target == "#" or target.startswith("#/")):
        moved["$ref"] = f"#/$defs/output{target[1:]}"
    return moved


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


def _reports_failure(tool: Tool, value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    if value.get("isError") is True:
        return not _is_valid_output(tool, value, "isError")
    # A record that merely has an `error` field, such as a failed job's, is a successful read of that record.
    only_about_the_error = value.keys() <= {"error", "message", "code", "status", "detail", "details", "success", "ok"}
    return bool(value.get("error")) and only_about_the_error and not _is_valid_output(tool, value, "error")


def _success(tool: Tool, text: str, value: Any) -> JSON:
    if tool.output_schema is None:
        return text_result(text)
    key = _wrapper(tool)
    # Each candidate is structured content and the text that goes with it.
    candidates: list[tuple[Any, Any]] = []
    if value is not _NOT_JSON:
        is_wrapped = isinstance(value, dict) and key in value
        if is_wrapped or key is None:
            candidates.append((value, value[key] if is_wrapped else value))
        if key:
            candidates.append(({key: value}, value))
    if key and not (candidates and candidates[0][0] is value and len(value) == 1):
        candidates.append(({key: text}, text))
    for structured, shown in candidates:
        if tool.output_validator.problem(structured) is None:
            shown = shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False)
            return text_result(shown) | {"structuredContent": structured}
    problem = "it is not JSON" if value is _NOT_JSON else tool.output_validator.problem(candidates[0][0])
    raise UnusableReplyError(
        f"the result does not match the tool's outputSchema ({problem}). "
        "If the call fails instead, give an object with isError set to true and the server's message as message"
    )

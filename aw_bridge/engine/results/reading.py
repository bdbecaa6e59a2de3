"""Turning what the model predicted into an MCP result that every client accepts."""

import json
import re
from collections.abc import Sequence
from typing import Any

from aw_bridge.engine.log.blocks import block_data, broken_block, is_block, items_in, text_blocks
from aw_bridge.engine.log.steps import error_result, result_text, text_result
from aw_bridge.engine.results.comparing import shown
from aw_bridge.engine.results.failures import is_marked, may_be_a_failure, shows_text
from aw_bridge.engine.results.result_format import FAILED, ResultFormat, restated
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.engine.world.world import Example
from aw_bridge.util.nullable import with_null_types
from aw_bridge.util.schemas import moved
from aw_bridge.util.values import JSON, as_mapping, parse_container, to_json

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
    tool, result_format = call.tool, ResultFormat(examples, call.tool.name)
    if (whole := _as_mcp_result(tool, value := _parse(observation))) is None:
        if result_format.sends_blocks and (at := broken_block(value)) is not None:
            raise UnusableReplyError(f"block {at + 1} is not a valid MCP block. Give it the fields of the examples")
        result, failed = _from_text(call, observation, result_format, failed)
        return without_null_text(tool, result), failed
    text, flag, structured = shown(whole | {"isError": False}), whole.get("isError"), whole.get("structuredContent")
    if flag:
        result, failed = error_result(result_text(whole)), True
    elif structured is not None:
        result, failed = _success(tool, text, structured), False
        result.setdefault("structuredContent", structured)
    elif flag is None:
        result, failed = _from_text(call, text, result_format, failed)
    else:
        result, failed = _like_examples(tool, result_format, text) or _success(tool, text, _parse(text)), False
    # Unless the examples show otherwise, the text of a tool with an outputSchema is its structured content as JSON.
    is_restated = structured is None or (tool.output_schema is not None and not result_format.sends_structured)
    is_plain = is_restated and [block["type"] for block in whole["content"]] == ["text"]
    return (result | {"content": whole["content"]} if whole["content"] and not is_plain else result), failed


def _from_text(call: Call, text: str, result_format: ResultFormat, failed: bool | None) -> tuple[JSON, bool]:
    tool, value = call.tool, _parse(text)
    message = value[key] if (key := _wrapper(tool)) and isinstance(as_mapping(value).get(key), str) else text
    recorded = result_format.example_with(message)
    if failed is None:
        failed = _has_failed(call, message, value, recorded, result_format)
    is_own_output = any(_is_valid_output(tool, value, key) for key in ("success", "ok", "error", "isError"))
    is_flagged = recorded.error if recorded else not (is_own_output or result_format.has_unflagged_errors)
    if failed and is_flagged:
        is_ours = as_mapping(value).keys() == {"isError", "message"}
        return error_result(result_format.error(str(value["message"]) if is_ours else message.strip())), True
    return _like_examples(tool, result_format, text, failed=failed) or _success(tool, text, value), failed


def _has_failed(call: Call, text: str, value: Any, recorded: Example | None, result_format: ResultFormat) -> bool:
    """By a recording of the same text, or by the model's mark. Raises UnclearOutcomeError if neither settles it."""
    reads = call.tool.seems_to_read
    if recorded and (recorded.error or reads or shows_text(call) or result_format.flags_errors):
        return recorded.error
    text = to_json(value) if isinstance(value, dict) and _FENCED.match(text) else text
    if is_marked(text, call):
        is_output = any(_is_valid_output(call.tool, value, key) for key in as_mapping(value))
        if reads and is_output:
            return False  # such as a log, or the answer of a health check
        may_be_a_log = reads and (result_format.succeeds_like_a_failure or (value is _NOT_JSON and _has_lines(text)))
        if not (may_be_a_log or is_output or shows_text(call)):
            return True
    elif not may_be_a_failure(text, call):
        return False
    raise UnclearOutcomeError(text)


def _has_lines(text: str) -> bool:
    return "\n" in text.strip() and not text.lstrip().lower().startswith("status:")


def _as_mcp_result(tool: Tool, value: Any) -> JSON | None:
    """The result that a reply spells out, whole or as its blocks. A model can't make up an image or a sound."""
    blocks = value if isinstance(value, list) else [value]
    if blocks and all(map(is_block, blocks)) and not _is_valid_output(tool, value, "type"):
        value = {"content": blocks}
    if not is_mcp_result(tool, value) or any(block_data(block) is not None for block in value.get("content", ())):
        return None
    return {"content": [], **value}


def _like_examples(tool: Tool, result_format: ResultFormat, observation: str, *, failed: bool = False) -> JSON | None:
    """A real server's text need not be its structured content, as when the text is a list and that wraps it."""
    if not result_format.is_known:
        return None
    items = _items(tool, observation) if result_format.splits_lists and not failed else None
    text = result_format.text(observation) if items is None else to_json(items)
    result = text_result(text) if items is None else {"content": result_format.split(items), "isError": False}
    if tool.output_schema is None and (failed or not result_format.sends_structured):
        return result
    plain = [each for each in plain_structures(tool, text) if tool.output_schema or result_format.has_fields_of(each)]
    for structured in (*result_format.structured(text), *plain):
        if tool.output_validator.problem(structured) is None:
            return result | {"structuredContent": structured}
    if tool.output_schema is None:
        raise UnusableReplyError("this tool also returns structuredContent. Write the result as its examples have it")
    return None


def _items(tool: Tool, text: str) -> list[Any] | None:
    """The items of a list that a model wrote as a JSON array, in its wrapper, or one after another."""
    value = _parse(text)
    if (key := _wrapper(tool)) and as_mapping(value).keys() == {key}:
        value = value[key]
    if value is _NOT_JSON:
        value = parse_container("[" + re.sub(r"(?m)\}\s*^\{", "},{", text) + "]")
    return value if isinstance(value, list) else [value] if isinstance(value, dict) else None


def without_null_text(tool: Tool, result: JSON) -> JSON:
    """For a function that returns None, the Python SDK sends no block."""
    is_null = _wrapper(tool) == "result" and result.get("structuredContent") == {"result": None}
    return result | {"content": []} if is_null else result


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
    """A result as the world model would write it."""
    blocks, text, structured = result["content"], shown(result), result.get("structuredContent")
    if result.get("isError") or any(block_data(block) is not None for block in blocks):
        return marked(text, bool(result.get("isError")))
    if blocks and structured is not None and restated(structured, text, text) is None:
        return to_json({"content": blocks, "structuredContent": structured})
    return to_json(blocks) if has_distinct_blocks(result) else marked(text, is_error=False)


def has_distinct_blocks(result: JSON) -> bool:
    """Whether one text can't stand for its blocks."""
    return [block["type"] for block in result["content"]] not in ([], ["text"]) and items_in(result) is None


def example_observation(example: Example) -> str:
    """An example's result as the world model would write it."""
    if example.error or example.structured is None:
        return marked(example.text, example.error)
    blocks = example.observation if isinstance(example.observation, list) else []
    blocks = blocks if blocks and all(map(is_block, blocks)) else text_blocks([example.text])
    return as_observation({"content": blocks, "structuredContent": example.structured})


def with_structure(tool: Tool, result: JSON) -> JSON:
    """A success with the structured content that the tool's outputSchema promises."""
    if tool.output_schema is None or result.get("isError") or "structuredContent" in result:
        return result
    text, key = result_text(result), _wrapper(tool)
    if key and tool.output_validator.problem({key: text}) is None:
        return result | {"structuredContent": {key: text}}
    return _success(tool, text, _parse(text))


def reply_schema(tool: Tool, examples: Sequence[Example] = ()) -> JSON | None:
    """The output schema, or a failure: a constraint must not force a call that should fail to succeed."""
    if tool.output_schema is None:
        return {"type": "object"} if ResultFormat(examples, tool.name).sends_structured else None
    output = {key: value for key, value in tool.output_schema.items() if key not in ("$schema", "$id")}
    return {
        "anyOf": [{"$ref": "#/$defs/output"}, _FAILURE_SCHEMA],
        "$defs": {"output": moved(with_null_types(output), "#/$defs/output")},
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


def is_mcp_result(tool: Tool, value: Any) -> bool:
    """Whether a value spells out a whole result, and is not the tool's own data."""
    if not isinstance(value, dict) or not value.keys() <= {"content", "structuredContent", "isError"}:
        return False
    blocks = value.get("content", [] if "structuredContent" in value else None)
    return (
        isinstance(blocks, list)
        and all(map(is_block, blocks))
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
    for structured in [*candidates, *([{key: None}] if key and not text.strip() else [])]:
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

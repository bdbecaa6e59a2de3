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
from aw_bridge.engine.world.server import Example
from aw_bridge.util.nullable import with_null_types
from aw_bridge.util.schemas import rebase_refs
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
    """Turn the model's observation into an MCP result, and return it with whether the call failed.

    Not every server flags a failure in the result itself. Pass `failed` if the outcome is already known.
    """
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
        result, failed = _success_result(tool, text, structured), False
        result.setdefault("structuredContent", structured)
    elif flag is None:
        result, failed = _from_text(call, text, result_format, failed)
    else:
        result = _as_in_examples(tool, result_format, text) or _success_result(tool, text, _parse(text))
        failed = False
    # Unless the examples show otherwise, the text of a tool with an outputSchema is its structured content as JSON.
    is_restated = structured is None or (tool.output_schema is not None and not result_format.sends_structured)
    is_plain = is_restated and [block["type"] for block in whole["content"]] == ["text"]
    return (result | {"content": whole["content"]} if whole["content"] and not is_plain else result), failed


def _from_text(call: Call, text: str, result_format: ResultFormat, failed: bool | None) -> tuple[JSON, bool]:
    tool, value = call.tool, _parse(text)
    message = value[key] if (key := _wrapper_key(tool)) and isinstance(as_mapping(value).get(key), str) else text
    recorded = result_format.example_with(message)
    if failed is None:
        failed = _has_failed(call, message, value, recorded, result_format)
    is_own_output = any(_is_valid_output(tool, value, key) for key in ("success", "ok", "error", "isError"))
    is_flagged = recorded.error if recorded else not (is_own_output or result_format.has_unflagged_errors)
    if failed and is_flagged:
        is_failure_object = as_mapping(value).keys() == {"isError", "message"}
        return error_result(result_format.error(str(value["message"]) if is_failure_object else message.strip())), True
    return _as_in_examples(tool, result_format, text, failed=failed) or _success_result(tool, text, value), failed


def _has_failed(call: Call, text: str, value: Any, recorded: Example | None, result_format: ResultFormat) -> bool:
    """Decide whether the call failed, from a recording of the same text or from the model's failure mark.

    Raises UnclearOutcomeError if neither settles it.
    """
    reads = call.tool.seems_to_read
    if recorded and (recorded.error or reads or shows_text(call) or result_format.flags_errors):
        return recorded.error
    text = to_json(value) if isinstance(value, dict) and _FENCED.match(text) else text
    if is_marked(text, call):
        is_output = any(_is_valid_output(call.tool, value, key) for key in as_mapping(value))
        if reads and is_output:
            return False  # such as a log, or the answer of a health check
        may_be_a_log = reads and (result_format.succeeds_like_a_failure or (value is _NOT_JSON and _is_multiline(text)))
        if not (may_be_a_log or is_output or shows_text(call)):
            return True
    elif not may_be_a_failure(text, call):
        return False
    raise UnclearOutcomeError(text)


def _is_multiline(text: str) -> bool:
    return "\n" in text.strip() and not text.lstrip().lower().startswith("status:")


def _as_mcp_result(tool: Tool, value: Any) -> JSON | None:
    """Return the result that a reply spells out, whole or as its blocks, or None.

    A reply with binary data doesn't count, since a model can't make up an image or audio.
    """
    blocks = value if isinstance(value, list) else [value]
    if blocks and all(map(is_block, blocks)) and not _is_valid_output(tool, value, "type"):
        value = {"content": blocks}
    if not is_mcp_result(tool, value) or any(block_data(block) is not None for block in value.get("content", ())):
        return None
    return {"content": [], **value}


def _as_in_examples(tool: Tool, result_format: ResultFormat, observation: str, *, failed: bool = False) -> JSON | None:
    """Build a result in the format of the tool's examples, or return None if they don't determine one.

    A real server's text may differ from its structured content, as when the text is a list and the structured content
    wraps it.
    """
    if not result_format.is_known:
        return None
    items = _parse_items(tool, observation) if result_format.splits_lists and not failed else None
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


def _parse_items(tool: Tool, text: str) -> list[Any] | None:
    """Parse a list that a model wrote as a JSON array, as a wrapped array, or as one object after another."""
    value = _parse(text)
    if (key := _wrapper_key(tool)) and as_mapping(value).keys() == {key}:
        value = value[key]
    if value is _NOT_JSON:
        value = parse_container("[" + re.sub(r"(?m)\}\s*^\{", "},{", text) + "]")
    return value if isinstance(value, list) else [value] if isinstance(value, dict) else None


def without_null_text(tool: Tool, result: JSON) -> JSON:
    """Drop the content blocks of a null result, as the Python SDK does for a function that returns None."""
    is_null = _wrapper_key(tool) == "result" and result.get("structuredContent") == {"result": None}
    return result | {"content": []} if is_null else result


def plain_structures(tool: Tool, text: str) -> list[Any]:
    """Return the forms of structured content that commonly go with a text."""
    value, sole_key = _parse(text), list(_output_properties(tool)) if len(_output_properties(tool)) == 1 else []
    wrapped = [{key: item} for key in sole_key for item in (value, text) if item is not _NOT_JSON]
    return [*([value] if isinstance(value, dict | list) else []), *wrapped]


def with_error_mark(text: str, is_error: bool) -> str:
    """Write a result's text as the world model would, so that it is clear whether the call failed."""
    if is_error:
        return text if is_marked(text) else FAILED + text
    return to_json(text_result(text)) if is_marked(text) and parse_container(text) is None else text


def as_observation(result: JSON) -> str:
    """Write a result as the world model would."""
    blocks, text, structured = result["content"], shown(result), result.get("structuredContent")
    if result.get("isError") or any(block_data(block) is not None for block in blocks):
        return with_error_mark(text, bool(result.get("isError")))
    if blocks and structured is not None and restated(structured, text, text) is None:
        return to_json({"content": blocks, "structuredContent": structured})
    return to_json(blocks) if has_distinct_blocks(result) else with_error_mark(text, is_error=False)


def has_distinct_blocks(result: JSON) -> bool:
    """Whether a result has blocks that a single text can't represent."""
    return [block["type"] for block in result["content"]] not in ([], ["text"]) and items_in(result) is None


def example_observation(example: Example) -> str:
    """Write an example's result as the world model would."""
    if example.error or example.structured is None:
        return with_error_mark(example.text, example.error)
    blocks = example.observation if isinstance(example.observation, list) else []
    blocks = blocks if blocks and all(map(is_block, blocks)) else text_blocks([example.text])
    return as_observation({"content": blocks, "structuredContent": example.structured})


def with_structure(tool: Tool, result: JSON) -> JSON:
    """Add the structured content that the tool's outputSchema promises to a successful result that lacks it."""
    if tool.output_schema is None or result.get("isError") or "structuredContent" in result:
        return result
    text, key = result_text(result), _wrapper_key(tool)
    if key and tool.output_validator.problem({key: text}) is None:
        return result | {"structuredContent": {key: text}}
    return _success_result(tool, text, _parse(text))


def reply_schema(tool: Tool, examples: Sequence[Example] = ()) -> JSON | None:
    """Return the JSON Schema that constrains the model's reply, or None.

    Next to a tool's outputSchema it allows a failure, since the constraint must not force a call that should fail to
    succeed.
    """
    if tool.output_schema is None:
        return {"type": "object"} if ResultFormat(examples, tool.name).sends_structured else None
    output = {key: value for key, value in tool.output_schema.items() if key not in ("$schema", "$id")}
    return {
        "anyOf": [{"$ref": "#/$defs/output"}, _FAILURE_SCHEMA],
        "$defs": {"output": rebase_refs(with_null_types(output), "#/$defs/output")},
    }


def _parse(text: str) -> Any:
    fenced = _FENCED.match(text)
    try:
        return json.loads(fenced[1] if fenced else text, strict=False)
    except (ValueError, RecursionError):
        return _NOT_JSON


def _output_properties(tool: Tool) -> JSON:
    properties: JSON = (tool.output_schema or {}).get("properties") or {}
    return properties


def _wrapper_key(tool: Tool) -> str | None:
    """Return the key under which an SDK wraps this tool's non-object return value, or None."""
    return next((key for key in ("result", "content") if _output_properties(tool).keys() == {key}), None)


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


def _success_result(tool: Tool, text: str, value: Any) -> JSON:
    """Build a successful result that fits the tool's outputSchema. Raises UnusableReplyError if none does."""
    if tool.output_schema is None:
        return text_result(text)
    key = _wrapper_key(tool)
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
    is_json = value is not _NOT_JSON and bool(candidates)
    problem = tool.output_validator.problem(candidates[0]) if is_json else "it is not a JSON value"
    raise UnusableReplyError(
        f"the result does not match the tool's outputSchema ({problem}). "
        "If the call fails instead, give an object with isError set to true and the server's message as message"
    )

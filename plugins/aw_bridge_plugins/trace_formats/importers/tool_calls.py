"""Tool calls and their results, as the messages of any model API hold them."""

import re
from typing import Any

from aw_bridge.plugin import JSON, TraceCall, TraceResult, is_block
from aw_bridge_plugins.trace_formats.importers.fields import first, mapping, name_in, normalised, parsed

_NAMES = ("name", "toolName", "tool_name")
_CALL_IDS = ("call_id", "tool_call_id", "toolCallId", "tool_use_id", "toolUseId")
_ARGUMENTS = ("arguments", "args", "input", "parameters", "action", "operation")
_OUTPUTS = ("content", "output", "response", "result", "parts", "value", "text")
_TEXT_BLOCK_KEYS = {
    *"type text content id index annotations citations cache_control logprobs extras _meta meta".split()
}
_DATA_URL = re.compile(r"data:([\w.+/-]+);base64,(.*)", re.DOTALL)


def read_call(call: JSON, time: float | None) -> TraceCall:
    """Return the call in an entry of `tool_calls`, or in a block such as `tool_use`."""
    function = mapping(first(call, "function", "custom")) or call
    if not (name := name_in(function, *_NAMES)):
        raise ValueError("a tool call has no name")
    arguments = first(function, *_ARGUMENTS)
    if call.get("type") in ("custom", "custom_tool_call") and isinstance(arguments, str):  # a tool that takes free text
        arguments = {"input": arguments}
    elif "type" in call and function.keys().isdisjoint(_ARGUMENTS):  # OpenTelemetry did not record them
        arguments = None
    else:
        arguments = {} if arguments in (None, "") else parsed(arguments)
    call_id = name_in(call, *_CALL_IDS, "id") or ""
    return TraceCall(name, arguments, call_id, name_in(call, "server_label", "server_name"), time)


def read_result(message: JSON) -> TraceResult:
    """Return the result in a tool's message, or in a block such as `tool_result`."""
    output = first(message, *_OUTPUTS)
    is_error = message.get("is_error") is True or message.get("isError") is True or message.get("status") == "error"
    if error := message.get("error"):
        output, is_error = error if output in (None, "") else output, True
    if "toolCallId" in message and mapping(output).keys() == {"type", "value"}:  # Vercel's AI SDK
        output, is_error = output["value"], is_error or str(output["type"]).startswith("error")
    is_recorded = output is not None or not message.keys().isdisjoint(_OUTPUTS) or message.get("type") == "tool_result"
    value = content_of(output) if is_recorded else None
    structured = mapping(message.get("artifact")).get("structured_content")
    if structured is not None and isinstance(value, str | dict):
        blocks = {"content": [{"type": "text", "text": value}]} if isinstance(value, str) else value
        value = blocks | {"structuredContent": structured}
    call_id, name = name_in(message, *_CALL_IDS) or "", name_in(message, *_NAMES) or ""
    return TraceResult(value, call_id, name, "" if is_error else None)


def gemini_output(response: Any) -> Any:
    """Return what a tool returned. ADK puts anything that is not an object under `result`."""
    fields = mapping(parsed(response))
    return fields["result"] if fields.keys() == {"result"} and fields["result"] is not None else response


def content_of(content: Any) -> Any:
    """Return a result's content as an MCP result if it is a list of any API's blocks, and otherwise as it is."""
    if not isinstance(content, list):
        return "" if content is None else content
    if len(content) == 1 and mapping(content[0]).keys() == {"json"}:  # Bedrock's block for a JSON value
        return content[0]["json"]
    blocks = [_mcp_block(mapping(part)) for part in content]
    return {"content": blocks} if all(blocks) else content


def _mcp_block(part: JSON) -> JSON | None:
    """Convert one block of a result to MCP's, or return None if it is not a block."""
    if is_block(part):
        return part
    is_text = normalised(part.get("type")) in ("text", "inputtext", "outputtext") or part.keys() == {"text"}
    has_own_data = any(value is not None and key not in _TEXT_BLOCK_KEYS for key, value in part.items())
    if is_text and not has_own_data and isinstance(text := first(part, "text", "content"), str):
        return {"type": "text", "text": text}
    source, url = mapping(part.get("source")), part.get("image_url")
    data, media_type = source.get("data") or part.get("base64"), source.get("media_type") or part.get("mime_type")
    if match := _DATA_URL.fullmatch(str(mapping(url).get("url", url))):
        media_type, data = match.groups()
    is_image = data and str(media_type).startswith("image/")
    return {"type": "image", "data": data, "mimeType": media_type} if is_image else None

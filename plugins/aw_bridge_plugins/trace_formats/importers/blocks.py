"""The blocks of a message's content, and the items of the Responses API, which look the same."""

import json
import re
from typing import Any

from aw_bridge.plugin import JSON, Skipped, TraceCall, TraceResult
from aw_bridge_plugins.trace_formats.importers.fields import first, mapping, name_in, normalised
from aw_bridge_plugins.trace_formats.importers.tool_calls import gemini_output, read_call, read_result

# The types are spelt as `normalised` returns them.
_CALLS = {*"tooluse toolcall functioncall customtoolcall servertooluse servertoolcall mcptooluse mcpcall".split()}
_RESULT_ENDINGS = ("toolresult", "toolcallresponse", "calloutput", "functioncallresult")
_TEXTS = {"text", "inputtext", "outputtext", "refusal", ""}
_IGNORED = {*"thinking redactedthinking reasoning reasoningcontent compaction cachepoint mcplisttools".split()}
_CALL_WORDS = re.compile("tool|call|function|arg|input|output|result")
"""Matches the type or a key of an unknown block that may hold a call or a result."""
_ATTACHMENTS = {
    **dict.fromkeys(("image", "imageurl", "inputimage"), "[image]"),
    **dict.fromkeys(("audio", "inputaudio"), "[audio]"),
    **dict.fromkeys(("video", "videourl"), "[video]"),
    **dict.fromkeys(("file", "inputfile", "document", "blob", "uri", "inlinedata", "filedata"), "[file]"),
}


def tool_events(block: JSON, time: float | None) -> list[TraceCall | TraceResult]:
    """Return the call and the result that a block holds. Most blocks hold one of them, or neither."""
    kind = normalised(block.get("type"))
    if kind == "mcpcall":
        return _hosted_mcp_events(block, time)
    if kind in _CALLS:
        return [read_call(block, time)]
    if kind.endswith("call") and "call_id" in block:  # one of OpenAI's own tools, such as `shell_call`
        return [read_call({"name": block["type"].removesuffix("_call")} | block, time)]
    if call := mapping(first(block, "function_call", "functionCall", "toolUse")):
        return [read_call(call, time)]
    return [result] if (result := block_result(block)) else []


def block_result(block: JSON) -> TraceResult | None:
    """Return the result that a block holds, or None if it is another kind of block."""
    kind = normalised(block.get("type"))
    if kind.endswith(_RESULT_ENDINGS):
        has_id_of_call = kind in ("toolcallresponse", "localshellcalloutput")
        return read_result({"call_id": block.get("id")} | block if has_id_of_call else block)
    if result := mapping(block.get("toolResult")):
        return read_result(result)
    if result := mapping(first(block, "function_response", "functionResponse")):
        output = gemini_output(result.get("response"))
        return TraceResult(output, name_in(result, "id") or "", name_in(result, "name") or "")
    return None


def block_words(block: Any, skipped: list[Skipped]) -> str:
    """Return what a block says. An attachment gives a label such as `[image]`, and reasoning gives nothing."""
    if not isinstance(block, dict):
        return block if isinstance(block, str) else "" if block is None else json.dumps(block, ensure_ascii=False)
    # Gemini and Bedrock give a block no type. Its one key says what it is.
    keys = [key for key, value in block.items() if value is not None and normalised(key) != "thoughtsignature"]
    kinds = [normalised(block["type"])] if "type" in keys else [normalised(key) for key in keys]
    if not kinds or block.get("thought") is True or not _IGNORED.isdisjoint(kinds):
        return ""
    text = first(block, "text", "content", "refusal")
    text = mapping(text).get("value", text)  # the Assistants API
    if normalised(block.get("type")) in _TEXTS and isinstance(text, str):
        return text
    if label := next((_ATTACHMENTS[kind] for kind in kinds if kind in _ATTACHMENTS), None):
        return label
    if "type" not in keys:  # an application's own data, given to the model in place of text
        return json.dumps(block, ensure_ascii=False)
    may_be_call = _CALL_WORDS.search(" ".join([*kinds, *keys]).lower()) is not None
    skipped.append(Skipped(f"a block of type {block['type']!r}", may_be_call))
    return ""


def is_ignored(block: JSON) -> bool:
    """Whether a block or an item is one that is never stored, such as reasoning."""
    return normalised(block.get("type")) in _IGNORED


def _hosted_mcp_events(item: JSON, time: float | None) -> list[TraceCall | TraceResult]:
    call = read_call(item, time)
    if error := item.get("error"):
        return [call, TraceResult(first(mapping(error), "content", "message") or error, call.id, error="")]
    return [call, TraceResult(item.get("output"), call.id)]

"""Spans in the OpenInference conventions."""

from typing import Any

from aw_bridge.plugin import JSON, Fragment, Skipped, TraceCall
from aw_bridge_plugins.trace_formats.importers.definitions import tools_in
from aw_bridge_plugins.trace_formats.importers.fields import input_of, name_in
from aw_bridge_plugins.trace_formats.importers.messages import events_in
from aw_bridge_plugins.trace_formats.importers.payloads import (
    request_events,
    response_events,
    tool_output,
    with_summary,
)
from aw_bridge_plugins.trace_formats.importers.spans import Span, numbered

_ADVICE = (
    "OpenInference records arguments and results unless they are hidden. "
    "Run the agent with OPENINFERENCE_HIDE_INPUTS=false and OPENINFERENCE_HIDE_OUTPUTS=false."
)
_HIDDEN = "__REDACTED__"


def read_open_inference(span: Span, kind: str, skipped: list[Skipped]) -> Fragment:
    """Return what a span of this kind, such as `LLM` or `TOOL`, shows."""
    attributes = span.attributes
    given, output = _unless_hidden(attributes.get("input.value")), _unless_hidden(attributes.get("output.value"))
    if kind == "TOOL" and (name := name_in(attributes, "tool.name") or span.name):
        result = tool_output(output, span.error)
        call_id = name_in(attributes, "tool.id", "tool_call.id", "gen_ai.tool.call.id") or result.id
        description = attributes.get("tool.description")
        tools = tools_in([{"name": name, "description": description}]) if description else []
        return Fragment((), [TraceCall(name, input_of(given), call_id), result], "tool", tools, advice=_ADVICE)
    if kind == "TOOL":
        skipped.append(Skipped("a tool's span with no name"))
    if kind == "LLM":
        history = events_in(_messages(span, "llm.input_messages"), skipped) or request_events(given, skipped)
        events = events_in(_messages(span, "llm.output_messages"), skipped) or response_events(output, skipped)
        tools = tools_in([tool.get("tool.json_schema") for tool in span.listed("llm.tools")])
        return Fragment(history, events, "model", tools, advice=_ADVICE)
    if kind == "AGENT" or span.parent is None:
        return with_summary(Fragment(advice=_ADVICE), given, output, skipped)
    return Fragment(kind="summary")


def _unless_hidden(value: Any) -> Any:
    return None if value == _HIDDEN else value


def _messages(span: Span, prefix: str) -> list[JSON]:
    return [_message(fields) for fields in span.listed(prefix)]


def _message(fields: JSON) -> JSON:
    """Return a message of Chat Completions, given the attributes of one of OpenInference's."""
    message = {key: fields.get(f"message.{key}") for key in ("role", "name", "tool_call_id")}
    blocks = [
        {"type": each.get("message_content.type") or "text", "text": text or ""}
        for each in numbered(fields, "message.contents")
        # A block for a call repeats an entry of `tool_calls`.
        if (text := each.get("message_content.text")) != _HIDDEN and each.get("message_content.type") != "tool_use"
    ]
    if (content := blocks or _unless_hidden(fields.get("message.content"))) is not None:
        message["content"] = content
    calls = [
        _call(each.get("tool_call.id"), each.get("tool_call.function.name"), each.get("tool_call.function.arguments"))
        for each in numbered(fields, "message.tool_calls")
    ]
    if not calls and (name := fields.get("message.function_call_name")):
        calls = [_call(None, name, fields.get("message.function_call_arguments_json"))]
    if message["tool_call_id"] and not calls:  # Anthropic's results come in a message of the user
        message["role"] = "tool"
    return message | {"tool_calls": calls}


def _call(call_id: Any, name: Any, arguments: Any) -> JSON:
    call = {"type": "function", "id": call_id, "name": name}
    return call | {"arguments": arguments} if _unless_hidden(arguments) else call

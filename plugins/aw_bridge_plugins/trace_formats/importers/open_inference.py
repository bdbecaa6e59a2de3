"""Spans in the OpenInference conventions."""

from typing import Any

from aw_bridge.plugin import JSON, Fragment, TraceCall, TraceEvent
from aw_bridge_plugins.trace_formats.importers.definitions import tools_in
from aw_bridge_plugins.trace_formats.importers.fields import input_of, name_in
from aw_bridge_plugins.trace_formats.importers.messages import events_in, request_events, response_events, tool_output
from aw_bridge_plugins.trace_formats.importers.spans import Span, numbered

_ADVICE = (
    "OpenInference records arguments and results unless they are hidden. "
    "Run the agent with OPENINFERENCE_HIDE_INPUTS=false and OPENINFERENCE_HIDE_OUTPUTS=false."
)


def read_open_inference(span: Span, kind: str) -> Fragment:
    """Return what a span of this kind, such as `LLM` or `TOOL`, shows."""
    attributes = span.attributes
    given, output = _unless_hidden(attributes.get("input.value")), _unless_hidden(attributes.get("output.value"))
    if kind == "TOOL" and (name := name_in(attributes, "tool.name") or span.name):
        result = tool_output(output, span.error)
        call_id = name_in(attributes, "tool.id", "tool_call.id", "gen_ai.tool.call.id") or result.id
        description = attributes.get("tool.description")
        tools = tools_in([{"name": name, "description": description}]) if description else []
        return Fragment((), [TraceCall(name, input_of(given), call_id), result], "tool", tools, advice=_ADVICE)
    if kind == "LLM":
        history = _messages(span, "llm.input_messages") or request_events(given)
        events = _messages(span, "llm.output_messages") or response_events(output)
        tools = tools_in([tool.get("tool.json_schema") for tool in span.listed("llm.tools")])
        return Fragment(history, events, "model", tools, advice=_ADVICE)
    if kind == "AGENT" or span.parent is None:
        return Fragment(request_events(given), response_events(output), "summary", advice=_ADVICE)
    return Fragment(kind="summary")


def _unless_hidden(value: Any) -> Any:
    return None if value == "__REDACTED__" else value


def _messages(span: Span, prefix: str) -> list[TraceEvent]:
    return events_in([_message(fields) for fields in span.listed(prefix)])


def _message(fields: JSON) -> JSON:
    message = {key: fields.get(f"message.{key}") for key in ("role", "name", "tool_call_id")}
    texts = [_unless_hidden(part.get("message_content.text")) for part in numbered(fields, "message.contents")]
    parts = [{"type": "text", "text": text} for text in texts if text is not None]
    if (content := parts or _unless_hidden(fields.get("message.content"))) is not None:
        message["content"] = content
    calls = [
        {"id": call.get("tool_call.id"), "type": "function"}
        | {
            key: call[name]
            for key in ("name", "arguments")
            if _unless_hidden(call.get(name := f"tool_call.function.{key}"))
        }
        for call in numbered(fields, "message.tool_calls")
    ]
    # Anthropic's results come in a message of the user.
    return message | {"tool_calls": calls} | ({"role": "tool"} if message["tool_call_id"] and not calls else {})

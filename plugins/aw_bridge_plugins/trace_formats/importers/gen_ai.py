"""Spans in OpenTelemetry's GenAI conventions, in their current and their older forms, and in Google ADK's."""

from aw_bridge.plugin import JSON, Fragment, Skipped, TraceCall
from aw_bridge_plugins.trace_formats.importers.definitions import tools_in
from aw_bridge_plugins.trace_formats.importers.fields import first, input_of, mapping, name_in, parsed
from aw_bridge_plugins.trace_formats.importers.messages import events_in
from aw_bridge_plugins.trace_formats.importers.payloads import request_events, response_events, tool_output
from aw_bridge_plugins.trace_formats.importers.spans import Span, numbered
from aw_bridge_plugins.trace_formats.importers.tool_calls import content_of, gemini_output

_ADVICE = (
    "OpenTelemetry records arguments and results only on request. Run the agent with "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY (`true` for older instrumentations) and "
    "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental. For Pydantic AI, set include_content=True."
)
_ADK_ADVICE = (
    "Google ADK records arguments and results if the agent runs with ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true."
)
_ADK = "gcp.vertex.agent"
_MODEL_OPERATIONS = ("chat", "generate_content", "text_completion")


def read_gen_ai(span: Span, skipped: list[Skipped]) -> Fragment:
    """Return what a span shows. One that is not about a model or a tool gives an empty summary."""
    attributes = span.attributes
    operation = (name_in(attributes, "gen_ai.operation.name") or "").lower()
    if operation == "execute_tool" or (not operation and "gen_ai.tool.name" in attributes):
        return _tool_span(span, skipped)
    request = mapping(parsed(attributes.get(f"{_ADK}.llm_request")))
    history = events_in(attributes.get("gen_ai.input.messages"), skipped) or request_events(
        request.get("contents"), skipped
    )
    history = history or events_in(_numbered_messages(span, "gen_ai.prompt"), skipped)
    history = history or events_in(_event_messages(span, is_output=False), skipped)
    history = history or request_events(attributes.get("gen_ai.prompt"), skipped)
    events = events_in(attributes.get("gen_ai.output.messages"), skipped)
    events = events or response_events(attributes.get(f"{_ADK}.llm_response"), skipped)
    events = events or events_in(_numbered_messages(span, "gen_ai.completion"), skipped)
    events = events or events_in(_event_messages(span, is_output=True), skipped)
    events = events or response_events(attributes.get("gen_ai.completion"), skipped)
    tools = tools_in(mapping(request.get("config")).get("tools")) + tools_in(span.listed("llm.request.functions"))
    tools += tools_in(attributes.get("gen_ai.tool.definitions"))
    is_model = operation in _MODEL_OPERATIONS or (not operation and bool(history or events))
    advice = _ADK_ADVICE if f"{_ADK}.event_id" in attributes else _ADVICE
    return Fragment(history, events, "model" if is_model else "summary", tools, advice=advice)


def _tool_span(span: Span, skipped: list[Skipped]) -> Fragment:
    attributes, events = span.attributes, dict(span.events)
    name = name_in(attributes, "gen_ai.tool.name") or span.name.removeprefix("execute_tool").strip()
    if not name:
        skipped.append(Skipped("a tool's span with no name"))
    if name in ("", "(merged tools)"):  # ADK adds such a span to the spans of parallel calls
        return Fragment(kind="summary")
    arguments = first(attributes, "gen_ai.tool.call.arguments", "tool_arguments")
    output = first(attributes, "gen_ai.tool.call.result", "tool_response")
    if arguments is None:
        arguments = events.get("gen_ai.tool.message", {}).get("content")
    if output is None and (message := events.get("gen_ai.choice", {}).get("message")) is not None:
        output = content_of(blocks) if isinstance(blocks := parsed(message), list) else message
    adk_arguments, adk_output = attributes.get(f"{_ADK}.tool_call_args"), attributes.get(f"{_ADK}.tool_response")
    if (adk_arguments, adk_output) != ("{}", "{}"):  # which is how ADK hides them
        arguments = adk_arguments if arguments is None else arguments
        output = gemini_output(adk_output) if output is None and "<not specified>" not in str(adk_output) else output
    result = tool_output(output, span.error)
    call_id = (name_in(attributes, "gen_ai.tool.call.id") or result.id).removeprefix("<not specified>")
    schema = attributes.get("gen_ai.tool.json_schema")
    definition = {"name": name, "description": attributes.get("gen_ai.tool.description"), "parameters": schema}
    return Fragment(
        events=[TraceCall(name, input_of(arguments), call_id), result],
        kind="tool",
        tools=tools_in([definition]) if definition["description"] or schema else [],
        advice=_ADVICE if adk_arguments is None else _ADK_ADVICE,
    )


def _numbered_messages(span: Span, prefix: str) -> list[JSON]:
    """Read messages from attributes such as `gen_ai.prompt.0.role`."""
    return [_with_parsed_blocks(each) | {"tool_calls": numbered(each, "tool_calls")} for each in span.listed(prefix)]


def _event_messages(span: Span, *, is_output: bool) -> list[JSON]:
    """Read messages from events such as `gen_ai.user.message`, or the reply from `gen_ai.choice`."""
    messages = []
    for name, fields in span.events:
        if is_output and name == "gen_ai.choice":
            reply = mapping(parsed(fields.get("message"))) or {"content": fields.get("message")}
            messages.append({"role": "assistant"} | _with_parsed_blocks(reply))
        elif not is_output and name.startswith("gen_ai.") and name.endswith(".message"):
            calls = {"tool_calls": parsed(fields.get("tool_calls")), "tool_call_id": fields.get("id")}
            messages.append({"role": name.split(".")[1]} | _with_parsed_blocks(fields) | calls)
    return messages


def _with_parsed_blocks(message: JSON) -> JSON:
    """Parse a message's content if it is a list of blocks that the tracer wrote as JSON text."""
    blocks = parsed(message.get("content"))
    block = mapping(blocks[0]) if isinstance(blocks, list) and blocks else {}
    is_blocks = block.get("type") in ("text", "tool_use", "tool_result") or block.keys() in (
        {"text"},
        {"toolUse"},
        {"toolResult"},
    )
    return message | {"content": blocks} if is_blocks else message

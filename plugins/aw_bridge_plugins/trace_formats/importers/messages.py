"""Messages as events, in the dialects of OpenAI, Anthropic, Gemini, Bedrock, LangChain and OpenTelemetry.

Tracers pass on whichever dialect the agent used, so every importer reads all of them.
"""

import re
from collections import deque
from collections.abc import Iterator
from itertools import groupby
from typing import Any, Literal

from aw_bridge.plugin import JSON, TraceCall, TraceEvent, TraceResult, TraceTurn, is_block
from aw_bridge_plugins.trace_formats.importers.fields import (
    arguments_of,
    first,
    mapping,
    name_in,
    objects,
    parsed,
    time_in,
)

_ROLES: dict[str, Literal["user", "assistant"]] = {
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "model": "assistant",
    "agent": "assistant",
}
_TEXTS = ("text", "input_text", "output_text", "refusal", None)
_CALLS = ("tool_use", "mcp_tool_use", "tool_call", "function_call", "mcp_call")
_RESULTS = ("tool_result", "mcp_tool_result", "tool_call_response", "function_call_output")
_WRAPPED_CALLS = ("function_call", "functionCall", "toolUse")
_CALL_IDS = ("call_id", "tool_call_id", "tool_use_id", "toolUseId")
_DATA_URL = re.compile(r"data:([\w.+/-]+);base64,(.*)", re.DOTALL)


def events_in(messages: Any) -> list[TraceEvent]:
    """Return the turns, calls and results in a list of messages. System prompts and reasoning are left out."""
    events: list[TraceEvent] = []
    for message in messages if isinstance(messages, list) else ():
        if isinstance(message, list) and len(message) == 2 and isinstance(message[0], str):
            events += _message_events({"role": message[0], "content": message[1]})
        elif isinstance(message, list):
            events += events_in(message)
        else:
            events += _message_events(_unwrapped(mapping(message)))
    return _with_call_ids(events)


def request_events(request: Any) -> list[TraceEvent]:
    """Return the events in what a model or an agent was given: a request, a list of messages or a text."""
    return _events_of(request, "user", ("messages", "contents", "input", "query", "question", "prompt"))


def response_events(response: Any) -> list[TraceEvent]:
    """Return the events in what a model or an agent returned: a response, a message, a list of them or a text."""
    fields = mapping(parsed(response))
    if isinstance(choices := first(fields, "choices", "candidates", "generations"), list) and choices:
        choice = choices[0]
        return response_events(choice[0] if isinstance(choice, list) and choice else choice)
    return _events_of(response, "assistant", ("messages", "message", "output", "content", "text", "answer"))


def tool_output(value: Any, error: str | None = None) -> TraceResult:
    """Return the result in a tool span's output, which LangChain wraps in a message."""
    message = _unwrapped(mapping(parsed(value) if isinstance(value, str) and "tool_call_id" in value else value))
    if "tool_call_id" not in message or "content" not in message:
        return TraceResult(value, error=error)
    result = _result(message)
    return result if error is None else result._replace(error=error)


def gemini_output(response: Any) -> Any:
    """Return what a tool returned. ADK puts anything that is not an object under `result`."""
    fields = mapping(parsed(response))
    return fields["result"] if fields.keys() == {"result"} and fields["result"] is not None else response


def content_of(content: Any) -> Any:
    """Return a result's content as an MCP result if it is a list of any API's blocks, and otherwise as it is."""
    if not isinstance(content, list):
        return "" if content is None else content
    blocks = [_block(mapping(part)) for part in content]
    return {"content": blocks} if all(blocks) else content


def _with_call_ids(events: list[TraceEvent]) -> list[TraceEvent]:
    """Give each call the id that its result has, where a tracer logged the id of the Responses API's item instead."""
    call_ids = {event.id for event in events if isinstance(event, TraceCall)}
    waiting: deque[tuple[int, TraceCall]] = deque()
    for index, event in enumerate(events):
        if isinstance(event, TraceCall) and event.id.startswith("fc_"):
            waiting.append((index, event))
        elif isinstance(event, TraceResult) and waiting:
            at, call = waiting.popleft()
            if event.id not in call_ids:
                events[at] = call._replace(id=event.id)
    return events


def _events_of(given: Any, role: Literal["user", "assistant"], keys: tuple[str, ...]) -> list[TraceEvent]:
    value = parsed(given)
    if isinstance(value, dict):
        if "role" in value or "lc" in value or value.get("type") in ("human", "ai") or "tool_calls" in value:
            return events_in([{"role": role} | value if "tool_calls" in value else value])
        inner = first(value, *keys)
        return [] if inner is None else response_events(inner) if role == "assistant" else request_events(inner)
    if isinstance(value, list):
        return events_in(value) or events_in([{"role": role, "content": value}])
    return [TraceTurn(role, value)] if isinstance(value, str) and value.strip() else []


def _unwrapped(message: JSON) -> JSON:
    """Return the fields of a message that LangChain has serialised. Other messages are returned as they are."""
    if "lc" in message and isinstance(path := message.get("id"), list) and path:
        return {"role": str(path[-1]).removesuffix("Chunk").removesuffix("Message")} | mapping(message.get("kwargs"))
    return message["data"] | {"type": message["type"]} if _is_typed_data(message) else message


def _is_typed_data(message: JSON) -> bool:
    return message.keys() == {"type", "data"} and isinstance(message["data"], dict)


def _message_events(message: JSON) -> Iterator[TraceEvent]:
    role = str(first(message, "role", "type")).strip().lower()
    content, time = first(message, "parts", "content", "refusal"), time_in(message, "timestamp", "created_at")
    if role in _CALLS or role in _RESULTS:  # an item of the Responses API
        yield from _part_events(message, time)
        return
    parts = [{"text": part} if isinstance(part, str) else mapping(part) for part in _as_list(content)]
    inner = [list(_part_events(part, time)) for part in parts]
    if role in ("tool", "function") and not any(inner):
        if mapping(content).get("type") != "function":  # Langfuse logs a tool's definition as a message
            yield _result(message)
        return
    listed = objects(message.get("tool_calls") or mapping(message.get("additional_kwargs")).get("tool_calls"))
    calls = [_call(call, time) for call in [*listed, *objects([message.get("function_call")])]]
    for is_words, run in groupby(zip(parts, inner, strict=True), key=lambda pair: not pair[1]):
        if not is_words:  # LangChain keeps a provider's blocks beside its own list of the same calls
            yield from (each for _, events in run for each in events if not (calls and isinstance(each, TraceCall)))
        elif role in _ROLES and (text := "\n".join(filter(None, (_text(part) for part, _ in run)))).strip():
            yield TraceTurn(_ROLES[role], text, time)
    yield from calls


def _as_list(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [content]


def _text(part: JSON) -> str:
    text = first(part, "text", "content", "refusal")
    return text if part.get("type") in _TEXTS and isinstance(text, str) and not part.get("thought") else ""


def _part_events(part: JSON, time: float | None) -> Iterator[TraceEvent]:
    kind = part.get("type")
    if kind in _CALLS:
        yield (call := _call(part, time))
        if kind == "mcp_call" and first(part, "output", "error") is not None:
            yield _failed_mcp_call(call, part["error"]) if part.get("error") else TraceResult(part["output"], call.id)
    elif kind in _RESULTS:
        yield _result({"call_id": part.get("id")} | part if kind == "tool_call_response" else part)
    elif wrapped := mapping(first(part, *_WRAPPED_CALLS)):
        yield _call(wrapped, time)
    elif wrapped := mapping(part.get("toolResult")):
        yield _result(wrapped)
    elif wrapped := mapping(first(part, "function_response", "functionResponse")):
        output = gemini_output(wrapped.get("response"))
        yield TraceResult(output, name_in(wrapped, "id") or "", name_in(wrapped, "name") or "")


def _failed_mcp_call(call: TraceCall, error: Any) -> TraceResult:
    return TraceResult(first(mapping(error), "content", "message") or error, call.id, error="")


def _call(call: JSON, time: float | None) -> TraceCall:
    function = mapping(call.get("function")) or call
    if not (name := name_in(function, "name")):
        raise ValueError("a tool call has no name")
    given = [function[key] for key in ("arguments", "args", "input") if key in function]
    # OpenTelemetry leaves the arguments out when it does not record content, and Gemini when there are none.
    arguments = arguments_of(given[0]) if given else None if "type" in call else {}
    call_id = name_in(call, *_CALL_IDS, "id") or ""
    return TraceCall(name, arguments, call_id, name_in(call, "server_label", "server_name"), time)


def _result(message: JSON) -> TraceResult:
    given = [message[key] for key in ("content", "output", "response", "result", "parts") if key in message]
    value = content_of(given[0]) if given else "" if message.get("type") == "tool_result" else None
    structured = mapping(message.get("artifact")).get("structured_content")
    if structured is not None and isinstance(value, str | dict):
        blocks = {"content": [{"type": "text", "text": value}]} if isinstance(value, str) else value
        value = blocks | {"structuredContent": structured}
    is_error = message.get("is_error") is True or message.get("isError") is True or message.get("status") == "error"
    return TraceResult(
        value, name_in(message, *_CALL_IDS) or "", name_in(message, "name") or "", "" if is_error else None
    )


def _block(part: JSON) -> JSON | None:
    """Convert one block of a result to MCP's, or return None if it is not a block."""
    if is_block(part):
        return part
    is_text = part.get("type") in _TEXTS if "type" in part else part.keys() == {"text"}
    if is_text and isinstance(text := first(part, "text", "content"), str):
        return {"type": "text", "text": text}
    source, url = mapping(part.get("source")), part.get("image_url")
    data, media_type = source.get("data") or part.get("base64"), source.get("media_type") or part.get("mime_type")
    if match := _DATA_URL.fullmatch(str(mapping(url).get("url", url))):
        media_type, data = match.groups()
    is_image = data and str(media_type).startswith("image/")
    return {"type": "image", "data": data, "mimeType": media_type} if is_image else None

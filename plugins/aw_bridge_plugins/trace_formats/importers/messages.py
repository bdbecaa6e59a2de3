"""Messages as events, in the dialects of OpenAI, Anthropic, Gemini, Bedrock, LangChain, Vercel and OpenTelemetry.

Tracers pass on whichever dialect the agent used, so every importer reads all of them.
"""

from collections import deque
from collections.abc import Iterator
from itertools import groupby
from typing import Any, Literal

from aw_bridge.plugin import JSON, Skipped, TraceCall, TraceEvent, TraceResult, TraceTurn
from aw_bridge_plugins.trace_formats.importers.blocks import block_result, block_words, is_ignored, tool_events
from aw_bridge_plugins.trace_formats.importers.fields import (
    checked_objects,
    first,
    mapping,
    name_in,
    normalised,
    parsed,
    time_in,
)
from aw_bridge_plugins.trace_formats.importers.tool_calls import read_call, read_result

_ROLES = {
    **dict.fromkeys(("user", "human", "customer"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent", "gpt", "bot", "chatbot"), "assistant"),
    **dict.fromkeys(("tool", "function", "ipython", "observation", "toolresponse", "toolresult"), "result"),
    **dict.fromkeys(("functioncall", "toolcall"), "call"),
    **dict.fromkeys(("system", "developer", "reasoning"), "ignored"),
}
_ROLE_KEYS = ("role", "from", "type")
_CONTENT_KEYS = ("parts", "content", "refusal", "text", "value", "message")


def events_in(messages: Any, skipped: list[Skipped]) -> list[TraceEvent]:
    """Return the turns, calls and results in some messages, and add what can't be read to `skipped`.

    System prompts and reasoning are left out.
    """
    return _with_call_ids(
        [event for message in _flattened(messages, skipped) for event in _message_events(message, skipped)]
    )


def is_message(value: Any) -> bool:
    """Whether a value is a message or an item of the Responses API, and not a block of text or other data."""
    message = unwrapped(mapping(value))
    is_item = "type" in message and "call_id" in message
    return "role" in message or is_item or _role(message) is not None


def unwrapped(message: JSON) -> JSON:
    """Return the fields of a message that LangChain has serialised. Other messages are returned as they are."""
    if "lc" in message and isinstance(path := message.get("id"), list) and path:
        return {"type": path[-1]} | mapping(message.get("kwargs"))
    if message.keys() == {"type", "data"} and isinstance(message["data"], dict):
        return message["data"] | {"type": message["type"]}
    return message


def _flattened(messages: Any, skipped: list[Skipped]) -> Iterator[JSON]:
    """Yield each message as an object. Messages may be JSON text, in nested lists, or LangChain's (role, text)."""
    value = parsed(messages)
    if isinstance(value, list) and len(value) == 2 and isinstance(value[0], str) and _role({"role": value[0]}):
        yield {"role": value[0], "content": value[1]}
    elif isinstance(value, list):
        for item in value:
            yield from _flattened(item, skipped)
    else:
        yield from map(unwrapped, checked_objects(value, "a message", skipped))


def _role(message: JSON) -> str | None:
    """Return one of the values of `_ROLES`, or None. LangChain names a role by a class, such as `AIMessageChunk`."""
    return _ROLES.get(normalised(name_in(message, *_ROLE_KEYS)).removesuffix("chunk").removesuffix("message"))


def _message_events(message: JSON, skipped: list[Skipped]) -> Iterator[TraceEvent]:
    role, time = _role(message), time_in(message, "timestamp", "created_at")
    content = next((message[key] for key in _CONTENT_KEYS if message.get(key) not in (None, "", [])), None)
    blocks = content if isinstance(content, list) else [content]
    if role == "ignored" or is_ignored(message):
        return
    if role == "call" and not name_in(message, "name", "toolName") and "function" not in message:
        yield from _written_calls(content, time, skipped)
    elif role == "result":
        yield from _results(message, blocks)
    elif role in ("user", "assistant"):
        yield from _turn_events("user" if role == "user" else "assistant", message, blocks, time, skipped)
    elif item_events := tool_events({"type": message.get("role")} | message, time):
        yield from item_events
    else:
        # Whoever spoke, the calls were made.
        events = _turn_events("user", message, blocks, time, skipped)
        kept = [event for event in events if not isinstance(event, TraceTurn)]
        key = next((key for key in _ROLE_KEYS if name_in(message, key)), None)
        what = f"a message whose `{key}` is {message[key]!r}" if key else "a message with no role"
        skipped.append(Skipped(what, may_be_call=not (kept or isinstance(content, str))))
        yield from kept


def _turn_events(
    role: Literal["user", "assistant"], message: JSON, blocks: list[Any], time: float | None, skipped: list[Skipped]
) -> Iterator[TraceEvent]:
    """Yield what the user or the agent says in a message, and the calls and results in it."""
    calls = _listed_calls(message, time, skipped)
    if not calls and message.keys().isdisjoint((*_CONTENT_KEYS, "reasoning_content")) and _role(message):
        skipped.append(Skipped("a message with no `content`", may_be_call=role == "assistant"))
    names = {call.name for call in calls}
    read = [(block, tool_events(block, time) if isinstance(block, dict) else []) for block in blocks]
    for is_words, run in groupby(read, key=lambda pair: not pair[1]):
        if not is_words:
            # LangChain keeps a provider's blocks beside its own list of the same calls.
            events = (event for _, found in run for event in found)
            yield from (event for event in events if not (isinstance(event, TraceCall) and event.name in names))
        elif (text := "\n".join(filter(None, (block_words(block, skipped) for block, _ in run)))).strip():
            yield TraceTurn(role, text, time)
    yield from calls


def _listed_calls(message: JSON, time: float | None, skipped: list[Skipped]) -> list[TraceCall]:
    """Return the calls that a message lists beside its content."""
    for fields in (message, mapping(message.get("additional_kwargs"))):
        lists = (first(fields, "tool_calls", "toolCalls"), fields.get("invalid_tool_calls"))
        listed = [call for each in lists if each for call in checked_objects(parsed(each), "a tool call", skipped)]
        if listed := listed or checked_objects(parsed(fields.get("function_call")), "a tool call", skipped):
            return [read_call(call, time) for call in listed]
    return []


def _written_calls(content: Any, time: float | None, skipped: list[Skipped]) -> Iterator[TraceEvent]:
    """Read a message whose text is calls in JSON, as training data for LLaMA-Factory and ms-swift has it."""
    if isinstance(content, str) and content.rstrip().endswith("</tool_call>"):
        words, *tagged = content.split("<tool_call>")
        if words.strip():
            yield TraceTurn("assistant", words, time)
        texts = [text.rstrip().removesuffix("</tool_call>") for text in tagged]
    else:
        texts = [content]
    yield from (
        read_call(call, time) for text in texts for call in checked_objects(parsed(text), "a tool call", skipped)
    )


def _results(message: JSON, blocks: list[Any]) -> list[TraceResult]:
    """Return the results in a tool's message. It either has a block for each result, or is one result itself."""
    if "tool_call_id" not in message and "function" in mapping(message.get("content")):
        return []  # Langfuse logs a tool's definition as a message
    return [result for block in blocks if (result := block_result(mapping(block)))] or [read_result(message)]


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

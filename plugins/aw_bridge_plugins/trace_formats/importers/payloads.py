"""The inputs and outputs that tracers record for a model, a whole agent or a tool."""

from typing import Any, Literal

from aw_bridge.plugin import Fragment, Skipped, TraceEvent, TraceResult, TraceTurn
from aw_bridge_plugins.trace_formats.importers.fields import first, mapping, parsed
from aw_bridge_plugins.trace_formats.importers.messages import events_in, is_message, unwrapped
from aw_bridge_plugins.trace_formats.importers.tool_calls import read_result

_INNER_KEYS = {
    "user": ("messages", "contents", "input", "query", "question", "prompt", "prompts", "kwargs"),
    "assistant": ("messages", "message", "output", "content", "text", "answer", "completion"),
}
"""For a request and for a response, the keys that may hold the messages or the text."""


def request_events(request: Any, skipped: list[Skipped]) -> list[TraceEvent]:
    """Return the events in what a model was given: a request, a list of messages or a text."""
    if (events := _events(request, "user", skipped)) is None:
        skipped.append(Skipped("a model's input in an unknown form"))
    return events or []


def response_events(response: Any, skipped: list[Skipped]) -> list[TraceEvent]:
    """Return the events in what a model returned: a response, a message, a list of them or a text."""
    if (events := _events(response, "assistant", skipped)) is None:
        skipped.append(Skipped("a model's output in an unknown form"))
    return events or []


def with_summary(fragment: Fragment, given: Any, output: Any, skipped: list[Skipped]) -> Fragment:
    """Add an agent's input and output to a fragment. They may be any data, so only messages and text are read."""
    history, events = _events(given, "user", skipped), _events(output, "assistant", skipped)
    return fragment._replace(kind="summary", history=history or [], events=events or [])


def tool_output(value: Any, error: str | None = None) -> TraceResult:
    """Return the result in a tool span's output, which LangChain wraps in a message."""
    message = unwrapped(mapping(parsed(value) if isinstance(value, str) and "tool_call_id" in value else value))
    if "tool_call_id" not in message or "content" not in message:
        return TraceResult(value, error=error)
    result = read_result(message)
    return result if error is None else result._replace(error=error)


def _events(given: Any, role: Literal["user", "assistant"], skipped: list[Skipped]) -> list[TraceEvent] | None:
    """Return the events in an input or an output, or None if its form is unknown. Bare text is said by `role`."""
    value = parsed(given)
    if not value:
        return []
    if isinstance(value, str):
        is_stream = value.lstrip().startswith(("data: {", "event: "))
        return None if is_stream else [TraceTurn(role, value)] if value.strip() else []
    if isinstance(value, list):
        return _list_events(value, role, skipped)
    if not isinstance(value, dict):
        return None
    if is_message(value):
        return events_in(value, skipped)
    if value.get("tool_calls") or value.get("function_call"):
        return events_in(value | {"role": role}, skipped)
    if choices := first(value, "choices", "candidates", "generations"):
        while isinstance(choices, list) and choices:  # the agent goes on with the first
            choices = choices[0]
        return _events(choices, role, skipped)
    if keys := [key for key in _INNER_KEYS[role] if key in value]:
        return _events(next((value[key] for key in keys if value[key]), None), role, skipped)
    return [] if value.get("error") else None


def _list_events(
    items: list[Any], role: Literal["user", "assistant"], skipped: list[Skipped]
) -> list[TraceEvent] | None:
    """Read a list of messages, or else a list of the blocks of one message."""
    if any(isinstance(item, list) or is_message(item) for item in items):
        return events_in(items, skipped)
    if all(isinstance(item, str) or not mapping(item).keys().isdisjoint(("type", "text")) for item in items):
        return events_in({"role": role, "content": items}, skipped)
    return None

"""An episode in the order in which it happened: the agent's talk with its own model, and its calls."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from aw_bridge.engine.log.model_calls import ModelCall
from aw_bridge.engine.log.steps import Step
from aw_bridge.util.values import JSON
from aw_bridge_servers.gateway.apis import api_named, text_of


class Talk(NamedTuple):
    """A model call. Of its request, only what is new and is not shown elsewhere, as results and earlier replies are."""

    model: str
    seconds: float
    lines: list[tuple[str, str]]
    """Each with its role, or with `calls` or `failed`."""


def timeline(steps: Sequence[Step], calls: Sequence[ModelCall]) -> Iterator[Talk | Step]:
    waiting = deque(sorted(calls, key=lambda call: (call.after_step, call.started)))
    told: set[tuple[str, str]] = set()
    for step in [*steps, None]:
        while waiting and (step is None or waiting[0].after_step < step.number):
            yield _talk(waiting.popleft(), told)
        if step:
            yield step


def _talk(call: ModelCall, told: set[tuple[str, str]]) -> Talk:
    lines = [line for line in _said_to_it(call.request) if line not in told]
    told.update(lines)
    lines += [("assistant", call.text)] if call.text else []
    lines += [("calls", tool) for tool in api_named(call.api).tool_calls(call.response)]
    lines += [("failed", call.error)] if call.error else []
    return Talk(str(call.request.get("model") or call.url), call.seconds, lines)


def _said_to_it(request: JSON) -> Iterator[tuple[str, str]]:
    messages = request.get("messages") or request.get("input")
    given: Sequence[Any] = messages if isinstance(messages, list) else [{"role": "user", "content": messages}]
    for message in [{"role": "system", "content": request.get("system") or request.get("instructions")}, *given]:
        role = message.get("role") if isinstance(message, dict) else None
        if role in ("system", "developer", "user") and (text := text_of(message.get("content"))):
            yield role, text

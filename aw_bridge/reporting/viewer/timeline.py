"""An episode's steps, its conversation and the calls to the agent's own model, in the order in which they happened."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aw_bridge.engine.log.model_calls import ModelCall
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.log.utterances import Utterance
from aw_bridge_servers.gateway.apis import api_named, objects, text_of
from aw_bridge_servers.gateway.translation import chat_request


class Talk(NamedTuple):
    """A model call for display. It leaves out what is shown elsewhere, such as tool results and earlier messages."""

    model: str
    seconds: float
    lines: list[tuple[str, str]]
    """Pairs of a label and a text. The label is a role, `calls` or `failed`."""


def timeline(
    steps: Sequence[Step], calls: Sequence[ModelCall], utterances: Sequence[Utterance], answer: str | None
) -> Iterator[Talk | Step | Utterance]:
    """Merge an episode's steps, model calls and utterances in the order in which they happened.

    A final reply that is the episode's `answer` is left out, since it is shown as that.
    """
    unsaid = deque(utterances)
    if unsaid and (unsaid[-1].role, unsaid[-1].after_step, unsaid[-1].text) == ("assistant", len(steps), answer):
        unsaid.pop()
    waiting = deque(sorted(calls, key=lambda call: (call.after_step, call.started)))
    turns = {("user", said.text) for said in utterances if said.role == "user"}
    seen = Counter[tuple[str, str]]()
    for step in [*steps, None]:
        while due := [
            queue[0] for queue in (unsaid, waiting) if queue and (not step or queue[0].after_step < step.number)
        ]:
            is_said = isinstance(min(due, key=lambda event: round(event.started, 3)), Utterance)
            yield unsaid.popleft() if is_said else _make_talk(waiting.popleft(), seen, turns)
        if step:
            yield step


def _make_talk(call: ModelCall, seen: Counter[tuple[str, str]], turns: set[tuple[str, str]]) -> Talk:
    lines = [line for line in _new_messages(call, seen) if line not in turns]
    lines += [("assistant", call.text)] if call.text else []
    lines += [("calls", tool) for tool in api_named(call.api).tool_calls(call.response)]
    lines += [("failed", call.error)] if call.error else []
    return Talk(str(call.request.get("model") or call.url), call.seconds, lines)


def _new_messages(call: ModelCall, seen: Counter[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """Yield the messages to the model that no earlier request had, and note them in `seen`.

    A user may say the same thing twice, so equal messages are counted. An agent may also drop old messages, so a
    user's message that ends the request is always new.
    """
    messages = list(objects(chat_request(call.api, call.request).get("messages")))
    counts = Counter[tuple[str, str]]()
    for number, message in enumerate(messages, 1):
        role = str(message.get("role"))
        if role in ("system", "developer", "user") and (text := text_of(message.get("content"))):
            counts[role, text] += 1
            if counts[role, text] > seen[role, text] or (role == "user" and number == len(messages)):
                yield role, text
    for line, count in counts.items():
        seen[line] = max(seen[line], count)

"""The messages of one request, and how they are cut down when history outgrows the context."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from aw_bridge.engine.domain import agentworld
from aw_bridge.engine.domain.domain import Primer
from aw_bridge.engine.log.steps import Compaction, Step, Turn
from aw_bridge.engine.world_model.state_context import ShownState, StateContext, summarise
from aw_bridge.models.messages import Continuation, MessagePrefix
from aw_bridge.models.model import Message

_SUMMARY_SHARE = 0.25
_SUMMARY_LINE = 240
_NOTHING = StateContext((), 0)


class SentTurns:
    """A transcript's turns as messages. They are kept from step to step, until the opening or the summary changes."""

    def __init__(self) -> None:
        self._start: tuple[Sequence[Message], Compaction | None] | None = None
        self._count = self._start_chars = 0
        self._prefix = MessagePrefix(())

    def prefix(self, prompt: "Prompt") -> tuple[MessagePrefix, int]:
        """Return all of a prompt's messages but the last, and the characters of the turns among them."""
        if (start := (prompt.opening, prompt.compaction)) != self._start or len(prompt.turns) < self._count:
            self._start, self._count, self._prefix = start, prompt.dropped, MessagePrefix(prompt.first_messages())
            self._start_chars = self._prefix.chars
        self._prefix.extend(_as_messages(prompt.turns[self._count :]))
        self._count = len(prompt.turns)
        return self._prefix, self._prefix.chars - self._start_chars


@dataclass(frozen=True)
class Prompt:
    """The parts of one prompt: the opening messages, the earlier turns, and the call to answer."""

    opening: Sequence[Message]
    turns: Sequence[Turn]
    action: str
    """The last user turn, without its state context."""
    state_context: StateContext = _NOTHING
    seen: Mapping[str, str] | None = None
    """The version of each fact that the opening holds. If None, a fact is repeated even if an earlier turn holds it."""
    compaction: Compaction | None = None
    state_limit: int | None = None
    """The characters that the model's context leaves for the state context, once that is known."""
    is_standalone: bool = False
    """Whether the prompt stands alone, and does not continue the transcript."""
    primer: Primer | None = None
    """The primer that the prompt was made from, if any."""
    hints: Sequence[str] = ()
    """Lines to follow the call, which the transcript does not keep."""
    sent: SentTurns = field(default_factory=SentTurns, compare=False)

    @property
    def dropped(self) -> int:
        """The number of early turns that a summary has replaced."""
        return self.compaction.dropped_turns if self.compaction else 0

    @property
    def summary(self) -> str:
        return self.compaction.summary if self.compaction else ""

    @cached_property
    def shown_state(self) -> ShownState:
        """The state that the last turn shows. A fact that a compaction dropped is shown again."""
        seen = dict(self.seen or {})
        if self.seen is not None and self.state_context.facts:
            for index, turn in enumerate(self.turns):
                seen |= turn.shown if index >= self.dropped else dict.fromkeys(turn.shown, "dropped")
        return self.state_context.render(seen, self.state_limit)

    @property
    def max_state_chars(self) -> int:
        """The characters that the state context would take if the whole history were dropped."""
        return self.state_context.render({}, self.state_limit).chars

    @property
    def opening_chars(self) -> int:
        return sum(len(message["content"]) for message in self.opening)

    @property
    def history_chars(self) -> int:
        return len(self.summary) + self.sent.prefix(self)[1]

    def messages(self, reminder: str, shown_state: ShownState | None = None) -> list[Message]:
        """Return the messages to send. `reminder` ends the last one, and `shown_state` replaces the prompt's own."""
        shown_state, (prefix, _) = shown_state or self.shown_state, self.sent.prefix(self)
        text = agentworld.with_rows(shown_state.added_to(self.action), shown_state.rows) + reminder
        messages = Continuation(prefix, Message(role="user", content=text))
        if not self.summary or agentworld.is_turn(self.action):
            return messages
        at = len(self.opening)
        first = Message(role="user", content=agentworld.with_notes(messages[at]["content"], self.summary))
        return [*messages[:at], first, *messages[at + 1 :]]

    def first_messages(self) -> Sequence[Message]:
        """Return the opening. In the full prompt, its system message also has the summary."""
        if not (self.summary and agentworld.is_turn(self.action)):
            return self.opening
        system = agentworld.with_summary(self.opening[0]["content"], self.summary)
        return [Message(role="system", content=system), *self.opening[1:]]

    def compacted(self, chars: int, context_length: int | None) -> Self:
        """Return the prompt with its history cut to `chars`: the latest turns, after a summary of the others."""
        dropped, room = len(self.turns), chars * (1 - _SUMMARY_SHARE)
        while dropped > self.dropped and (room := room - _chars(self.turns[dropped - 1])) >= 0:
            dropped -= 1
        heading = f"Turns 1 to {dropped} happened and are no longer shown. Among them, in order:"
        summary = summarise(self.turns[:dropped], heading, int(chars * _SUMMARY_SHARE), _SUMMARY_LINE)
        return replace(
            self, compaction=Compaction(dropped_turns=dropped, summary=summary, context_length=context_length)
        )


def as_sent(steps: Sequence[Step]) -> list[Message] | None:
    """Rebuild from the log the prompt that was sent for the last of these steps.

    Returns None if the model was not asked, or if the log does not hold enough to rebuild the prompt.
    """
    *earlier, last = steps
    if last.primer or last.source not in ("model", "cache") or not (last.turn and last.usage):
        return last.primer
    if any(step.source == "real" for step in earlier):
        return None  # their turns are not stored
    domain_steps = [step for step in steps if step.turn and step.turn.domain == last.turn.domain]
    same_style = (step for step in reversed(domain_steps) if step.usage and step.usage.compact == last.usage.compact)
    if (opening := next((step.opening for step in same_style if step.opening), None)) is None:
        return None
    compaction = next((step.compaction for step in reversed(domain_steps) if step.compaction), None)
    turns = [step.turn for step in domain_steps[:-1] if step.turn]
    action = agentworld.with_rows(last.turn.user, last.shown_rows)
    return Prompt(opening, turns, action, compaction=compaction).messages(last.reminder)


def _chars(turn: Turn) -> int:
    return 0 if turn.looked_up else len(turn.user) + len(turn.assistant)


def _as_messages(turns: Sequence[Turn]) -> Iterator[Message]:
    for turn in (turn for turn in turns if not turn.looked_up):
        yield from (Message(role="user", content=turn.user), Message(role="assistant", content=turn.assistant))

"""The messages of one request, and how they are cut down when history outgrows the context."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from aw_bridge.engine.domain import agentworld
from aw_bridge.engine.domain.domain import Primer
from aw_bridge.engine.log.steps import Compaction, Step, Turn
from aw_bridge.engine.world_model.state_context import ShownState, StateContext, summarise
from aw_bridge.models.model import Message

_SUMMARY_SHARE = 0.25
_SUMMARY_LINE = 240
_NOTHING = StateContext((), 0)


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
        return len(self.summary) + sum(_chars(turn) for turn in self.turns[self.dropped :])

    def messages(self, reminder: str, shown_state: ShownState | None = None) -> list[Message]:
        """Return the messages to send. `reminder` ends the last one, and `shown_state` replaces the prompt's own."""
        messages, shown_state = list(self.opening), shown_state or self.shown_state
        for turn in self.turns[self.dropped :]:
            if not turn.looked_up:
                messages += [Message(role="user", content=turn.user), Message(role="assistant", content=turn.assistant)]
        messages.append(
            Message(
                role="user",
                content=agentworld.with_rows(shown_state.added_to(self.action), shown_state.rows) + reminder,
            )
        )
        if self.summary and agentworld.is_turn(self.action):
            messages[0] = Message(role="system", content=agentworld.with_summary(messages[0]["content"], self.summary))
        elif self.summary:
            first = messages[len(self.opening)]
            first["content"] = agentworld.with_notes(first["content"], self.summary)
        return messages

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

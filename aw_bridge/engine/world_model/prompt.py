"""The messages of one request, and how they are cut down when history outgrows the context."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from aw_bridge.engine.steps import Compaction, Turn
from aw_bridge.engine.values import shorten
from aw_bridge.engine.world_model import agentworld
from aw_bridge.engine.world_model.backend import Message

_SUMMARY_SHARE = 0.25
_SUMMARY_LINE = 240


@dataclass(frozen=True)
class Prompt:
    opening: Sequence[Message]
    turns: Sequence[Turn]
    user: str
    compaction: Compaction | None = None

    @property
    def dropped(self) -> int:
        return self.compaction.dropped_turns if self.compaction else 0

    @property
    def summary(self) -> str:
        return self.compaction.summary if self.compaction else ""

    @property
    def opening_chars(self) -> int:
        return sum(len(message["content"]) for message in self.opening)

    @property
    def history_chars(self) -> int:
        return len(self.summary) + sum(_chars(turn) for turn in self.turns[self.dropped :])

    def messages(self, reminder: str) -> list[Message]:
        messages = list(self.opening)
        for turn in self.turns[self.dropped :]:
            messages += [Message(role="user", content=turn.user), Message(role="assistant", content=turn.assistant)]
        messages.append(Message(role="user", content=self.user + reminder))
        first = messages[len(self.opening)]
        first["content"] = agentworld.with_state(first["content"], self.summary)
        return messages

    def compacted(self, chars: int, context_length: int | None) -> Self:
        """The prompt with its history cut to `chars`: the latest turns, after a summary of the others."""
        dropped, room = len(self.turns), chars * (1 - _SUMMARY_SHARE)
        while dropped > self.dropped and (room := room - _chars(self.turns[dropped - 1])) >= 0:
            dropped -= 1
        summary = _summarise(self.turns[:dropped], int(chars * _SUMMARY_SHARE))
        return replace(
            self, compaction=Compaction(dropped_turns=dropped, summary=summary, context_length=context_length)
        )


def _chars(turn: Turn) -> int:
    return len(turn.user) + len(turn.assistant)


def _summarise(turns: Sequence[Turn], chars: int) -> str:
    """One line for as many turns as fit. Calls that may have changed the world go first, then the latest."""
    heading = f"Turns 1 to {len(turns)} happened and are no longer shown. Among them, in order:"
    room = chars - len(heading)
    lines: dict[int, str] = {}
    for index in sorted(range(len(turns)), key=lambda index: (turns[index].may_write, index), reverse=True):
        line = shorten(turns[index].brief, _SUMMARY_LINE)
        if (room := room - len(line) - 1) < 0:
            break
        lines[index] = line
    return "\n".join([heading, *(lines[index] for index in sorted(lines))]) if lines else ""

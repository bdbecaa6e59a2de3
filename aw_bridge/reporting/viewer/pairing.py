"""Aligning two episodes side by side, with equal calls in the same row."""

import difflib
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple, TypeAlias

from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.log.utterances import Utterance
from aw_bridge.util.values import sorted_json

Event: TypeAlias = Step | Utterance


class Row(NamedTuple):
    """A step or a turn from each of two episodes, and how they differ."""

    left: Event | None
    right: Event | None
    difference: str | None

    @property
    def steps(self) -> list[Step]:
        return [event for event in (self.left, self.right) if isinstance(event, Step)]


def rows(left: Sequence[Event], right: Sequence[Event]) -> list[Row]:
    """Align the events of two episodes. Of repeated calls the first are paired, since the retry is the extra one."""
    lefts, rights = (list(map(_identity, events)) for events in (left, right))
    same = next((at for at, (a, b) in enumerate(zip_longest(lefts, rights)) if a != b), len(lefts))
    pairs: list[tuple[Event | None, Event | None]] = list(zip(left[:same], right[:same], strict=True))
    for _, a, a_end, b, b_end in difflib.SequenceMatcher(None, lefts[same:], rights[same:]).get_opcodes():
        for one, other in zip_longest(left[same + a : same + a_end], right[same + b : same + b_end]):
            is_mixed = one and other and getattr(one, "role", None) != getattr(other, "role", None)
            pairs += [(one, None), (None, other)] if is_mixed else [(one, other)]
    return [Row(*pair, _difference(*pair)) for pair in pairs]


def _identity(event: Event) -> str:
    return sorted_json([event.server, event.tool, event.arguments]) if isinstance(event, Step) else event.role


def _difference(left: Event | None, right: Event | None) -> str | None:
    if isinstance(left, Utterance) and isinstance(right, Utterance):
        speaker = "user" if left.role == "user" else "agent"
        return None if left.text == right.text else f"the {speaker} said something else"
    if not (isinstance(left, Step) and isinstance(right, Step)):
        return "only one made this call" if isinstance(left or right, Step) else "only one has this turn"
    if (left.server, left.tool, left.arguments) != (right.server, right.tool, right.arguments):
        return "the agent made another call"
    if left.result != right.result:
        return "the agent saw another result"
    if (left.true_result, left.true_arguments) != (right.true_result, right.true_arguments):
        return "something else really happened"
    return "the reply came later" if left.delay != right.delay else None

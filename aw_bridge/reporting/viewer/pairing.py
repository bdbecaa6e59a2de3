"""Aligning two episodes side by side, with equal calls in the same row."""

import difflib
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from aw_bridge.engine.log.steps import Step
from aw_bridge.util.values import sorted_json


class Row(NamedTuple):
    """A step from each of two episodes, and how they differ."""

    left: Step | None
    right: Step | None
    difference: str | None


def rows(left: Sequence[Step], right: Sequence[Step]) -> list[Row]:
    """Align the steps of two episodes. Of repeated calls the first are paired, since the retry is the extra one."""
    lefts, rights = ([sorted_json([s.server, s.tool, s.arguments]) for s in steps] for steps in (left, right))
    same = next((at for at, (a, b) in enumerate(zip_longest(lefts, rights)) if a != b), len(lefts))
    pairs: list[tuple[Step | None, Step | None]] = list(zip(left[:same], right[:same], strict=True))
    for _, a, a_end, b, b_end in difflib.SequenceMatcher(None, lefts[same:], rights[same:]).get_opcodes():
        pairs += zip_longest(left[same + a : same + a_end], right[same + b : same + b_end])
    return [Row(*pair, _difference(*pair)) for pair in pairs]


def _difference(left: Step | None, right: Step | None) -> str | None:
    if left is None or right is None:
        return "only one made this call"
    if (left.server, left.tool, left.arguments) != (right.server, right.tool, right.arguments):
        return "the agent made another call"
    if left.result != right.result:
        return "the agent saw another result"
    if (left.true_result, left.true_arguments) != (right.true_result, right.true_arguments):
        return "something else really happened"
    return "the reply came later" if left.delay != right.delay else None

"""Choosing which parts of a long episode to show, when there is no room for all of it."""

import heapq
from bisect import bisect_left
from collections.abc import Iterable, Sequence

from aw_bridge.engine.log.steps import Step

_MAX_STRUCK = 30


def excerpt(whole: range, wanted: Iterable[int], most: int) -> list[int]:
    """Return the `most` numbers of `whole` that are nearest to its two ends and to those in `wanted`, in order."""
    if len(whole) <= most:
        return list(whole)
    centres = sorted({whole[0], *wanted, whole[-1]})

    def distance(number: int) -> int:
        at = bisect_left(centres, number)
        return min(abs(number - centre) for centre in centres[max(at - 1, 0) : at + 1])

    return sorted(heapq.nsmallest(max(most, len(centres)), whole, key=distance))


def struck_steps(steps: Sequence[Step]) -> list[Step]:
    """Return the first steps that a fault struck, and the first for each fault however late that is."""
    struck = [step for step in steps if step.strikes]
    firsts = {strike.index: step.number for step in reversed(struck) for strike in step.strikes}
    return [step for at, step in enumerate(struck) if at < _MAX_STRUCK or step.number in firsts.values()]

"""Several faults for one run. If that passes, so far as can be told every pair among them does."""

import random
from collections.abc import Iterator, Sequence
from itertools import combinations, cycle

from aw_bridge.evaluation.stress.candidates import Candidate, Variant

_MOST_FAULTS = 6
_MOST_ON_A_TOOL = 2


def bundles(candidates: Sequence[Candidate], seed: int) -> Iterator[Variant]:
    """The world's own faults together, and then bundles that each have a pair that none before had, task by task."""
    by_task: dict[str | None, list[tuple[Candidate, Variant]]] = {}
    for candidate in candidates:
        for task, variant in {each.task: each for each in reversed(candidate.variants)}.items():
            by_task.setdefault(task, []).append((candidate, variant))
    for task, found in by_task.items():
        if len(listed := [variant.faults[0] for candidate, variant in found if candidate.is_listed]) > 1:
            yield Variant(task, listed)
    sources = [_covering(task, found, random.Random(seed)) for task, found in by_task.items()]
    exhausted = 0
    for source in cycle(sources):
        if bundle := next(source, None):
            exhausted = 0
            yield bundle
        elif (exhausted := exhausted + 1) == len(sources):
            return


def _covering(task: str | None, found: list[tuple[Candidate, Variant]], chance: random.Random) -> Iterator[Variant]:
    def tool(index: int) -> tuple[object, object]:
        fault = found[index][1].faults[0]
        return fault.get("server"), fault.get("tool")

    def can_join(chosen: Sequence[int], index: int) -> bool:
        """Three tries get past the faults of one tool, and no result is damaged twice over."""
        sharing = [other for other in (*chosen, index) if tool(other) == tool(index)]
        return len(sharing) <= _MOST_ON_A_TOOL and sum(found[other][0].alters_results for other in sharing) < 2

    pairs = [pair for pair in combinations(range(len(found)), 2) if can_join(pair[:1], pair[1])]
    chance.shuffle(pairs)
    pairs.sort(key=lambda pair: tool(pair[0]) != tool(pair[1]))  # first those in which a retry fails too
    left = set(pairs)
    for pair in (pair for pair in pairs if pair in left):
        chosen = list(pair)
        while len(chosen) < _MOST_FAULTS:
            free = [index for index in range(len(found)) if index not in chosen and can_join(chosen, index)]
            gains = {index: sum((min(index, other), max(index, other)) in left for other in chosen) for index in free}
            if not any(gains.values()):
                break
            chosen.append(max(gains, key=gains.__getitem__))
        left -= set(combinations(sorted(chosen), 2))
        yield Variant(task, [found[index][1].faults[0] for index in sorted(chosen)])

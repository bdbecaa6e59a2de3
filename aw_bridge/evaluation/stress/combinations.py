"""Bundling several faults into one run. If that run passes, each pair among them is taken to pass too."""

import random
from collections.abc import Iterator, Sequence
from itertools import combinations, cycle

from aw_bridge.evaluation.stress.candidates import Candidate, Variant

_MAX_FAULTS = 6
_MAX_FAULTS_PER_TOOL = 2


def bundles(candidates: Sequence[Candidate], seed: int) -> Iterator[Variant]:
    """Yield the combinations of faults to try.

    The world's own faults come first, all together. Then the tasks take turns, and each bundle covers a pair of faults
    that no earlier one did.
    """
    by_task: dict[str | None, list[tuple[Candidate, Variant]]] = {}
    for candidate in candidates:
        for task, variant in {each.task: each for each in reversed(candidate.variants)}.items():
            by_task.setdefault(task, []).append((candidate, variant))
    for task, found in by_task.items():
        if len(listed := [variant.faults[0] for candidate, variant in found if candidate.is_listed]) > 1:
            yield Variant(task, listed)
    sources = [_cover_pairs(task, found, random.Random(seed)) for task, found in by_task.items()]
    exhausted = 0
    for source in cycle(sources):
        if bundle := next(source, None):
            exhausted = 0
            yield bundle
        elif (exhausted := exhausted + 1) == len(sources):
            return


def _cover_pairs(task: str | None, found: list[tuple[Candidate, Variant]], rng: random.Random) -> Iterator[Variant]:
    """Yield bundles, chosen greedily, until they cover every allowed pair of one task's faults."""

    def tool(index: int) -> tuple[object, object]:
        fault = found[index][1].faults[0]
        return fault.get("server"), fault.get("tool")

    def can_join(chosen: Sequence[int], index: int) -> bool:
        """Whether a fault may join a bundle.

        Three tries must get past one tool's faults, and only one may alter its result.
        """
        sharing = [other for other in (*chosen, index) if tool(other) == tool(index)]
        return len(sharing) <= _MAX_FAULTS_PER_TOOL and sum(found[other][0].alters_results for other in sharing) < 2

    pairs = [pair for pair in combinations(range(len(found)), 2) if can_join(pair[:1], pair[1])]
    rng.shuffle(pairs)
    pairs.sort(key=lambda pair: tool(pair[0]) != tool(pair[1]))  # pairs on one tool first: there a retry fails too
    left = set(pairs)
    for pair in (pair for pair in pairs if pair in left):
        chosen = list(pair)
        while len(chosen) < _MAX_FAULTS:
            free = [index for index in range(len(found)) if index not in chosen and can_join(chosen, index)]
            gains = {index: sum((min(index, other), max(index, other)) in left for other in chosen) for index in free}
            if not any(gains.values()):
                break
            chosen.append(max(gains, key=gains.__getitem__))
        left -= set(combinations(sorted(chosen), 2))
        yield Variant(task, [found[index][1].faults[0] for index in sorted(chosen)])

"""Runs of an agent that is only a chance of passing each task, so that the truth of a comparison is known."""

import random

from aw_bridge.evaluation.compare import significance
from aw_bridge.evaluation.compare.significance import Counts

RATES = {
    "all 50%": lambda chance: 0.5,
    "all 90%": lambda chance: 0.9,
    "uniform": lambda chance: chance.random(),
    "mostly 0 or 100%": lambda chance: chance.betavariate(0.4, 0.2),
}


def counts(before, after, episodes, seed_share, chance):
    """`seed_share` is how often the seed alone decides an episode. With None, the runs have other seeds."""
    draws = [chance.random() for _ in range(episodes)]
    old = [draw < before for draw in draws]
    new = [(draw if chance.random() < (seed_share or 0) else chance.random()) < after for draw in draws]
    flips = (sum(a > b for a, b in zip(x, y, strict=True)) for x, y in ((old, new), (new, old)))
    return Counts(sum(old), episodes, sum(new), episodes, *(() if seed_share is None else (episodes, *flips)))


def compared(rates, episodes, seed_share, seed, tasks=50, first=None, fall=0):
    """Each task's change, and the overall one. `first` has the rates of the first task, and the others lose `fall`."""
    chance = random.Random(seed)
    pairs = [(rate := RATES[rates](chance), rate * (1 - fall)) for _ in range(tasks)]
    rows = [counts(*pair, episodes, seed_share, chance) for pair in [first or pairs[0], *pairs[1:]]]
    return significance.changes(rows), significance.overall(rows)[0]


def is_worse(changes, overall):
    return "worse" in (*changes, overall)

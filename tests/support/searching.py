"""The search of a stress test, on an agent that is only a chance of passing."""

import random
from itertools import count

from aw_bridge.evaluation.stress.candidates import Candidate, Variant
from aw_bridge.evaluation.stress.search import Search
from aw_bridge.evaluation.stress.trials import Result


async def searched(chance, *, faults=23, calls=1, least=3, budget=200, seed=0):
    """`chance` takes the set of a run's faults, each as a number and a call. It gives None for a simulator error."""
    draws, numbers = random.Random(seed), count()

    async def play(trials, note):
        for index, trial in enumerate(trials):
            given = [(fault["kind"], fault["call"]) for fault in trial.variant.faults]
            rate = chance(set(given))
            passed = None if rate is None else draws.random() < rate
            note(index, Result(str(next(numbers)), passed, frozenset(range(len(given)))))

    search = Search(play, least, budget, seed)
    await search.control([None])
    specs = [[{"kind": kind, "tool": kind % 3, "call": call} for call in range(calls)] for kind in range(faults)]
    await search.try_alone([Candidate([Variant(None, [spec]) for spec in each]) for each in specs])
    await search.combine()
    search.episodes = next(numbers)
    return search


def with_verdict(search, verdict="blamed"):
    return [
        [fault["kind"] for fault in suspect.candidate.variants[0].faults] for suspect in search.with_conclusion(verdict)
    ]

"""Which runs a stress test makes, and what it concludes. How a run is played is not its business."""

import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice
from typing import Literal, NamedTuple, TypeAlias

from aw_bridge.engine.values import sorted_json
from aw_bridge.workflows.stressing.bundles import bundles
from aw_bridge.workflows.stressing.candidates import Candidate, Variant
from aw_bridge.workflows.stressing.statistics import Table

logger = logging.getLogger(__name__)
Conclusion: TypeAlias = Literal["blamed", "unsure", "cleared", "never_struck"]

_RISK = 0.025
"""Of blaming any fault for nothing. It is shared out among the faults."""
_MOST_RUNS = 30
_HOPELESS_FROM, _HOPELESS_P = 8, 0.25
_SPARE_ROUNDS = 2


class Trial(NamedTuple):
    variant: Variant
    number: int
    """Stands for a seed. A trial's control has the same task and number, and no faults."""


class Result(NamedTuple):
    episode: str
    passed: bool | None
    """None after a simulator error."""
    struck: frozenset[int] = frozenset()


Play: TypeAlias = Callable[[Sequence[Trial], Callable[[int, Result], None]], Awaitable[None]]
"""Plays trials, and passes on each result with its trial's index."""


class Pair(NamedTuple):
    trial: Trial
    result: Result
    control: Result

    @property
    def is_broken(self) -> bool:
        return bool(self.control.passed and not self.result.passed and self.result.struck)


@dataclass
class Suspect:
    candidate: Candidate
    first_number: int = 0
    pairs: list[Pair] = field(default_factory=list)
    tried: Counter[int] = field(default_factory=Counter)
    """By the variant's index."""

    @property
    def table(self) -> Table:
        passed = sum(bool(pair.result.passed) for pair in self.pairs)
        return Table(len(self.pairs), passed, sum(bool(pair.control.passed) for pair in self.pairs))

    @property
    def broken(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.is_broken]

    def next_trial(self, index: int) -> Trial:
        """Each run of a task has a seed of its own."""
        variants = self.candidate.variants
        earlier = sum(count for at, count in self.tried.items() if variants[at].task == variants[index].task)
        self.tried[index] += 1
        return Trial(variants[index], self.first_number + earlier)


class Search:
    def __init__(self, play: Play, least: int, budget: int, seed: int) -> None:
        self.controls: dict[tuple[str | None, int], Result] = {}
        self.suspects: list[Suspect] = []
        self.bundles = 0
        self.budget = budget
        """The episodes that are left for more than the least."""
        self._play = play
        self._least = least
        self._seed = seed
        self._level = _RISK

    async def control(self, tasks: Sequence[str | None]) -> None:
        await self._control([(task, number) for number in range(self._least) for task in tasks])

    async def investigate(self, candidates: Sequence[Candidate]) -> None:
        self.suspects = [Suspect(candidate) for candidate in candidates]
        self._level = _RISK / len(candidates)
        logger.info("Faults to try, each at least %d times: %d", self._least, len(candidates))
        await self._give_the_least(self.suspects)
        await self._confirm()
        untried = [(s, at) for s in self._cleared() for at in range(len(s.candidate.variants)) if at not in s.tried]
        await self._try(sorted(untried, key=lambda each: each[1])[: self.budget // 3], is_extra=True)
        await self._confirm()
        await self._combine()

    def conclusion(self, suspect: Suspect) -> Conclusion:
        if not any(pair.result.struck for pair in suspect.pairs):
            return "never_struck"
        if not suspect.broken or suspect.table.drop <= 0:
            return "cleared"
        return "blamed" if suspect.table.p_value < self._level else "unsure"

    def _cleared(self) -> list[Suspect]:
        return [suspect for suspect in self.suspects if self.conclusion(suspect) == "cleared"]

    async def _control(self, slots: Iterable[tuple[str | None, int]]) -> int:
        new = [slot for slot in dict.fromkeys(slots) if slot not in self.controls]
        trials = [Trial(Variant(task, []), number) for task, number in new]
        await self._play(trials, lambda index, result: self.controls.update({new[index]: result}))
        return len(new)

    async def _try(self, wanted: Sequence[tuple[Suspect, int]], *, is_extra: bool) -> None:
        """Controls go first, so that the world model's replies are there to share."""
        trials = [suspect.next_trial(index) for suspect, index in wanted]
        spent = len(trials) + await self._control((trial.variant.task, trial.number) for trial in trials)
        self.budget = max(self.budget - spent * is_extra, 0)

        def note(index: int, result: Result) -> None:
            control = self.controls[trials[index].variant.task, trials[index].number]
            if result.passed is not None and control.passed is not None:
                wanted[index][0].pairs.append(Pair(trials[index], result, control))

        await self._play(trials, note)

    async def _give_the_least(self, suspects: Sequence[Suspect]) -> None:
        for _ in range(1 + _SPARE_ROUNDS):  # a run that the simulator spoilt is made up for
            wanted = [
                (suspect, (suspect.tried.total() + turn) % len(suspect.candidate.variants))
                for turn in range(self._least)
                for suspect in suspects
                if turn < self._least - len(suspect.pairs)
            ]
            await self._try(wanted, is_extra=False)

    async def _confirm(self) -> None:
        """More pairs where failures showed, until each fault is blamed or can't be."""
        while True:
            wanted: list[tuple[Suspect, int]] = []
            for suspect in sorted(self.suspects, key=lambda suspect: -suspect.table.drop):
                count = min(self._pairs_needed(suspect), self.budget // 2 - len(wanted))
                failing = dict.fromkeys(suspect.candidate.variants.index(p.trial.variant) for p in suspect.broken)
                wanted += [(suspect, index) for index in islice(cycle(failing), max(count, 0))]
            if not wanted:
                return
            logger.info("Runs to confirm failures: %d", len(wanted))
            await self._try(wanted, is_extra=True)

    def _pairs_needed(self, suspect: Suspect) -> int:
        table = suspect.table
        if self.conclusion(suspect) != "unsure" or (table.runs >= _HOPELESS_FROM and table.p_value > _HOPELESS_P):
            return 0
        return table.pairs_needed(self._level, self._least + _MOST_RUNS - suspect.tried.total()) or 0

    async def _combine(self) -> None:
        cleared = [suspect.candidate for suspect in self._cleared()]
        trials = [
            Trial(bundle, passing[index % len(passing)])
            for index, bundle in enumerate(islice(bundles(cleared, self._seed), min(len(cleared), self.budget // 3)))
            if (
                passing := [n for (task, n), control in self.controls.items() if task == bundle.task and control.passed]
            )
        ]
        if not trials:
            return
        logger.info("Combinations to try: %d", len(trials))
        self.bundles = len(trials)
        for trial, result in zip(trials, await self._once(trials), strict=True):
            if result.passed is False and not self._is_explained(trial.variant):
                await self._accuse(await self._shrunk(trial, result))

    async def _once(self, trials: Sequence[Trial]) -> list[Result]:
        results: dict[int, Result] = {}
        await self._play(trials, results.__setitem__)
        self.budget = max(self.budget - len(trials), 0)
        return [results[index] for index in range(len(trials))]

    def _is_explained(self, bundle: Variant) -> bool:
        blamed = (pair.trial.variant for s in self.suspects if self.conclusion(s) == "blamed" for pair in s.broken)
        return any(all(fault in bundle.faults for fault in variant.faults) for variant in blamed)

    async def _shrunk(self, trial: Trial, failure: Result) -> Trial:
        """The faults of which none can be left out. Those that never struck go without a run."""
        task, faults = trial.variant.task, [trial.variant.faults[index] for index in sorted(failure.struck)]
        index = 0
        while index < len(faults) and len(faults) > 1 and self.budget:
            fewer = faults[:index] + faults[index + 1 :]
            [result] = await self._once([Trial(Variant(task, fewer), trial.number)])
            if result.passed is False:
                faults, index = [fewer[at] for at in sorted(result.struck)], 0
            else:
                index += 1
        return Trial(Variant(task, faults), trial.number)

    async def _accuse(self, trial: Trial) -> None:
        """The runs that found it were picked for failing, so they are no evidence: it gets runs of its own."""
        known = {sorted_json(v): (s, at) for s in self.suspects for at, v in enumerate(s.candidate.variants)}
        if not trial.variant.faults or self.budget < self._least:
            return
        if alone := known.get(sorted_json(trial.variant)):
            await self._try([alone] * self._least, is_extra=True)
        else:
            self.suspects.append(suspect := Suspect(Candidate([trial.variant]), trial.number))
            self.budget -= self._least
            await self._give_the_least([suspect])
        await self._confirm()

"""Which runs a stress test makes. How a run is played is not its business."""

import logging
import math
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import cycle, islice
from typing import TypeAlias

from aw_bridge.evaluation.stress.candidates import Candidate, Variant
from aw_bridge.evaluation.stress.combinations import bundles
from aw_bridge.evaluation.stress.trials import Conclusion, Pair, Result, Suspect, Trial

logger = logging.getLogger(__name__)

_RISK = 0.025
"""Of blaming any fault for nothing. It is shared out among the faults, and about as many combinations."""
_SPARE_ROUNDS = 2
_LUCK = 0.03
"""The chance, at most, that a fault is kept in a combination because the runs without it happened to pass."""

Play: TypeAlias = Callable[[Sequence[Trial], Callable[[int, Result], None]], Awaitable[None]]
"""Plays trials, and passes on each result with its trial's index."""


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

    async def control(self, tasks: Sequence[str | None]) -> None:
        await self._control([(task, number) for number in range(self._least) for task in tasks])

    async def investigate(self, candidates: Sequence[Candidate]) -> None:
        level = _RISK / (2 * len(candidates) - 1)
        self.suspects = [Suspect(candidate, level, self._least) for candidate in candidates]
        logger.info("Faults to try: %d. Runs for each: %d", len(candidates), self._least)
        await self._give_the_least(self.suspects, is_extra=False)
        await self._confirm()
        others = self.those("cleared") + self.those("unsure") + self.those("never_struck")
        untried = [(s, at) for s in others for at in range(len(s.candidate.variants)) if at not in s.tried]
        await self._try(sorted(untried, key=lambda each: each[1])[: self.budget // 3], is_extra=True)
        await self._confirm()
        await self._combine()

    def those(self, conclusion: Conclusion) -> list[Suspect]:
        return [suspect for suspect in self.suspects if suspect.conclusion == conclusion]

    async def _control(self, specs: Iterable[tuple[str | None, int]]) -> int:
        new = [spec for spec in dict.fromkeys(specs) if spec not in self.controls]
        trials = [Trial(Variant(task, []), number) for task, number in new]
        await self._play(trials, lambda index, result: self.controls.update({new[index]: result}))
        return len(new)

    async def _try(self, wanted: Sequence[tuple[Suspect, int]], *, is_extra: bool) -> None:
        """Controls go first, so that the world model's replies are there to share."""
        wanted = wanted[: self.budget // 2] if is_extra else wanted
        trials = [suspect.next_trial(index) for suspect, index in wanted]
        spent = len(trials) + await self._control((trial.variant.task, trial.number) for trial in trials)
        self.budget -= spent * is_extra

        def note(index: int, result: Result) -> None:
            control = self.controls[trials[index].variant.task, trials[index].number]
            if result.passed is not None and control.passed is not None:
                wanted[index][0].pairs.append(Pair(trials[index], result, control))

        await self._play(trials, note)

    async def _give_the_least(self, suspects: Sequence[Suspect], *, is_extra: bool) -> None:
        for _ in range(1 + _SPARE_ROUNDS):  # a run that the simulator spoilt is made up for
            wanted = [
                (suspect, (suspect.tried.total() + turn) % len(suspect.candidate.variants))
                for turn in range(self._least)
                for suspect in suspects
                if turn < self._least - len(suspect.pairs)
            ]
            await self._try(wanted, is_extra=is_extra)

    async def _confirm(self) -> None:
        """More pairs where failures showed, until each fault is blamed or can't be. The likeliest get them first."""
        while self.budget > 1:
            wanted: list[tuple[Suspect, int]] = []
            for suspect in sorted(self.suspects, key=lambda suspect: suspect.table.p_value):
                failing, count = suspect.worth_repeating()
                if not wanted or len(wanted) + count <= self.budget // 4:
                    start = suspect.tried.total() % (len(failing) or 1)
                    wanted += [(suspect, index) for index in islice(cycle(failing), start, start + count)]
            if not wanted:
                return
            logger.info("Runs to confirm failures: %d", min(len(wanted), self.budget // 2))
            await self._try(wanted, is_extra=True)

    async def _combine(self) -> None:
        cleared = [suspect.candidate for suspect in self.those("cleared")]
        trials = [
            Trial(bundle, passing[index % len(passing)])
            for index, bundle in enumerate(islice(bundles(cleared, self._seed), min(len(cleared), self.budget // 3)))
            if (passing := [n for (task, n), ran in self.controls.items() if task == bundle.task and ran.passed])
        ]
        if not trials:
            return
        logger.info("Combinations to try: %d", len(trials))
        self.bundles = len(trials)
        for trial, result in zip(trials, await self._once(trials), strict=True):
            if result.passed is False and not self._has_blamed_part(trial.variant):
                await self._accuse(await self._shrunk(_as_struck(trial, result), tries=1))
        self.suspects = [s for s in self.suspects if not self._has_blamed_part(s.candidate.variants[0], but=s)]

    async def _once(self, trials: Sequence[Trial]) -> list[Result]:
        results: dict[int, Result] = {}
        await self._play(trials, results.__setitem__)
        self.budget -= len(trials)
        return [results[index] for index in range(len(trials))]

    def _has_blamed_part(self, bundle: Variant, but: Suspect | None = None) -> bool:
        blamed = (pair.trial.variant for s in self.those("blamed") if s is not but for pair in s.broken)
        return len(bundle.faults) > 1 and any(all(f in bundle.faults for f in variant.faults) for variant in blamed)

    async def _shrunk(self, trial: Trial, tries: int) -> Trial:
        """With the faults of which none can be left out."""
        index = 0
        while index < len(faults := trial.variant.faults) and len(faults) > 1 and self.budget >= tries:
            fewer = Trial(Variant(trial.variant.task, [*faults[:index], *faults[index + 1 :]]), trial.number)
            failures = [result for result in await self._once([fewer] * tries) if result.passed is False]
            trial, index = (_as_struck(fewer, failures[0]), 0) if failures else (trial, index + 1)
        return trial

    async def _accuse(self, trial: Trial) -> None:
        """The runs that found it were picked for failing, so they are no evidence: it gets runs of its own."""
        if not trial.variant.faults:
            return
        if known := next((s for s in self.suspects if trial.variant in s.candidate.variants), None):
            await self._try([(known, known.candidate.variants.index(trial.variant))] * self._least, is_extra=True)
            await self._confirm()
            return
        self.suspects.append(
            new := Suspect(Candidate([trial.variant]), self.suspects[0].level, self._least, trial.number)
        )
        await self._give_the_least([new], is_extra=True)
        await self._confirm()
        if new.conclusion == "blamed" and (passing := new.table.passed / new.table.runs):
            # It fails only now and then, so one run without a fault did not show that the fault is needed.
            smaller = await self._shrunk(trial, math.ceil(math.log(_LUCK, passing)))
            if smaller != trial:
                await self._accuse(smaller)


def _as_struck(trial: Trial, result: Result) -> Trial:
    """Faults that never struck can go without a run."""
    faults = [trial.variant.faults[index] for index in sorted(result.struck)]
    return Trial(Variant(trial.variant.task, faults), trial.number)

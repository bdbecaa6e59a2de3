"""Choosing which runs a stress test makes. Running them is left to the caller."""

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
"""The risk of blaming any fault wrongly. It is divided among the faults, and about as many combinations."""
_SPARE_ROUNDS = 2
_SHRINK_RISK = 0.03
"""The chance, at most, that a fault is kept in a combination because the runs without it happened to pass."""

RunTrials: TypeAlias = Callable[[Sequence[Trial], Callable[[int, Result], None]], Awaitable[None]]
"""Runs trials, and passes each result with its trial's index to a callback."""


class Search:
    """Tries each fault against control episodes, confirms the failures, and then tries combinations of faults.

    Each fault gets at least `least` runs. All further episodes are paid from `budget`.
    """

    def __init__(self, run_trials: RunTrials, least: int, budget: int, seed: int) -> None:
        self.controls: dict[tuple[str | None, int], Result] = {}
        self.suspects: list[Suspect] = []
        self.bundles = 0
        self.budget = budget
        """The number of episodes that are left for runs beyond the minimum."""
        self._run_trials = run_trials
        self._min_runs = least
        self._seed = seed

    async def control(self, tasks: Sequence[str | None]) -> None:
        """Make the minimum number of control episodes for each task."""
        await self._run_controls([(task, number) for number in range(self._min_runs) for task in tasks])

    async def try_alone(self, candidates: Sequence[Candidate]) -> None:
        """Test each of these candidates by itself. The results are in `suspects` afterwards."""
        level = _RISK / (2 * len(candidates) - 1)
        self.suspects = [Suspect(candidate, level, self._min_runs) for candidate in candidates]
        logger.info("Faults to try: %d. Episodes for each: %d", len(candidates), self._min_runs)
        await self._run_minimum(self.suspects, is_extra=False)
        await self._confirm()
        others = self.with_conclusion("cleared") + self.with_conclusion("unsure") + self.with_conclusion("never_struck")
        untried = [(s, at) for s in others for at in range(len(s.candidate.variants)) if at not in s.tried]
        await self._run_pairs(sorted(untried, key=lambda each: each[1])[: self.budget // 3], is_extra=True)
        await self._confirm()

    def with_conclusion(self, conclusion: Conclusion) -> list[Suspect]:
        """Return the suspects that have this conclusion."""
        return [suspect for suspect in self.suspects if suspect.conclusion == conclusion]

    async def _run_controls(self, keys: Iterable[tuple[str | None, int]]) -> int:
        """Make the control episodes that are still missing among these, and return their number."""
        new = [key for key in dict.fromkeys(keys) if key not in self.controls]
        trials = [Trial(Variant(task, []), number) for task, number in new]
        await self._run_trials(trials, lambda index, result: self.controls.update({new[index]: result}))
        return len(new)

    async def _run_pairs(self, wanted: Sequence[tuple[Suspect, int]], *, is_extra: bool) -> None:
        """Run one trial for each suspect and variant index. With `is_extra`, the runs are paid from the budget.

        The controls go first, so that the trials can share the world model's replies to them.
        """
        wanted = wanted[: self.budget // 2] if is_extra else wanted
        trials = [suspect.next_trial(index) for suspect, index in wanted]
        spent = len(trials) + await self._run_controls((trial.variant.task, trial.number) for trial in trials)
        if is_extra:
            self.budget -= spent

        def note(index: int, result: Result) -> None:
            control = self.controls[trials[index].variant.task, trials[index].number]
            if result.passed is not None and control.passed is not None:
                wanted[index][0].pairs.append(Pair(trials[index], result, control))

        await self._run_trials(trials, note)

    async def _run_minimum(self, suspects: Sequence[Suspect], *, is_extra: bool) -> None:
        for _ in range(1 + _SPARE_ROUNDS):  # the spare rounds replace runs that had a simulator error
            wanted = [
                (suspect, (suspect.tried.total() + turn) % len(suspect.candidate.variants))
                for turn in range(self._min_runs)
                for suspect in suspects
                if turn < self._min_runs - len(suspect.pairs)
            ]
            await self._run_pairs(wanted, is_extra=is_extra)

    async def _confirm(self) -> None:
        """Repeat the variants that failed, until each fault is blamed or can't be. The likeliest faults go first."""
        while self.budget > 1:
            wanted: list[tuple[Suspect, int]] = []
            for suspect in sorted(self.suspects, key=lambda suspect: suspect.table.p_value):
                failing, count = suspect.worth_repeating()
                if not wanted or len(wanted) + count <= self.budget // 4:
                    start = suspect.tried.total() % (len(failing) or 1)
                    wanted += [(suspect, index) for index in islice(cycle(failing), start, start + count)]
            if not wanted:
                return
            logger.info("Episodes to confirm failures: %d", min(len(wanted), self.budget // 2))
            await self._run_pairs(wanted, is_extra=True)

    async def combine(self) -> None:
        """Try the cleared faults in bundles, and look into each bundle that fails. A blamed fault gets no more runs."""
        cleared = [suspect.candidate for suspect in self.with_conclusion("cleared")]
        trials = [
            Trial(bundle, passing[index % len(passing)])
            for index, bundle in enumerate(islice(bundles(cleared, self._seed), min(len(cleared), self.budget // 3)))
            if (passing := [n for (task, n), ran in self.controls.items() if task == bundle.task and ran.passed])
        ]
        if not trials:
            return
        logger.info("Combinations to try: %d", len(trials))
        self.bundles = len(trials)
        for trial, result in zip(trials, await self._run_once(trials), strict=True):
            if result.passed is False and not self._has_blamed_part(trial.variant):
                await self._test_combination(await self._shrink(_only_struck_faults(trial, result), tries=1))
        self.suspects = [s for s in self.suspects if not self._has_blamed_part(s.candidate.variants[0], excluding=s)]

    async def _run_once(self, trials: Sequence[Trial]) -> list[Result]:
        results: dict[int, Result] = {}
        await self._run_trials(trials, results.__setitem__)
        self.budget -= len(trials)
        return [results[index] for index in range(len(trials))]

    def _has_blamed_part(self, bundle: Variant, excluding: Suspect | None = None) -> bool:
        blamed = (pair.trial.variant for s in self.with_conclusion("blamed") if s is not excluding for pair in s.broken)
        return len(bundle.faults) > 1 and any(all(f in bundle.faults for f in variant.faults) for variant in blamed)

    async def _shrink(self, trial: Trial, tries: int) -> Trial:
        """Remove faults from a failing trial, until none can be left out or the budget is used up."""
        index = 0
        while index < len(faults := trial.variant.faults) and len(faults) > 1 and self.budget >= tries:
            fewer = Trial(Variant(trial.variant.task, [*faults[:index], *faults[index + 1 :]]), trial.number)
            failures = [result for result in await self._run_once([fewer] * tries) if result.passed is False]
            trial, index = (_only_struck_faults(fewer, failures[0]), 0) if failures else (trial, index + 1)
        return trial

    async def _test_combination(self, trial: Trial) -> None:
        """Test a failing combination with runs of its own.

        The runs that found it were picked for failing, so they are no evidence.
        """
        if not trial.variant.faults:
            return
        if known := next((s for s in self.suspects if trial.variant in s.candidate.variants), None):
            index = known.candidate.variants.index(trial.variant)
            await self._run_pairs([(known, index)] * self._min_runs, is_extra=True)
            await self._confirm()
            return
        new = Suspect(Candidate([trial.variant]), self.suspects[0].level, self._min_runs, trial.number)
        self.suspects.append(new)
        await self._run_minimum([new], is_extra=True)
        await self._confirm()
        if new.conclusion == "blamed" and (passing := new.table.passed / new.table.runs):
            # It fails only now and then, so one run without a fault did not show that the fault is needed.
            smaller = await self._shrink(trial, math.ceil(math.log(_SHRINK_RISK, passing)))
            if smaller != trial:
                await self._test_combination(smaller)


def _only_struck_faults(trial: Trial, result: Result) -> Trial:
    """Return the trial without the faults that never struck. Dropping those needs no further run."""
    faults = [trial.variant.faults[index] for index in sorted(result.struck)]
    return Trial(Variant(trial.variant.task, faults), trial.number)

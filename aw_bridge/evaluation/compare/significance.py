"""Telling a change in pass rates from chance.

Two runs of the same agent are found worse in at most 5% of comparisons, however many tasks they have: 4% go to the rows
(tasks and faults) and 1% to the overall rate.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from statistics import NormalDist, fmean
from typing import Literal, NamedTuple, TypeAlias

from aw_bridge.runner.report import Z_95, newcombe

Change: TypeAlias = Literal["better", "worse", "same"]
_ROWS_LEVEL, _OVERALL_LEVEL = 0.04, 0.01


class Counts(NamedTuple):
    """The episodes of one task or fault in two runs."""

    passed_before: int
    before: int
    passed_after: int
    after: int
    pairs: int = 0
    """The number of episodes that have a twin with the same seed in the other run."""
    broke: int = 0
    """How many of those passed before and fail now."""
    fixed: int = 0

    @property
    def difference(self) -> float:
        return self.passed_after / self.after - self.passed_before / self.before

    @property
    def is_paired(self) -> bool:
        return self.pairs == self.before == self.after

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of the difference. It is narrower where episodes with the same seed tend to agree."""
        both, neither = self.passed_before - self.broke, self.before - self.passed_before - self.fixed
        failed = (self.before - self.passed_before) * (self.after - self.passed_after)
        spread = math.sqrt(self.passed_before * self.passed_after * failed)
        agreement: float = both * neither - self.broke * self.fixed
        agreement = max(agreement - self.pairs / 2, 0) if agreement > 0 else agreement
        correlation = agreement / spread if self.is_paired and spread else 0
        return newcombe((self.passed_after, self.after), (self.passed_before, self.before), correlation)

    def reversed(self) -> "Counts":
        return Counts(*self[2:4], *self[:2], self.pairs, self.fixed, self.broke)


class _Test(NamedTuple):
    """An exact one-sided test."""

    p_value: float
    attainable: list[float]
    """The small p-values that it could have given, in rising order. Few episodes allow only a few."""


def _exact_test(log_ways: Sequence[float], observed: int) -> _Test:
    """Test for a low outcome. `log_ways` has the logarithm of each outcome's weight, from the lowest up."""
    most = max(log_ways)
    sums = list(accumulate(math.exp(each - most) for each in log_ways))
    tails = [float(f"{each / sums[-1]:.9g}") for each in sums]  # rounded, so that equal p-values tie
    return _Test(tails[observed], tails[: bisect_right(tails, _ROWS_LEVEL)])


def _log_comb(count: int, chosen: int) -> float:
    return math.lgamma(count + 1) - math.lgamma(chosen + 1) - math.lgamma(count - chosen + 1)


@lru_cache(maxsize=4096)
def _tests_of_a_fall(counts: Counts) -> tuple[_Test, _Test]:
    """Return Fisher's test on all episodes, and the sign test on those that are paired by seed.

    The first can find a fall in few episodes. The second finds a small one where the seed decides most outcomes.
    """
    passes, flips = counts.passed_before + counts.passed_after, counts.broke + counts.fixed
    possible = range(max(passes - counts.before, 0), min(passes, counts.after) + 1)
    ways = [_log_comb(counts.after, now) + _log_comb(counts.before, passes - now) for now in possible]
    signs = [_log_comb(flips, fixed) for fixed in range(flips + 1)]
    return _exact_test(ways, counts.passed_after - possible.start), _exact_test(signs, counts.fixed)


def _fallen(rows: Sequence[Counts]) -> list[bool]:
    """Find the rows that fell, with Heyse's form of the Benjamini-Hochberg procedure for discrete tests.

    A row counts against the others only as far as it could have reached their p-value. So tasks that always pass, or
    always fail, don't make a change in another harder to find.
    """
    tests = [_tests_of_a_fall(row) for row in rows]
    p_values = [min(test.p_value for test in pair) for pair in tests]
    steps = sorted((high, high - low) for pair in tests for t in pair for low, high in pairwise([0, *t.attainable]))
    places, by_chance = [place for place, _ in steps], [0, *accumulate(size for _, size in steps)]
    accepted = [
        p_value
        for rank, p_value in enumerate(sorted(p_values), 1)
        if p_value <= _ROWS_LEVEL and by_chance[bisect_right(places, p_value)] <= _ROWS_LEVEL * rank
    ]
    limit = max(accepted, default=-1)
    return [p_value <= limit and row.difference < 0 for row, p_value in zip(rows, p_values, strict=True)]


def changes(rows: Sequence[Counts]) -> list[Change]:
    """Say of each row whether it changed by more than chance explains among so many rows."""
    fallen, risen = _fallen(rows), _fallen([row.reversed() for row in rows])
    return ["worse" if fell else "better" if rose else "same" for fell, rose in zip(fallen, risen, strict=True)]


def overall(tasks: Sequence[Counts]) -> tuple[Change, tuple[float, float]]:
    """Test the mean of the tasks' differences, and return its 95% interval too. This finds many small falls."""
    mean = fmean(task.difference for task in tasks)
    error = math.sqrt(sum(map(_variance_by_chance, tasks))) / len(tasks)
    half_step = fmean(1 / task.before + 1 / task.after for task in tasks) / 2 / len(tasks)  # counts are whole
    is_change = abs(mean) - half_step > NormalDist().inv_cdf(1 - _OVERALL_LEVEL) * error > 0
    margin = Z_95 * error + half_step
    interval = tasks[0].interval if len(tasks) == 1 else (max(mean - margin, -1), min(mean + margin, 1))
    return "same" if not is_change else "worse" if mean < 0 else "better", interval


def _variance_by_chance(task: Counts) -> float:
    if task.is_paired:
        return (task.broke + task.fixed) / task.pairs**2
    count, passes = task.before + task.after, task.passed_before + task.passed_after
    return passes * (count - passes) / (count * (count - 1)) * (1 / task.before + 1 / task.after)

"""Comparing the results of two runs."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from aw_bridge.evaluation.compare import significance
from aw_bridge.evaluation.compare.report import Comparison, Example, Measure, Passes, Row, Side
from aw_bridge.evaluation.compare.results import EpisodeResult, RunResults
from aw_bridge.evaluation.compare.significance import Change, Counts
from aw_bridge.models.litellm import listed_prices
from aw_bridge.runner.budget import Prices, TokenCounts, price_of
from aw_bridge.runner.report import Z_95
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON

_MIN_PAIRS = 4
_ORDER: dict[Change, int] = {"worse": 0, "better": 1, "same": 2}
_Pair = tuple[EpisodeResult, EpisodeResult]


class _Group(NamedTuple):
    """The episodes of one task or fault in both runs."""

    before: list[EpisodeResult]
    after: list[EpisodeResult]

    def pairs(self) -> tuple[list[_Pair], list[_Pair]]:
        """Return the pairs that have the same seed, and then the other episodes of each task paired in order."""
        twins, rest = _matched(self.before, self.after, lambda each: (each.task, each.variant, each.seed))
        return twins, _matched(*rest, lambda each: (each.task, each.variant))[0]

    def counts(self) -> Counts:
        twins = self.pairs()[0]
        broke, fixed = (sum(pair[side].passed > pair[1 - side].passed for pair in twins) for side in (0, 1))
        passed = [sum(each.passed for each in side) for side in self]
        return Counts(passed[0], len(self.before), passed[1], len(self.after), len(twins), broke, fixed)

    def example(self, *, fell: bool) -> Example | None:
        """Return two episodes that differ in the given direction."""
        old = [each for each in self.before if each.passed == fell]
        twins, others = _Group(old, [each for each in self.after if each.passed != fell]).pairs()
        for before, after in [*twins, *others]:
            return Example(before=before.id, after=after.id, problems=before.problems or after.problems)
        return None


def _matched(
    before: Sequence[EpisodeResult], after: Sequence[EpisodeResult], key: Callable[[EpisodeResult], object]
) -> tuple[list[_Pair], _Group]:
    """Pair the episodes that have the same key, and return the unpaired ones too."""
    waiting, pairs, unpaired = defaultdict(list), [], []
    for episode in reversed(before):
        waiting[key(episode)].append(episode)
    for episode in after:
        if partners := waiting[key(episode)]:
            pairs.append((partners.pop(), episode))
        else:
            unpaired.append(episode)
    return pairs, _Group([each for rest in waiting.values() for each in rest], unpaired)


def compared(before: RunResults, after: RunResults, files: Sequence[str | None], prices: Prices) -> Comparison:
    """Compare two runs on the tasks that they share. `files` has the baseline that each was read from, if any."""
    runs = before, after
    sides = [
        Side(file=file, **run.model_dump(include=set(Side.model_fields))) for run, file in zip(runs, files, strict=True)
    ]
    if not (shared := before.tasks.keys() & after.tasks.keys()):
        raise InputError(f"{sides[0].label} and {sides[1].label} have no task in common.")
    if not (tasks := _groups(runs, lambda each: [] if each.fault else [each.task])):
        raise InputError(f"No task has a scored episode in both {sides[0].label} and {sides[1].label}.")
    tried = set.intersection(*({(each.task, each.variant) for each in run.episodes} for run in runs))
    faults = _groups(runs, lambda each: _faults_of(each) if (each.task, each.variant) in tried else [])
    measures = _Measures({model for run in runs for each in run.episodes for model in each.tokens or ()}, prices)
    groups = [*tasks.items(), *faults.items()]
    counts = [group.counts() for _, group in groups]
    rows = [
        _row(*named, each, change, measures)
        for named, each, change in zip(groups, counts, significance.changes(counts), strict=True)
    ]
    task_counts = counts[: len(tasks)]
    change, interval = significance.overall(task_counts)
    whole = _Group(*([each for group in tasks.values() for each in group[side]] for side in (0, 1)))
    injected = {each.fault for run in runs for each in run.episodes if each.fault and "+" not in each.fault}
    is_whole = not (before.incomplete or after.incomplete or shared - tasks.keys())
    return Comparison(
        passed=is_whole and "worse" not in {change, *(row.change for row in rows)},
        change=change,
        difference=fmean(each.difference for each in task_counts),
        interval=interval,
        **_passes(whole.counts()),
        **measures.of(whole),
        runs=(sides[0], sides[1]),
        paired=any(each.pairs for each in counts),
        tasks=_worst_first(rows[: len(tasks)]),
        faults=_worst_first(rows[len(tasks) :]),
        only_before=sorted(before.tasks.keys() - shared),
        only_after=sorted(after.tasks.keys() - shared),
        unscored=sorted(shared - tasks.keys()),
        edited=sorted(task for task in tasks if _differ(before.tasks[task], after.tasks[task])),
        other_world=_differ(before.world, after.world),
        faults_not_compared=sorted(injected - faults.keys()),
        unpriced=measures.unpriced,
    )


def _differ(before: str | None, after: str | None) -> bool:
    return None not in (before, after) and before != after


def _faults_of(episode: EpisodeResult) -> list[str]:
    return [episode.fault] if episode.fault else episode.struck


def _groups(runs: Sequence[RunResults], names: Callable[[EpisodeResult], Iterable[str]]) -> dict[str, _Group]:
    """Group the episodes under their names, and return the groups that have episodes in both runs."""
    groups: dict[str, _Group] = defaultdict(lambda: _Group([], []))
    for side, run in enumerate(runs):
        for episode in run.episodes:
            for name in names(episode):
                groups[name][side].append(episode)
    return {name: group for name, group in groups.items() if all(group)}


def _passes(counts: Counts) -> JSON:
    return {
        "before": Passes(passed=counts.passed_before, scored=counts.before),
        "after": Passes(passed=counts.passed_after, scored=counts.after),
    }


def _row(name: str, group: _Group, counts: Counts, change: Change, measures: "_Measures") -> Row:
    return Row(
        id=name,
        change=change,
        difference=counts.difference,
        interval=counts.interval,
        example=group.example(fell=counts.difference < 0) if counts.difference else None,
        **_passes(counts),
        **measures.of(group),
    )


def _worst_first(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (_ORDER[row.change], not row.difference, row.difference, row.id))


class _Measures:
    """Compares the steps, tokens and cost of paired episodes."""

    def __init__(self, models: set[str], prices: Prices) -> None:
        known = prices if all(price_of(model, prices) for model in models) else listed_prices() | dict(prices)
        self._prices = {model: price_of(model, known) for model in models}
        self.unpriced = sorted(model for model, price in self._prices.items() if price is None)

    def of(self, group: _Group) -> JSON:
        twins, others = group.pairs()
        quantities = {"steps": lambda each: each.steps, "tokens": self._tokens, "cost": self._cost}
        return {name: _measure([*twins, *others], quantity) for name, quantity in quantities.items()}

    def _tokens(self, episode: EpisodeResult) -> float | None:
        return None if episode.tokens is None else sum(sum(counts[:2]) for counts in episode.tokens.values())

    def _cost(self, episode: EpisodeResult) -> float | None:
        if episode.tokens is None or any(self._prices[model] is None for model in episode.tokens):
            return None
        return sum(TokenCounts(*counts).cost(self._prices[model] or ()) for model, counts in episode.tokens.items())


def _measure(pairs: Sequence[_Pair], quantity: Callable[[EpisodeResult], float | None]) -> Measure | None:
    before, after = ([value for pair in pairs if (value := quantity(pair[side])) is not None] for side in (0, 1))
    if min(len(before), len(after)) < len(pairs) or not any([*before, *after]):
        return None
    differences, interval = [new - old for old, new in zip(before, after, strict=True)], None
    if len(pairs) >= _MIN_PAIRS:
        margin = _student_95(len(pairs) - 1) * stdev(differences) / math.sqrt(len(pairs))
        interval = fmean(differences) - margin, fmean(differences) + margin
    return Measure(before=fmean(before), after=fmean(after), interval=interval)


def _student_95(freedom: int) -> float:
    """Return the two-sided 95% point of Student's t, from a series that is within 1% from three degrees of freedom."""
    return Z_95 + 2.3723 / freedom + 2.8225 / freedom**2 + 2.5558 / freedom**3

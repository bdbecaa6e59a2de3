"""The runs of one fault, and what they show."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.results.comparing import masked, shown
from aw_bridge.evaluation.stress.candidates import Candidate, Variant
from aw_bridge.evaluation.stress.statistics import ContingencyTable
from aw_bridge.util.values import digest, to_json

Conclusion: TypeAlias = Literal["blamed", "unsure", "cleared", "never_struck", "unscored"]

_MAX_RUNS = 30
_GIVE_UP_RUNS, _GIVE_UP_P_VALUE = 7, 0.3
_FOCUS_SHARE = 0.25
_RUNS_TO_CLEAR = 3


class Trial(NamedTuple):
    """One run that the search wants to make."""

    variant: Variant
    number: int
    """The number from which the seed derives. A trial's control has the same task and number, and no faults."""


class Result(NamedTuple):
    """The outcome of one trial."""

    episode: str
    passed: bool | None
    """Whether the episode passed. It is None after a simulator error."""
    struck: frozenset[int] = frozenset()
    """The indexes of the faults that struck."""
    course: str | None = None
    """A digest of the episode's calls, of what came of them and of what the agent saw."""


class Pair(NamedTuple):
    """A trial with its result, and the result of its control."""

    trial: Trial
    result: Result
    control: Result

    @property
    def had_effect(self) -> bool:
        """Whether a fault made a difference. The world model may have been told of one, and ignored it."""
        return bool(self.result.struck) and (self.result.course is None or self.result.course != self.control.course)

    @property
    def is_broken(self) -> bool:
        """Whether the control passed, and the trial failed after a fault made a difference."""
        return bool(self.control.passed and not self.result.passed and self.had_effect)


@dataclass(eq=False)
class Suspect:
    """A candidate under test, with the runs that it has had so far."""

    candidate: Candidate
    level: float
    """The p-value below which it is blamed."""
    min_runs: int
    """The minimum number of runs that it gets."""
    first_number: int = 0
    pairs: list[Pair] = field(default_factory=list)
    tried: Counter[int] = field(default_factory=Counter)
    """The number of trials of each variant, by its index."""

    @property
    def broken(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.is_broken]

    @property
    def table(self) -> ContingencyTable:
        """The table that got the fault blamed, or else the table of all its runs."""
        return next((table for table, level in self._tests() if self._is_significant(table, level)), _table(self.pairs))

    @property
    def conclusion(self) -> Conclusion:
        if not self.pairs:
            return "unscored"
        if not any(pair.had_effect for pair in self.pairs):
            return "never_struck"
        tests = self._tests() if self.broken else []
        if any(self._is_significant(table, level) for table, level in tests):
            return "blamed"
        return "unsure" if any(table.drop > 0 or not table.runs for table, _ in tests) else "cleared"

    def next_trial(self, index: int) -> Trial:
        """Return the next trial of the variant with this index. Each run of a task has a seed of its own."""
        variants = self.candidate.variants
        earlier = sum(count for at, count in self.tried.items() if variants[at].task == variants[index].task)
        self.tried[index] += 1
        return Trial(variants[index], self.first_number + earlier)

    def worth_repeating(self) -> tuple[list[int], int]:
        """Return the variants that keep failing, and the fewest pairs that could get the fault blamed, or 0."""
        since = self._pairs_since_failure()
        fresh = _table([pair for pairs in since.values() for pair in pairs])
        failing = [at for at, pairs in since.items() if len(pairs) < _RUNS_TO_CLEAR or _table(pairs).drop > 0]
        if self.conclusion != "unsure" or (fresh.runs >= _GIVE_UP_RUNS and fresh.p_value > _GIVE_UP_P_VALUE):
            return [], 0
        room = _MAX_RUNS + self.min_runs - fresh.runs - (self.tried.total() - len(self.pairs))
        needs = [
            max(more, 1) for table, level in self._tests() if (more := table.pairs_needed(level, room)) is not None
        ]
        return (failing, min(needs)) if failing and needs and room > 0 else ([], 0)

    def _is_significant(self, table: ContingencyTable, level: float) -> bool:
        return table.runs >= min(self.min_runs, len(self.pairs)) and table.p_value < level

    def _tests(self) -> list[tuple[ContingencyTable, float]]:
        """Return each table to test, with its significance level.

        A flaw at one call of many would be lost among all the runs, so the variants that failed are also tested apart.
        """
        if len(self.tried) == 1:
            return [(_table(self.pairs), self.level)]
        fresh = [pair for pairs in self._pairs_since_failure().values() for pair in pairs]
        return [(_table(self.pairs), self.level), (_table(fresh), self.level * _FOCUS_SHARE)]

    def _pairs_since_failure(self) -> dict[int, list[Pair]]:
        """Return each variant's pairs after its first failure.

        That failure selected the variant, so it is no evidence.
        """
        since: dict[int, list[Pair]] = {}
        for pair in sorted(self.pairs, key=lambda pair: pair.trial.number):
            if (index := self.candidate.variants.index(pair.trial.variant)) in since:
                since[index].append(pair)
            elif pair.is_broken:
                since[index] = []
        return since


def course_of(steps: Sequence[Step]) -> str:
    """Return a digest that is equal for episodes whose calls went alike, apart from order and made-up ids and times."""

    def step_digest(step: Step) -> str:
        outcome = masked(shown(step.result), step.arguments), step.is_error, step.delay, bool(step.true_result)
        return digest(step.server, step.tool, masked(to_json(step.true_arguments or step.arguments)), *outcome)

    return digest(sorted(map(step_digest, steps)))


def _table(pairs: Sequence[Pair]) -> ContingencyTable:
    return ContingencyTable(
        len(pairs), sum(bool(p.result.passed) for p in pairs), sum(bool(p.control.passed) for p in pairs)
    )

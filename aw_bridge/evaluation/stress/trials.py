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

_MOST_RUNS = 30
_HOPELESS_FROM, _HOPELESS_P = 7, 0.3
_FOCUS_SHARE = 0.25
_RUNS_TO_ACQUIT = 3


class Trial(NamedTuple):
    variant: Variant
    number: int
    """Stands for a seed. A trial's control has the same task and number, and no faults."""


class Result(NamedTuple):
    episode: str
    passed: bool | None
    """None after a simulator error."""
    struck: frozenset[int] = frozenset()
    course: str | None = None
    """A digest of its calls, of what came of them and of what the agent saw."""


class Pair(NamedTuple):
    trial: Trial
    result: Result
    control: Result

    @property
    def has_shown(self) -> bool:
        """Whether a fault made a difference. The world model may have been told of one, and ignored it."""
        return bool(self.result.struck) and (self.result.course is None or self.result.course != self.control.course)

    @property
    def is_broken(self) -> bool:
        return bool(self.control.passed and not self.result.passed and self.has_shown)


@dataclass(eq=False)
class Suspect:
    candidate: Candidate
    level: float
    """The p-value below which it is blamed."""
    least: int
    first_number: int = 0
    pairs: list[Pair] = field(default_factory=list)
    tried: Counter[int] = field(default_factory=Counter)
    """By the variant's index."""

    @property
    def broken(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.is_broken]

    @property
    def table(self) -> ContingencyTable:
        """What it was blamed by, or else all its runs."""
        return next((table for table, level in self._tests() if self._is_enough(table, level)), _table(self.pairs))

    @property
    def conclusion(self) -> Conclusion:
        if not self.pairs:
            return "unscored"
        if not any(pair.has_shown for pair in self.pairs):
            return "never_struck"
        tests = self._tests() if self.broken else []
        if any(self._is_enough(table, level) for table, level in tests):
            return "blamed"
        return "unsure" if any(table.drop > 0 or not table.runs for table, _ in tests) else "cleared"

    def next_trial(self, index: int) -> Trial:
        """Each run of a task has a seed of its own."""
        variants = self.candidate.variants
        earlier = sum(count for at, count in self.tried.items() if variants[at].task == variants[index].task)
        self.tried[index] += 1
        return Trial(variants[index], self.first_number + earlier)

    def worth_repeating(self) -> tuple[list[int], int]:
        """The variants that keep failing, and the fewest pairs that could get it blamed, or 0."""
        since = self._since_failing()
        fresh = _table([pair for pairs in since.values() for pair in pairs])
        failing = [at for at, pairs in since.items() if len(pairs) < _RUNS_TO_ACQUIT or _table(pairs).drop > 0]
        if self.conclusion != "unsure" or (fresh.runs >= _HOPELESS_FROM and fresh.p_value > _HOPELESS_P):
            return [], 0
        room = _MOST_RUNS + self.least - fresh.runs - (self.tried.total() - len(self.pairs))
        needs = [
            max(more, 1) for table, level in self._tests() if (more := table.pairs_needed(level, room)) is not None
        ]
        return (failing, min(needs)) if failing and needs and room > 0 else ([], 0)

    def _is_enough(self, table: ContingencyTable, level: float) -> bool:
        return table.runs >= min(self.least, len(self.pairs)) and table.p_value < level

    def _tests(self) -> list[tuple[ContingencyTable, float]]:
        """A flaw at one call of many would drown among all runs, so the calls that failed are also tested apart."""
        if len(self.tried) == 1:
            return [(_table(self.pairs), self.level)]
        fresh = [pair for pairs in self._since_failing().values() for pair in pairs]
        return [(_table(self.pairs), self.level), (_table(fresh), self.level * _FOCUS_SHARE)]

    def _since_failing(self) -> dict[int, list[Pair]]:
        """By variant, the pairs after its first failure. That one picked it out, and so is no evidence."""
        since: dict[int, list[Pair]] = {}
        for pair in sorted(self.pairs, key=lambda pair: pair.trial.number):
            if (index := self.candidate.variants.index(pair.trial.variant)) in since:
                since[index].append(pair)
            elif pair.is_broken:
                since[index] = []
        return since


def course_of(steps: Sequence[Step]) -> str:
    """The same for two episodes whose calls went alike, apart from their order, and from made-up ids and times."""

    def facts(step: Step) -> str:
        told = masked(shown(step.result), step.arguments), step.is_error, step.delay, bool(step.true_result)
        return digest(step.server, step.tool, masked(to_json(step.true_arguments or step.arguments)), *told)

    return digest(sorted(map(facts, steps)))


def _table(pairs: Sequence[Pair]) -> ContingencyTable:
    return ContingencyTable(
        len(pairs), sum(bool(p.result.passed) for p in pairs), sum(bool(p.control.passed) for p in pairs)
    )

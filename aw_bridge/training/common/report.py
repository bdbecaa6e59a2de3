"""What a training has done so far."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import Literal, Self

from aw_bridge.engine.log.steps import Record
from aw_bridge.engine.log.token_rows import Splits
from aw_bridge.runner.report import Tally
from aw_bridge.runner.rollouts.collector import Rollout
from aw_bridge.util.values import JSON


class Update(Record):
    """What the trainer made of a step's rollouts."""

    too_long: int
    """Rows that were left out for their length."""
    logprob_gap: float | None
    """The mean distance of the sampler's logprobs from the trainer's. None if no row was trained on."""


class TrainingStep(Tally, Update):
    step: int
    groups: int
    equal_groups: int
    """Those whose rewards were all the same, and which therefore taught nothing."""
    split: int
    later_turns: int
    """Of the turns after an episode's first, `split` could not be joined to an earlier one."""
    sources: dict[str, int]
    """How many tool calls each source answered."""
    failures: dict[str, tuple[int, int]]
    """With a curriculum: by fault, the episodes that failed after it struck, and all that were given it."""
    seconds: float

    @classmethod
    def after(cls, groups: Sequence[Sequence[Rollout]], update: Update, **more: object) -> Self:
        rollouts, splits = [rollout for group in groups for rollout in group], Splits()
        for rollout in rollouts:
            splits = splits.plus(rollout.rows)
        return cls.of(
            rollouts,
            groups=len(groups),
            equal_groups=sum(len({r.reward for r in group if r.reward is not None}) < 2 for group in groups),
            sources=Counter(step.source for rollout in rollouts for step in rollout.steps),
            **splits._asdict() | dict(update) | more,
        )


class Evaluation(Tally):
    step: int
    """How many steps had been trained."""


class Log(Record):
    """What every training keeps in its folder."""

    version: Literal[1] = 1
    command: str
    seed: int
    settings: JSON

    @property
    @abstractmethod
    def has_begun(self) -> bool: ...


class TrainingReport(Log):
    command: Literal["agent"] = "agent"
    run: str
    """The training episodes' run. Those of the held-out tasks are in the run of this name with `-eval` at its end."""
    held_out: list[str]
    steps: list[TrainingStep] = []
    evaluations: list[Evaluation] = []

    @property
    def has_begun(self) -> bool:
        return bool(self.steps)

    def until(self, step: int) -> Self:
        evaluations = [evaluation for evaluation in self.evaluations if evaluation.step <= step]
        return self.model_copy(update={"steps": self.steps[:step], "evaluations": evaluations})

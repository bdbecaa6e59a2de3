"""The log of a training: its steps and evaluations so far."""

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
    """The trainer's figures for one step's rollouts."""

    too_long: int
    """How many rows were left out because of their length."""
    logprob_gap: float | None
    """The mean distance of the sampler's logprobs from the trainer's. None if no row was trained on."""


class TrainingStep(Tally, Update):
    """The figures of one step of `train agent`."""

    step: int
    groups: int
    equal_groups: int
    """How many groups had all the same rewards, and therefore taught nothing."""
    split: int
    """How many of the `later_turns` could not be joined to an earlier turn's row."""
    later_turns: int
    """How many model turns came after the first of their episode."""
    sources: dict[str, int]
    """How many tool calls each source answered."""
    failures: dict[str, tuple[int, int]]
    """With a curriculum, for each fault: the episodes that failed after it struck, and all that were given it."""
    seconds: float

    @classmethod
    def after(cls, groups: Sequence[Sequence[Rollout]], update: Update, **more: object) -> Self:
        """Summarise a step from its groups of rollouts and the trainer's update."""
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
    """The scores on the held-out tasks at one point in a training."""

    step: int
    """How many steps had been trained."""


class Log(Record):
    """The fields that every kind of training keeps in its `training.json`."""

    version: Literal[1] = 1
    command: str
    """The `train` subcommand that started the training."""
    seed: int
    settings: JSON
    """The settings that must not change when the training is resumed."""

    @property
    @abstractmethod
    def has_begun(self) -> bool: ...


class TrainingReport(Log):
    """The log of `train_agent`, which is also saved as `training.json` in its output folder."""

    command: Literal["agent"] = "agent"
    run: str
    """The run of the training episodes. The held-out episodes are in the run of this name plus `-eval`."""
    held_out: list[str]
    """The ids of the tasks that are only evaluated on."""
    steps: list[TrainingStep] = []
    """The rewards and other figures of each training step."""
    evaluations: list[Evaluation] = []
    """The scores on the held-out tasks at each evaluation."""

    @property
    def has_begun(self) -> bool:
        """Whether at least one step has been trained."""
        return bool(self.steps)

    def until(self, step: int) -> Self:
        """Return the log as it was after this step."""
        evaluations = [evaluation for evaluation in self.evaluations if evaluation.step <= step]
        return self.model_copy(update={"steps": self.steps[:step], "evaluations": evaluations})

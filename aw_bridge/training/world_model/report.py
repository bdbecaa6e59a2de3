"""The log of a world model's training: its data, its steps and its fidelity so far."""

from collections.abc import Sequence
from statistics import fmean
from typing import Literal, Self

from aw_bridge.engine.log.steps import Record
from aw_bridge.engine.results.comparing import Comparison
from aw_bridge.runner.report import wilson
from aw_bridge.training.common.report import Log
from aw_bridge.util.values import JSON

START = "start"


class Census(Record):
    """A summary of the training data, and of what was left out. It counts only steps that the model would predict."""

    episodes: list[str]
    held_out: list[str]
    repeated_episodes: int
    steps: int
    """How many steps are used for training."""
    held_out_steps: int
    repeated_steps: int
    unreadable: int
    """How many steps have a real result that no reply of a model could produce, such as an image."""
    max_length: int
    too_long: int
    longest: int | None
    """The length in tokens of the longest step that is too long."""
    trajectories: int
    """How many rows the `cpt` stage has."""
    long_turns: int
    """How many turns are too long for a row of `cpt`."""


class StageStep(Record):
    """The figures of one training step in a stage."""

    stage: str
    step: int
    of: int
    """The total number of steps in the stage."""
    seconds: float
    loss: float | None = None
    traces: int | None = None
    """How many of an `sft` step's rows had a teacher's reasoning."""
    mean_reward: float | None = None
    groups: int = 0
    equal_groups: int = 0
    unjudged: int = 0
    """How many replies got no reward because the judge failed."""
    logprob_gap: float | None = None


class Fidelity(Record):
    """How well the model's first reply to each held-out step matched, given the true history."""

    after: str
    """The stage after which this was measured, or `start`."""
    steps: int
    exact_match: float
    masked_match: float
    interval: tuple[float, float]
    same_structure: float
    same_outcome: float
    similarity: float
    failed: int
    """How many replies the simulator would reject. They count as misses."""

    @classmethod
    def of(cls, after: str, found: Sequence[Comparison | None]) -> Self:
        def share(name: str) -> float:
            return fmean(getattr(each, name, 0) for each in found)

        return cls(
            after=after,
            steps=len(found),
            exact_match=share("exact"),
            masked_match=share("masked"),
            interval=wilson(sum(each.masked for each in found if each), len(found)),
            same_structure=share("structure"),
            same_outcome=share("outcome"),
            similarity=share("similarity"),
            failed=found.count(None),
        )


class WorldTrainingReport(Log):
    """The log of `train_world` or `train_warmup`, which is also saved as `training.json` in the output folder."""

    command: Literal["world", "warmup"]
    prompt: Literal["full", "compact"]
    """The prompt format that the model learns."""
    data: Census
    """How many episodes and steps were trained on, held out or left out."""
    stages: dict[str, JSON] = {}
    """The settings that each stage began with."""
    steps: list[StageStep] = []
    """The loss or reward of each training step, over all stages."""
    finished: dict[str, int] = {}
    """The number of steps that each finished stage ended with."""
    fidelity: list[Fidelity] = []
    """The model's scores on the held-out steps, at the start and after each stage."""

    @property
    def has_begun(self) -> bool:
        """Whether at least one step has been trained."""
        return bool(self.steps)

    def steps_of(self, stage: str) -> list[StageStep]:
        """Return the training steps of one stage."""
        return [step for step in self.steps if step.stage == stage]

    def reopened(self, stage: str, done: int) -> Self:
        """Return the log as it was when the stage had made `done` steps."""
        return self.model_copy(
            update={
                "steps": [step for step in self.steps if step.stage != stage or step.step <= done],
                "finished": {name: steps for name, steps in self.finished.items() if name != stage},
                "fidelity": [each for each in self.fidelity if each.after != stage],
            }
        )

"""What a world model's training has done so far."""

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
    """The data, and what became of it. A step is one that the model would be asked about."""

    episodes: list[str]
    held_out: list[str]
    repeated_episodes: int
    steps: int
    """Those for training."""
    held_out_steps: int
    repeated_steps: int
    unreadable: int
    """Steps whose real result no reply of a model would give, such as an image."""
    max_length: int
    too_long: int
    longest: int | None
    """The tokens of the longest step that is too long."""
    trajectories: int
    """The rows of `cpt`."""
    long_turns: int
    """The turns that are too long for those."""


class StageStep(Record):
    stage: str
    step: int
    of: int
    seconds: float
    loss: float | None = None
    traces: int | None = None
    """How many of an `sft` step's rows had a teacher's reasoning."""
    mean_reward: float | None = None
    groups: int = 0
    equal_groups: int = 0
    unjudged: int = 0
    """Replies with no reward, since the judge failed."""
    logprob_gap: float | None = None


class Fidelity(Record):
    """Of the first reply to each held-out step, on the true history."""

    after: str
    """A stage, or `start`."""
    steps: int
    exact_match: float
    masked_match: float
    interval: tuple[float, float]
    same_structure: float
    same_outcome: float
    similarity: float
    failed: int
    """Replies that the simulator would not take. They count as misses."""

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
    command: Literal["world", "warmup"]
    prompt: Literal["full", "compact"]
    data: Census
    stages: dict[str, JSON] = {}
    """The settings that each began with."""
    steps: list[StageStep] = []
    finished: dict[str, int] = {}
    """By stage, the steps that it ended with."""
    fidelity: list[Fidelity] = []

    @property
    def has_begun(self) -> bool:
        return bool(self.steps)

    def steps_of(self, stage: str) -> list[StageStep]:
        return [step for step in self.steps if step.stage == stage]

    def reopened(self, stage: str, done: int) -> Self:
        """As it was when the stage had made so many steps."""
        return self.model_copy(
            update={
                "steps": [step for step in self.steps if step.stage != stage or step.step <= done],
                "finished": {name: steps for name, steps in self.finished.items() if name != stage},
                "fidelity": [each for each in self.fidelity if each.after != stage],
            }
        )

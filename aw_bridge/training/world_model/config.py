"""What a world model's training is asked to do. It imports little, so that `--help` can show the defaults."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

from aw_bridge.training.common.config import TrainingConfig, check_numbers
from aw_bridge.util.errors import InputError, suggest

STAGES = ("cpt", "sft", "rl")
PROMPTS = ("auto", "full", "compact")
LEARNING_RATES = {"cpt": 2e-4, "sft": 2e-4, "rl": 2e-5}
_LASTING = ("base", "lora_rank", "chat_template", "holdout", "sample")
_OF_STAGES = {"cpt": (), "sft": ("teacher_tries",), "rl": ("group_size", "judge_weight")}


@dataclass(frozen=True)
class WorldTrainingConfig:
    base: str
    stages: Sequence[str] = STAGES
    steps: int | None = None
    """Of each stage. By default, one pass over its data."""
    batch_size: int = 4
    group_size: int = 8
    learning_rate: float | None = None
    lora_rank: int = 16
    max_tokens: int = 4096
    max_length: int | None = None
    prompt: str = "auto"
    chat_template: str | None = None
    judge_weight: float = 0.9
    teacher_tries: int = 3
    holdout: float = 0.1
    sample: int = 100
    save_every: int = 10
    report_to: Sequence[str] = ()

    def __post_init__(self) -> None:
        check_numbers(asdict(self))
        if self.judge_weight > 1:
            raise InputError(f"`judge_weight` is a share of the reward, at most 1, not {self.judge_weight}.")
        for name in set(self.stages) - set(STAGES):
            raise InputError(f"There is no stage {name!r}. {suggest(name, STAGES)}")
        if self.prompt not in PROMPTS:
            raise InputError(f"There is no prompt {self.prompt!r}. {suggest(self.prompt, PROMPTS)}")

    @property
    def ordered_stages(self) -> list[str]:
        return [stage for stage in STAGES if stage in self.stages]

    @property
    def lasting(self) -> dict[str, Any]:
        """What has to be the same for a training to be resumed."""
        return {name: getattr(self, name) for name in _LASTING}

    def lasting_in(self, stage: str) -> dict[str, Any]:
        """And what has to be for a stage that has begun."""
        return {name: getattr(self, name) for name in ("batch_size", "learning_rate", *_OF_STAGES[stage])}

    def of_stage(self, stage: str, steps: int) -> TrainingConfig:
        shared = {
            field.name: getattr(self, field.name) for field in fields(TrainingConfig) if hasattr(self, field.name)
        }
        shared["learning_rate"] = self.learning_rate or LEARNING_RATES[stage]
        shared["steps"] = steps
        return TrainingConfig(self.base, groups=self.batch_size, **shared)

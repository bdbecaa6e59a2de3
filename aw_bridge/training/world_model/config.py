"""The settings of a world model's training. This module imports little, so that `--help` can show the defaults."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

from aw_bridge.training.common.config import TrainingConfig, check_numbers
from aw_bridge.util.errors import InputError, suggest

STAGES = ("cpt", "sft", "rl")
PROMPTS = ("auto", "full", "compact")
LEARNING_RATES = {"cpt": 2e-4, "sft": 2e-4, "rl": 2e-5}
_FIXED = ("base", "lora_rank", "chat_template", "holdout", "sample")
_FIXED_BY_STAGE = {"cpt": (), "sft": ("teacher_tries",), "rl": ("group_size", "judge_weight")}


@dataclass(frozen=True)
class WorldTrainingConfig:
    """The settings of `train world` and `train warmup`. Each field is a flag of the commands."""

    base: str
    stages: Sequence[str] = STAGES
    steps: int | None = None
    """The number of steps in each stage. The default is one pass over the stage's data."""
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
    def fixed_settings(self) -> dict[str, Any]:
        """The settings that must not change when a training is resumed."""
        return {name: getattr(self, name) for name in _FIXED}

    def fixed_stage_settings(self, stage: str) -> dict[str, Any]:
        """Return the further settings that must not change once this stage has begun."""
        return {name: getattr(self, name) for name in ("batch_size", "learning_rate", *_FIXED_BY_STAGE[stage])}

    def stage_config(self, stage: str, steps: int) -> TrainingConfig:
        """Return the trainer's config for one stage."""
        shared = {
            field.name: getattr(self, field.name) for field in fields(TrainingConfig) if hasattr(self, field.name)
        }
        shared["learning_rate"] = self.learning_rate or LEARNING_RATES[stage]
        shared["steps"] = steps
        return TrainingConfig(self.base, groups=self.batch_size, **shared)

"""The settings of a training. This module imports little, so that `--help` can show the defaults."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from aw_bridge.util.errors import InputError

BUILT_IN_TEMPLATE = "builtin"
_LOWEST = {"group_size": 2, "eval_every": 0, "holdout": 0, "sample": 0}
_MAY_CHANGE = ("steps", "save_every", "eval_every", "eval_n", "report_to", "max_length", "max_tokens")


@dataclass(frozen=True)
class TrainingConfig:
    """The settings of `train agent`, or of one stage of `train world`. Each field is a flag of the command."""

    policy: str
    steps: int = 100
    groups: int = 4
    group_size: int = 8
    learning_rate: float = 2e-5
    lora_rank: int = 16
    max_tokens: int = 512
    max_length: int | None = None
    chat_template: str | None = None
    curriculum: bool = False
    holdout: float = 0.2
    eval_tasks: Sequence[str] = ()
    eval_every: int = 0
    eval_n: int = 1
    save_every: int = 10
    report_to: Sequence[str] = ()

    def __post_init__(self) -> None:
        check_numbers(asdict(self))

    @property
    def fixed_settings(self) -> dict[str, Any]:
        """The settings that must not change when a training is resumed."""
        kept = {name: value for name, value in asdict(self).items() if name not in _MAY_CHANGE}
        return kept | {"eval_tasks": sorted(self.eval_tasks)}


def check_numbers(settings: dict[str, Any]) -> None:
    """Raise InputError if a numeric setting is out of its range."""
    for name, value in settings.items():
        if isinstance(value, bool) or not isinstance(value, int | float):
            continue
        if not math.isfinite(value) or (value < _LOWEST[name] if name in _LOWEST else value <= 0):
            least = f"at least {_LOWEST[name]}" if name in _LOWEST else "above 0"
            raise InputError(f"`{name}` must be {least}, not {value}.")
    if settings["holdout"] >= 1:
        raise InputError(f"`holdout` is a share, below 1, not {settings['holdout']}.")

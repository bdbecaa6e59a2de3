"""What all our TRL trainers have in common."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

from aw_bridge.training.common.config import TrainingConfig

_KEPT_CHECKPOINTS = 3


class Tuner(transformers.Trainer):
    """It goes before TRL's trainer among a class's bases."""

    def _send_telemetry(self) -> None:
        """TRL would report each training to the hub."""

    def save_checkpoint(self) -> None:
        self._save_checkpoint(self.model, None)  # type: ignore[arg-type]

    def after_each_step(self, call: Callable[[], object]) -> None:
        """In place of the trainer's own printing."""
        self.remove_callback(transformers.PrinterCallback)
        self.add_callback(_AfterStep(call))


class _AfterStep(transformers.TrainerCallback):
    def __init__(self, call: Callable[[], object]) -> None:
        self._call = call

    def on_train_begin(self, args: Any, state: Any, control: Any, **more: Any) -> None:
        state.save_steps = args.save_steps  # or a resumed training would keep its checkpoint's

    def on_step_end(self, *state: Any, **more: Any) -> None:
        self._call()


def new_adapter(model: Any, recipe: TrainingConfig) -> peft.LoraConfig | None:
    """None for a model that has one to go on with."""
    rank = recipe.lora_rank
    adapter = peft.LoraConfig(task_type="CAUSAL_LM", r=rank, lora_alpha=2 * rank, target_modules="all-linear")
    return None if isinstance(model, peft.PeftModel) else adapter


def configured(kind: type[Any], recipe: TrainingConfig, folder: Path, seed: int, **own: Any) -> Any:
    has_gpu = torch.cuda.is_available()
    shared = {
        "output_dir": str(folder),
        "max_steps": recipe.steps,
        "learning_rate": recipe.learning_rate,
        "activation_checkpointing": has_gpu,
        "use_cpu": not has_gpu,
        "bf16": has_gpu and torch.cuda.is_bf16_supported(),
        "seed": seed % 2**32,
        "save_steps": recipe.save_every,
        "save_total_limit": _KEPT_CHECKPOINTS,
        "logging_steps": 1,
        "report_to": list(recipe.report_to) or "none",
        "disable_tqdm": True,
    }
    config = kind(**shared | own)
    config._n_gpu = min(config.n_gpu, 1)  # with more, the trainer would ask for a batch for each
    return config

"""What all our TRL trainers have in common."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

from aw_bridge.training.common.config import TrainingConfig

_KEPT_CHECKPOINTS = 3


class TrainerMixin(transformers.Trainer):
    """A mixin for our trainers. It must come before TRL's trainer in a class's bases."""

    def _send_telemetry(self) -> None:
        """Do nothing. TRL would otherwise report each training to the hub."""

    def save_checkpoint(self) -> None:
        self._save_checkpoint(self.model, None)  # type: ignore[arg-type]

    def after_each_step(self, call: Callable[[], object]) -> None:
        """Register a callback for the end of each step, and turn off the trainer's own printing."""
        self.remove_callback(transformers.PrinterCallback)
        self.add_callback(_AfterStep(call))


class _AfterStep(transformers.TrainerCallback):
    def __init__(self, call: Callable[[], object]) -> None:
        self._call = call

    def on_train_begin(self, args: Any, state: Any, control: Any, **more: Any) -> None:
        state.save_steps = args.save_steps  # or a resumed training would keep its checkpoint's

    def on_step_end(self, *state: Any, **more: Any) -> None:
        self._call()


def new_adapter(model: Any, config: TrainingConfig) -> peft.LoraConfig | None:
    """Return the config of a new LoRA adapter, or None if the model already has an adapter to continue with."""
    rank = config.lora_rank
    adapter = peft.LoraConfig(task_type="CAUSAL_LM", r=rank, lora_alpha=2 * rank, target_modules="all-linear")
    return None if isinstance(model, peft.PeftModel) else adapter


def make_trl_config(config_class: type[Any], config: TrainingConfig, folder: Path, seed: int, **overrides: Any) -> Any:
    """Build one of TRL's config classes from the shared settings and a trainer's `overrides`."""
    has_gpu = torch.cuda.is_available()
    shared = {
        "output_dir": str(folder),
        "max_steps": config.steps,
        "learning_rate": config.learning_rate,
        "activation_checkpointing": has_gpu,
        "use_cpu": not has_gpu,
        "bf16": has_gpu and torch.cuda.is_bf16_supported(),
        "seed": seed % 2**32,
        "save_steps": config.save_every,
        "save_total_limit": _KEPT_CHECKPOINTS,
        "logging_steps": 1,
        "report_to": list(config.report_to) or "none",
        "disable_tqdm": True,
    }
    args = config_class(**shared | overrides)
    args._n_gpu = min(args.n_gpu, 1)  # with more, the trainer would ask for a batch for each
    return args

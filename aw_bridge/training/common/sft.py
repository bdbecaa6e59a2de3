"""TRL's SFT trainer, fed with rows of tokens in a given order."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import datasets
import torch
from trl.trainer.sft_config import SFTConfig
from trl.trainer.sft_trainer import SFTTrainer

from aw_bridge.engine.log.token_rows import TokenRow
from aw_bridge.training.common.config import TrainingConfig
from aw_bridge.training.common.trl_setup import Tuner, configured, new_adapter
from aw_bridge_servers.embedded.generator import has_bfloat16

_NO_LOSS = -100


class RowTrainer(Tuner, SFTTrainer):
    """A step takes `recipe.groups` rows in each process. They go one at a time, so nothing is padded or cut."""

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        recipe: TrainingConfig,
        folder: Path,
        seed: int,
        rows: Sequence[Callable[[], TokenRow]],
    ) -> None:
        """A row is made when it is due, since a long episode's prompts would fill the memory."""
        self.loss = 0.0
        """Summed over the rows since it was last cleared."""
        self._rows = rows
        config = configured(
            SFTConfig,
            recipe,
            folder,
            seed,
            per_device_train_batch_size=1,
            gradient_accumulation_steps=recipe.groups,
            train_sampling_strategy="sequential",
            lr_scheduler_type="linear",
            warmup_steps=recipe.steps // 20,
            bf16=has_bfloat16(),
            max_length=None,
            dataset_kwargs={"skip_prepare_dataset": True},
            remove_unused_columns=False,
            dataloader_pin_memory=False,
            ddp_find_unused_parameters=False,
        )
        SFTTrainer.__init__(
            self,
            model,
            config,
            data_collator=self._as_tensors,
            train_dataset=datasets.Dataset.from_dict({"at": list(range(len(rows)))}),
            processing_class=tokenizer,
            peft_config=new_adapter(model, recipe),
        )

    def _as_tensors(self, places: list[Any]) -> dict[str, torch.Tensor]:
        row = self._rows[places[0]["at"]]()
        ids = torch.tensor([row.input_ids])
        labels = ids.masked_fill(torch.tensor([row.loss_mask]) == 0, _NO_LOSS)
        return {"input_ids": ids, "attention_mask": torch.ones_like(ids), "labels": labels}

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        """A finished stage's checkpoint has the rate 0, and may since have been given more steps."""
        super()._load_optimizer_and_scheduler(checkpoint)
        schedule: Any = self.lr_scheduler
        for group, share in zip(schedule.optimizer.param_groups, schedule.lr_lambdas, strict=True):
            group["lr"] = self.args.learning_rate * share(schedule.last_epoch)

    def training_step(self, *given: Any, **more: Any) -> torch.Tensor:
        loss: torch.Tensor = super().training_step(*given, **more)  # type: ignore[no-untyped-call]
        self.loss += loss.item()
        return loss

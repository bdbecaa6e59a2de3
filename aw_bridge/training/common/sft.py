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
from aw_bridge.training.common.trl_setup import TrainerMixin, make_trl_config, new_adapter
from aw_bridge_servers.embedded.generator import has_bfloat16

_NO_LOSS = -100


class RowTrainer(TrainerMixin, SFTTrainer):
    """An SFT trainer that takes `config.groups` rows a step in each process, singly, so that none is padded or cut."""

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        config: TrainingConfig,
        folder: Path,
        seed: int,
        rows: Sequence[Callable[[], TokenRow]],
    ) -> None:
        """Set up the trainer. Each of `rows` builds its row on demand, since all at once would fill the memory."""
        self.loss = 0.0
        """The sum of the rows' losses since the caller last reset it."""
        self._rows = rows
        args = make_trl_config(
            SFTConfig,
            config,
            folder,
            seed,
            per_device_train_batch_size=1,
            gradient_accumulation_steps=config.groups,
            train_sampling_strategy="sequential",
            lr_scheduler_type="linear",
            warmup_steps=config.steps // 20,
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
            args,
            data_collator=self._as_tensors,
            train_dataset=datasets.Dataset.from_dict({"at": list(range(len(rows)))}),
            processing_class=tokenizer,
            peft_config=new_adapter(model, config),
        )

    def _as_tensors(self, batch: list[Any]) -> dict[str, torch.Tensor]:
        row = self._rows[batch[0]["at"]]()
        ids = torch.tensor([row.input_ids])
        labels = ids.masked_fill(torch.tensor([row.loss_mask]) == 0, _NO_LOSS)
        return {"input_ids": ids, "attention_mask": torch.ones_like(ids), "labels": labels}

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        """Recompute the learning rate on resuming. A finished stage saved the rate 0, but may now have more steps."""
        super()._load_optimizer_and_scheduler(checkpoint)
        schedule: Any = self.lr_scheduler
        for group, share in zip(schedule.optimizer.param_groups, schedule.lr_lambdas, strict=True):
            group["lr"] = self.args.learning_rate * share(schedule.last_epoch)

    def training_step(self, *given: Any, **more: Any) -> torch.Tensor:
        loss: torch.Tensor = super().training_step(*given, **more)  # type: ignore[no-untyped-call]
        self.loss += loss.item()
        return loss

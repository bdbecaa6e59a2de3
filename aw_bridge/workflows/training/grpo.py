"""TRL's GRPO trainer, fed with episodes. All that depends on TRL's insides is here."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import datasets
import peft
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence
from trl.trainer.grpo_config import GRPOConfig
from trl.trainer.grpo_trainer import GRPOTrainer

from aw_bridge.engine.errors import InputError
from aw_bridge.engine.token_rows import TokenRow
from aw_bridge.workflows.rollouts.collector import Rollout
from aw_bridge.workflows.training import packing
from aw_bridge.workflows.training.recipe import Recipe
from aw_bridge.workflows.training.report import Update
from aw_bridge_servers.embedded.generator import context_length

_KEPT_CHECKPOINTS = 3


class Coach(Protocol):
    """Any of these may raise to end the training, which is then between two steps."""

    def rollouts(self) -> list[Rollout]:
        """With the current weights, group after group."""

    def check_stop(self) -> None: ...

    def check(self, update: Update) -> None:
        """Before the weights change."""

    def after_step(self, update: Update) -> None: ...


class EpisodeTrainer(GRPOTrainer):
    """TRL takes one row for each rollout, and an episode may be several. So TRL works out the episodes' advantages,
    and its loss is then taken over all their rows. A row with no advantage is not computed at all."""

    def __init__(self, model: Any, tokenizer: Any, recipe: Recipe, folder: Path, seed: int, coach: Coach) -> None:
        os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")
        self._coach = coach
        self._episodes: list[Rollout] = []
        self._gaps: list[torch.Tensor] = []
        self._batch: dict[str, Any] | None = None
        self._update = Update(too_long=0, logprob_gap=None)
        self._max_length = recipe.max_length or context_length(model)
        super().__init__(
            model,
            reward_funcs=[self.checks],
            args=_config(recipe, folder, seed),
            # Only a count of groups: which tasks they are follows from the step, and may from earlier outcomes.
            train_dataset=datasets.Dataset.from_dict({"prompt": [""] * recipe.groups * recipe.steps}),
            processing_class=tokenizer,
            peft_config=peft.LoraConfig(
                task_type="CAUSAL_LM", r=recipe.lora_rank, lora_alpha=2 * recipe.lora_rank, target_modules="all-linear"
            ),
            rollout_func=self._roll_out,
            callbacks=[_AfterStep(self)],
        )
        self.packs = packing.can_pack(model) and not self.aux_loss_enabled
        self.remove_callback(transformers.PrinterCallback)

    def _send_telemetry(self) -> None:
        """TRL would report each training to the hub."""

    def _roll_out(self, prompts: list[str], trainer: GRPOTrainer) -> dict[str, Any]:
        self._episodes = self._coach.rollouts()
        end = self._tokenizer.eos_token_id
        nothing = TokenRow(input_ids=[end, end], loss_mask=[0, 0], logprobs=[0, 0], turns=0)
        rows = [episode.rows[-1] if episode.rows else nothing for episode in self._episodes]
        starts = [(row, row.loss_mask.index(1) if row.turns else 1) for row in rows]
        return {
            "prompt_ids": [row.input_ids[:start] for row, start in starts],
            "completion_ids": [row.input_ids[start:] for row, start in starts],
            "logprobs": [row.logprobs[start:] for row, start in starts],
            "env_mask": [row.loss_mask[start:] for row, start in starts],
        }

    def checks(self, **batch: Any) -> list[float | None]:
        """The reward function. None keeps an episode out of its group's baseline, and gives it no advantage."""
        return [episode.reward for episode in self._episodes]

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> torch.Tensor:
        model.train()
        advantages = self._generate_and_score_completions(inputs)["advantages"].tolist()
        rows = [(row, gain) for episode, gain in zip(self._episodes, advantages, strict=True) for row in episode.rows]
        fitting = [(row, gain) for row, gain in rows if len(row.input_ids) <= self._max_length]
        if rows and not fitting:
            shortest = min(len(row.input_ids) for row, _ in rows)
            raise InputError(f"No row fits in --max-length {self._max_length}: the shortest has {shortest} tokens.")
        loss = self.backward_through(fitting)
        gap = torch.cat(self._gaps).mean().item() if self._gaps else None
        self._update = Update(too_long=len(rows) - len(fitting), logprob_gap=gap)
        self._coach.check(self._update)
        for name, value in self._update:
            self._metrics["train"][name] += [value] * (value is not None)
        return loss

    def backward_through(self, rows: Sequence[tuple[TokenRow, float]]) -> torch.Tensor:
        """Add the gradient of rows with their advantages, and return their loss."""
        self._gaps, total = [], torch.zeros((), device=self.accelerator.device)
        sampled = sum(sum(row.loss_mask) for row, _ in rows)
        useful = [(row, gain) for row, gain in rows if abs(gain) > 1e-3]  # equal rewards leave rounding errors
        for batch in packing.batches([row.input_ids for row, _ in useful], packed=self.packs):
            self._coach.check_stop()
            self._batch = self._as_tensors([useful[index] for index in batch], sampled)
            loss = self._compute_loss(self.model, self._batch)  # type: ignore[no-untyped-call]
            self.accelerator.backward(loss)
            total += loss.detach()
        return total

    def _as_tensors(self, rows: Sequence[tuple[TokenRow, float]], sampled: int) -> dict[str, torch.Tensor]:
        def padded(lists: Sequence[Sequence[float]]) -> torch.Tensor:
            return pad_sequence([torch.tensor(items) for items in lists], batch_first=True).to(self.accelerator.device)

        ids, present = padded([row.input_ids for row, _ in rows]), padded([[1] * len(row.input_ids) for row, _ in rows])
        return {
            "prompt_ids": ids[:, :1],
            "prompt_mask": present[:, :1],
            "completion_ids": ids[:, 1:],
            "completion_mask": present[:, 1:],
            "tool_mask": padded([row.loss_mask[1:] for row, _ in rows]),
            # The sampler's, so that the ratio makes up for what little it differs from the trainer.
            "old_per_token_logps": padded([row.logprobs[1:] for row, _ in rows]),
            "advantages": padded([[gain] for _, gain in rows])[:, 0],
            "num_items_in_batch": ids.new_tensor(sampled),
        }

    def _get_per_token_logps_and_entropies(
        self, model: Any, input_ids: Any, attention_mask: Any, *more: Any, **options: Any
    ) -> tuple[Any, Any, Any]:
        assert self._batch is not None
        wanted = self._batch["tool_mask"].bool()
        if self.packs and len(input_ids) > 1:
            with self.accelerator.autocast():
                found = (
                    *packing.logprobs_and_entropies(model, input_ids, attention_mask.sum(1).tolist(), wanted),
                    None,
                )
        else:
            found = super()._get_per_token_logps_and_entropies(model, input_ids, attention_mask, *more, **options)
        self._gaps.append((found[0].detach() - self._batch["old_per_token_logps"])[wanted].abs())
        return found

    def save_checkpoint(self) -> None:
        self._save_checkpoint(self.model, None)  # type: ignore[no-untyped-call]

    def report_evaluation(self, metrics: dict[str, float]) -> None:
        """To the loggers, without the training metrics that TRL would add and then clear."""
        transformers.Trainer.log(self, {f"eval_{name}": value for name, value in metrics.items()})


class _AfterStep(transformers.TrainerCallback):
    def __init__(self, trainer: EpisodeTrainer) -> None:
        self._trainer = trainer

    def on_train_begin(self, args: Any, state: Any, control: Any, **more: Any) -> None:
        state.save_steps = args.save_steps  # or a resumed training would keep its checkpoint's

    def on_step_end(self, *state: Any, **more: Any) -> None:
        self._trainer._coach.after_step(self._trainer._update)


def _config(recipe: Recipe, folder: Path, seed: int) -> GRPOConfig:
    has_gpu = torch.cuda.is_available()
    config = GRPOConfig(
        output_dir=str(folder),
        max_steps=recipe.steps,
        num_generations=recipe.group_size,
        per_device_train_batch_size=recipe.groups * recipe.group_size,
        learning_rate=recipe.learning_rate,
        lr_scheduler_type="constant",  # so that a resumed training can be given more steps
        loss_type="dapo",  # a sum over tokens, so rows can be batched in any way
        disable_dropout=True,
        activation_checkpointing=has_gpu,
        use_cpu=not has_gpu,
        bf16=has_gpu and torch.cuda.is_bf16_supported(),
        seed=seed % 2**32,
        ignore_data_skip=True,
        save_steps=recipe.save_every,
        save_total_limit=_KEPT_CHECKPOINTS,
        logging_steps=1,
        report_to=list(recipe.report_to) or "none",
        disable_tqdm=True,
    )
    config._n_gpu = min(config.n_gpu, 1)  # with more, the trainer would ask for a batch for each
    return config

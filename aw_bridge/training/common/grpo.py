"""TRL's GRPO trainer, adapted to train on episodes. It depends on TRL's internals."""

import os
from collections.abc import Sequence
from itertools import chain, repeat, zip_longest
from pathlib import Path
from typing import Any, Protocol

import datasets
import torch
import transformers
from accelerate.utils import gather_object
from torch.nn.utils.rnn import pad_sequence
from trl.trainer.grpo_config import GRPOConfig
from trl.trainer.grpo_trainer import GRPOTrainer

from aw_bridge.engine.log.token_rows import TokenRow
from aw_bridge.training.common import packing
from aw_bridge.training.common.config import TrainingConfig
from aw_bridge.training.common.report import Update
from aw_bridge.training.common.trl_setup import TrainerMixin, make_trl_config, new_adapter
from aw_bridge.util.errors import InputError
from aw_bridge_servers.embedded.generator import context_length


class ScoredRollout(Protocol):
    """One scored rollout: an agent's episode, or one reply of a world model."""

    @property
    def rows(self) -> Sequence[TokenRow]: ...

    @property
    def reward(self) -> float | None: ...


class RolloutSource(Protocol):
    """Supplies a trainer's rollouts and follows its steps. Any method may raise to end the training between steps."""

    def rollouts(self) -> Sequence[ScoredRollout]:
        """Sample a step's rollouts with the current weights, and return them group after group."""

    def check_stop(self) -> None:
        """Raise StoppedError if the training should end."""

    def check_update(self, update: Update) -> None:
        """Inspect a step's update before the weights change."""

    def after_step(self, update: Update) -> None: ...


class EpisodeTrainer(TrainerMixin, GRPOTrainer):
    """A GRPO trainer for episodes that may consist of several rows of tokens.

    TRL takes one row for each rollout. So TRL only works out the episodes' advantages, and its loss is then taken over
    all of their rows. A row with no advantage is not computed at all.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        config: TrainingConfig,
        folder: Path,
        seed: int,
        source: RolloutSource,
        *,
        by_sequence: bool = False,
    ) -> None:
        """Set up the trainer. `by_sequence` selects GSPO: a row has one importance ratio, and all rows weigh alike."""
        os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")
        self._source = source
        self._episodes: Sequence[ScoredRollout] = []
        self._gaps: list[torch.Tensor] = []
        self._batch: dict[str, Any] | None = None
        self._update = Update(too_long=0, logprob_gap=None)
        self._max_length = config.max_length or context_length(model.config)
        args = _grpo_config(config, folder, seed, by_sequence=by_sequence)
        GRPOTrainer.__init__(
            self,
            model,
            reward_funcs=[self.checks],
            args=args,
            # The dataset only sets the number of groups. The rollout source chooses their tasks at each step.
            train_dataset=datasets.Dataset.from_dict({"prompt": [""] * config.groups * config.steps * args.world_size}),
            processing_class=tokenizer,
            peft_config=new_adapter(model, config),
            rollout_func=self._roll_out,
        )
        self.packs = packing.can_pack(model) and not self.aux_loss_enabled
        self.after_each_step(lambda: source.after_step(self._update))

    def _roll_out(self, prompts: list[str], trainer: GRPOTrainer) -> dict[str, Any]:
        self._episodes = self._source.rollouts()
        rows = [episode.rows[-1] if episode.rows else self._empty_row for episode in self._episodes]
        starts = [(row, row.loss_mask.index(1) if row.turns else 1) for row in rows]
        return {
            "prompt_ids": [row.input_ids[:start] for row, start in starts],
            "completion_ids": [row.input_ids[start:] for row, start in starts],
            "logprobs": [row.logprobs[start:] for row, start in starts],
            "env_mask": [row.loss_mask[start:] for row, start in starts],
        }

    @property
    def _empty_row(self) -> TokenRow:
        """A row with no loss, which stands in for an episode without tokens or fills up a batch."""
        return TokenRow(input_ids=[self._tokenizer.eos_token_id] * 2, loss_mask=[0, 0], logprobs=[0, 0], turns=0)

    def checks(self, **batch: Any) -> list[float | None]:
        """Return the rewards for TRL. None keeps an episode out of its group's baseline, and gives it no advantage."""
        return [episode.reward for episode in self._episodes]

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> torch.Tensor:
        model.train()
        advantages = self._generate_and_score_completions(inputs)["advantages"].tolist()
        episodes = zip(self._episodes, advantages, strict=True)
        rows = [(row, advantage) for episode, advantage in episodes for row in episode.rows]
        fitting = [(row, advantage) for row, advantage in rows if len(row.input_ids) <= self._max_length]
        if rows and not fitting:
            shortest = min(len(row.input_ids) for row, _ in rows)
            raise InputError(f"No row fits in --max-length {self._max_length}: the shortest has {shortest} tokens.")
        loss = self.backward_through(fitting)
        gap = gaps.mean().item() if self._gaps and len(gaps := torch.cat(self._gaps)) else None
        self._update = Update(too_long=len(rows) - len(fitting), logprob_gap=gap)
        self._source.check_update(self._update)
        for name, value in self._update:
            self._metrics["train"][name] += [] if value is None else [value]
        return loss

    def backward_through(self, rows: Sequence[tuple[TokenRow, float]]) -> torch.Tensor:
        """Add the gradient of rows with their advantages, and return their loss."""
        self._gaps, total = [], torch.zeros((), device=self.accelerator.device)
        sampled = sum(sum(row.loss_mask) for row, _ in rows)
        # Equal rewards leave rounding errors in place of a zero advantage.
        useful = [(row, advantage) for row, advantage in rows if abs(advantage) > 1e-3]
        indexes = packing.batches([row.input_ids for row, _ in useful], packed=self.packs)
        batches = [[useful[index] for index in batch] for batch in indexes]
        # TRL's loss gathers a figure of each row from all processes, so they need as many batches, of as many rows.
        sizes = zip_longest(*gather_object([list(map(len, batches))]), fillvalue=0)
        for own, size in zip(chain(batches, repeat([])), map(max, sizes), strict=False):
            batch = [*own, *[(self._empty_row, 0.0)] * (size - len(own))]
            self._source.check_stop()
            self._batch = self._as_tensors(batch, max(sampled, 1))
            loss = self._compute_loss(self.model, self._batch)  # type: ignore[no-untyped-call]
            loss = loss * len(batch) / max(len(rows), 1) if self.loss_type == "grpo" else loss
            self.accelerator.backward(loss)
            total += loss.detach()
        self._average_gradients()
        return total

    def _average_gradients(self) -> None:
        """Average the gradients over the processes. The model's wrapper would do so after every batch."""
        for weight in self.accelerator.unwrap_model(self.model).parameters() if self.args.world_size > 1 else ():
            if weight.grad is not None:
                weight.grad = self.accelerator.reduce(weight.grad, "mean")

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
            # These are the sampler's, so that the importance ratio corrects for its small differences from the trainer.
            "old_per_token_logps": padded([row.logprobs[1:] for row, _ in rows]),
            "advantages": padded([[advantage] for _, advantage in rows])[:, 0],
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

    def report_evaluation(self, metrics: dict[str, float]) -> None:
        """Send metrics to the loggers, without the training metrics that TRL would add and then clear."""
        transformers.Trainer.log(self, {f"eval_{name}": value for name, value in metrics.items()})


def _grpo_config(config: TrainingConfig, folder: Path, seed: int, *, by_sequence: bool) -> Any:
    return make_trl_config(
        GRPOConfig,
        config,
        folder,
        seed,
        num_generations=config.group_size,
        per_device_train_batch_size=config.groups * config.group_size,
        lr_scheduler_type="constant",  # so that a resumed training can be given more steps
        loss_type="grpo" if by_sequence else "dapo",  # a mean over rows, or over tokens
        importance_sampling_level="sequence" if by_sequence else "token",
        disable_dropout=True,
        ignore_data_skip=True,
    )

"""Running one stage of a training, from its first step or its last checkpoint."""

import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

from aw_bridge.engine.log.token_rows import TokenRow
from aw_bridge.training.common import samplers
from aw_bridge.training.common.config import TrainingConfig
from aw_bridge.training.common.folder import checkpoint, last_checkpoint
from aw_bridge.training.common.grpo import EpisodeTrainer
from aw_bridge.training.common.report import Update
from aw_bridge.training.common.sft import RowTrainer
from aw_bridge.training.common.trainer_thread import StoppedError, TrainerThread
from aw_bridge.training.common.trl_setup import TrainerMixin
from aw_bridge.training.common.vllm import check_gap, how_to_start_vllm
from aw_bridge.training.world_model.data import Transition
from aw_bridge.training.world_model.report import StageStep
from aw_bridge.training.world_model.rewards import Rewards
from aw_bridge.training.world_model.rl_sampling import Prediction, SampleRequest, reward_figures, sample_predictions
from aw_bridge.training.world_model.weights import ModelWeights
from aw_bridge.util.values import JSON, derive_seed
from aw_bridge_servers.gateway.routes import Routes


@dataclass
class Stage(ABC):
    """One stage of a world model's training. `done` counts the steps that it has made."""

    name: str
    config: TrainingConfig
    folder: Path
    seed: int
    done: int
    weights: ModelWeights
    stopping: Event
    on_step: Callable[[StageStep], object]

    def train(self, adapter: Path | None) -> None:
        """Train on from the previous stage's `adapter`. However this ends, the last whole step is in a checkpoint."""
        trainer = self._make_trainer(self.weights.model(adapter))
        self._step_started = time.monotonic()
        try:
            trainer.train(resume_from_checkpoint=str(checkpoint(self.folder, self.done)) if self.done else None)
        finally:
            # Several processes would have to agree on it, and one of them may be gone.
            if self.weights.processes == 1 and self.done > last_checkpoint(self.folder, self.done):
                trainer.save_checkpoint()

    @abstractmethod
    def _make_trainer(self, model: Any) -> TrainerMixin: ...

    def check_stop(self) -> None:
        if self.stopping.is_set():
            raise StoppedError

    def _finish_step(self, figures: JSON) -> None:
        self.done += 1
        seconds, self._step_started = round(time.monotonic() - self._step_started, 1), time.monotonic()
        self.on_step(StageStep(stage=self.name, step=self.done, of=self.config.steps, seconds=seconds, **figures))
        self.check_stop()

    @property
    def _per_step(self) -> int:
        return self.config.groups * self.weights.processes


@dataclass
class SupervisedStage(Stage):
    """The `cpt` or `sft` stage, which trains on fixed rows."""

    rows: Sequence[Callable[[], TokenRow]]
    has_reasoning: Sequence[bool] | None = None
    """Whether each row has a teacher's reasoning, or None if there is no teacher."""

    def _make_trainer(self, model: Any) -> TrainerMixin:
        trainer = RowTrainer(model, self.weights.tokenizer, self.config, self.folder, self.seed, self.rows)

        def after_step() -> None:
            losses, trainer.loss = self.weights.gather([trainer.loss]), 0
            traces = self.has_reasoning and sum(self.has_reasoning[self.done * self._per_step :][: self._per_step])
            self._finish_step({"loss": sum(losses) / len(losses), "traces": traces})

        trainer.after_each_step(after_step)
        return trainer


@dataclass
class RLStage(Stage):
    """The `rl` stage, which trains on the model's own scored predictions. It is its trainer's `RolloutSource`."""

    steps: Sequence[Transition]
    token_limit: Callable[[Transition], int]
    rewards: Rewards
    routes: Routes
    worker: TrainerThread
    jobs: int

    def _make_trainer(self, model: Any) -> TrainerMixin:
        tokenizer = self.weights.tokenizer
        trainer = EpisodeTrainer(model, tokenizer, self.config, self.folder, self.seed, self, by_sequence=True)
        self._advice = how_to_start_vllm(self.config) if self.routes.url else ""
        self._sampler = (
            samplers.Vllm(trainer.model, self.folder, self._advice)
            if self.routes.url
            else samplers.InProcess(trainer.model, tokenizer)
        )
        return trainer

    def rollouts(self) -> list[Prediction]:
        self.check_stop()
        first, size = self.done * self._per_step + self.weights.rank * self.config.groups, self.config.group_size
        requests = [
            SampleRequest(self.steps[index], derive_seed(self.seed, index, n), self.token_limit(self.steps[index]))
            for index, n in itertools.product(range(first, first + self.config.groups), range(size))
        ]
        sample = partial(sample_predictions, requests, self._sampler, self.routes, self.rewards, self.jobs)
        predictions = self.worker.wait_for(sample)
        self._figures = reward_figures(self.weights.gather([prediction.reward for prediction in predictions]), size)
        return predictions

    def check_update(self, update: Update) -> None:
        check_gap(update, self.config, self._advice)

    def after_step(self, update: Update) -> None:
        self._finish_step(self._figures | {"logprob_gap": update.logprob_gap})

"""One stage of a training, from its first step or its last checkpoint."""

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
from aw_bridge.training.common.trl_setup import Tuner
from aw_bridge.training.common.vllm import check_gap, how_to_start_vllm
from aw_bridge.training.world_model.data import Transition
from aw_bridge.training.world_model.report import StageStep
from aw_bridge.training.world_model.rewards import Rewards
from aw_bridge.training.world_model.rl_sampling import Asked, Guess, figures, guesses
from aw_bridge.training.world_model.weights import ModelWeights
from aw_bridge.util.values import JSON, derive_seed
from aw_bridge_servers.gateway.routes import Routes


@dataclass
class Stage(ABC):
    name: str
    recipe: TrainingConfig
    folder: Path
    seed: int
    done: int
    workshop: ModelWeights
    stopping: Event
    on_step: Callable[[StageStep], object]

    def train(self, adapter: Path | None) -> None:
        """`adapter` is the earlier stage's. However this ends, its last whole step is in a checkpoint."""
        trainer = self._trainer(self.workshop.model(adapter))
        self._began = time.monotonic()
        try:
            trainer.train(resume_from_checkpoint=str(checkpoint(self.folder, self.done)) if self.done else None)
        finally:
            # Several processes would have to agree on it, and one of them may be gone.
            if self.workshop.processes == 1 and self.done > last_checkpoint(self.folder, self.done):
                trainer.save_checkpoint()

    @abstractmethod
    def _trainer(self, model: Any) -> Tuner: ...

    def check_stop(self) -> None:
        if self.stopping.is_set():
            raise StoppedError

    def _note(self, figures: JSON) -> None:
        self.done += 1
        seconds, self._began = round(time.monotonic() - self._began, 1), time.monotonic()
        self.on_step(StageStep(stage=self.name, step=self.done, of=self.recipe.steps, seconds=seconds, **figures))
        self.check_stop()

    @property
    def _per_step(self) -> int:
        return self.recipe.groups * self.workshop.processes


@dataclass
class Supervised(Stage):
    rows: Sequence[Callable[[], TokenRow]]
    reasoned: Sequence[bool] | None = None
    """With a teacher: by row, whether it has reasoning."""

    def _trainer(self, model: Any) -> Tuner:
        trainer = RowTrainer(model, self.workshop.tokenizer, self.recipe, self.folder, self.seed, self.rows)

        def after_step() -> None:
            losses, trainer.loss = self.workshop.gathered([trainer.loss]), 0
            traces = self.reasoned and sum(self.reasoned[self.done * self._per_step :][: self._per_step])
            self._note({"loss": sum(losses) / len(losses), "traces": traces})

        trainer.after_each_step(after_step)
        return trainer


@dataclass
class Reinforced(Stage):
    steps: Sequence[Transition]
    room: Callable[[Transition], int]
    rewards: Rewards
    routes: Routes
    worker: TrainerThread
    jobs: int

    def _trainer(self, model: Any) -> Tuner:
        tokenizer = self.workshop.tokenizer
        trainer = EpisodeTrainer(model, tokenizer, self.recipe, self.folder, self.seed, self, by_sequence=True)
        self._advice = how_to_start_vllm(self.recipe) if self.routes.url else ""
        self._sampler = (
            samplers.Vllm(trainer.model, self.folder, self._advice)
            if self.routes.url
            else samplers.InProcess(trainer.model, tokenizer)
        )
        return trainer

    def rollouts(self) -> list[Guess]:
        self.check_stop()
        first, size = self.done * self._per_step + self.workshop.rank * self.recipe.groups, self.recipe.group_size
        asked = [
            Asked(self.steps[place], derive_seed(self.seed, place, n), self.room(self.steps[place]))
            for place, n in itertools.product(range(first, first + self.recipe.groups), range(size))
        ]
        played = self.worker.wait_for(partial(guesses, asked, self._sampler, self.routes, self.rewards, self.jobs))
        self._figures = figures(self.workshop.gathered([guess.reward for guess in played]), size)
        return played

    def check(self, update: Update) -> None:
        check_gap(update, self.recipe, self._advice)

    def after_step(self, update: Update) -> None:
        self._note(self._figures | {"logprob_gap": update.logprob_gap})

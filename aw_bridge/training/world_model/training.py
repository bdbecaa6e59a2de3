"""One training of a world model: its data, its stages in turn, and its fidelity before and after each."""

import itertools
import logging
import math
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from anyio import to_thread

from aw_bridge.engine.scoring.judge import Judge
from aw_bridge.training.common.folder import Folder, checkpoint, last_checkpoint
from aw_bridge.training.common.trainer_thread import StoppedError, TrainerThread
from aw_bridge.training.world_model.config import STAGES, WorldTrainingConfig
from aw_bridge.training.world_model.data import Transition
from aw_bridge.training.world_model.dataset import Dataset, split
from aw_bridge.training.world_model.encoding import Encoder
from aw_bridge.training.world_model.report import START, Census, Fidelity, StageStep, WorldTrainingReport
from aw_bridge.training.world_model.rewards import Rewards
from aw_bridge.training.world_model.sources import Source
from aw_bridge.training.world_model.teacher import Teacher
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON
from aw_bridge.wiring.concurrency import check_is_up
from aw_bridge.wiring.prompt_format import PromptFormat, format_of, style_for
from aw_bridge_servers.gateway.routes import Routes

if TYPE_CHECKING:
    from aw_bridge.training.world_model.stages import Stage

logger = logging.getLogger(__name__)
News: TypeAlias = Census | StageStep | Fidelity | str


@dataclass
class WorldTraining:
    command: Literal["world", "warmup"]
    recipe: WorldTrainingConfig
    source: Source
    output: Path
    seed: int | None
    resume: bool
    judge: Judge | None
    teacher: Teacher | None
    routes: Routes
    jobs: int
    on_progress: Callable[[News], object]

    def __post_init__(self) -> None:
        self.log: WorldTrainingReport
        self._folder = Folder(self.output, WorldTrainingReport)
        self._settings = self.source.settings(self.recipe)
        self._style = style_for(self.recipe.base, self._settings)
        self._stopping, self._worker = threading.Event(), TrainerThread()

    async def run(self) -> WorldTrainingReport:
        try:
            await to_thread.run_sync(self._prepare, abandon_on_cancel=True)
            stages = self._stages_left()
            if self.judge and "rl" in stages:
                await check_is_up(self.judge.model, self._settings.timeout, "The judge")
            if self.teacher and "sft" in stages:
                await check_is_up(self.teacher.model, self._settings.timeout, "The teacher")
            if not self.log.has_begun:
                self._write(self.log)
                # This may download the model, which is not worth waiting for.
                await to_thread.run_sync(self._score, START, self.recipe.base, abandon_on_cancel=True)
            await self._worker.run(partial(self._train, stages), self._stopping.set)
        finally:
            self._stopping.set()
        return self.log

    def _prepare(self) -> None:
        """All that can be wrong with the data shows here, before any weights are loaded."""
        earlier, recipe = self._folder.earlier(resume=self.resume), self.recipe
        if earlier and earlier.command != self.command:
            raise InputError(f"{self._folder.path} can't be resumed: it began with `train {earlier.command}`.")
        if earlier and self.seed not in (None, earlier.seed):
            raise InputError(f"This training has the seed {earlier.seed}. Leave the seed out to resume it.")
        material = self.source.material(self._settings, earlier.data.episodes if earlier else None)
        split(material, recipe.holdout)  # too little data is named before a tokenizer is fetched

        from aw_bridge.training.common.policy import check_loggers
        from aw_bridge.training.world_model.weights import ModelWeights

        check_loggers(recipe.report_to)
        self._workshop = workshop = ModelWeights(recipe.base, recipe.chat_template, self._stopping)
        if (recipe.max_length or 0) > workshop.context_length:
            raise InputError(f"--max-length is above the context of {recipe.base}, {workshop.context_length:,} tokens.")
        own_seed = earlier.seed if earlier else secrets.randbelow(2**31) if self.seed is None else self.seed
        seed = workshop.gathered([own_seed])[0]
        self._encoder = Encoder(workshop.tokenizer, self._style)
        self._data = Dataset(material, recipe, self._encoder, workshop.context_length, seed)
        prompt: Any = self._settings.prompt
        settings = recipe.lasting | {"prompt": prompt, "data": self._data.hash}
        if earlier:
            self._folder.check_is_the_same(earlier.settings, settings, {"data": "other episodes, or another world"})
        fresh = WorldTrainingReport(
            command=self.command, seed=seed, settings=settings, prompt=prompt, data=self._data.census
        )
        self.log = earlier if earlier and earlier.has_begun else fresh
        self._tell(self._data.census)

    def _stages_left(self) -> list[str]:
        latest = self.log.steps[-1].stage if self.log.steps else None
        left = []
        for stage in self.recipe.ordered_stages:
            done = len(self.log.steps_of(stage))
            if latest and STAGES.index(stage) < STAGES.index(latest):
                if not done:
                    raise InputError(f"{stage} comes before {latest}, which has begun. Name a new folder for it.")
            elif done > self._steps(stage) and stage not in self.log.finished:
                raise InputError(f"{stage} is already at step {done}. To go on, give --steps at least that.")
            elif self.log.finished.get(stage, 0) < self._steps(stage):
                left.append(stage)
        if latest and latest not in (*self.log.finished, *left):
            raise InputError(f"{latest} has begun, and is not finished. Add --stage {latest}.")
        if latest in left:
            self._folder.check_is_the_same(self.log.stages[latest], self._settings_of(latest), {})
        return left

    def _settings_of(self, stage: str) -> JSON:
        roles = (("sft", "teacher", self.teacher), ("rl", "judge", self.judge))
        names = {role: given and given.model.name for used_in, role, given in roles if used_in == stage}
        return self.recipe.lasting_in(stage) | names | {"processes": self._workshop.processes}

    def _steps(self, stage: str) -> int:
        return self.recipe.steps or math.ceil(self._data.one_pass(stage) / self._per_step)

    @property
    def _per_step(self) -> int:
        return self.recipe.batch_size * self._workshop.processes

    def _train(self, stages: list[str]) -> None:
        try:
            for name in stages:
                folder, steps = self._folder.path / name, self._steps(name)
                done = last_checkpoint(folder, len(self.log.steps_of(name)))
                began = {"stages": self.log.stages | {name: self._settings_of(name)}}
                self._write(self.log.reopened(name, done).model_copy(update=began))
                folder.mkdir(parents=True, exist_ok=True)
                if done < steps:
                    earlier = [checkpoint(self._folder.path / stage, n) for stage, n in self.log.finished.items()]
                    self._stage(name, done).train(earlier[-1] if earlier else None)
                self._save(checkpoint(folder, steps))
                self._score(name, str(self._folder.path))
                self._write(self.log.model_copy(update={"finished": self.log.finished | {name: steps}}))
        except StoppedError:
            return

    def _stage(self, name: str, done: int) -> "Stage":
        from aw_bridge.training.world_model.stages import Reinforced, Supervised

        recipe, data, encoder = self.recipe.of_stage(name, self._steps(name)), self._data, self._encoder
        count, folder = recipe.steps * self._per_step, self._folder.path / name
        shared = name, recipe, folder, self.log.seed, done, self._workshop, self._stopping, self._note
        if name == "cpt":
            stretches = itertools.islice(data.shuffled(data.trajectories), count)
            return Supervised(*shared, [partial(encoder.trajectory, stretch) for stretch in stretches])
        if name == "sft":
            steps = list(itertools.islice(data.shuffled(data.transitions), count))
            traces = self._traces(steps, folder)
            rows = [partial(encoder.prediction, step, traces.get(step.key)) for step in steps]
            return Supervised(*shared, rows, [step.key in traces for step in steps] if self.teacher else None)
        rewards = Rewards(self._style, self.judge, self.recipe.judge_weight, self.jobs)
        steps = list(itertools.islice(data.one_turn_of_each(), count))
        return Reinforced(
            *shared, steps, partial(self._room, most=data.max_length), rewards, self.routes, self._worker, self.jobs
        )

    def _traces(self, steps: list[Transition], folder: Path) -> dict[str, str]:
        if self.teacher is None:
            return {}
        if self._workshop.rank == 0:
            self._worker.wait_for(partial(self.teacher.teach, steps, folder, self._tell))
        self._workshop.gathered([])
        found, distinct = self.teacher.traces_in(folder), {step.key: step for step in steps}
        kept = {
            key: text
            for key, step in distinct.items()
            if (text := found.get(key)) and len(self._encoder.prediction(step, text).input_ids) <= self._data.max_length
        }
        self._tell(
            f"The teacher reasoned its way to the real observation in {sum(map(bool, map(found.get, distinct)))} of "
            f"{len(distinct)} steps. The reasoning of {len(kept)} fits; the others are learnt without any."
        )
        return kept

    @property
    def _reasons(self) -> bool:
        """Whether the model has learnt to reason before it answers, here or before."""
        trained = format_of(self.recipe.base)
        has_learnt = any(step.traces for step in self.log.steps) or bool(trained and trained.max_tokens)
        return has_learnt or self._encoder.may_think

    def _room(self, step: Transition, most: int) -> int:
        """With no reasoning, a reply of twice the truth's length is wrong, and not worth waiting for."""
        room = 2 * len(self._encoder.reply(step)) + 32
        room += self.recipe.max_tokens if self._reasons or not self._style.compact else 0
        return min(room, most - len(self._encoder.prompt(step)))

    def _save(self, adapter: Path) -> None:
        self._workshop.gathered([])
        if self._workshop.rank == 0:
            room = self.recipe.max_tokens + 1024 if self._reasons and self._style.compact else None
            PromptFormat(prompt=self.log.prompt, max_tokens=room).save(self._folder.path)
            self._workshop.save(adapter, self._folder.path)
        self._workshop.gathered([])

    def _score(self, after: str, source: str) -> None:
        room = partial(self._room, most=self._workshop.context_length)
        if found := self._workshop.predictions(source, self._data.held_out, self._style, room):
            self.log = self.log.model_copy(update={"fidelity": [*self.log.fidelity, Fidelity.of(after, found)]})
            self._tell(self.log.fidelity[-1])

    def _note(self, step: StageStep) -> None:
        self._write(self.log.model_copy(update={"steps": [*self.log.steps, step]}))
        self._tell(step)

    def _write(self, log: WorldTrainingReport) -> None:
        self.log = log
        if self._workshop.rank == 0:
            self._folder.write(log)

    def _tell(self, news: News) -> None:
        if self._workshop.rank == 0:
            self.on_progress(news)

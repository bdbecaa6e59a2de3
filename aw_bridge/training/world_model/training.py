"""The training of a world model: its data, its stages in turn, and its fidelity before and after each stage."""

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
from aw_bridge.training.world_model.dataset import Dataset, split_episodes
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
    """One run of `train world` or `train warmup`."""

    command: Literal["world", "warmup"]
    config: WorldTrainingConfig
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
        self._settings = self.source.settings(self.config)
        self._style = style_for(self.config.base, self._settings)
        self._stopping, self._worker = threading.Event(), TrainerThread()

    async def run(self) -> WorldTrainingReport:
        """Prepare the data, score the base model, and train each stage that is not finished."""
        try:
            await to_thread.run_sync(self._prepare, abandon_on_cancel=True)
            stages = self._stages_left()
            if self.judge and "rl" in stages:
                await check_is_up(self.judge.model, self._settings.timeout, "The judge")
            if self.teacher and "sft" in stages:
                await check_is_up(self.teacher.model, self._settings.timeout, "The teacher")
            if not self.log.has_begun:
                self._save_log(self.log)
                # This may download the model, which is not worth waiting for.
                await to_thread.run_sync(self._score, START, self.config.base, abandon_on_cancel=True)
            await self._worker.run(partial(self._train, stages), self._stopping.set)
        finally:
            self._stopping.set()
        return self.log

    def _prepare(self) -> None:
        """Load the data and the tokenizer. Any problem with the data shows here, before weights are loaded."""
        earlier, config = self._folder.earlier_log(resume=self.resume), self.config
        if earlier and earlier.command != self.command:
            raise InputError(f"{self._folder.path} can't be resumed: it began with `train {earlier.command}`.")
        if earlier and self.seed not in (None, earlier.seed):
            raise InputError(f"This training has the seed {earlier.seed}. Leave the seed out to resume it.")
        episodes = self.source.material(self._settings, earlier.data.episodes if earlier else None)
        split_episodes(episodes, config.holdout)  # too little data is named before a tokenizer is fetched

        from aw_bridge.training.common.policy import check_loggers
        from aw_bridge.training.world_model.weights import ModelWeights

        check_loggers(config.report_to)
        self._weights = weights = ModelWeights(config.base, config.chat_template, self._stopping)
        if (config.max_length or 0) > weights.context_length:
            raise InputError(f"--max-length is above the context of {config.base}, {weights.context_length:,} tokens.")
        own_seed = earlier.seed if earlier else secrets.randbelow(2**31) if self.seed is None else self.seed
        seed = weights.gather([own_seed])[0]
        self._encoder = Encoder(weights.tokenizer, self._style)
        self._data = Dataset(episodes, config, self._encoder, weights.context_length, seed)
        prompt: Any = self._settings.prompt
        settings = config.fixed_settings | {"prompt": prompt, "data": self._data.hash}
        if earlier:
            self._folder.check_same_settings(earlier.settings, settings, {"data": "other episodes, or another world"})
        fresh = WorldTrainingReport(
            command=self.command, seed=seed, settings=settings, prompt=prompt, data=self._data.census
        )
        self.log = earlier if earlier and earlier.has_begun else fresh
        self._notify(self._data.census)

    def _stages_left(self) -> list[str]:
        latest = self.log.steps[-1].stage if self.log.steps else None
        left = []
        for stage in self.config.ordered_stages:
            done = len(self.log.steps_of(stage))
            if latest and STAGES.index(stage) < STAGES.index(latest):
                if not done:
                    raise InputError(f"{stage} comes before {latest}, which has begun. Name a new folder for it.")
            elif done > self._step_count(stage) and stage not in self.log.finished:
                raise InputError(f"{stage} is already at step {done}. To go on, give --steps at least that.")
            elif self.log.finished.get(stage, 0) < self._step_count(stage):
                left.append(stage)
        if latest and latest not in (*self.log.finished, *left):
            raise InputError(f"{latest} has begun, and is not finished. Add --stage {latest}.")
        if latest in left:
            self._folder.check_same_settings(self.log.stages[latest], self._settings_of(latest), {})
        return left

    def _settings_of(self, stage: str) -> JSON:
        roles = (("sft", "teacher", self.teacher), ("rl", "judge", self.judge))
        names = {role: given and given.model.name for used_in, role, given in roles if used_in == stage}
        return self.config.fixed_stage_settings(stage) | names | {"processes": self._weights.processes}

    def _step_count(self, stage: str) -> int:
        return self.config.steps or math.ceil(self._data.pass_size(stage) / self._per_step)

    @property
    def _per_step(self) -> int:
        return self.config.batch_size * self._weights.processes

    def _train(self, stages: list[str]) -> None:
        try:
            for name in stages:
                folder, steps = self._folder.path / name, self._step_count(name)
                done = last_checkpoint(folder, len(self.log.steps_of(name)))
                began = {"stages": self.log.stages | {name: self._settings_of(name)}}
                self._save_log(self.log.reopened(name, done).model_copy(update=began))
                folder.mkdir(parents=True, exist_ok=True)
                if done < steps:
                    earlier = [checkpoint(self._folder.path / stage, n) for stage, n in self.log.finished.items()]
                    self._make_stage(name, done).train(earlier[-1] if earlier else None)
                self._save_model(checkpoint(folder, steps))
                self._score(name, str(self._folder.path))
                self._save_log(self.log.model_copy(update={"finished": self.log.finished | {name: steps}}))
        except StoppedError:
            return

    def _make_stage(self, name: str, done: int) -> "Stage":
        from aw_bridge.training.world_model.stages import RLStage, SupervisedStage

        config, data, encoder = self.config.stage_config(name, self._step_count(name)), self._data, self._encoder
        count, folder = config.steps * self._per_step, self._folder.path / name
        shared = name, config, folder, self.log.seed, done, self._weights, self._stopping, self._record_step
        if name == "cpt":
            chunks = itertools.islice(data.shuffled(data.trajectories), count)
            return SupervisedStage(*shared, [partial(encoder.trajectory, chunk) for chunk in chunks])
        if name == "sft":
            steps = list(itertools.islice(data.shuffled(data.transitions), count))
            traces = self._traces(steps, folder)
            rows = [partial(encoder.prediction, step, traces.get(step.key)) for step in steps]
            return SupervisedStage(*shared, rows, [step.key in traces for step in steps] if self.teacher else None)
        rewards = Rewards(self._style, self.judge, self.config.judge_weight, self.jobs)
        steps = list(itertools.islice(data.one_turn_of_each(), count))
        token_limit = partial(self._token_limit, max_length=data.max_length)
        return RLStage(*shared, steps, token_limit, rewards, self.routes, self._worker, self.jobs)

    def _traces(self, steps: list[Transition], folder: Path) -> dict[str, str]:
        """Have the first process ask the teacher, and return the reasoning that fits in a row, by step key."""
        if self.teacher is None:
            return {}
        if self._weights.rank == 0:
            self._worker.wait_for(partial(self.teacher.teach, steps, folder, self._notify))
        self._weights.gather([])
        found, distinct = self.teacher.traces_in(folder), {step.key: step for step in steps}
        kept = {
            key: text
            for key, step in distinct.items()
            if (text := found.get(key)) and len(self._encoder.prediction(step, text).input_ids) <= self._data.max_length
        }
        self._notify(
            f"The teacher reasoned its way to the real observation in {sum(map(bool, map(found.get, distinct)))} of "
            f"{len(distinct)} steps. The reasoning of {len(kept)} fits; the others are learnt without any."
        )
        return kept

    @property
    def _uses_reasoning(self) -> bool:
        """Whether the model has learnt to reason before it answers, here or before."""
        trained = format_of(self.config.base)
        has_learnt = any(step.traces for step in self.log.steps) or bool(trained and trained.max_tokens)
        return has_learnt or self._encoder.may_think

    def _token_limit(self, step: Transition, max_length: int) -> int:
        """Limit a reply's tokens. Without reasoning, twice the real length is wrong and not worth waiting for."""
        limit = 2 * len(self._encoder.reply(step)) + 32
        limit += self.config.max_tokens if self._uses_reasoning or not self._style.compact else 0
        return min(limit, max_length - len(self._encoder.prompt(step)))

    def _save_model(self, adapter: Path) -> None:
        self._weights.gather([])
        if self._weights.rank == 0:
            max_tokens = self.config.max_tokens + 1024 if self._uses_reasoning and self._style.compact else None
            PromptFormat(prompt=self.log.prompt, max_tokens=max_tokens).save(self._folder.path)
            self._weights.save(adapter, self._folder.path)
        self._weights.gather([])

    def _score(self, after: str, source: str) -> None:
        """Measure the fidelity of the model at `source` on the held-out steps, and add it to the log."""
        token_limit = partial(self._token_limit, max_length=self._weights.context_length)
        if found := self._weights.predictions(source, self._data.held_out, self._style, token_limit):
            self.log = self.log.model_copy(update={"fidelity": [*self.log.fidelity, Fidelity.of(after, found)]})
            self._notify(self.log.fidelity[-1])

    def _record_step(self, step: StageStep) -> None:
        self._save_log(self.log.model_copy(update={"steps": [*self.log.steps, step]}))
        self._notify(step)

    def _save_log(self, log: WorldTrainingReport) -> None:
        self.log = log
        if self._weights.rank == 0:
            self._folder.write(log)

    def _notify(self, news: News) -> None:
        if self._weights.rank == 0:
            self.on_progress(news)

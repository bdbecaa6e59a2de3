"""The training loop of `train agent`."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
from anyio import to_thread

from aw_bridge.engine.store.runs import Run
from aw_bridge.runner.executor import EpisodeExecutor
from aw_bridge.runner.rollouts.collector import Rollout, RolloutCollector
from aw_bridge.runner.session.spec import EpisodeSpec
from aw_bridge.training.agent.task_schedule import TaskSchedule, failures_by_fault
from aw_bridge.training.common.config import TrainingConfig
from aw_bridge.training.common.curve import CURVE, as_svg, lines_of
from aw_bridge.training.common.folder import Folder, checkpoint, last_checkpoint
from aw_bridge.training.common.report import Evaluation, TrainingReport, TrainingStep, Update
from aw_bridge.training.common.trainer_thread import StoppedError, TrainerThread
from aw_bridge.training.common.vllm import check_gap, how_to_start_vllm
from aw_bridge.util.documents.text import write_text
from aw_bridge.util.errors import InputError

if TYPE_CHECKING:
    from aw_bridge.training.common.grpo import EpisodeTrainer
    from aw_bridge.training.common.samplers import Sampler


class Training:
    """The `Schedule` of `train agent`. TRL's loop runs in a thread, and asks the event loop for its rollouts."""

    def __init__(self, executor: EpisodeExecutor, recipe: TrainingConfig, output: Path) -> None:
        self._executor = executor
        self._world, self._run_config, self._store = executor.world, executor.config, executor.store
        self.recipe, self.folder, config = recipe, Folder(output, TrainingReport), executor.config
        self._earlier = self.folder.earlier_log(resume=bool(config.resume))
        self.run = self._make_run()
        self._collector = RolloutCollector(executor)
        executor.policy_name = f"local:{recipe.policy}"
        executor.own_files += [self.folder.path, Path(recipe.policy)]
        if recipe.curriculum and config.real and not config.real_faults:
            raise InputError("On real servers, --curriculum needs --real-faults.")
        self._schedule = TaskSchedule(self._world, config.task_ids(self._world), recipe, self.run.seed)
        settings = recipe.fixed_settings | {"world": self._world.hash, "agent": config.identity}
        fresh = TrainingReport(run=self.run.id, seed=self.run.seed, settings=settings, held_out=self._schedule.held_out)
        self.log = self._resumed_log(self._earlier, fresh) if self._earlier else fresh
        self.on_progress: Callable[[TrainingStep | Evaluation], object] | None = None
        self._groups: list[list[EpisodeSpec]] = []
        self._rollouts: list[Rollout] = []
        self._step_started = 0.0
        self._trainer: EpisodeTrainer
        self._sampler: Sampler
        self._worker = TrainerThread()

    def _make_run(self) -> Run:
        """Return a new run, with the id and the seed of the earlier training if one is being resumed."""
        run = self._executor.new_run("train")
        if self._earlier and self._run_config.seed not in (None, self._earlier.seed):
            raise InputError(f"This training has the seed {self._earlier.seed}. Leave the seed out to resume it.")
        return run._replace(id=self._earlier.run, seed=self._earlier.seed) if self._earlier else run

    def _resumed_log(self, earlier: TrainingReport, fresh: TrainingReport) -> TrainingReport:
        """Check that the settings have not changed, and return the earlier log up to its last checkpoint."""
        descriptions = {"world": "another world", "agent": "another agent command, or other tasks or servers"}
        self.folder.check_same_settings(earlier.settings, fresh.settings, descriptions)
        done = last_checkpoint(self.folder.path, len(earlier.steps))
        if done > self.recipe.steps:
            raise InputError(f"{self.folder.path} is already at step {done}. To go on, give --steps more than that.")
        return earlier.until(done)

    async def perform(self) -> None:
        """Load the model, and train it in a thread. The executor calls this."""
        await self._executor.end_leftovers(self.run.id, self._evaluation_run)
        await to_thread.run_sync(self._prepare, abandon_on_cancel=True)  # a download is not worth waiting for
        await self._worker.run(self._train, lambda: self._executor.stop(KeyboardInterrupt()))

    @property
    def _evaluation_run(self) -> str:
        return f"{self.run.id}-eval"

    def _train(self) -> None:
        self._save_log()
        done = len(self.log.steps)
        start = str(checkpoint(self.folder.path, done)) if done else None
        try:
            if done < self.recipe.steps:
                self._trainer.train(resume_from_checkpoint=start)
            else:
                self._trainer._load_from_checkpoint(str(start))
            self._evaluate()
        except StoppedError:
            return
        finally:
            if (done := len(self.log.steps)) > last_checkpoint(self.folder.path, done):
                self._trainer.save_checkpoint()
        model: Any = self._trainer.model
        model.merge_and_unload().save_pretrained(self.folder.path)
        self._trainer.processing_class.save_pretrained(self.folder.path)  # type: ignore[union-attr]

    def _prepare(self) -> None:
        from aw_bridge.training.common import policy, samplers
        from aw_bridge.training.common.grpo import EpisodeTrainer

        recipe, url = self.recipe, self._run_config.policy_url
        policy.check_loggers(recipe.report_to)
        tokenizer = policy.tokenizer_of(recipe.policy, recipe.chat_template, reads_calls=url is None)
        self._trainer = EpisodeTrainer(
            policy.model_of(recipe.policy), tokenizer, recipe, self.folder.path, self.run.seed, self
        )
        model = self._trainer.model
        self._sampler = (
            samplers.Vllm(model, self.folder.path, self._how_to_start_vllm)
            if url
            else samplers.InProcess(model, tokenizer)
        )

    @property
    def _how_to_start_vllm(self) -> str:
        return how_to_start_vllm(self.recipe, "--enable-auto-tool-choice", "--tool-call-parser", "hermes")

    def rollouts(self) -> list[Rollout]:
        """Sample the next step's rollouts, after an evaluation if one is due."""
        done, every = len(self.log.steps), self.recipe.eval_every
        if done == 0 or (every and done % every == 0):
            self._evaluate()
        self._step_started, self._groups = time.monotonic(), self._schedule.groups(self.log.steps)
        self._rollouts = self._run_episodes([spec for group in self._groups for spec in group])
        return self._rollouts

    def check_stop(self) -> None:
        if self._executor.stopped:
            raise StoppedError

    def check_update(self, update: Update) -> None:
        check_gap(update, self.recipe, self._how_to_start_vllm if self._run_config.policy_url else "")

    def after_step(self, update: Update) -> None:
        size = self.recipe.group_size
        groups = [self._rollouts[at : at + size] for at in range(0, len(self._rollouts), size)]
        step = TrainingStep.after(
            groups,
            update,
            step=len(self.log.steps) + 1,
            failures=failures_by_fault(self._groups, groups),
            seconds=round(time.monotonic() - self._step_started, 1),
        )
        self._record(step, steps=[*self.log.steps, step])

    def _evaluate(self) -> None:
        done = len(self.log.steps)
        if self.log.held_out and all(evaluation.step != done for evaluation in self.log.evaluations):
            evaluation = Evaluation.of(self._run_episodes(self._schedule.evaluation(self._evaluation_run)), step=done)
            if evaluation.pass_rate is not None and evaluation.mean_reward is not None:
                self._trainer.report_evaluation({"reward": evaluation.mean_reward, "pass_rate": evaluation.pass_rate})
            self._record(evaluation, evaluations=[*self.log.evaluations, evaluation])

    def _record(self, progress: TrainingStep | Evaluation, **changed: object) -> None:
        """Update and save the log, and report the progress."""
        self.log = self.log.model_copy(update=changed)
        self._save_log()
        if self.on_progress:
            self.on_progress(progress)

    def _save_log(self) -> None:
        self.folder.write(self.log)
        self._store.runs.keep_report(self.run.id, self.log)
        if self.log.steps:
            write_text(self.folder.path / CURVE, as_svg("step", lines_of(self.log)))

    def _run_episodes(self, specs: Sequence[EpisodeSpec]) -> list[Rollout]:
        """Run episodes on the event loop, and wait for them in the trainer's thread."""
        self.check_stop()
        return self._worker.wait_for(partial(self._sample, specs))

    async def _sample(self, specs: Sequence[EpisodeSpec]) -> list[Rollout]:
        await anyio.lowlevel.checkpoint()
        async with self._sampler.current(self._run_config.routes()) as routes:
            self._executor.gateway.routes = routes
            return await self._collector.collect(specs)

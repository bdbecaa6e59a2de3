"""The schedule of the `run` command: a fixed number of episodes for each task, which can be resumed."""

from pathlib import Path

from aw_bridge.engine.store.runs import Run
from aw_bridge.engine.store.store import Entry
from aw_bridge.evaluation.run.saving import TaskReplays
from aw_bridge.runner.executor import EpisodeExecutor, nth_seed
from aw_bridge.runner.report import Report, report_of
from aw_bridge.runner.session.spec import EpisodeSpec
from aw_bridge.util.errors import InputError


class EvalRun:
    """The `Schedule` of `run`. It runs each episode that the store does not have a score for yet."""

    def __init__(self, executor: EpisodeExecutor, save: Path | None = None, force: bool = False) -> None:
        if force and not save:
            raise InputError("--force goes with --save.")
        self._executor = executor
        self._replays = TaskReplays(executor, save, force) if save else None
        self._world, self._config, self._store = executor.world, executor.config, executor.store
        self.run = self._earlier_run() if self._config.resume else executor.new_run("run", self._config.identity)
        self.run = self.run._replace(planned=len(self._specs))

    def _earlier_run(self) -> Run:
        if (run := self._store.runs.latest(self._executor.runtime.origin, self._config.identity)) is None:
            raise InputError(
                f"There is nothing to resume: {self._store.path} has no run of this world with the same agent command, "
                "tasks and kept servers."
            )
        if run.world_hash != self._world.hash:
            raise InputError(f"The world has changed since {run.id} began, so that can't be resumed. Start a new run.")
        if self._config.seed not in (None, run.seed):
            raise InputError(f"{run.id} has the seed {run.seed}. Leave the seed out to resume it.")
        self._check_models(run)
        return run._replace(repeats=self._config.repeats or run.repeats, name=self._config.name or run.name)

    def _check_models(self, run: Run) -> None:
        """Refuse to resume with other models, since one pass rate must not mix two world models, judges or users."""
        model, judge = self._executor.models.world_model.name, self._executor.models.judge.name
        user = self._executor.models.user
        for entry in self._store.of_run(run.id):
            if entry.summary.status in ("running", "simulator_error"):
                continue  # it will be run again
            step_models = {step.usage.model for step in self._store.steps(entry.key) if step.usage}
            check_models = {usage.model for verdict in entry.summary.checks for usage in verdict.usage}
            user_models = {usage.model for usage in self._store.dialogue.user_usage(entry.key)}
            if (
                others := (step_models - {model})
                | (check_models - {model, judge})
                | (user_models - {user and user.name})
            ):
                raise InputError(
                    f"{run.id} was played with the model {min(others)}, so it can't be resumed with another. "
                    "Name the same --model, --judge and --user-model, or start a new run."
                )

    @property
    def _specs(self) -> list[EpisodeSpec]:
        tasks = self._config.task_ids(self._world)
        return [EpisodeSpec(task, nth_seed(self.run, n)) for n in range(self.run.repeats) for task in tasks]

    def pending(self) -> list[EpisodeSpec]:
        """Return the episodes that have not run yet, were interrupted, or had a simulator error."""
        latest = self._latest_entries()
        return [s for s in self._specs if s not in latest or latest[s].summary.status in ("running", "simulator_error")]

    def report(self) -> Report:
        """Report on the run's finished episodes, including those from before it was resumed."""
        return report_of(
            self._store,
            self._finished_entries(),
            name=self.run.name,
            replays=self._replays.saved if self._replays else [],
            run=self.run.id,
            seed=self.run.seed,
            kept=self._config.keep,
            real=self._executor.backend.is_real,
            stopped=self._executor.why_stopped,
        )

    def _finished_entries(self) -> list[Entry]:
        latest = self._latest_entries()
        return [latest[spec] for spec in self._specs if spec in latest and latest[spec].summary.finished]

    def _latest_entries(self) -> dict[EpisodeSpec, Entry]:
        return {EpisodeSpec(entry.summary.task, entry.summary.seed): entry for entry in self._store.of_run(self.run.id)}

    async def perform(self) -> None:
        await self._executor.end_leftovers(self.run.id)
        await self._executor.run_all(self.pending())
        if self._replays:
            await self._replays.save(self._finished_entries())

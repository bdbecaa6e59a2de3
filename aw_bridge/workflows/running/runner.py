"""A run: so many episodes of each task, which can be resumed."""

from aw_bridge.engine.errors import InputError
from aw_bridge.engine.store.runs import Run
from aw_bridge.engine.store.store import Entry
from aw_bridge.workflows.running.player import Player, Slot
from aw_bridge.workflows.running.report import Report, report_of
from aw_bridge.workflows.running.stage import Stage


class Runner(Player):
    def _which_run(self) -> Run:
        return self._earlier_run() if self._plan.resume else self._new_run("run", self._plan.identity)

    def _earlier_run(self) -> Run:
        if (run := self._store.runs.latest(self._runtime.origin, self._plan.identity)) is None:
            raise InputError(
                f"There is nothing to resume: {self._store.path} has no run of this world with the same agent command, "
                "tasks and kept servers."
            )
        if run.world_hash != self.world.hash:
            raise InputError(f"The world has changed since {run.id} began, so that can't be resumed. Start a new run.")
        if self._plan.seed not in (None, run.seed):
            raise InputError(f"{run.id} has the seed {run.seed}. Leave the seed out to resume it.")
        self._check_models(run)
        return run._replace(repeats=self._plan.repeats or run.repeats)

    def _check_models(self, run: Run) -> None:
        """One pass rate must not mix the episodes of two world models, or of two judges."""
        model, judge = self._backends.world_model.name, self._backends.judge.name
        for entry in self._store.of_run(run.id):
            if entry.summary.status in ("running", "simulator_error"):
                continue  # it is played again
            of_steps = {step.usage.model for step in self._store.steps(entry.key) if step.usage}
            of_checks = {usage.model for verdict in entry.summary.checks for usage in verdict.usage}
            if others := (of_steps - {model}) | (of_checks - {model, judge}):
                raise InputError(
                    f"{run.id} was played with the model {min(others)}, so it can't be resumed with another. "
                    "Name the same --model and --judge, or start a new run."
                )

    @property
    def _slots(self) -> list[Slot]:
        return [Slot(task, self._seed(n)) for n in range(self._run.repeats) for task in self._plan.task_ids(self.world)]

    def pending(self) -> list[Slot]:
        latest = self._latest()
        return [s for s in self._slots if s not in latest or latest[s].summary.status in ("running", "simulator_error")]

    def report(self) -> Report:
        latest = self._latest()
        entries = [latest[slot] for slot in self._slots if slot in latest and latest[slot].summary.finished]
        return report_of(
            self._store,
            entries,
            run=self._run.id,
            seed=self._run.seed,
            kept=self._plan.keep,
            real=self.plays_real,
            stopped=self._why_stopped,
        )

    def _latest(self) -> dict[Slot, Entry]:
        return {Slot(entry.summary.task, entry.summary.seed): entry for entry in self._store.of_run(self._run.id)}

    async def _perform(self, stage: Stage) -> None:
        await self._end_leftovers(self._run.id)
        await self._play_all(stage, self.pending())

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
        return run._replace(repeats=self._plan.repeats or run.repeats)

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

"""A run: its episodes, side by side, until all have ended or there is no point in going on."""

import inspect
import os
import secrets
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import anyio

from aw_bridge.engine.errors import BridgeError, InputError, ModelError
from aw_bridge.engine.runtime import Runtime
from aw_bridge.engine.steps import Step, Summary
from aw_bridge.engine.store.runs import Run
from aw_bridge.engine.store.store import Entry, new_episode_id
from aw_bridge.engine.world import World
from aw_bridge.engine.world_model.backend import Request
from aw_bridge.workflows.models import Backends
from aw_bridge.workflows.running.attempt import INTERRUPTED, Attempt, Stage
from aw_bridge.workflows.running.command import AgentCommand
from aw_bridge.workflows.running.handouts import Handouts
from aw_bridge.workflows.running.plan import Plan
from aw_bridge.workflows.running.recognition import Recogniser
from aw_bridge.workflows.running.report import Report, report_of
from aw_bridge_servers.agent.host import open_host
from aw_bridge_servers.gateway.app import Gateway
from aw_bridge_servers.gateway.routes import Routes, dotenv_near

_PING = Request([{"role": "user", "content": "Say yes."}], temperature=1, top_p=1, top_k=20, max_tokens=16, seed=0)
_SEED_STRIDE = 0x4F1BBCDD  # odd, so no seed comes twice, and large, so runs with near seeds share none
_FAILURES_AT_THE_START, _FAILURES_IN_A_ROW = 3, 10


class Slot(NamedTuple):
    task: str | None
    seed: int


class Runner:
    def __init__(self, runtime: Runtime, backends: Backends, plan: Plan) -> None:
        self.world = runtime.world()
        self.stopped: BridgeError | KeyboardInterrupt | None = None
        self._runtime = runtime
        self._store = runtime.store
        self._backends = backends
        self._plan = plan
        self._run = self._earlier_run() if plan.resume else self._new_run()
        # The same seeds for every task, and the first is the run's own, so that one episode is easy to repeat.
        seeds = [self._run.seed, *((self._run.seed + n * _SEED_STRIDE) % 2**31 for n in range(1, self._run.repeats))]
        self._slots = [Slot(task, seed) for seed in seeds for task in plan.task_ids(self.world)]
        self._active: dict[str, Attempt] = {}
        self._scope = anyio.CancelScope()
        self._pinging = anyio.Lock()
        self._failures = 0
        self._has_scored = False

    def _new_run(self) -> Run:
        plan = self._plan
        seed = secrets.randbits(31) if plan.seed is None else plan.seed
        return Run(
            f"run-{new_episode_id()}", self._runtime.origin, self.world.hash, plan.identity, seed, plan.repeats or 1
        )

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

    def pending(self) -> list[Slot]:
        latest = self._latest()
        return [s for s in self._slots if s not in latest or latest[s].summary.status in ("running", "simulator_error")]

    def report(self) -> Report:
        latest = self._latest()
        entries = [latest[slot] for slot in self._slots if slot in latest and latest[slot].summary.finished]
        stopped = None if self.stopped is None else str(self.stopped) or "Interrupted."
        return report_of(
            self._store, entries, run=self._run.id, seed=self._run.seed, kept=self._plan.keep, stopped=stopped
        )

    def _latest(self) -> dict[Slot, Entry]:
        return {Slot(entry.summary.task, entry.summary.seed): entry for entry in self._store.of_run(self._run.id)}

    def stop(self, cause: BridgeError | KeyboardInterrupt) -> None:
        """Episodes under way are left out, and a resumed run plays them again."""
        if self.stopped is None:
            self.stopped = cause
            self._scope.cancel()
            for attempt in self._active.values():
                attempt.void(INTERRUPTED)

    async def play(self, on_episode: Callable[[Summary], object] | None) -> None:
        lock = f"run {self._run.id}"
        if not self._store.locks.try_acquire(lock):
            raise InputError(f"{self._run.id} is still going on in another process.")
        try:
            plan = self._plan
            words = plan.agent.words[1:] if isinstance(plan.agent, AgentCommand) else []
            recogniser = Recogniser(self.world, plan.keep, plan.config)
            routes = Routes(os.environ, dotenv_near(words), plan.policy_url, plan.policy_model)
            async with open_host(Gateway(routes)) as host:
                with tempfile.TemporaryDirectory(prefix="aw-bridge-") as folder, self._scope:
                    handouts = Handouts(
                        Path(folder), host.origin, self.world, plan.keep, plan.config, recogniser.aliases
                    )
                    stage = Stage(plan, self._store, host, self, recogniser, handouts, self._stop_if_the_model_is_down)
                    await self._play_pending(stage, on_episode)
                    recogniser.warn_of_unused()
        finally:
            self._store.locks.release(lock)

    async def _play_pending(self, stage: Stage, on_episode: Callable[[Summary], object] | None) -> None:
        self._store.runs.save(self._run)
        for entry in self._store.of_run(self._run.id):
            if entry.summary.finished is None:  # its run was killed
                self._store.mark_failed(entry.key, INTERRUPTED)
                await self._runtime.load(entry)[0].finish(status="truncated")
        pending = self.pending()
        slots = iter(pending)

        async def play_next(slots: Iterator[Slot], is_first: bool) -> None:
            for slot in slots:
                await anyio.lowlevel.checkpoint()
                summary, attempt = await self._play_one(stage, slot, is_first)
                if on_episode and inspect.isawaitable(waiting := on_episode(summary)):
                    await waiting
                self._weigh(summary, attempt)
                if is_first and attempt.contacted:
                    return

        await play_next(slots, is_first=True)  # alone, in case the agent turns out to use its real servers
        async with anyio.create_task_group() as workers:
            for _ in range(min(self._plan.jobs, len(pending))):
                workers.start_soon(play_next, slots, False)

    async def _play_one(self, stage: Stage, slot: Slot, is_first: bool) -> tuple[Summary, Attempt]:
        entry = self._runtime.create(slot.task, slot.seed, run=self._run.id, kept=self._plan.keep)
        assert entry is not None
        attempt = self._active[entry.summary.id] = Attempt(
            stage, entry, self._runtime.load(entry)[0], is_first=is_first
        )
        try:
            return await attempt.play(), attempt
        finally:
            del self._active[entry.summary.id]
            self._runtime.unload(entry)

    def _weigh(self, summary: Summary, attempt: Attempt) -> None:
        self._failures = self._failures + 1 if summary.status == "simulator_error" else 0
        self._has_scored |= not self._failures
        if cause := attempt.refusal or attempt.lasting_outage:
            self.stop(cause)
        elif self._failures >= (_FAILURES_IN_A_ROW if self._has_scored else _FAILURES_AT_THE_START):
            self.stop(ModelError(f"{self._failures} episodes in a row could not be scored. The last: {summary.error}"))

    async def _stop_if_the_model_is_down(self) -> None:
        """One failed step may be down to its own prompt, so the model gets a request that anything can answer."""
        if self._pinging.locked():
            return
        async with self._pinging:
            try:
                with anyio.fail_after(seconds := self._backends.settings.timeout):
                    await self._backends.world_model.complete(_PING)
            except Exception as error:
                cause = f"it gave no answer in {seconds:g} s" if isinstance(error, TimeoutError) else error
                self.stop(ModelError(f"The world model is down: {cause}."))

    def world_of(self, name: str) -> World:
        return self.world

    async def call(self, name: str, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step:
        if name not in self._active:
            raise InputError("The episode has ended.")
        return await self._active[name].call(server, tool, arguments)

"""Playing episodes side by side, until all have ended or there is no point in going on."""

import inspect
import os
import secrets
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeAlias

import anyio

from aw_bridge.engine.episode import Episode
from aw_bridge.engine.errors import BridgeError, InputError, ModelError
from aw_bridge.engine.runtime import Runtime
from aw_bridge.engine.steps import Step, Summary
from aw_bridge.engine.store.runs import Run
from aw_bridge.engine.store.store import Entry, new_episode_id
from aw_bridge.engine.values import JSON
from aw_bridge.engine.world import World
from aw_bridge.workflows.models import Backends
from aw_bridge.workflows.running.attempt import INTERRUPTED, Attempt, Stage
from aw_bridge.workflows.running.command import AgentCommand
from aw_bridge.workflows.running.draw import Draw
from aw_bridge.workflows.running.handouts import Handouts
from aw_bridge.workflows.running.plan import Plan
from aw_bridge.workflows.running.recognition import Recogniser
from aw_bridge.workflows.working import check_is_up
from aw_bridge_servers.agent.host import open_host
from aw_bridge_servers.gateway.app import Gateway
from aw_bridge_servers.gateway.routes import Routes, dotenv_near

_SEED_STRIDE = 0x4F1BBCDD  # odd, so no seed comes twice, and large, so runs with near seeds share none
_FAILURES_AT_THE_START, _FAILURES_IN_A_ROW = 3, 10


OnEpisode: TypeAlias = Callable[[Summary], object]


class Slot(NamedTuple):
    task: str | None
    seed: int
    faults: Sequence[JSON] | None = None
    """In place of the world's and the task's."""
    group: str | None = None
    draw: Draw | None = None
    run: str | None = None
    """In place of the player's."""


class Player(ABC):
    """A subclass decides which episodes to play."""

    plays_real: ClassVar[bool] = False

    def __init__(self, runtime: Runtime, backends: Backends, plan: Plan) -> None:
        if plan.real != self.plays_real:
            raise InputError("Only `run`, `rollout` and training can use the real servers.")
        self.world = runtime.world()
        self.kept = plan.keep
        self.stopped: BridgeError | KeyboardInterrupt | None = None
        self._runtime = runtime
        self._store = runtime.store
        self._backends = backends
        self._plan = plan
        self._run = self._which_run()
        self._on_episode: OnEpisode | None = None
        self._active: dict[str, Attempt] = {}
        self._scope = anyio.CancelScope()
        self._pinging = anyio.Lock()
        self._failures = 0
        self._has_scored = self._was_contacted = False

    @abstractmethod
    def _which_run(self) -> Run: ...

    @abstractmethod
    async def _perform(self, stage: Stage) -> None: ...

    def _new_run(self, kind: str, agent: str) -> Run:
        seed = secrets.randbits(31) if self._plan.seed is None else self._plan.seed
        name = f"{kind}-{new_episode_id()}"
        return Run(name, self._runtime.origin, self.world.hash, agent, seed, self._plan.repeats or 1)

    def _seed(self, number: int) -> int:
        """The same for every task, and the first is the run's own, so that one episode is easy to repeat."""
        return (self._run.seed + number * _SEED_STRIDE) % 2**31 if number else self._run.seed

    @property
    def _why_stopped(self) -> str | None:
        return None if self.stopped is None else str(self.stopped) or "Interrupted."

    def stop(self, cause: BridgeError | KeyboardInterrupt) -> None:
        """Episodes under way are left out, and a resumed run plays them again."""
        if self.stopped is None:
            self.stopped = cause
            self._scope.cancel()
            for attempt in self._active.values():
                attempt.void(INTERRUPTED)

    async def play(self, on_episode: OnEpisode | None = None) -> None:
        lock = f"run {self._run.id}"
        if not self._store.locks.try_acquire(lock):
            raise InputError(f"{self._run.id} is still going on in another process.")
        try:
            plan, self._on_episode = self._plan, on_episode
            recogniser = Recogniser(self.world, plan.keep, plan.config)
            async with open_host(Gateway(self._routes())) as host:
                with tempfile.TemporaryDirectory(prefix="aw-bridge-") as folder, self._scope:
                    handouts = Handouts(
                        Path(folder), host.origin, self.world, plan.keep, plan.config, recogniser.aliases
                    )
                    self._store.runs.save(self._run)
                    await self._perform(
                        Stage(plan, self._store, host, self, recogniser, handouts, self._stop_if_the_model_is_down)
                    )
                    recogniser.warn_of_unused()
        finally:
            self._store.locks.release(lock)

    def _routes(self) -> Routes:
        plan = self._plan
        words = plan.agent.words[1:] if isinstance(plan.agent, AgentCommand) else []
        return Routes(os.environ, dotenv_near(words), plan.policy_url, plan.policy_model, tokens=plan.tokens)

    async def _end_leftovers(self, *runs: str) -> None:
        """Of a run that was killed."""
        for entry in (entry for run in runs for entry in self._store.of_run(run) if entry.summary.finished is None):
            self._store.mark_failed(entry.key, INTERRUPTED)
            await self._runtime.load(entry)[0].finish(status="truncated")

    async def _play_all(
        self, stage: Stage, slots: Sequence[Slot], on_end: Callable[[int, Entry], None] | None = None
    ) -> None:
        """`on_end` is given each slot's index and its finished episode."""

        async def play_next(waiting: Iterator[tuple[int, Slot]], is_first: bool) -> None:
            for index, slot in waiting:
                await anyio.lowlevel.checkpoint()
                entry, attempt = await self._play_one(stage, slot, is_first)
                if on_end:
                    on_end(index, entry)
                if self._on_episode and inspect.isawaitable(told := self._on_episode(entry.summary)):
                    await told
                self._weigh(entry.summary, attempt)
                if is_first and attempt.contacted:
                    self._was_contacted = True
                    return

        waiting = enumerate(slots)
        if not self._was_contacted:
            await play_next(waiting, is_first=True)  # alone, in case the agent turns out to use its real servers
        async with anyio.create_task_group() as workers:
            for _ in range(1 if self.plays_real else min(self._plan.jobs, len(slots))):
                workers.start_soon(play_next, waiting, False)
        await anyio.lowlevel.checkpoint()

    async def _play_one(self, stage: Stage, slot: Slot, is_first: bool) -> tuple[Entry, Attempt]:
        how: JSON = {"kept": self._plan.keep, "faults": slot.faults, "real": self.plays_real}
        entry = self._runtime.create(slot.task, slot.seed, run=slot.run or self._run.id, group=slot.group, **how)
        assert entry is not None
        attempt = self._active[entry.summary.id] = self._attempt(stage, entry, self._runtime.load(entry)[0], is_first)
        attempt.draw = slot.draw
        try:
            return entry._replace(summary=await attempt.play()), attempt
        finally:
            del self._active[entry.summary.id]
            self._runtime.unload(entry)

    def _attempt(self, stage: Stage, entry: Entry, episode: Episode, is_first: bool) -> Attempt:
        return Attempt(stage, entry, episode, is_first=is_first)

    def _weigh(self, summary: Summary, attempt: Attempt) -> None:
        self._failures = self._failures + 1 if summary.status == "simulator_error" else 0
        self._has_scored |= not self._failures
        if cause := attempt.refusal or attempt.lasting_outage:
            self.stop(cause)
        elif self._failures >= (_FAILURES_IN_A_ROW if self._has_scored else _FAILURES_AT_THE_START):
            self.stop(ModelError(f"{self._failures} episodes in a row could not be scored. The last: {summary.error}"))

    async def _stop_if_the_model_is_down(self) -> None:
        if self._pinging.locked():
            return
        async with self._pinging:
            try:
                await check_is_up(self._backends.world_model, self._backends.settings.timeout)
            except ModelError as error:
                self.stop(error)

    def world_of(self, name: str) -> World:
        return self.world

    async def call(self, name: str, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step:
        if name not in self._active:
            raise InputError("The episode has ended.")
        return await self._active[name].call(server, tool, arguments)

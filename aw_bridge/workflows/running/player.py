"""Playing episodes side by side, until all have ended or there is no point in going on."""

import inspect
import logging
import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple, TypeAlias

import anyio

from aw_bridge.engine.errors import BridgeError, InputError, ModelError
from aw_bridge.engine.judging import NoJudge
from aw_bridge.engine.model_calls import ModelCall
from aw_bridge.engine.runtime import Runtime
from aw_bridge.engine.steps import Summary
from aw_bridge.engine.store.runs import Run
from aw_bridge.engine.store.store import Entry, new_episode_id
from aw_bridge.engine.values import JSON
from aw_bridge.workflows.models import Backends
from aw_bridge.workflows.running.attempt import Attempt, Turnout
from aw_bridge.workflows.running.budget import Budget
from aw_bridge.workflows.running.draw import Draw
from aw_bridge.workflows.running.logbook import INTERRUPTED, StoreLogbook, Ticket, abandon
from aw_bridge.workflows.running.plan import Plan
from aw_bridge.workflows.running.stage import Stage, open_stage
from aw_bridge.workflows.working import check_is_up
from aw_bridge_servers.gateway.app import Gateway
from aw_bridge_servers.gateway.routes import Routes

if TYPE_CHECKING:
    from aw_bridge.workflows.cluster.driver import Cluster

logger = logging.getLogger(__name__)
_MOST_LOST_NODES = 3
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
    has_judges_replies: ClassVar[bool] = False

    def __init__(self, runtime: Runtime, backends: Backends, plan: Plan) -> None:
        if plan.real != self.plays_real:
            raise InputError("Only `run`, `stress`, `replay`, `rollout` and training can use the real servers.")
        self.world = runtime.world()
        if not self.has_judges_replies:
            runtime.require_judge(plan.task_ids(self.world))
        self.kept = plan.keep
        self.stopped: BridgeError | KeyboardInterrupt | None = None
        self._runtime = runtime
        self._store = runtime.store
        self._backends = backends
        self._plan = plan
        self._run = self._which_run()
        self._on_episode: OnEpisode | None = None
        self._active: dict[str, StoreLogbook] = {}
        self._cluster: Cluster | None = None
        self._budget = Budget(plan.allowance, self.stop)
        self._budget.expect(*(label for label in backends.labels if label != NoJudge.name))
        backends.listeners.append(self._budget.note_reply)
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
            for log in self._active.values():
                log.void(INTERRUPTED)

    async def play(self, on_episode: OnEpisode | None = None) -> None:
        lock = f"run {self._run.id}"
        if not self._store.locks.try_acquire(lock):
            raise InputError(f"{self._run.id} is still going on in another process.")
        if not self.plays_real and self._jobs < self._plan.jobs:
            logger.warning("%d episodes are played at once: `model.max_queue` has no room for more.", self._jobs)
        if self._plan.leaves_out_prompts(self.world):
            logger.warning(
                "The command has no {task}, so the agent is not told its task, unless it reads AW_BRIDGE_TASK."
            )
        try:
            self._on_episode = on_episode
            async with open_stage(self.world, self._plan, Gateway(self._routes())) as stage:
                with self._scope:
                    async with self._on_cluster(stage):
                        self._store.runs.save(self._run)
                        await self._perform(stage)
        finally:
            self._store.locks.release(lock)

    @asynccontextmanager
    async def _on_cluster(self, stage: Stage) -> AsyncIterator[None]:
        """If the plan asks for one."""
        if not self._plan.ray:
            yield
            stage.recogniser.warn_of_unused()
            return
        from aw_bridge.workflows.cluster.driver import open_cluster

        async with open_cluster(self.world, self._plan, stage.host.gateway, self._own_files) as self._cluster:
            yield

    @property
    def _own_files(self) -> list[Path]:
        return [self._store.path]

    def _routes(self) -> Routes:
        return self._plan.routes()

    @property
    def _jobs(self) -> int:
        """An episode has one request at a time, so with no more episodes than this the queue can't overflow."""
        room = self._backends.pool.room if self._backends.pool else self._plan.jobs
        return 1 if self.plays_real else min(self._plan.jobs, room)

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
                entry, turnout = await self._play_one(stage, slot, is_first)
                if on_end:
                    on_end(index, entry)
                if self._on_episode and inspect.isawaitable(told := self._on_episode(entry.summary)):
                    await told
                self._weigh(entry.summary, turnout)
                if is_first and turnout.contacted:
                    self._was_contacted = True
                    return

        waiting = enumerate(slots)
        if not self._was_contacted:
            await play_next(waiting, is_first=True)  # alone, in case the agent turns out to use its real servers
        async with anyio.create_task_group() as workers:
            for _ in range(min(self._jobs, len(slots))):
                workers.start_soon(play_next, waiting, False)
        await anyio.lowlevel.checkpoint()

    async def _play_one(self, stage: Stage, slot: Slot, is_first: bool) -> tuple[Entry, Turnout]:
        losses = 0
        while True:
            with self._logbook(slot, is_first) as log:
                if self._cluster:
                    turnout = await self._cluster.play(log)
                else:
                    await (attempt := self._attempt(stage, log)).play()
                    turnout = attempt.turnout
                if isinstance(turnout, str):
                    losses += 1
                    cause = f"Its node was lost {losses} times. The last, {turnout}."
                    is_lost = (await abandon(log, cause)).error == cause  # unless it had already ended
                    if is_lost and losses < _MOST_LOST_NODES:
                        self._store.discard(log.entry)
                        continue
                    turnout = Turnout(contacted=not is_lost, obstacle=None)
                return self._store.entry(log.entry.key), turnout

    @contextmanager
    def _logbook(self, slot: Slot, is_first: bool) -> Iterator[StoreLogbook]:
        """Of a new episode."""
        how: JSON = {"kept": self._plan.keep, "faults": slot.faults, "real": self.plays_real}
        entry = self._runtime.create(slot.task, slot.seed, run=slot.run or self._run.id, group=slot.group, **how)
        assert entry is not None
        ticket = Ticket(entry.summary.id, slot.task, slot.seed, slot.draw, is_first)
        episode = self._runtime.load(entry)[0]
        log = StoreLogbook(ticket, entry, episode, self._stop_if_the_model_is_down, self._note_call)
        self._active[ticket.episode] = log
        try:
            yield log
        finally:
            del self._active[ticket.episode]
            self._runtime.unload(entry)

    def _attempt(self, stage: Stage, log: StoreLogbook) -> Attempt:
        return Attempt(stage, log)

    def _note_call(self, call: ModelCall) -> None:
        self._budget.note_call(self._policy_name or str(call.request.get("model")), call)

    @property
    def _policy_name(self) -> str | None:
        return self._plan.policy_model

    def _weigh(self, summary: Summary, turnout: Turnout) -> None:
        self._failures = self._failures + 1 if summary.status == "simulator_error" else 0
        self._has_scored |= not self._failures
        if turnout.obstacle:
            self.stop(turnout.obstacle)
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

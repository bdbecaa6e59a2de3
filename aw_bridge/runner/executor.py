"""Running a schedule's episodes side by side, until all have ended or there is no point in going on."""

import inspect
import logging
import secrets
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import TYPE_CHECKING, Protocol, TypeAlias

import anyio.lowlevel

from aw_bridge.engine.episodes.runtime import Runtime
from aw_bridge.engine.episodes.user_model import NO_USER_MODEL
from aw_bridge.engine.log.model_calls import ModelCall
from aw_bridge.engine.log.steps import Summary
from aw_bridge.engine.store.runs import Run, run_lock
from aw_bridge.engine.store.store import Entry, new_episode_id
from aw_bridge.runner.agents.command import AgentCommand
from aw_bridge.runner.backends.backend import CallBackend
from aw_bridge.runner.budget import Budget
from aw_bridge.runner.config import RunConfig
from aw_bridge.runner.context import run_context
from aw_bridge.runner.episode.runner import EpisodeRunner, LaunchResult
from aw_bridge.runner.session.spec import EpisodeSpec
from aw_bridge.runner.session.writer import INTERRUPTED, StoreWriter, abandon
from aw_bridge.util.errors import BridgeError, InputError, ModelError, StoreError, first_cause
from aw_bridge.util.values import JSON
from aw_bridge.wiring.concurrency import check_is_up
from aw_bridge.wiring.models import ChosenModels
from aw_bridge_servers.gateway.app import Gateway

if TYPE_CHECKING:
    from aw_bridge.runner.ray.driver import Cluster

logger = logging.getLogger(__name__)
_CANCELLED = "Interrupted."
_MAX_LOST_NODES = 3
_SEED_STRIDE = 0x4F1BBCDD  # odd, so that no seed repeats, and large, so that runs with close seeds share none
_MAX_FAILURES_AT_START, _MAX_FAILURES_IN_A_ROW = 3, 10


OnEpisode: TypeAlias = Callable[[Summary], object]


class Schedule(Protocol):
    """Decides which episodes to run. `run`, `stress`, `replay`, `rollout` and `train agent` each have one."""

    run: Run

    async def perform(self) -> None:
        """Pass episodes to the executor's `run_all`, as often as needed."""


def nth_seed(run: Run, number: int) -> int:
    """Return the seed of each task's nth episode. The first is the run's own, so that it is easy to repeat."""
    return (run.seed + number * _SEED_STRIDE) % 2**31 if number else run.seed


class EpisodeExecutor:
    """Runs the episodes that a `Schedule` asks for, here or on Ray, and stops early if the run can't succeed."""

    def __init__(self, runtime: Runtime, models: ChosenModels, config: RunConfig, backend: CallBackend) -> None:
        self.runtime, self.models, self.config, self.backend = runtime, models, config, backend
        self.world, self.store = runtime.world(), runtime.store
        if backend.needs_judge:
            runtime.require_judge(config.task_ids(self.world))
        self._check_users()
        self.gateway = Gateway(backend.routes(config))
        self.stopped: BridgeError | KeyboardInterrupt | None = None
        self.policy_name = config.policy_model
        """The name under which the budget prices the agent's model. If None, each request's own name is used."""
        self.own_files = [self.store.path]
        """The files and folders that are not uploaded to Ray's nodes."""
        self._active: dict[str, StoreWriter] = {}
        self._cluster: Cluster | None = None
        self._budget = Budget(config.allowance, self.stop)
        self._budget.expect(*models.labels)
        models.listeners.append(self._budget.note_reply)
        self._scope = anyio.CancelScope()
        self._pinging = anyio.Lock()
        self._failures = 0
        self._has_scored = False
        self._reaches_the_simulator = isinstance(config.agent, AgentCommand) and config.agent.proves_the_hook

    def _check_users(self) -> None:
        """Raise InputError if a task has a user, and the agent can't take its turns or no model can play it."""
        agent, tasks = self.config.agent, map(self.world.task, filter(None, self.config.task_ids(self.world)))
        for task, user in ((task.id, task.user) for task in tasks if task.user):
            if isinstance(agent, AgentCommand) and not agent.takes_turns:
                raise InputError(
                    f"The task {task!r} has a `user`, and this agent can't take turns. Add --chat for a chat loop on "
                    "stdin, --graph for a LangGraph graph, or --url for a web service."
                )
            if user.goal and self.backend.needs_user_model and self.models.user is None:
                raise InputError(f"The user of the task {task!r} has a `goal`, and {NO_USER_MODEL}.")

    def new_run(self, kind: str, agent: str = "") -> Run:
        """Return the record of a new run, not yet saved. `kind` starts its id, and `agent` is the config's identity."""
        seed = secrets.randbits(31) if self.config.seed is None else self.config.seed
        run_id, repeats = f"{kind}-{new_episode_id()}", self.config.repeats or 1
        return Run(run_id, self.runtime.origin, self.world.hash, agent, seed, repeats, self.config.name)

    @property
    def why_stopped(self) -> str | None:
        return None if self.stopped is None else str(self.stopped) or _CANCELLED

    def stop(self, cause: BridgeError | KeyboardInterrupt) -> None:
        """Stop the run. Episodes under way get no score, and a resumed run does them again."""
        if self.stopped is None:
            self.stopped = cause
            self._scope.cancel()
            for writer in self._active.values():
                writer.mark_invalid(INTERRUPTED)

    async def execute(self, schedule: Schedule, on_episode: OnEpisode | None = None) -> None:
        """Run a whole schedule. If it stops early, `stopped` has the cause."""
        lock = run_lock(schedule.run.id)
        if not self.store.locks.try_acquire(lock):
            raise InputError(f"{schedule.run.id} is still going on in another process.")
        if not self.backend.is_real and self._jobs < self.config.jobs:
            logger.warning("%d episodes are played at once: `model.max_queue` has no room for more.", self._jobs)
        if self.config.leaves_out_prompts(self.world):
            logger.warning(
                "The command has no {task}, so the agent is not told its task, unless it reads AW_BRIDGE_TASK."
            )
        is_saved = False
        stopped: str | None = _CANCELLED
        try:
            self._run_id, self._on_episode = schedule.run.id, on_episode
            async with run_context(self.world, self.config, self.gateway) as self._context:
                with self._scope:
                    async with self._on_cluster_if_asked():
                        self.store.runs.save(schedule.run)
                        is_saved = True
                        self.backend.prepare(self._context)
                        await schedule.perform()
            stopped = self.why_stopped
        except Exception as error:
            stopped = str(first_cause(error)) or repr(error)
            raise
        finally:
            if is_saved:
                with suppress(StoreError):  # the run then looks killed
                    self.store.runs.end(schedule.run.id, self._context.masker.mask_likely(stopped))
            self.store.locks.release(lock)

    @asynccontextmanager
    async def _on_cluster_if_asked(self) -> AsyncIterator[None]:
        if not self.config.ray:
            yield
            self._context.matcher.warn_of_unused()
            return
        from aw_bridge.runner.ray.driver import open_cluster

        async with open_cluster(self.world, self.config, self.gateway, self.own_files) as self._cluster:
            yield

    @property
    def _jobs(self) -> int:
        """How many episodes run at once.

        An episode has one model request at a time, so with no more episodes than this the queue can't overflow.
        """
        room = self.models.pool.room if self.models.pool else self.config.jobs
        return 1 if self.backend.is_real else min(self.config.jobs, room)

    async def stop_idle_agents(self) -> None:
        """End the processes of an agent that stays up. One of them may hold a port that is needed again."""
        await self._context.launchers.stop_idle()

    async def end_leftovers(self, *runs: str) -> None:
        """Mark the episodes that a killed run left open as failed."""
        for entry in (entry for run in runs for entry in self.store.of_run(run) if entry.summary.finished is None):
            self.store.mark_failed(entry.key, INTERRUPTED)
            await self.runtime.load(entry)[0].finish(None, "truncated")

    async def run_all(
        self,
        specs: Sequence[EpisodeSpec],
        on_end: Callable[[int, Entry], None] | None = None,
        *,
        expect_contact: bool = True,
    ) -> None:
        """Run these episodes, and give `on_end` each one's index and entry.

        With `expect_contact`, the run stops if its first agent never contacts the simulator.
        """

        async def run_next(waiting: Iterator[tuple[int, EpisodeSpec]], is_first: bool) -> None:
            for index, spec in waiting:
                await anyio.lowlevel.checkpoint()
                entry, launch = await self._run_one(spec._replace(is_first=is_first and expect_contact))
                if on_end:
                    on_end(index, entry)
                if self._on_episode and inspect.isawaitable(returned := self._on_episode(entry.summary)):
                    await returned
                self._stop_if_failures_persist(entry.summary, launch)
                if is_first and launch.contacted:
                    self._reaches_the_simulator = True
                    return

        waiting = enumerate(specs)
        if not self._reaches_the_simulator:
            await run_next(waiting, is_first=True)  # alone, in case the agent turns out to use its real servers
        async with anyio.create_task_group() as workers:
            for _ in range(min(self._jobs, len(specs))):
                workers.start_soon(run_next, waiting, False)
        await anyio.lowlevel.checkpoint()

    async def _run_one(self, spec: EpisodeSpec) -> tuple[Entry, LaunchResult]:
        try:
            spec = await self.backend.before_episode(self._context, spec)
        except InputError as error:
            self.stop(error)
            await anyio.sleep_forever()
        losses = 0
        while True:
            with self._new_episode(spec) as writer:
                if self._cluster:
                    launch = await self._cluster.run(writer)
                else:
                    launch = await EpisodeRunner(self._context, writer, self.backend).run()
                if isinstance(launch, str):
                    losses += 1
                    cause = f"Its node was lost {losses} times. The last, {launch}."
                    is_lost = (await abandon(writer, cause)).error == cause  # unless it had already ended
                    if is_lost and losses < _MAX_LOST_NODES:
                        self.store.discard(writer.pipeline.entry)
                        continue
                    launch = LaunchResult(contacted=not is_lost, fatal_error=None)
                return self.store.entry(writer.pipeline.entry.key), launch

    @contextmanager
    def _new_episode(self, spec: EpisodeSpec) -> Iterator[StoreWriter]:
        settings: JSON = {"kept": self.config.keep, "faults": spec.faults, "real": self.backend.is_real}
        entry = self.runtime.create(spec.task, spec.seed, run=spec.run or self._run_id, group=spec.group, **settings)
        assert entry is not None
        spec, pipeline = spec._replace(episode_id=entry.summary.id), self.runtime.load(entry)[0]
        self._active[spec.episode_id] = StoreWriter(spec, pipeline, self._stop_if_the_model_is_down, self._charge)
        try:
            yield self._active[spec.episode_id]
        finally:
            del self._active[spec.episode_id]
            self.runtime.unload(entry)

    def _charge(self, call: ModelCall) -> None:
        self._budget.note_call(self.policy_name or str(call.request.get("model")), call)

    def _stop_if_failures_persist(self, summary: Summary, launch: LaunchResult) -> None:
        self._failures = self._failures + 1 if summary.status == "simulator_error" else 0
        self._has_scored |= not self._failures
        if launch.fatal_error:
            self.stop(launch.fatal_error)
        elif self._failures >= (_MAX_FAILURES_IN_A_ROW if self._has_scored else _MAX_FAILURES_AT_START):
            self.stop(ModelError(f"{self._failures} episodes in a row could not be scored. The last: {summary.error}"))

    async def _stop_if_the_model_is_down(self) -> None:
        if self._pinging.locked():
            return
        async with self._pinging:
            try:
                await check_is_up(self.models.world_model, self.models.settings.timeout)
            except ModelError as error:
                self.stop(error)

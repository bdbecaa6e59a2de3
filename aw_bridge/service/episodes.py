"""Episodes as a trainer drives them. The episode API and the trainers' protocols all go through this."""

import json
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import anyio

from aw_bridge.engine.episodes.log import GAVE_UP, ConflictError, StepLimitError, simulator_error_text
from aw_bridge.engine.episodes.pipeline import Ending
from aw_bridge.engine.episodes.runtime import Runtime
from aw_bridge.engine.episodes.user_model import NO_USER_MODEL
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.loading.world_file import checked_task, with_faults
from aw_bridge.engine.log.steps import Summary, error_result, result_text
from aw_bridge.engine.store.store import Entry, check_new_episode
from aw_bridge.engine.world.flat_tools import FlatTools
from aw_bridge.engine.world.task import Task
from aw_bridge.engine.world.world import World
from aw_bridge.models.pool import Pool
from aw_bridge.runner.episode.policy_calls import PolicyCalls
from aw_bridge.runner.session.clock import Busy
from aw_bridge.service.bodies import Fork, NewEpisode, ToolResult
from aw_bridge.service.user import Turn, closing_reply, reply_to
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON, as_mapping
from aw_bridge_servers.gateway.app import met_outage

SIMULATOR_FAILED = "aw-bridge simulator error (not caused by this call). The episode gets no score."
"""All that a policy is told. The cause may name a model server, and is in the episode's `error`."""
_OWN_TASK = "request"
_MAX_TOOL_LISTS = 8


class UnknownEpisodeError(InputError):
    """This world has no episode with that id."""


class Defaults(NamedTuple):
    """The values of `--task`, `--seed` and `--max-steps`, for an episode that names none."""

    task: str | None = None
    seed: int | None = None
    max_steps: int | None = None


@dataclass
class TrainerEpisodes:
    """Starts, steps and ends the episodes of one world."""

    runtime: Runtime
    pool: Pool | None
    defaults: Defaults
    calls: Busy = field(default_factory=Busy)
    """Counts the work that a shutdown waits for."""
    _started: float = field(default_factory=time.time)
    _tools: dict[tuple[int, Collection[str]], tuple[object, FlatTools]] = field(default_factory=dict)

    def entry(self, episode: str) -> Entry:
        entry = self.runtime.store.find(episode)
        if entry is None or entry.summary.world != self.runtime.origin:
            raise UnknownEpisodeError(f"This world has no episode {episode!r}.")
        return entry

    def tools(self, world: World, reserved: Collection[str] = ()) -> FlatTools:
        """Return a world's tools under flat names. Worlds with the same servers share one list."""
        if (key := (id(world.servers), reserved)) not in self._tools:
            if len(self._tools) >= _MAX_TOOL_LISTS:
                del self._tools[next(iter(self._tools))]
            self._tools[key] = world.servers, FlatTools(world, reserved)  # keeping the servers keeps their id unique
        return self._tools[key][1]

    def task(self, given: str | JSON | None) -> Task | None:
        """Return the task that a request names or spells out, or the default one."""
        world, plugins = self.runtime.world(), installed_plugins()
        if not isinstance(given, dict):
            name = self.defaults.task if given is None else given
            return None if name is None else world.task(name)
        for check in given["checks"] if isinstance(given.get("checks"), list) else ():
            if (kind := plugins.checks.get(str(as_mapping(check).get("kind")))) and kind.runs_code:
                raise InputError("A request is never trusted with code to run. Put that check's task in the world.")
        if named := [key for key in ("folders", "sql") if as_mapping(given.get("state")).get(key)]:
            raise InputError(f"A task in a request can't have `state.{named[0]}`. Put that task in the world.")
        task = checked_task(world, {"id": _OWN_TASK} | given, plugins)
        self._check_faults([fault.model_dump() for fault in task.faults])
        return task

    def _check_faults(self, faults: list[JSON] | None) -> None:
        world = self.runtime.world()
        if faults and with_faults(world, faults, installed_plugins()).listed_tools() != world.listed_tools():
            raise InputError("One of these faults adds an argument to a tool, so the world has to list it too.")

    def require_models(self, task: Task) -> None:
        """Raise InputError if the task needs a judge or a model for its user, and none is named."""
        self.runtime.require_judge_for(task)
        if task.user and task.user.goal and not self.runtime.has_user_model:
            raise InputError(f"The user of the task {task.id!r} has a `goal`, and {NO_USER_MODEL}.")

    def start(self, request: NewEpisode, task: Task | None) -> Entry:
        """Start an episode. If the same request has started one with this id, and that is still open, return it."""
        check_new_episode(request.id, request.seed)
        self._check_faults(request.faults)
        if task:
            self.require_models(task)
        seed = self.defaults.seed if request.seed is None else request.seed
        own = task if isinstance(request.task, dict) else None
        max_steps = request.max_steps or self.defaults.max_steps
        settings: JSON = {"group": request.group, "faults": request.faults, "max_steps": max_steps}
        name = task.id if task else None
        if entry := self.runtime.create(name, seed, episode_id=request.id, own_task=own, **settings):
            return entry
        earlier = self.runtime.store.find(str(request.id))
        if earlier and (summary := earlier.summary).world == self.runtime.origin and summary.finished is None:
            is_alike = all(
                getattr(summary, name) == value for name, value in (settings | {"forked_from": None}).items()
            )
            if is_alike and seed in (None, summary.seed) and self.task_of(earlier) == task:
                return earlier
        raise _id_is_taken(request.id)

    def fork(self, entry: Entry, request: Fork) -> Entry:
        """Fork an episode. If the same request has made a fork with this id, and that is still open, return it."""
        if (earlier := self.runtime.store.find(request.id) if request.id else None) is None:
            at = entry.summary.step_count if request.at is None else request.at
            return self.runtime.load(entry)[0].fork(at, request.id, request.seed, request.group).entry
        if earlier.summary.finished is None and self._is_fork_for(request, earlier, entry):
            return earlier
        raise _id_is_taken(request.id)

    def _is_fork_for(self, request: Fork, fork: Entry, parent: Entry) -> bool:
        """Whether this request made the fork. Both episodes may have had more steps since."""

        def steps_at_the_fork(entry: Entry) -> int:
            return sum(step.started < fork.summary.started for step in self.runtime.store.steps(entry.key))

        at = steps_at_the_fork(parent) if request.at is None else request.at
        seed = parent.summary.seed if request.seed is None else request.seed
        made = fork.summary.forked_from, fork.summary.group, fork.summary.seed, steps_at_the_fork(fork)
        return made == (parent.summary.id, request.group, seed, at)

    def is_from_before_a_restart(self, entry: Entry) -> bool:
        return entry.summary.started < self._started

    def world_of(self, entry: Entry) -> World:
        return self.runtime.load(entry)[1]

    def task_of(self, entry: Entry) -> Task | None:
        return self.world_of(entry).task(entry.summary.task) if entry.summary.task else None

    async def call(
        self, entry: Entry, server: str, tool: str, arguments: Any, call_id: str | None = None
    ) -> ToolResult:
        """Make a call. One that is beyond the episode's `max_steps` is not made, and ends the episode as truncated."""
        with self.calls.counting():
            try:
                step = await self.runtime.load(entry)[0].step(server, tool, _parsed(arguments), call_id)
            except StepLimitError as error:
                await self.end_at_step_limit(entry)
                return _result(error_result(str(error)), done=True)
            if step.delay:
                await anyio.sleep(step.delay)
        if step.source == "simulator_error":
            return _result(error_result(SIMULATOR_FAILED), done=True, simulator_error=True)
        is_invalid = step.guessed or self.has_failed(entry)
        return _result(
            step.result, done=is_invalid or step.number == entry.summary.max_steps, simulator_error=is_invalid
        )

    def has_failed(self, entry: Entry) -> bool:
        return self.runtime.store.entry(entry.key).summary.status == "simulator_error"

    async def end_at_step_limit(self, entry: Entry) -> None:
        await self.finish(entry, None, "truncated", f"it reached the step limit of {entry.summary.max_steps}")

    async def call_flat(self, entry: Entry, name: str, arguments: Any, reserved: Collection[str]) -> ToolResult:
        """Call a tool by its flat name, once the world model's queue has room. An unknown name is a step too."""
        try:
            while self.pool and self.pool.is_full:  # noqa: ASYNC110 (the pool has no event, and this is rare)
                await anyio.sleep(0.1)
        except anyio.get_cancelled_exc_class():
            self.runtime.store.mark_failed(entry.key, simulator_error_text(GAVE_UP))
            raise
        world = self.world_of(entry)
        first = next(iter(world.servers))
        # The bare name of a tool that had to be renamed must not reach it.
        unknown = first, f"{name}?" if name in world.servers[first].tools_by_name else name
        return await self.call(entry, *self.tools(world, reserved).owners.get(name, unknown), arguments)

    async def reply(self, entry: Entry, text: str, number: int | None = None) -> Turn:
        """Give the task's user a reply of the agent, and return the user's next turn."""
        with self.calls.counting():
            pipeline = self.runtime.load(entry)[0]
            turn = await reply_to(pipeline, self.task_of(entry), text, number)
            if turn.limit:
                await self.finish(entry, text, "truncated", turn.limit)
        return turn

    async def finish(self, entry: Entry, answer: str | None, status: Ending, reason: str | None = None) -> Summary:
        """End an episode and score it. The default answer is the agent's last reply, or the policy's last text."""
        store, calls = self.runtime.store, PolicyCalls()
        for call in store.agents.calls(entry.key):
            calls.note(call, is_outage=met_outage(call))
        if outage := calls.outage(completed=status == "completed"):
            store.mark_failed(entry.key, outage)
        with self.calls.counting():
            pipeline = self.runtime.load(entry)[0]
            answer = closing_reply(pipeline, answer)
            return await pipeline.finish(
                calls.last_text if answer is None else answer, status, reason, for_trainer=True
            )


def _id_is_taken(episode: str | None) -> ConflictError:
    return ConflictError(f"There is already an episode {episode!r}. Choose another id, or leave it out.")


def _parsed(arguments: Any) -> Any:
    """Parse arguments that are still the model's text. Text that is no JSON object stays, and makes an invalid step."""
    if not isinstance(arguments, str):
        return arguments
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(arguments.strip() or "{}"), dict):
            return value
    return arguments


def _result(result: JSON, *, done: bool, simulator_error: bool = False) -> ToolResult:
    text, is_error = result_text(result), bool(result.get("isError"))
    return ToolResult(text=text, is_error=is_error, result=result, done=done, simulator_error=simulator_error)

"""What each route does."""

from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from pydantic import BaseModel

from aw_bridge.backends.pool import Pool
from aw_bridge.engine.episode import Episode, EpisodeFinishedError
from aw_bridge.engine.errors import BridgeError, InputError
from aw_bridge.engine.model_calls import ModelCall
from aw_bridge.engine.plugins import installed_plugins
from aw_bridge.engine.runtime import Runtime
from aw_bridge.engine.steps import Summary
from aw_bridge.engine.store.store import Entry, check_new_episode
from aw_bridge.engine.values import JSON
from aw_bridge.engine.world_file import with_faults
from aw_bridge.workflows.http_api import bodies
from aw_bridge.workflows.rollouts.collector import Rollout
from aw_bridge.workflows.running.policy_calls import PolicyCalls
from aw_bridge.workflows.service.access import Access
from aw_bridge_servers.gateway.apis import hosted_servers
from aw_bridge_servers.gateway.app import Caller, met_outage
from aw_bridge_servers.mcp import urls

EPISODE = "/api/episodes/{episode}"
_BUSY = "The world model has too many requests waiting. Nothing was done: try again soon."


class NotFoundError(InputError):
    pass


class ConflictError(InputError):
    pass


class BusyError(BridgeError):
    pass


class Setting(NamedTuple):
    runtime: Runtime
    pool: Pool | None
    access: Access
    defaults: JSON
    """The task and the seed of an episode that names none."""


class Operations:
    """Those of one request. `origin` is the address that it came to."""

    def __init__(self, setting: Setting, origin: str, *, has_policy: bool) -> None:
        self._runtime, self._pool, self._access, self._defaults = setting
        self._store, self._origin, self._has_policy = self._runtime.store, origin, has_policy

    async def list_tasks(self) -> bodies.Tasks:
        """List the world's tasks, without their checks."""
        tasks = self._runtime.world().tasks
        return bodies.Tasks(tasks=[bodies.TaskView(id=task.id, prompt=task.prompt, split=task.split) for task in tasks])

    async def create_episode(self, body: bodies.NewEpisode) -> bodies.OpenEpisode:
        """Start an episode."""
        check_new_episode(body.id, body.seed)
        if self._pool and self._pool.is_crowded:
            raise BusyError(_BUSY)
        world = self._runtime.world()
        if with_faults(world, body.faults or (), installed_plugins()).listed_tools() != world.listed_tools():
            raise InputError("One of these faults adds an argument to a tool, so the world has to list it too.")
        chosen = self._defaults | body.model_dump(include={"task", "seed"}, exclude_none=True)
        entry = self._runtime.create(**chosen, episode_id=body.id, group=body.group, faults=body.faults)
        if entry is None:
            raise ConflictError(f"There is already an episode {body.id!r}. Choose another id, or leave it out.")
        summary = entry.summary
        base = self._access.base(self._origin, summary.id)
        return bodies.OpenEpisode(
            **dict(summary),
            prompt=world.task(summary.task).prompt if summary.task else None,
            tools=world.listed_tools(),
            config=urls.plain_config(base, summary.id, world.servers),
            base_url=f"{base}{EPISODE.format(episode=summary.id)}/policy/v1" if self._has_policy else None,
        )

    async def call_tool(self, episode: str, body: bodies.ToolCall) -> bodies.ToolResult:
        """Call a tool with no MCP in between. A wrong name, wrong arguments and faults come back as results."""
        opened, world = self._runtime.load(self.entry(episode))
        if self._pool and self._pool.is_full:
            raise BusyError(_BUSY)
        is_known = any(body.tool in server.tools_by_name for server in world.servers.values())
        # A policy that makes a tool up has to get an answer too.
        server = body.server or (world.owner(body.tool) if is_known else next(iter(world.servers)))
        try:
            step = await opened.call(server, body.tool, body.arguments)
        except EpisodeFinishedError as error:
            raise ConflictError(str(error)) from None
        return bodies.ToolResult(text=step.text, is_error=step.is_error, result=step.result)

    async def finish_episode(self, episode: str, body: bodies.Finish) -> Summary:
        """End an episode and score it. One that has ended stays as it is."""
        entry, calls = self.entry(episode), PolicyCalls()
        for call in self._store.agents.calls(entry.key):
            calls.note(call, is_outage=met_outage(call))
        if outage := calls.outage(completed=body.status == "completed"):
            self._store.mark_failed(entry.key, outage)
        answer = calls.last_text if body.answer is None else body.answer
        summary = await self._runtime.load(entry)[0].finish(answer, status=body.status)
        self._runtime.unload(entry)
        return summary

    async def get_score(self, episode: str) -> bodies.Score:
        """Get the reward of an episode that has ended."""
        if (summary := self.entry(episode).summary).finished is None:
            raise ConflictError(
                f"Episode {episode} is scored when it ends: POST {EPISODE.format(episode=episode)}/finish"
            )
        return bodies.Score(**dict(summary))

    async def get_episode(self, episode: str) -> bodies.WholeEpisode:
        """Get an episode with its steps, its model calls and their tokens."""
        entry = self.entry(episode)
        calls = self._store.agents.calls(entry.key)
        return bodies.WholeEpisode(**dict(Rollout.of(self._store, entry)), model_calls=calls)

    def entry(self, episode: str) -> Entry:
        entry = self._store.find(episode)
        if entry is None or entry.summary.world != self._runtime.origin:
            raise NotFoundError(f"This world has no episode {episode!r}.")
        return entry


class Operation(NamedTuple):
    method: str
    path: str
    act: Callable[..., Coroutine[Any, Any, BaseModel]]
    status: int = 200


OPERATIONS = (
    Operation("GET", "/api/tasks", Operations.list_tasks),
    Operation("POST", "/api/episodes", Operations.create_episode, 201),
    Operation("POST", f"{EPISODE}/calls", Operations.call_tool),
    Operation("POST", f"{EPISODE}/finish", Operations.finish_episode),
    Operation("GET", f"{EPISODE}/score", Operations.get_score),
    Operation("GET", EPISODE, Operations.get_episode),
)


class PolicyCaller(Caller):
    """For the gateway: one request of an episode that a trainer drives."""

    def __init__(self, episode: Episode, entry: Entry) -> None:
        self._episode, self._entry = episode, entry

    def note_credentials(self, named: Iterable[tuple[str, str]]) -> None:
        self._episode.masker.add_variables(named)

    def refuses(self, request: JSON) -> str | None:
        if hosted_servers(request):
            return "the policy's server is asked to call an MCP server by itself, which would be a real one"
        return None if self._entry.summary.finished is None else "the episode has ended"

    def sampling(self, request: JSON) -> JSON:
        return request

    def recorded(self, api: str, request: JSON) -> None:
        """There is no replay here."""

    def needs_provider(self, path: str) -> None:
        """There is no replay here."""

    @contextmanager
    def asking_model(self) -> Iterator[int]:
        yield self._entry.summary.step_count

    def record(self, call: ModelCall, *, is_outage: bool) -> None:
        self._episode.add_model_call(call)

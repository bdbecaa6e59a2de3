"""The routes of the episode API."""

from typing import Annotated, NamedTuple, TypeAlias

from fastapi import APIRouter, Depends, HTTPException, Request

from aw_bridge.engine.episodes.episode import Episode
from aw_bridge.engine.episodes.log import EpisodeFinishedError
from aw_bridge.engine.episodes.runtime import Runtime
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.loading.world_file import with_faults
from aw_bridge.engine.log.steps import Summary
from aw_bridge.engine.store.store import Entry, check_new_episode
from aw_bridge.models.pool import Pool
from aw_bridge.runner.episode.policy_calls import PolicyCalls
from aw_bridge.runner.rollouts.collector import Rollout
from aw_bridge.service.access import Access
from aw_bridge.service.api import bodies
from aw_bridge.service.api.json_route import JsonRoute
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON
from aw_bridge_servers.gateway.app import met_outage
from aw_bridge_servers.mcp import urls

EPISODE = "/api/episodes/{episode}"
_BUSY = "The world model has too many requests waiting. Nothing was done: try again soon."


class ApiState(NamedTuple):
    """The objects and settings that the routes share."""

    runtime: Runtime
    pool: Pool | None
    access: Access
    defaults: JSON
    """The task and the seed of an episode that names none."""
    has_policy: bool

    def entry(self, episode: str) -> Entry:
        """Return the store's entry for an episode of this world, or answer with a 404."""
        entry = self.runtime.store.find(episode)
        if entry is None or entry.summary.world != self.runtime.origin:
            raise HTTPException(404, f"This world has no episode {episode!r}.")
        return entry


async def _state(request: Request) -> ApiState:
    state: ApiState = request.app.state.api
    return state


State: TypeAlias = Annotated[ApiState, Depends(_state)]
router = APIRouter(route_class=JsonRoute, generate_unique_id_function=lambda route: route.name)


@router.get("/api/tasks")
async def list_tasks(state: State) -> bodies.Tasks:
    """List the world's tasks, without their checks."""
    tasks = state.runtime.world().tasks
    return bodies.Tasks(tasks=[bodies.TaskView(id=task.id, prompt=task.prompt, split=task.split) for task in tasks])


@router.post("/api/episodes", status_code=201)
async def create_episode(state: State, request: Request, body: bodies.NewEpisode) -> bodies.OpenEpisode:
    """Start an episode."""
    check_new_episode(body.id, body.seed)
    if state.pool and state.pool.is_crowded:
        raise HTTPException(429, _BUSY, {"retry-after": "5"})
    world = state.runtime.world()
    if with_faults(world, body.faults or (), installed_plugins()).listed_tools() != world.listed_tools():
        raise InputError("One of these faults adds an argument to a tool, so the world has to list it too.")
    chosen = state.defaults | body.model_dump(include={"task", "seed"}, exclude_none=True)
    entry = state.runtime.create(**chosen, episode_id=body.id, group=body.group, faults=body.faults)
    if entry is None:
        raise HTTPException(409, f"There is already an episode {body.id!r}. Choose another id, or leave it out.")
    summary = entry.summary
    base = state.access.base(str(request.base_url).rstrip("/"), summary.id)
    return bodies.OpenEpisode(
        **dict(summary),
        prompt=world.task(summary.task).prompt if summary.task else None,
        tools=world.listed_tools(),
        config=urls.plain_config(base, summary.id, world.servers),
        base_url=f"{base}{EPISODE.format(episode=summary.id)}/policy/v1" if state.has_policy else None,
    )


@router.post(f"{EPISODE}/calls")
async def call_tool(state: State, episode: str, body: bodies.ToolCall) -> bodies.ToolResult:
    """Call a tool with no MCP in between. A wrong name, wrong arguments and faults come back as results."""
    pipeline, world = state.runtime.load(state.entry(episode))
    if state.pool and state.pool.is_full:
        raise HTTPException(429, _BUSY, {"retry-after": "5"})
    is_known = any(body.tool in server.tools_by_name for server in world.servers.values())
    # A policy that makes a tool up has to get an answer too.
    server = body.server or (world.owner(body.tool) if is_known else next(iter(world.servers)))
    try:
        step = await Episode(pipeline).call(server, body.tool, body.arguments)
    except EpisodeFinishedError as error:
        raise HTTPException(409, str(error)) from None
    return bodies.ToolResult(text=step.text, is_error=step.is_error, result=step.result)


@router.post(f"{EPISODE}/finish")
async def finish_episode(state: State, episode: str, body: bodies.Finish) -> Summary:
    """End an episode and score it. One that has ended stays as it is."""
    entry, calls = state.entry(episode), PolicyCalls()
    for call in state.runtime.store.agents.calls(entry.key):
        calls.note(call, is_outage=met_outage(call))
    if outage := calls.outage(completed=body.status == "completed"):
        state.runtime.store.mark_failed(entry.key, outage)
    answer = calls.last_text if body.answer is None else body.answer
    summary = await state.runtime.load(entry)[0].finish(answer, body.status)
    state.runtime.unload(entry)
    return summary


@router.get(f"{EPISODE}/score")
async def get_score(state: State, episode: str) -> bodies.Score:
    """Get the reward of an episode that has ended."""
    if (summary := state.entry(episode).summary).finished is None:
        raise HTTPException(
            409, f"Episode {episode} is scored when it ends: POST {EPISODE.format(episode=episode)}/finish"
        )
    return bodies.Score(**dict(summary))


@router.get(EPISODE)
async def get_episode(state: State, episode: str) -> bodies.WholeEpisode:
    """Get an episode with its steps, its model calls and their tokens."""
    entry = state.entry(episode)
    calls = state.runtime.store.agents.calls(entry.key)
    return bodies.WholeEpisode(**dict(Rollout.of(state.runtime.store, entry)), model_calls=calls)

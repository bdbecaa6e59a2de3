"""The routes of the episode API."""

from contextlib import nullcontext
from typing import Annotated, Literal, NamedTuple, TypeAlias

from fastapi import APIRouter, Depends, HTTPException, Request

from aw_bridge.engine.episodes.log import ConflictError
from aw_bridge.engine.log.steps import Summary
from aw_bridge.engine.store.store import Entry
from aw_bridge.runner.rollouts.collector import Rollout
from aw_bridge.service import bodies
from aw_bridge.service.access import Access
from aw_bridge.service.api.json_route import JsonRoute
from aw_bridge.service.episodes import TrainerEpisodes
from aw_bridge_servers.disconnects import until_disconnect
from aw_bridge_servers.mcp import urls

EPISODE = "/api/episodes/{episode}"
_BUSY = "The world model has too many requests waiting. Nothing was done: try again soon."


class ApiState(NamedTuple):
    """The objects and settings that the routes share."""

    episodes: TrainerEpisodes
    access: Access
    has_policy: bool


async def _state(request: Request) -> ApiState:
    state: ApiState = request.app.state.api
    return state


State: TypeAlias = Annotated[ApiState, Depends(_state)]
router = APIRouter(route_class=JsonRoute, generate_unique_id_function=lambda route: route.name)


@router.get("/api/tasks")
async def list_tasks(state: State, split: Literal["train", "test"] | None = None) -> bodies.Tasks:
    """List the world's tasks, or those of one split, without their checks."""
    tasks = [task for task in state.episodes.runtime.world().tasks if split in (None, task.split)]
    return bodies.Tasks(tasks=[bodies.TaskView(id=task.id, prompt=task.prompt, split=task.split) for task in tasks])


@router.post("/api/episodes", status_code=201)
async def create_episode(state: State, request: Request, body: bodies.NewEpisode) -> bodies.OpenEpisode:
    """Start an episode. With an `id`, the request is safe to repeat."""
    episodes = state.episodes
    if episodes.pool and episodes.pool.is_crowded:
        raise HTTPException(429, _BUSY, {"retry-after": "5"})
    return _opened(state, request, episodes.start(body, episodes.task(body.task)))


def _opened(state: ApiState, request: Request, entry: Entry) -> bodies.OpenEpisode:
    summary, world, task = entry.summary, state.episodes.world_of(entry), state.episodes.task_of(entry)
    base = state.access.base(str(request.base_url).rstrip("/"), summary.id)
    return bodies.OpenEpisode(
        **dict(summary),
        prompt=task.prompt if task else None,
        has_user=bool(task and task.user),
        tools=world.listed_tools(),
        functions=[{"type": "function", "function": each} for each in state.episodes.tools(world).functions],
        config=urls.plain_config(base, summary.id, world.servers),
        base_url=f"{base}{EPISODE.format(episode=summary.id)}/policy/v1" if state.has_policy else None,
    )


@router.post(f"{EPISODE}/calls")
async def call_tool(state: State, request: Request, episode: str, body: bodies.ToolCall) -> bodies.ToolResult:
    """Call a tool with no MCP in between. A wrong name, malformed arguments and faults come back as results.

    With an `id`, the request is safe to repeat.
    """
    episodes = state.episodes
    world = episodes.world_of(entry := episodes.entry(episode))
    if episodes.pool and episodes.pool.is_full:
        raise HTTPException(429, _BUSY, {"retry-after": "5"})
    if body.server:
        server, tool = body.server, body.tool
    elif owner := episodes.tools(world).owners.get(body.tool):
        server, tool = owner
    else:  # a policy that makes a tool up has to get an answer too
        is_known = any(body.tool in each.tools_by_name for each in world.servers.values())
        server, tool = world.owner(body.tool) if is_known else next(iter(world.servers)), body.tool
    # A client that has given up can get the result only by its id. With none, the policy will never see it.
    async with nullcontext() if body.id else until_disconnect(request):
        return await episodes.call(entry, server, tool, body.arguments, body.id)
    raise HTTPException(408, "The client has left.")


@router.post(f"{EPISODE}/replies")
async def reply_to_user(state: State, episode: str, body: bodies.Reply) -> bodies.UserTurn:
    """Say something to the task's user, and get the user's next turn. With a `number`, it is safe to repeat."""
    turn = await state.episodes.reply(entry := state.episodes.entry(episode), body.text, body.number)
    has_failed = state.episodes.has_failed(entry)
    return bodies.UserTurn(text=turn.text, done=has_failed or turn.text is None, simulator_error=has_failed)


@router.post(f"{EPISODE}/finish")
async def finish_episode(state: State, episode: str, body: bodies.Finish) -> Summary:
    """End an episode and score it. One that has ended stays as it is."""
    return await state.episodes.finish(state.episodes.entry(episode), body.answer, body.status)


@router.post(f"{EPISODE}/fork", status_code=201)
async def fork_episode(state: State, request: Request, episode: str, body: bodies.Fork) -> bodies.OpenEpisode:
    """Start an episode from this one's first steps. With an `id`, the request is safe to repeat."""
    return _opened(state, request, state.episodes.fork(state.episodes.entry(episode), body))


@router.get(f"{EPISODE}/state")
async def get_state(state: State, episode: str, changed: bool = False) -> bodies.WorldState:
    """Get the episode's records and files as they are now. With `changed`, get only the rows that it has changed."""
    pipeline = state.episodes.runtime.load(state.episodes.entry(episode))[0]
    known, summary = await pipeline.state(only_changed=changed), pipeline.log.summary()
    done = summary.status != "running" or summary.step_count == summary.max_steps
    return bodies.WorldState(status=summary.status, step_count=summary.step_count, done=done, **known)


@router.get(f"{EPISODE}/score")
async def get_score(state: State, episode: str) -> bodies.Score:
    """Get the reward of an episode that has ended."""
    if (summary := state.episodes.entry(episode).summary).finished is None:
        raise ConflictError(f"Episode {episode} is scored when it ends: POST {EPISODE.format(episode=episode)}/finish")
    return bodies.Score(**dict(summary))


@router.get(EPISODE)
async def get_episode(state: State, episode: str) -> bodies.WholeEpisode:
    """Get an episode with its steps, its model calls and their tokens."""
    entry, store = state.episodes.entry(episode), state.episodes.runtime.store
    return bodies.WholeEpisode(**dict(Rollout.of(store, entry)), model_calls=store.agents.calls(entry.key))


@router.delete(EPISODE)
async def delete_episode(state: State, episode: str) -> bodies.Deleted:
    """Delete an episode, and revoke its URLs. The world model's cached replies stay, for the rest of its group."""
    entry, runtime = state.episodes.entry(episode), state.episodes.runtime
    async with runtime.load(entry)[0].log.locked():
        runtime.store.discard(entry, revoke=True)
    runtime.unload(entry)
    return bodies.Deleted(deleted=episode)

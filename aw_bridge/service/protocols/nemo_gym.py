"""NeMo Gym's resources server, which verifiers, verl, TRL and NeMo RL can drive. A cookie is the session."""

import json
import re
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import unquote

from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from aw_bridge.engine.episodes.log import ConflictError, EpisodeFinishedError, simulator_error_text
from aw_bridge.engine.episodes.pipeline import Ending
from aw_bridge.engine.store.store import Entry
from aw_bridge.engine.world.flat_tools import FlatTools
from aw_bridge.engine.world.task import Task
from aw_bridge.service.api.errors import error_response
from aw_bridge.service.episodes import TrainerEpisodes
from aw_bridge.service.protocols.sessions import PREFIX, abandon, check_task, reward_of, start_session
from aw_bridge.util.errors import BridgeError, InputError
from aw_bridge.util.limits import MAX_MODEL_BYTES
from aw_bridge.util.values import JSON, as_mapping, clean, digest
from aw_bridge_servers.body_limit import BodyLimit
from aw_bridge_servers.disconnects import until_disconnect
from aw_bridge_servers.gateway import apis

RESERVED = ("seed_session", "verify", "close_session", "aggregate_metrics", "mcp")
"""The paths that are no tool's."""
_RESTARTED = "the server was restarted during the session, so calls may have been lost"
_COOKIE = "aw_bridge_session"
_SESSION_ID, _PARAMETERS = "resources_session_id", "responses_create_params"


def data_row(task: Task, seed: int, tools: FlatTools) -> JSON:
    """Return a task as a row of a NeMo Gym data set."""
    check_task(task, plays_user=False)
    functions = [{"type": "function", **function, "strict": False} for function in tools.functions]
    parameters = {"input": [{"role": "user", "content": task.prompt}], "tools": functions}
    return {_PARAMETERS: parameters, "task": task.id, "seed": seed}


class NemoGym:
    """The ASGI app of `--protocol nemo-gym`."""

    def __init__(self, episodes: TrainerEpisodes) -> None:
        self._episodes = episodes
        self._limited = BodyLimit(self._respond, MAX_MODEL_BYTES)  # /verify gets the whole conversation
        self._routes: dict[str, Callable[[Request, JSON], Awaitable[Response]]] = {
            "/seed_session": self._seed,
            "/verify": self._verify,
            "/close_session": self._close,
            "/aggregate_metrics": self._aggregate,
        }

    @staticmethod
    def takes(scope: Scope) -> bool:
        """A policy chooses the path of its calls, so no POST may reach the episode API or MCP."""
        return scope.get("method") == "POST"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._limited(scope, receive, send)

    async def _respond(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        text = (await request.body()).decode(errors="replace")
        try:
            route = self._routes.get(scope["path"])
            response = await (route(request, _object(text)) if route else self._call(request, text))
        except BridgeError as error:
            response = error_response(error)
        await response(scope, receive, send)

    def _session(self, request: Request) -> Entry:
        if not (episode := request.cookies.get(_COOKIE)):
            raise InputError("There is no session. POST a row to /seed_session, and send back the cookie that it sets.")
        entry = self._episodes.entry(episode)
        if self._episodes.is_from_before_a_restart(entry):  # clients show the policy a failed call, and go on
            self._episodes.runtime.store.mark_failed(entry.key, simulator_error_text(_RESTARTED))
        return entry

    async def _seed(self, request: Request, body: JSON) -> Response:
        name = body.get(_SESSION_ID)
        episode_id = _episode_id(name) if name else None
        if episode_id and self._episodes.runtime.store.deletions(episode_id):
            raise ConflictError("That session has been closed.")
        row = as_mapping(body.get("task_data")) if name else body
        entry = start_session(self._episodes, row, plays_user=False, episode_id=episode_id)
        response = JSONResponse({_SESSION_ID: name} if name else {})
        response.set_cookie(_COOKIE, entry.summary.id, httponly=True)
        return response

    async def _call(self, request: Request, arguments: str) -> Response:
        """Answer 200 to a tool's own error too, since some clients raise on any other status."""
        entry = self._session(request)
        try:
            async with until_disconnect(request):
                result = await self._episodes.call_flat(entry, request.scope["path"][1:], arguments, RESERVED)
                return PlainTextResponse(result.text, 503 if result.simulator_error else 200)
        except EpisodeFinishedError:
            return PlainTextResponse("The episode has ended.", 409)
        return PlainTextResponse("The client has left.", 408)

    async def _verify(self, request: Request, body: JSON) -> Response:
        entry, response = self._session(request), as_mapping(body.get("response"))
        if not isinstance(output := response.get("output"), list):
            raise InputError("The body has to be the row, with the agent's `response` and its `output`.")
        status: Ending = "completed"
        reason = None
        if called := _reserved_call(output):
            status, reason = "agent_error", f"it called {called}, which is the trainer's and no tool"
        elif isinstance(task := body.get("task"), str) and task != entry.summary.task:
            raise ConflictError(f"The row has the task {task!r}, and the session {entry.summary.task!r}.")
        elif reason := _why_cut_off(response):
            status = "truncated"
        messages = [apis.text_of(each.get("content")) for each in apis.of_type("message", output)]
        answer = apis.without_thoughts(messages[-1]) if messages else None
        summary = await self._episodes.finish(entry, answer, status, reason)
        # That call may have ended the episode already, with a reward or with none.
        scored = (
            {"reward": 0.0, "passed": False} if called else {"reward": reward_of(summary), "passed": summary.passed}
        )
        return JSONResponse({_PARAMETERS: {}} | body | scored | {"steps": summary.step_count, "episode": summary.id})

    async def _close(self, request: Request, body: JSON) -> Response:
        name, store = body.get(_SESSION_ID), self._episodes.runtime.store
        entry = store.find(_episode_id(name)) if name else self._session(request)
        if entry is None:
            store.revoke(_episode_id(name))  # a seed that comes late must not start it
        elif entry.summary.finished is None:
            await abandon(self._episodes, entry, "it was closed before it was verified")
        return JSONResponse({_SESSION_ID: name})

    async def _aggregate(self, request: Request, body: JSON) -> Response:
        rows = apis.objects(body.get("verify_responses"))
        rewards = [row["reward"] for row in rows if isinstance(row.get("reward"), int | float)]
        mean = {"mean/reward": sum(rewards) / len(rewards)} if rewards else {}
        return JSONResponse({"group_level_metrics": [], "agent_metrics": mean, "key_metrics": mean})


def _reserved_call(output: list[Any]) -> str | None:
    """Return the first of the trainer's own paths that the policy called, however it spelt the URL.

    An agent that passes on every name would let a policy start over, or take an easier task.
    """
    for call in apis.of_type("function_call", output):
        path = "".join(unquote(str(call.get("name"))).split())
        if found := set(re.split(r"[/\\?#;]", path)).intersection(RESERVED):
            return min(found)
    return None


def _why_cut_off(response: JSON) -> str | None:
    last = as_mapping(next(reversed(response["output"]), None))
    if "incomplete" in (response.get("status"), last.get("status")) or response.get("incomplete_details"):
        return "the model's response was incomplete"
    # verifiers says `completed` also when its own limit has stopped the rollout.
    return None if last.get("type") == "message" else "the response ends with no message"


def _episode_id(session: Any) -> str:
    return PREFIX + digest(session)[:32]


def _object(text: str) -> JSON:
    try:
        parsed = json.loads(text.strip() or "{}", parse_constant=lambda _: None)  # a logprob may be -Infinity
        body = clean(parsed, depth=-16)  # it quotes arguments, which have their own limit
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not valid JSON: {error}.") from None
    if not isinstance(body, dict):
        raise InputError("The body has to be a JSON object.")
    return body

"""OpenEnv's protocol, which TRL, SkyRL and ART can drive. A WebSocket is a session, with one episode at a time."""

import json
import random
import secrets
from contextlib import suppress
from typing import Any

import anyio
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from aw_bridge.engine.store.store import Entry
from aw_bridge.engine.world.flat_tools import FlatTools
from aw_bridge.engine.world.task import Task
from aw_bridge.service.episodes import TrainerEpisodes
from aw_bridge.service.protocols.sessions import ROW_KEYS, abandon, check_task, reward_of, start_session
from aw_bridge.util.errors import BridgeError, InputError, suggest
from aw_bridge.util.limits import MAX_REQUEST_BYTES
from aw_bridge.util.values import JSON, as_mapping, clean, parse_container, to_json
from aw_bridge_servers.body_limit import BodyLimit
from aw_bridge_servers.disconnects import until_disconnect

RESERVED = ("submit",)
_SUBMIT = {
    "name": "submit",
    "description": "Send your reply to the user. Call this to ask a question, and when you are done.",
    "parameters": {"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]},
}
_RESET_KEYS = (*ROW_KEYS, "episode_id", "prompt")


def data_row(task: Task, seed: int, tools: FlatTools) -> JSON:
    """Return a task as a row whose keys `reset` takes."""
    check_task(task, plays_user=True)
    return {"prompt": [{"role": "user", "content": task.prompt}], "task": task.id, "seed": seed}


class _ProtocolError(Exception):
    """A message that can't be served. Its arguments are OpenEnv's code for that, and the reason."""


class OpenEnv:
    """The ASGI app of `--protocol openenv`."""

    def __init__(self, episodes: TrainerEpisodes) -> None:
        self._episodes = episodes
        self._named: dict[str, _Session] = {}
        """The sessions that OpenEnv's MCP client has named, for as long as their sockets are open."""

    @staticmethod
    def takes(scope: Scope) -> bool:
        return (scope.get("method"), scope["path"]) in ((None, "/ws"), ("POST", "/mcp"))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            return await BodyLimit(self._answer_request, MAX_REQUEST_BYTES)(scope, receive, send)
        socket, session = WebSocket(scope, receive, send), _Session(self._episodes)
        name = socket.query_params.get("session_id") or secrets.token_hex(16)
        if self._named.setdefault(name, session) is not session:
            return await socket.close(reason="That session has a socket already.")
        try:
            with suppress(WebSocketDisconnect):
                await socket.accept()
                while (message := await socket.receive())["type"] == "websocket.receive":
                    if (reply := await session.answer(message.get("text") or message.get("bytes") or "")) is None:
                        return await socket.close()
                    await socket.send_text(to_json(reply))
        finally:
            del self._named[name]
            with anyio.CancelScope(shield=True), suppress(BridgeError):
                await session.leave("its connection closed before it submitted an answer")

    async def _answer_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve the JSON-RPC with which OpenEnv's MCP client calls tools beside its socket. It is not MCP proper."""
        request = Request(scope, receive)
        call = as_mapping(parse_container((await request.body()).decode(errors="replace")))
        reply: JSON = {}
        async with until_disconnect(request):
            reply = await self._answer_method(call.get("method"), as_mapping(call.get("params")))
        await JSONResponse({"jsonrpc": "2.0", "id": call.get("id"), **reply})(scope, receive, send)

    async def _answer_method(self, method: Any, given: JSON) -> JSON:
        if method in ("openenv/session/create", "openenv/session/close"):  # a session lives as long as its socket
            return {"result": {"session_id": given.get("session_id") or secrets.token_hex(16)}}
        if method not in ("tools/list", "tools/call"):
            return {"error": {"code": -32601, "message": f"There is no method {method!r}."}}
        call = {"type": "call_tool", "tool_name": given.get("name"), "arguments": given.get("arguments")}
        action = call if method == "tools/call" else {"type": "list_tools"}
        session = self._named.get(str(given.get("session_id"))) or _Session(self._episodes)
        data = as_mapping(await session.answer(to_json({"type": "step", "data": action})))["data"]
        seen = data.get("observation", {"error": data})
        if error := seen.get("error"):
            return {"error": {"code": -32603, "message": error["message"]}}
        return {"result": seen.get("result", seen)}


class _Session:
    def __init__(self, episodes: TrainerEpisodes) -> None:
        self._episodes = episodes
        self._episode: str | None = None
        self._name: object = None
        """What the client calls the episode. Rollouts of one row may share that, so it is not the episode's id."""

    async def answer(self, text: str | bytes) -> JSON | None:
        """Return the reply to one message, or None if it closes the session."""
        try:
            try:
                message = as_mapping(clean(json.loads(text, parse_constant=str), depth=-4))
            except (ValueError, RecursionError) as error:
                raise _ProtocolError("INVALID_JSON", f"The message is not valid JSON: {error}.") from None
            return await self._answer(message.get("type"), as_mapping(message.get("data")))
        except _ProtocolError as error:
            code, reason = error.args
        except BridgeError as error:
            code, reason = "VALIDATION_ERROR" if isinstance(error, InputError) else "EXECUTION_ERROR", str(error)
        return {"type": "error", "data": {"message": reason, "code": code}}

    async def _answer(self, kind: Any, data: JSON) -> JSON | None:
        match kind, data.get("type"):
            case "close", _:
                return None
            case "state", _:
                steps = self._episodes.entry(self._episode).summary.step_count if self._episode else 0
                return {"type": "state", "data": {"episode_id": self._name or self._episode, "step_count": steps}}
            case "reset", _:
                return await self._reset(data)
            case "step", "list_tools":
                tools = [
                    {"name": each["name"], "description": each["description"], "input_schema": each["parameters"]}
                    for each in self._functions()
                ]
                return _observation({"tools": tools})
            case "step", "call_tool":
                return await self._call(str(data.get("tool_name")), data.get("arguments"))
            case "step", action:
                raise InputError(f"An action's `type` is list_tools or call_tool, not {action!r}.")
        raise _ProtocolError("UNKNOWN_TYPE", f"A message's `type` is reset, step, state or close, not {kind!r}.")

    def _functions(self) -> list[JSON]:
        episodes = self._episodes
        world = episodes.world_of(episodes.entry(self._episode)) if self._episode else episodes.runtime.world()
        return [*episodes.tools(world, RESERVED).functions, _SUBMIT]

    async def leave(self, why: str) -> None:
        """End the open episode, if there is one."""
        episode, self._episode = self._episode, None
        entry = self._episodes.runtime.store.find(episode) if episode else None
        if entry and entry.summary.finished is None:
            await abandon(self._episodes, entry, why)

    async def _reset(self, row: JSON) -> JSON:
        if unknown := row.keys() - _RESET_KEYS:  # or a misspelt `task` would get a random one
            raise InputError(f"`reset` takes no {min(unknown)!r}. {suggest(min(unknown), _RESET_KEYS)}")
        await self.leave("it was reset before it submitted an answer")
        if row.get("task") is None and self._episodes.defaults.task is None:
            tasks = [task.id for task in self._episodes.runtime.world().tasks if task.checks and task.split != "test"]
            if not tasks:
                raise InputError("The world has no task to train on: each lacks checks, or is in the test split.")
            row = row | {"task": random.Random(None if row.get("seed") is None else str(row["seed"])).choice(tasks)}
        entry = start_session(self._episodes, row, plays_user=True)
        self._episode, self._name, task = entry.summary.id, row.get("episode_id"), self._episodes.task_of(entry)
        functions = [{"type": "function", "function": each} for each in self._functions()]
        seen = {"prompt": task and task.prompt, "task": entry.summary.task, "functions": functions}
        return _observation(seen | {"episode_id": self._episode})

    async def _call(self, name: str, arguments: Any) -> JSON:
        entry = self._episodes.entry(self._episode) if self._episode else None
        if entry and name == "submit" and entry.summary.status == "truncated":  # how MCPToolClient gets its reward
            return _tool_observation(name, "The episode has ended.", reward=reward_of(entry.summary))
        if entry is None or entry.summary.finished:
            raise _ProtocolError("SESSION_ERROR", "No episode is open. Send `reset` to start one.")
        answer = as_mapping(parse_container(arguments) if isinstance(arguments, str) else arguments).get("answer")
        if name == "submit" and answer is not None:
            return await self._submit(entry, answer if isinstance(answer, str) else to_json(answer))
        result = await self._episodes.call_flat(entry, name, arguments, RESERVED)
        summary = self._episodes.entry(entry.summary.id).summary if result.done else entry.summary
        if result.simulator_error:
            summary = await self._episodes.finish(entry, None, "truncated")
        reward = reward_of(summary) if summary.finished else None
        if name == "submit" and reward is None:  # it has made an invalid step, as an unknown tool
            return _tool_observation(name, "submit takes one argument: `answer`, your reply as text.", is_error=True)
        return _tool_observation(name, result.text, is_error=result.is_error, reward=reward, result=result.result)

    async def _submit(self, entry: Entry, answer: str) -> JSON:
        task = self._episodes.task_of(entry)
        if task and task.user and (turn := (await self._episodes.reply(entry, answer)).text) is not None:
            return _tool_observation("submit", turn)
        summary = await self._episodes.finish(entry, answer, "completed")
        return _tool_observation("submit", "Submitted.", reward=reward_of(summary))


def _observation(observation: JSON, reward: float | None = None) -> JSON:
    """Only the last observation of an episode has a reward other than 0."""
    data = {"observation": observation, "reward": reward or 0.0, "done": reward is not None}
    return {"type": "observation", "data": data}


def _tool_observation(
    name: str, text: str, *, is_error: bool = False, reward: float | None = None, result: JSON | None = None
) -> JSON:
    content = result["content"] if result else [{"type": "text", "text": text}]
    error = {"error_type": "execution_error", "message": text} if is_error else None
    seen = {"tool_name": name, "result": {"data": text, "content": content, "is_error": is_error}, "error": error}
    return _observation(seen, reward)

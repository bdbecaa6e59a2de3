"""One episode's sessions with real servers, under `run --real`."""

import tempfile
from collections.abc import Mapping
from typing import Any

import anyio
import mcp_types as types
from anyio.abc import TaskGroup, TaskStatus
from mcp import Client, MCPError
from pydantic import ValidationError

from aw_bridge.engine.log.step_draft import StepDraft
from aw_bridge.engine.log.steps import GET_PROMPT, READ_RESOURCE
from aw_bridge.engine.world.server import FUNCTIONS, AgentEndedError
from aw_bridge.mcp_config.entries import Launch
from aw_bridge.mcp_config.listing import connect, explain_with_stderr, lists_of
from aw_bridge.recording import replies
from aw_bridge.util.errors import InputError
from aw_bridge.util.secrets.masker import Masker
from aw_bridge.util.values import JSON, clean
from aw_bridge_servers.agent.function_calls import real_function
from aw_bridge_servers.hook.python.link import of_task

_START_SECONDS = 120


class _Session:
    def __init__(self, client: Client, lists: JSON) -> None:
        self.client = client
        self.lists = lists
        self.ended = anyio.Event()


class RealServers:
    """Holds one episode's MCP sessions with the real servers.

    Each server is started when it is first needed. One that has died is started again if the agent reconnects.
    A function tool has no server, and runs in the agent's own process.
    """

    def __init__(self, launches: Mapping[str, Launch], tasks: TaskGroup, masker: Masker) -> None:
        self._launches = launches
        self._tasks = tasks
        self._sessions: dict[str, _Session] = {}
        self._starting = anyio.Lock(fast_acquire=True)
        self._masker = masker

    async def lists(self, server: str) -> JSON:
        """Return the server's tools, resources and prompts. Raises InputError if it can't be started."""
        return (await self._session(server, restart=True)).lists

    async def call(self, server: str, tool: str, arguments: Any) -> StepDraft:
        if run := real_function.get():
            return replies.of_result(tool, clean(await run(arguments)))
        if server == FUNCTIONS and server not in self._launches:
            raise AgentEndedError(f"{tool} is a function of the agent's, so with --real only the agent can call it")
        session = await self._session(server, restart=False)
        hook = of_task.set(None)  # the hook of an agent in this process would send our requests back to us
        try:
            result = await _send_request(session.client, tool, arguments)
        except MCPError as error:
            if error.code == types.CONNECTION_CLOSED:
                session.ended.set()
            return replies.of_error({"code": error.code, "message": error.message})
        except ValidationError as error:
            return replies.of_error({"code": types.INTERNAL_ERROR, "message": str(error)})
        finally:
            of_task.reset(hook)
        return replies.of_result(tool, clean(result.model_dump(by_alias=True, mode="json", exclude_none=True)))

    def close(self) -> None:
        for session in self._sessions.values():
            session.ended.set()

    async def _session(self, server: str, *, restart: bool) -> _Session:
        if server not in self._launches:
            raise InputError(
                f"There is no telling how to start the real server {server!r}, since the agent did not open it by its "
                "own command or URL. Pass the config that launches it with --config."
            )
        async with self._starting:
            if server not in self._sessions or (restart and self._sessions[server].ended.is_set()):
                self._sessions[server] = await self._tasks.start(self._keep_open, server)
        return self._sessions[server]

    async def _keep_open(self, server: str, *, task_status: TaskStatus[_Session]) -> None:
        launch, session = self._launches[server], None
        of_task.set(None)
        with tempfile.TemporaryFile() as stderr:
            try:
                with anyio.fail_after(_START_SECONDS) as limit:
                    async with connect(launch, stderr) as client:
                        session = _Session(client, await lists_of(client, lambda _: None))
                        limit.deadline = float("inf")
                        task_status.started(session)
                        await session.ended.wait()
            except Exception as error:
                if session is None:
                    text = explain_with_stderr(error, launch, _START_SECONDS, stderr).replace(" (see --timeout)", "")
                    cause = self._masker.message(text)
                    raise InputError(f"The real server {server!r} can't be used: {cause}") from None
                session.ended.set()


async def _send_request(client: Client, tool: str, arguments: Any) -> types.Result:
    """Send one request. Checking the result against the tool's outputSchema is left to the agent's own client."""
    if tool == READ_RESOURCE:
        return await client.read_resource(arguments["uri"])
    if tool == GET_PROMPT:
        return await client.get_prompt(arguments["name"], arguments["arguments"])
    request = types.CallToolRequest(params=types.CallToolRequestParams(name=tool, arguments=arguments))
    return await client.session.send_request(request, types.CallToolResult)

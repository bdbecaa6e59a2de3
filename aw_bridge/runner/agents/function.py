"""An agent that is an async function in this process."""

import inspect
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeAlias

from aw_bridge.engine.log.steps import Step
from aw_bridge.runner.agents.launcher import AgentLauncher
from aw_bridge.runner.session.agent_session import AgentSession
from aw_bridge.util.errors import InputError, first_cause
from aw_bridge.util.values import shorten
from aw_bridge_servers.agent.host import AgentConnection, Host
from aw_bridge_servers.agent.process import STDERR_BYTES, STDOUT_BYTES, Capture
from aw_bridge_servers.hook.python.crashes import is_bug
from aw_bridge_servers.hook.python.install import install
from aw_bridge_servers.hook.python.link import Link, of_task


class CallTool(Protocol):
    """The type of `Assignment.call`, which calls one tool and returns the step."""

    def __call__(self, server: str, tool: str, arguments: dict[str, Any] | None = None, /) -> Awaitable[Step]: ...


@dataclass(frozen=True)
class Assignment:
    """What an agent that is an async function is given for one episode.

    Examples:
        >>> async def agent(assignment):
        ...     step = await assignment.call("shop", "get_order", {"id": "B7"})
        ...     return step.text
    """

    prompt: str | None
    """The task's prompt."""
    task: str | None
    """The task's id."""
    episode_id: str
    """The episode's id in the store."""
    seed: int
    """The episode's seed."""
    tools: dict[str, list[dict[str, Any]]]
    """Each server's tools, as MCP lists them."""
    call: CallTool
    """Calls a tool with no MCP in between: `await assignment.call("shop", "get_order", {"id": "B7"})`."""
    config: dict[str, Any]
    """The episode's servers, for an MCP client: `{"mcpServers": {NAME: {"type": "http", "url": ...}}}`."""
    base_url: str | None
    """The gateway's URL, to use as OPENAI_BASE_URL. It is None if no policy URL is known."""


AgentFunction: TypeAlias = Callable[[Assignment], Awaitable[object]]
"""An agent as a function. It returns its answer, or None to use its model's last text as the answer."""


class FunctionLauncher(AgentLauncher):
    """Runs an `AgentFunction` in this process, with the hook installed."""

    def __init__(self, session: AgentSession, agent: AgentFunction, assignment: Assignment) -> None:
        super().__init__(session, Capture(*STDOUT_BYTES), Capture(*STDERR_BYTES))
        self._agent, self._assignment = agent, assignment
        self._returned: str | None = None

    async def run(self, host: Host, connection: AgentConnection) -> None:
        session, link = self.session, host.link(connection)
        install()
        of_task.set(Link(link, connection.answer_hook))
        base_url = host.gateway.routes.variables(link["gateway"]).get("OPENAI_BASE_URL")
        try:
            if not inspect.isawaitable(work := self._agent(replace(self._assignment, base_url=base_url))):
                return session.refuse(InputError("An agent that is a function has to be async."))
            returned = await work
            self._returned = None if returned is None else str(returned)
            session.end("completed")
        except (Exception, SystemExit) as error:
            self.stderr.add("".join(traceback.format_exception(error)).encode(errors="replace"))
            cause, self.has_crashed = first_cause(error), is_bug(error)
            message = shorten(session.masker.mask_likely(str(cause)), 500)
            session.end("agent_error", f"it raised {type(cause).__name__}: {message}")
        finally:
            session.end("agent_error", "it was cancelled")

    def answer(self, model_text: str | None) -> str | None:
        return model_text if self._returned is None else self._returned

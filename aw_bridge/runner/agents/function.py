"""An agent that is an async function in this process."""

import inspect
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeAlias

import anyio.lowlevel

from aw_bridge.engine.log.steps import Step
from aw_bridge.runner.agents.launcher import AgentLauncher
from aw_bridge.runner.session.agent_session import AgentSession
from aw_bridge.util.errors import InputError, first_cause
from aw_bridge.util.values import shorten
from aw_bridge_servers.agent.host import AgentConnection, Host
from aw_bridge_servers.agent.process import STDERR_BYTES, STDOUT_BYTES, Capture
from aw_bridge_servers.hook.python.clock import recorded_clock
from aw_bridge_servers.hook.python.crashes import is_bug
from aw_bridge_servers.hook.python.install import install
from aw_bridge_servers.hook.python.link import Link, of_task


class CallTool(Protocol):
    """The type of `Assignment.call`, which calls one tool and returns the step."""

    def __call__(self, server: str, tool: str, arguments: dict[str, Any] | None = None, /) -> Awaitable[Step]: ...


class Reply(Protocol):
    """The type of `Assignment.reply`, which says something to the user and returns the user's next turn."""

    def __call__(self, text: str, /, *, is_question: bool = False) -> Awaitable[str | None]: ...


async def _no_user(text: str, /, *, is_question: bool = False) -> str | None:
    return None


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
    reply: Reply = field(default=_no_user)
    """Replies to the user, and returns the user's next turn, or None once the conversation is over.

    With `is_question=True`, a user that a model plays can't leave without an answer.
    """


AgentFunction: TypeAlias = Callable[[Assignment], Awaitable[object]]
"""An agent as a function. It returns its answer. None stands for its last `reply`, or its model's last text."""
_NEVER_REPLIED = (
    "The task has a `user` with `turns`, and the agent returned without taking any. "
    "An agent that is a function gets each one from `await assignment.reply(text)`."
)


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
            with recorded_clock(link.get("clock")):
                work = self._agent(replace(self._assignment, base_url=base_url, reply=self._reply))
                if not inspect.isawaitable(work):
                    return session.refuse(InputError("An agent that is a function has to be async."))
                returned = await work
            self._returned = None if returned is None else str(returned)
            self._close_conversation()
            session.end("completed")
        except (Exception, SystemExit) as error:
            self.stderr.add("".join(traceback.format_exception(error)).encode(errors="replace"))
            cause, self.has_crashed = first_cause(error), is_bug(error)
            message = shorten(session.masker.mask_likely(str(cause)), 500)
            session.end("agent_error", f"it raised {type(cause).__name__}: {message}")
        finally:
            session.end("agent_error", "it was cancelled")

    def answer(self, model_text: str | None) -> str | None:
        if self._returned is None:
            return next(reversed(self.session.conversation.replies), model_text)
        return self._returned

    async def _reply(self, text: str, /, *, is_question: bool = False) -> str | None:
        self.session.contacted = True
        token = of_task.set(None)  # the hook must not take the user model's requests for the agent's
        try:
            await anyio.lowlevel.checkpoint()  # or a function that goes on replying could never be stopped
            return await self.session.conversation.respond(str(text), is_question=is_question)
        finally:
            of_task.reset(token)

    def _close_conversation(self) -> None:
        """Make what the agent returned its last reply, unless it has just said that."""
        conversation = self.session.conversation
        if not conversation.said:
            if conversation.user and conversation.user.turns:
                self.session.refuse(InputError(_NEVER_REPLIED))
        elif self._returned is not None:
            last = conversation.said[-1]
            if (last.role, last.text) != ("assistant", self._returned):
                conversation.note_reply(self._returned)

"""Answering the questions of the hook, which runs inside the agent and decides nothing by itself."""

import shlex
from dataclasses import dataclass
from typing import Protocol

from aw_bridge.engine.world.server import FUNCTIONS
from aw_bridge.mcp_config.entries import Launch
from aw_bridge.runner.agents.hookability import why_unhookable
from aw_bridge.runner.agents.launcher import AgentLauncher
from aw_bridge.runner.routing.agent_tools import FunctionTool
from aw_bridge.runner.routing.guard import Guard
from aw_bridge.runner.session.agent_session import AgentSession
from aw_bridge.util.errors import InputError
from aw_bridge.util.secrets.variables import is_standard_header
from aw_bridge.util.values import JSON
from aw_bridge_servers.mcp import urls
from aw_bridge_servers.mcp.server import CallHandler

_ESCAPED = (
    "The agent was stopped before it used a real server: {how}, which the hook can't redirect. "
    "Give it {{config}} or {{server:NAME}}, or leave that server real with --keep."
)
_BLOCKING = (
    "The agent made a blocking request on the event loop, which has to answer it. "
    "Use an async client or method, such as `ainvoke`, or asyncio.to_thread."
)
_NESTED = (
    "The function {name} calls an MCP tool, so --real would record the same work twice. "
    "Pass --keep {word}, and only the MCP call is recorded."
)


class ServerRouter(Protocol):
    """Decides what becomes of each MCP server that an agent opens, and of each function tool that it has."""

    def server_for(self, launch: Launch, *, is_sure: bool) -> JSON:
        """Decide where a server that the agent opens should go. Raises InputError to stop the agent.

        Returns `{"server": NAME}` to redirect it, `{"keep": True}` to leave it real, or `{}` if it may not be an MCP
        server at all.
        """

    def tolerates(self, launch: Launch) -> bool:
        """Whether the agent may use this server in a way that the hook can't redirect."""

    async def handler_for(self, server: str) -> CallHandler:
        """Return the handler that answers the agent's calls to this server."""

    def note_function(self, function: FunctionTool) -> None:
        """Take note of a function tool that the agent has made."""

    def note_steering(self, name: str) -> None:
        """Take note of a tool that the framework declares as a handoff or a structured answer."""

    def note_unknown_framework(self, problem: str) -> None:
        """Take note of a framework whose functions can't be simulated. Raises InputError to stop the agent."""

    def takes_call(self, function: FunctionTool) -> bool:
        """Whether this function's call goes to `handler_for`. If not, it runs. Raises InputError to stop the agent."""


@dataclass
class HookHandler:
    """Answers the questions that one agent's hook sends."""

    origin: str
    session: AgentSession
    launcher: AgentLauncher
    router: ServerRouter
    guard: Guard | None = None

    def answer(self, question: JSON) -> JSON:
        """Return the reply to one question. An InputError stops the agent, and becomes an `error` reply."""
        try:
            return self._answer(question) or {}
        except InputError as error:
            self.session.refuse(error)
            return {"error": str(self.session.refusal)}

    def _answer(self, question: JSON) -> JSON | None:
        match question["ask"]:
            case "waiting":
                for_the_end, is_sure = bool(question.get("for_the_end")), question.get("is_sure", True)
                self.launcher.note_waiting(for_the_end=for_the_end, is_sure=is_sure)
            case "block":
                raise InputError(_BLOCKING)
            case "crash":
                self.session.raised_programming_error = True
            case "timeout":
                self.session.client_timeouts.note(question)
            case "delay":
                return {"seconds": max(self.session.client_timeouts.delays, default=0)}
            case "child" if self.guard:
                self.guard.check_child(question["command"])
            case "steers":
                self.router.note_steering(question["name"])
            case "framework":
                self.router.note_unknown_framework(question["problem"])
            case "function":
                self.router.note_function(FunctionTool(**question["function"]))
            case "takes_call":
                return {"is_taken": self.router.takes_call(FunctionTool(**question["function"]))}
            case "call" | "may_run":
                return self._answer_about_call(question)
            case "nested":
                raise InputError(_NESTED.format(name=question["name"], word=shlex.quote(question["name"])))
            case "stand_in":
                raise InputError(
                    f"--real can't run {question['name']}: simulate() replaced it. Give the agent the tool itself."
                )
            case ask if ask != "child":
                return self._answer_about_server(question)
        return None

    def _answer_about_call(self, question: JSON) -> JSON | None:
        if not self.router.takes_call(FunctionTool(**question["function"])):
            return None
        if question["ask"] == "may_run":
            raise InputError(_BLOCKING)
        return {"server": FUNCTIONS}

    def _answer_about_server(self, question: JSON) -> JSON | None:
        if (launch := _launch_in(question)) is None:
            return {"server": question["server"]}
        self.session.note_credentials([*launch.env.items(), *launch.headers.items()])
        if question["ask"] in ("connect", "open"):
            return self._route(launch, question)
        if question["ask"] == "escape":
            if not self.router.tolerates(launch):
                raise InputError(_ESCAPED.format(how=question["how"]))
        elif not self.launcher.is_told_its_servers and why_unhookable(launch.command):  # as the Claude Agent SDK does
            raise InputError(_ESCAPED.format(how="it hands its servers to a native program with --mcp-config"))
        return None

    def _route(self, launch: Launch, question: JSON) -> JSON:
        found = self.router.server_for(launch, is_sure=question.get("is_sure", True))
        if "server" in found:
            sse = launch.transport == "sse"
            return found | {"url": urls.server_url(self.origin, self.session.episode_id, found["server"], sse=sse)}
        return found and found | {"restore": self.launcher.original_values(launch.env)}


def _launch_in(question: JSON) -> Launch | None:
    fields = question.get("launch") or ({"transport": "http", "url": question["url"]} if "url" in question else None)
    if fields is None:
        return None
    headers = fields.get("headers", {})
    return Launch(
        transport=fields["transport"],
        is_guess=False,
        command=fields.get("command", []),
        url=fields.get("url", ""),
        env=fields.get("env", {}),
        headers={name: value for name, value in headers.items() if not is_standard_header(name)},
        cwd=fields.get("cwd"),
        env_file=None,
        inherited=frozenset(fields.get("env", {}).keys() - fields.get("own", [])),
    )

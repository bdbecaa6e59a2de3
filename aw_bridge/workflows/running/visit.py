"""One start of an agent, for `run` and for `clone`: its hook's questions, and how it ends."""

import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import anyio

from aw_bridge.engine.episode import Ending
from aw_bridge.engine.errors import InputError
from aw_bridge.engine.masking.masker import Masker
from aw_bridge.engine.model_calls import ModelCall, Output
from aw_bridge.engine.values import JSON
from aw_bridge.workflows.configs.entries import Launch
from aw_bridge.workflows.running.clock import Busy, Clock
from aw_bridge.workflows.running.command import AgentCommand
from aw_bridge.workflows.running.hookability import why_unhookable
from aw_bridge.workflows.running.printed import excerpt, plain
from aw_bridge.workflows.running.program import Program
from aw_bridge.workflows.running.timeouts import ClientTimeouts
from aw_bridge_servers.agent.host import Host
from aw_bridge_servers.gateway.offered import AgentTool
from aw_bridge_servers.mcp import urls
from aw_bridge_servers.mcp.server import Desk

_CLIENTS_OWN = re.compile(r"host|accept(-.*)?|content-.*|connection|cache-control|user-agent|mcp-.*|last-event-id")
_LAST_CALL_SECONDS = 5
_ESCAPED = (
    "The agent was stopped before it used a real server: {how}, which the hook can't redirect. "
    "Give it {{config}} or {{server:NAME}}, or leave that server real with --keep."
)
_BLOCKING = (
    "The agent made a blocking request on the event loop, which has to answer it. "
    "Use an async client, or asyncio.to_thread."
)


class Visit(ABC):
    def __init__(self, host: Host, episode_id: str, seconds: float, masker: Masker) -> None:
        self.episode_id = episode_id
        self.token = secrets.token_urlsafe(16)
        self.status: Ending | None = None
        self.reason: str | None = None
        self.refusal: InputError | None = None
        """What the agent was stopped for, if that is for the user to put right."""
        self.contacted = False
        self._is_told_its_servers = False
        self._timed_out = False
        self._met_a_bug = False
        self._client_timeouts = ClientTimeouts()
        self._step_count = 0
        self._host = host
        self._seconds = seconds
        self._clock = Clock(seconds)
        self._over = anyio.Event()
        self._asking_model = Busy()
        self._masker = masker.copy()
        self._program = Program(self)

    @abstractmethod
    def server_for(self, launch: Launch, *, is_sure: bool) -> JSON:
        """`server` with a name, or `keep`, or nothing for what may not be an MCP server. Raises InputError."""

    @abstractmethod
    def tolerates(self, launch: Launch) -> bool:
        """Whether the agent may use this server in a way that the hook can't redirect."""

    @abstractmethod
    async def desk(self, server: str) -> Desk: ...

    @abstractmethod
    def refuses(self, request: JSON) -> str | None: ...

    @abstractmethod
    def record(self, call: ModelCall, *, is_outage: bool) -> None: ...

    def may_be_real(self, tool: AgentTool) -> bool:
        return False

    async def refuses_calls(self, tools: Sequence[AgentTool]) -> str | None:
        return None

    def check_own_tool(self, tool: AgentTool) -> None:
        """The agent is about to run a tool of its framework's. Raises InputError to stop it."""
        return

    def note_steering_tool(self, name: str) -> None:
        """The agent's framework has made a handoff, or a tool that takes a structured answer."""
        return

    def check_child(self, command: Sequence[str]) -> None:
        """The agent is about to start a command that has a URL in it. Raises InputError to stop it."""
        return

    def sampling(self, request: JSON) -> JSON:
        return request

    def recorded(self, api: str, request: JSON) -> ModelCall | None:
        return None

    def needs_provider(self, path: str) -> None:
        self.refuse(
            InputError(
                f"The agent asked its model's provider for {path}. Only model calls are recorded, and a replay "
                "contacts no provider. To let it, use --live."
            )
        )

    def end(self, status: Ending, reason: str | None = None) -> None:
        """The first ending counts."""
        if self.status is None:
            self.status, self.reason = status, reason
            self._over.set()

    def refuse(self, error: InputError) -> None:
        self.refusal = self.refusal or InputError(self._masker.known(str(error)))
        self.end("truncated", "it was stopped")

    async def attend(self, agent: Callable[[], Coroutine[None, None, None]]) -> None:
        """Serve the agent until it ends or is ended."""
        with self._host.serving(self):
            async with anyio.create_task_group() as running:
                running.start_soon(agent)
                if await self._clock.runs_out_before(self._over):
                    self._timed_out = True
                    self.end("truncated", f"it reached the time limit of {self._seconds:g} s")
                await self._clock.pauses.idle()  # a call that we cut off would count as our failure
                running.cancel_scope.cancel()
            with anyio.move_on_after(_LAST_CALL_SECONDS):
                await self._asking_model.idle()

        if self.status != "completed":
            self.reason = f"{self.reason}{self._program.hint(timed_out=self._timed_out)}"

    async def run_command(self, command: AgentCommand, variables: Mapping[str, str]) -> None:
        await self._program.run(command, self._host.link(self), self._host.gateway.routes, variables)

    def is_serving(self) -> bool:
        return bool(self._clock.pauses.count or self._asking_model.count)

    def may_be_unhooked(self) -> bool:
        return not (self.contacted or self._is_told_its_servers)

    @property
    def printed(self) -> Output:
        process = self._program.process
        return Output(stdout=plain(process.stdout.text), stderr=plain(process.stderr.text))

    @property
    def last_words(self) -> str:
        """How the agent ended, for the end of a message."""
        printed = excerpt(self._masker.likely(self.printed.stderr))
        return (f" I{self.reason[1:]}." if self.reason else "") + (f" Its stderr:\n{printed}" if printed else "")

    def answer(self, question: JSON) -> JSON:
        """Answer the hook."""
        try:
            return self._answer_hook(question) or {}
        except InputError as error:
            self.refuse(error)
            return {"error": str(self.refusal)}

    def _answer_hook(self, question: JSON) -> JSON | None:
        match question["ask"]:
            case "waiting":
                for_the_end, is_sure = bool(question.get("for_the_end")), question.get("is_sure", True)
                self._program.note_waiting(for_the_end=for_the_end, is_sure=is_sure)
            case "block":
                raise InputError(_BLOCKING)
            case "crash":
                self._met_a_bug = True
            case "timeout":
                self._client_timeouts.note(question)
            case "delay":
                return {"seconds": max(self._client_timeouts.delays, default=0)}
            case "child":
                self.check_child(question["command"])
            case "tool":
                tool = AgentTool(question["name"], question["description"], frozenset(question["parameters"]))
                self.check_own_tool(
                    tool._replace(**{fact: question[fact] for fact in ("is_function", "makes_command")})
                )
            case "steers":
                self.note_steering_tool(question["name"])
            case _:
                return self._about_a_server(question)
        return None

    def _about_a_server(self, question: JSON) -> JSON | None:
        if (launch := _launch(question)) is None:
            return {"server": question["server"]}
        self.note_credentials([*launch.env.items(), *launch.headers.items()])
        if question["ask"] in ("connect", "open"):
            return self._directions(launch, question)
        if question["ask"] == "escape":
            if not self.tolerates(launch):
                raise InputError(_ESCAPED.format(how=question["how"]))
        elif not self._is_told_its_servers and why_unhookable(launch.command):  # as the Claude Agent SDK does
            raise InputError(_ESCAPED.format(how="it hands its servers to a native program with --mcp-config"))
        return None

    def _directions(self, launch: Launch, question: JSON) -> JSON:
        found = self.server_for(launch, is_sure=question.get("is_sure", True))
        if "server" in found:
            sse = launch.transport == "sse"
            return found | {"url": urls.server_url(self._host.origin, self.episode_id, found["server"], sse=sse)}
        return found and found | {"restore": self._program.undone(launch.env)}

    def note_credentials(self, named: Iterable[tuple[str, str]]) -> None:
        self._masker.add_variables(named)

    @contextmanager
    def asking_model(self) -> Iterator[int]:
        with self._asking_model.one_more():
            yield self._step_count


def _launch(question: JSON) -> Launch | None:
    given = question.get("launch") or ({"transport": "http", "url": question["url"]} if "url" in question else None)
    if given is None:
        return None
    return Launch(
        transport=given["transport"],
        is_guess=False,
        command=given.get("command", []),
        url=given.get("url", ""),
        env=given.get("env", {}),
        headers={name: value for name, value in given.get("headers", {}).items() if not _CLIENTS_OWN.fullmatch(name)},
        cwd=given.get("cwd"),
        env_file=None,
        inherited=frozenset(given.get("env", {}).keys() - given.get("own", [])),
    )

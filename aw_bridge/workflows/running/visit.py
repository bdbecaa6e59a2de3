"""One start of an agent, for `run` and for `clone`: its process, its hook's questions, and how it ends."""

import os
import re
import secrets
import signal
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

import anyio

from aw_bridge.engine.episode import Ending
from aw_bridge.engine.errors import InputError
from aw_bridge.engine.model_calls import ModelCall, Output
from aw_bridge.engine.values import JSON
from aw_bridge.workflows.configs.entries import Launch
from aw_bridge.workflows.options import API_KEY, JUDGE_API_KEY
from aw_bridge.workflows.running.clock import Busy, Clock
from aw_bridge.workflows.running.command import AgentCommand
from aw_bridge.workflows.running.keys import Keys
from aw_bridge_servers.agent.host import Host
from aw_bridge_servers.agent.process import FLOOD_BYTES, AgentProcess
from aw_bridge_servers.gateway.routes import POLICY_API_KEY
from aw_bridge_servers.hook.environment import hooked
from aw_bridge_servers.mcp import urls
from aw_bridge_servers.mcp.server import Desk

_ESCAPE = re.compile(
    r"\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[ -/]*[0-~]"
    r"|[\x00-\x08\x0e-\x1f\x7f]"
)
_CLIENTS_OWN = re.compile(r"host|accept(-.*)?|content-.*|connection|cache-control|user-agent|mcp-.*|last-event-id")
_LAST_CALL_SECONDS = 5
_LAST_LINES = 12


class Visit(ABC):
    def __init__(self, host: Host, episode_id: str, seconds: float) -> None:
        self.episode_id = episode_id
        self.token = secrets.token_urlsafe(16)
        self.status: Ending | None = None
        self.reason: str | None = None
        self.refusal: InputError | None = None
        """What the agent was stopped for, if that is for the user to put right."""
        self._host = host
        self._seconds = seconds
        self._clock = Clock(seconds)
        self._over = anyio.Event()
        self._asking_model = Busy()
        self._keys = Keys()
        self._process = AgentProcess(lambda: self.end("truncated", f"it printed over {FLOOD_BYTES >> 30} GB"))
        self._on_waiting: Callable[..., None] = lambda **details: None
        self._added: dict[str, str] = {}

    @abstractmethod
    def server_for(self, launch: Launch, *, is_sure: bool) -> JSON:
        """`server` with a name, or `keep`, or nothing for what may not be an MCP server. Raises InputError."""

    @abstractmethod
    def tolerates(self, launch: Launch | None) -> bool:
        """Whether the agent may use a server that the hook can't redirect. None stands for any."""

    @abstractmethod
    async def desk(self, server: str) -> Desk: ...

    @abstractmethod
    def refuses(self, request: JSON) -> str | None: ...

    @abstractmethod
    def record(self, call: ModelCall, *, is_outage: bool) -> None: ...

    @property
    def step_count(self) -> int:
        return 0

    def end(self, status: Ending, reason: str | None = None) -> None:
        """The first ending counts."""
        if self.status is None:
            self.status, self.reason = status, reason
            self._over.set()

    def refuse(self, error: InputError) -> None:
        self.refusal = self.refusal or error
        self.end("truncated", "it was stopped")

    async def attend(self, agent: Callable[[], Coroutine[None, None, None]]) -> None:
        """Serve the agent until it ends or is ended."""
        with self._host.serving(self):
            async with anyio.create_task_group() as running:
                running.start_soon(agent)
                if await self._clock.runs_out_before(self._over):
                    self.end("truncated", f"it reached the time limit of {self._seconds:g} s")
                await self._clock.pauses.idle()  # a call that we cut off would count as our failure
                running.cancel_scope.cancel()
            with anyio.move_on_after(_LAST_CALL_SECONDS):
                await self._asking_model.idle()

    async def run_command(self, command: AgentCommand, variables: Mapping[str, str]) -> None:
        from aw_bridge_servers.agent.typist import Typist  # it has no Windows form

        link = self._host.link(self)
        async with anyio.create_task_group() as tasks:
            with ExitStack() as stack:
                stdin = None
                if command.stdin:
                    typist = stack.enter_context(Typist(command.stdin, self._process.cpu_seconds, self._is_served))
                    stdin, link["stdin"], self._on_waiting = typist.stdin, typist.inode, typist.note_waiting
                    tasks.start_soon(self._complete_after, typist.type)
                try:
                    self.exited(await self._process.run(command.words, self._environment(link, variables), stdin))
                except InputError as error:
                    self.refuse(error)
                tasks.cancel_scope.cancel()

    def exited(self, code: int) -> None:
        self.end("agent_error" if code else "completed", _exit_text(code))

    async def _complete_after(self, typing: Callable[[], Awaitable[None]]) -> None:
        await typing()
        self.end("completed")

    def _is_served(self) -> bool:
        return bool(self._clock.pauses.count or self._asking_model.count)

    def _environment(self, link: JSON, variables: Mapping[str, str]) -> dict[str, str]:
        ours = (API_KEY, JUDGE_API_KEY, POLICY_API_KEY, "AW_BRIDGE_TASK", "AW_BRIDGE_CONFIG")
        inherited = {name: value for name, value in os.environ.items() if name not in ours}
        self._added = hooked(inherited, link) | self._host.gateway.routes.variables(link["gateway"])
        # Or what an agent printed would be lost when it is stopped.
        return {"PYTHONUNBUFFERED": "1"} | inherited | self._added | dict(variables)

    @property
    def output(self) -> Output:
        stdout, stderr = (self._keys.masked(plain(c.text)) for c in (self._process.stdout, self._process.stderr))
        return Output(stdout=stdout, stderr=stderr)

    @property
    def last_words(self) -> str:
        """How the agent ended, for the end of a message."""
        printed = "\n".join(f"  | {line[:500]}" for line in self.output.stderr.strip().splitlines()[-_LAST_LINES:])
        return (f" I{self.reason[1:]}." if self.reason else "") + (f" Its stderr ends:\n{printed}" if printed else "")

    def answer(self, question: JSON) -> JSON:
        launch = _launch(question)
        if launch:
            self._keys.note([*launch.env.items(), *launch.headers.items()])
        try:
            match question["ask"]:
                case "waiting":
                    self._on_waiting(for_the_end=bool(question.get("for_the_end")))
                case "escape" if not self.tolerates(launch):
                    raise InputError(
                        f"The agent was stopped before it used a real server: {question['how']}, which the hook can't "
                        "redirect. Give it {config} or {server:NAME}, or leave that server real with --keep."
                    )
                case "connect" | "open":
                    return self._directions(launch, question) if launch else {"server": question["server"]}
        except InputError as error:
            self.refuse(error)
            return {"error": str(error)}
        return {}

    def _directions(self, launch: Launch, question: JSON) -> JSON:
        found = self.server_for(launch, is_sure=question.get("is_sure", True))
        if "server" in found:
            sse = launch.transport == "sse"
            return found | {"url": urls.server_url(self._host.origin, self.episode_id, found["server"], sse=sse)}
        restored = {name: os.environ.get(name) for name, value in self._added.items() if launch.env.get(name) == value}
        return found and found | {"restore": restored}

    def note_credentials(self, named: Iterable[tuple[str, str]]) -> None:
        self._keys.note(named)

    @contextmanager
    def asking_model(self) -> Iterator[int]:
        with self._asking_model.one_more():
            yield self.step_count


def plain(printed: str) -> str:
    """As a terminal would leave it: without escapes, and with only the last version of a line that was redrawn."""
    lines = _ESCAPE.sub("", printed).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


def _exit_text(code: int) -> str | None:
    with suppress(ValueError):
        return f"it was killed by {signal.Signals(-code).name}"
    return f"it exited with code {code}" if code else None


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
    )

"""An agent that is a command, while it runs: its environment, its stdin, and what it prints."""

import os
import re
import signal
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack, suppress
from typing import Protocol

import anyio

from aw_bridge.engine.episode import Ending
from aw_bridge.engine.errors import InputError
from aw_bridge.engine.values import JSON
from aw_bridge.workflows.options import API_KEY, JUDGE_API_KEY, TEACHER_API_KEY, TOKEN
from aw_bridge.workflows.running.command import AgentCommand
from aw_bridge_servers.agent.process import FLOOD_BYTES, AgentProcess
from aw_bridge_servers.gateway.routes import POLICY_API_KEY, Routes
from aw_bridge_servers.hook.environment import hooked
from aw_bridge_servers.hook.python.link import VARIABLE

_NOT_INHERITED = (API_KEY, JUDGE_API_KEY, TEACHER_API_KEY, POLICY_API_KEY, TOKEN, "AW_BRIDGE_TASK", "AW_BRIDGE_CONFIG")
_LOOK_SECONDS = 0.03


class Overseer(Protocol):
    def end(self, status: Ending, reason: str | None = None) -> None: ...

    def refuse(self, error: InputError) -> None: ...

    def is_serving(self) -> bool:
        """Whether the agent is waiting for a tool or for its model."""

    def may_be_unhooked(self) -> bool: ...


class Program:
    def __init__(self, overseer: Overseer) -> None:
        self.process = AgentProcess(lambda: overseer.end("truncated", f"it printed over {FLOOD_BYTES >> 30} GB"))
        self.note_waiting: Callable[..., None] = lambda **details: None
        self._overseer = overseer
        self._added: dict[str, str] = {}
        self._types = False
        self.has_crashed = False
        """Whether it died of a signal that only a fault in its own code sends."""

    async def run(self, command: AgentCommand, link: JSON, routes: Routes, variables: Mapping[str, str]) -> None:
        from aw_bridge_servers.agent.typist import Typist  # it has no Windows form

        self._types = bool(command.stdin)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._stop_if_the_hook_is_lost)
            with ExitStack() as stack:
                stdin = None
                if command.stdin:
                    typist = Typist(command.stdin, self.process.cpu_seconds, self._overseer.is_serving)
                    stack.enter_context(typist)
                    stdin, link["stdin"], self.note_waiting = typist.stdin, typist.inode, typist.note_waiting
                    tasks.start_soon(self._complete_after, typist.type)
                inherited = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
                self._added = hooked(inherited, link) | routes.variables(link["gateway"])
                # Unbuffered, or what an agent printed would be lost when it is stopped.
                environment = {"PYTHONUNBUFFERED": "1", **inherited, **self._added, **variables}
                try:
                    code = await self.process.run(command.words, environment, stdin)
                    self.has_crashed = -code in (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE)
                    self._overseer.end("agent_error" if code else "completed", _exit_text(code))
                except InputError as error:
                    self._overseer.refuse(error)
                tasks.cancel_scope.cancel()

    def undone(self, environment: Mapping[str, str]) -> dict[str, str | None]:
        """The earlier values of what we added and the agent passed on to a server. None is unset."""
        ours = [name for name, value in self._added.items() if environment.get(name) == value]
        return {name: os.environ.get(name) for name in ours} | {VARIABLE: None}

    def hint(self, *, timed_out: bool) -> str:
        """To add to the reason for a bad ending."""
        if self._types:
            return ". If it was waiting for input, add a --stdin line that makes it quit" * timed_out
        lacked_input = re.search("EOFError|EOF when reading", self.process.stdout.text + self.process.stderr.text)
        return ". It seems to read its input from stdin: see --stdin" if lacked_input else ""

    async def _complete_after(self, typing: Callable[[], Awaitable[None]]) -> None:
        await typing()
        self._overseer.end("completed", "it only waited for more input, and was stopped")

    async def _stop_if_the_hook_is_lost(self) -> None:
        """A script can replace our variables in more ways than its words show. An agent takes a while to start."""
        while self._overseer.may_be_unhooked():
            if name := self.process.lost_variable():
                self._overseer.refuse(
                    InputError(
                        f"The agent was stopped as it started, since a script replaced {name}, and without the hook it "
                        f"would reach its real servers. Set that before `aw-bridge` instead, or keep ${name} in it."
                    )
                )
                return
            await anyio.sleep(_LOOK_SECONDS)


def _exit_text(code: int) -> str | None:
    with suppress(ValueError):
        return f"it was killed by {signal.Signals(-code).name}"
    return f"it exited with code {code}" if code else None

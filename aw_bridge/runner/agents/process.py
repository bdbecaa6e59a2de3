"""An agent that is a command: its environment, its stdin and its exit."""

import re
import signal
from contextlib import ExitStack
from typing import TYPE_CHECKING

import anyio

from aw_bridge.runner.agents.chat import Chat
from aw_bridge.runner.agents.command import AgentCommand
from aw_bridge.runner.agents.config_files import AgentConfigFiles
from aw_bridge.runner.agents.environment import agent_environment, exit_text, lost_hook_error, with_files
from aw_bridge.runner.agents.launcher import AgentLauncher
from aw_bridge.runner.session.agent_session import AgentSession
from aw_bridge.util.errors import InputError
from aw_bridge_servers.agent.host import AgentConnection, Host
from aw_bridge_servers.agent.process import FLOOD_BYTES, AgentProcess

if TYPE_CHECKING:
    from aw_bridge_servers.agent.stdin_driver import StdinDriver

_POLL_SECONDS = 0.03


class CommandLauncher(AgentLauncher):
    """Runs an `AgentCommand` as a child process.

    `files` are those that {config} and {server:NAME} name. With `watch_hook`, an agent that starts without the hook's
    variables is stopped.
    """

    def __init__(
        self,
        session: AgentSession,
        command: AgentCommand,
        prompt: str,
        files: AgentConfigFiles | None,
        watch_hook: bool,
    ) -> None:
        self._process = AgentProcess(lambda: session.end("truncated", f"it printed over {FLOOD_BYTES >> 30} GB"))
        super().__init__(session, self._process.stdout, self._process.stderr)
        self.is_told_its_servers = command.is_told_its_servers
        self._files, self._watch_hook = files, watch_hook and not command.is_told_its_servers
        self._command, self._variables = with_files(command, prompt, files, session.episode_id)
        self._chat = Chat(self, command, self._command) if command.chat else None
        self.applies_answer_flag = command.chat

    async def run(self, host: Host, connection: AgentConnection) -> None:
        from aw_bridge_servers.agent.stdin_driver import StdinDriver  # it can't be imported on Windows

        link, driver = host.link(connection), None
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._stop_if_the_hook_is_lost)
            with ExitStack() as stack:
                if self._files:
                    stack.enter_context(self._files.written(connection.episode_id, link))
                if self._command.stdin or self._chat:
                    driver = stack.enter_context(StdinDriver(self._process.cpu_seconds, self.session.is_waiting))
                    link["stdin"], self.note_waiting = driver.inode, driver.note_waiting
                    tasks.start_soon(self._type, driver)
                environment, self.added_variables = agent_environment(host, link, self._variables)
                try:
                    code = await self._process.run(self._command.words, environment, driver.stdin if driver else None)
                except InputError as error:
                    self.session.refuse(error)
                else:
                    if self._chat and driver:
                        self._chat.note_exit(code, driver)
                    self._note_exit(code)
                tasks.cancel_scope.cancel()

    def answer(self, model_text: str | None) -> str | None:
        if self._chat:
            return next(reversed(self.session.conversation.replies), None)
        return model_text or self.whole_output(self.stdout)

    def hint(self) -> str:
        if self._chat:
            return ""
        if self._command.stdin:
            advice = ". If it was waiting for input, add a --stdin line that makes it quit"
            return advice if self.session.timed_out else ""
        lacked_input = re.search("EOFError|EOF when reading", self.stdout.text + self.stderr.text)
        return ". It seems to read its input from stdin: see --stdin and --chat" if lacked_input else ""

    def _note_exit(self, code: int) -> None:
        self.session.end("agent_error" if code else "completed", exit_text(code))
        is_fatal_signal = -code in (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE)
        self.has_crashed = self.session.status == "agent_error" and (
            self.session.raised_programming_error or is_fatal_signal
        )

    async def _type(self, driver: "StdinDriver") -> None:
        if self._chat:
            await self._chat.hold(driver)
            self.session.end("completed")
        else:
            await driver.type(self._command.stdin)
            self.session.end("completed", "it only waited for more input, and was stopped")

    async def _stop_if_the_hook_is_lost(self) -> None:
        """Stop the agent if a script has replaced the hook's variables, which its command doesn't always show.

        An agent takes a while to start, so polling catches this before it reaches a server.
        """
        while self._watch_hook and not self.session.contacted:
            if name := self._process.lost_variable():
                self.session.refuse(lost_hook_error(name))
                return
            await anyio.sleep(_POLL_SECONDS)

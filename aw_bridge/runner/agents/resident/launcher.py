"""Playing an episode on an agent that stays up."""

from collections.abc import Awaitable, Callable
from functools import partial

import anyio
from anyio.abc import TaskGroup

from aw_bridge.runner.agents.command import AgentCommand
from aw_bridge.runner.agents.config_files import AgentConfigFiles
from aw_bridge.runner.agents.environment import lost_hook_error
from aw_bridge.runner.agents.launcher import AgentLauncher
from aw_bridge.runner.agents.resident.interface import TurnFailedError
from aw_bridge.runner.agents.resident.process import ResidentProcess
from aw_bridge.runner.session.agent_session import AgentSession
from aw_bridge.util.errors import InputError
from aw_bridge_servers.agent.host import AgentConnection, Host
from aw_bridge_servers.agent.process import STDERR_BYTES, STDOUT_BYTES, Capture

_START_SECONDS = 120
_MIN_START_SECONDS = 15
"""A short --timeout is meant for an episode, and importing a framework alone may take longer."""
_POLL_SECONDS, _QUIET_SECONDS, _MAX_QUIET_CHECKS, _EXIT_SECONDS = 0.03, 0.08, 25, 0.3


class ProcessPool:
    """The processes of one agent that wait for an episode. `tasks` runs them, and ends them when it is cancelled."""

    def __init__(
        self, command: AgentCommand, files: AgentConfigFiles | None, tasks: TaskGroup, *, reuses: bool
    ) -> None:
        self.command, self.files, self.tasks, self.reuses = command, files, tasks, reuses
        self.idle: list[ResidentProcess] = []

    async def take(self) -> ResidentProcess | None:
        """Return a process that is fit for another episode, if there is one."""
        while self.idle:
            process = self.idle.pop()
            if not (process.exited.is_set() or process.has_stray_calls):
                return process
            await process.stop()
        return None


class ResidentLauncher(AgentLauncher):
    """Holds an episode's conversation with a process of the pool, and starts one if none is free.

    The process goes back to the pool only if it has finished with the episode.
    """

    def __init__(self, session: AgentSession, pool: ProcessPool) -> None:
        super().__init__(session, Capture(*STDOUT_BYTES), Capture(*STDERR_BYTES))
        self.is_told_its_servers = pool.command.is_told_its_servers
        self._pool = pool
        self._reply: str | None = None
        self._is_ready = self._is_finished = False

    async def run(self, host: Host, connection: AgentConnection) -> None:
        session, pool = self.session, self._pool
        self._is_ready = (process := await pool.take()) is not None
        process = process or ResidentProcess(pool.command, pool.files)
        session.started, session.side_calls = process.started, list(process.startup_calls)
        try:
            with process.serving(host, self, connection) as lasting:
                if not self._is_ready:
                    with anyio.CancelScope(shield=True):
                        await pool.tasks.start(process.run, host, lasting)
                self.added_variables = process.added_variables
                session.note_credentials([*process.channel.variables.items(), *process.channel.credentials])
                await _first_of(process.exited.wait, partial(self._play, process))
        except InputError as error:
            session.refuse(error)
        finally:
            if self._is_finished and pool.reuses:
                pool.idle.append(process)
            else:
                await process.stop()
                self._note_early_end(process)
        session.end("completed")

    def answer(self, model_text: str | None) -> str | None:
        return self._reply

    async def _play(self, process: ResidentProcess) -> None:
        session = self.session
        try:
            if not self._is_ready:
                await self._wait_for_start(process)
                process.startup_calls = list(session.side_calls)
            session.contacted |= self._pool.command.proves_the_hook
            if self._is_ready:
                await self._converse(process)
                await self._wait_until_quiet(process)
                self._is_finished = session.status is None
        except InputError as error:
            session.refuse(error)
        except TurnFailedError as error:
            self.stderr.add(error.details.encode(errors="replace"))
            self.has_crashed = error.is_bug
            if not error.details:
                await anyio.sleep(_EXIT_SECONDS)  # if the process is dying, its exit says more
            self._is_finished = session.status is None and not session.is_waiting()
            session.end("agent_error", session.masker.mask_likely(str(error)))

    async def _wait_for_start(self, process: ResidentProcess) -> None:
        async def watch_the_hook() -> None:
            while True:
                if not self.is_told_its_servers and (name := process.process.lost_variable()):
                    return self.session.refuse(lost_hook_error(name))
                await anyio.sleep(_POLL_SECONDS)

        async def wait() -> None:
            try:
                await process.channel.wait_until_ready(None if self.is_told_its_servers else process.process.living)
                self._is_ready = True
            except InputError as error:
                self.session.refuse(error)

        self.session.clock.reset(max(self.session.timeout, _MIN_START_SECONDS))
        with anyio.move_on_after(_START_SECONDS):
            await _first_of(watch_the_hook, wait)
        self.session.clock.reset(self.session.timeout)

    async def _converse(self, process: ResidentProcess) -> None:
        conversation, messages = self.session.conversation, []
        turn = conversation.open()
        while turn is not None and self.session.status is None:
            messages.append({"role": "user", "content": turn})
            self._reply = None
            self._reply, is_question = await process.channel.send(self.session.episode_id, messages)
            messages.append({"role": "assistant", "content": self._reply})
            turn = await conversation.respond(self._reply, is_question=is_question)

    async def _wait_until_quiet(self, process: ResidentProcess) -> None:
        """Wait for the work that the agent goes on with after its last reply, so that it counts in this episode."""
        session, checks, before = self.session, 0, None
        while process.channel.may_work_after_replying:
            now = session.step_count, process.process.cpu_seconds()
            checks = 0 if session.is_waiting() or (before and before[0] != now[0]) else checks + 1
            if checks and (now == before or checks > _MAX_QUIET_CHECKS):
                return
            before = now
            await anyio.sleep(_QUIET_SECONDS)

    def _note_early_end(self, process: ResidentProcess) -> None:
        """End the session of a process that exited, or never got ready."""
        session, resident = self.session, self._pool.command.resident
        assert resident is not None
        if isinstance(process.failure, InputError):
            session.refuse(process.failure)
        elif self._is_ready:
            if process.failure and not self._is_finished:
                session.end("agent_error", process.failure)
        elif session.status is None or session.timed_out:
            seconds = min(max(session.timeout, _MIN_START_SECONDS), _START_SECONDS)
            session.end("truncated")
            session.reason = process.failure or f"it was given {seconds:g} s to start"
            session.refuse(InputError(resident.failed_start + self.describe_ending()))


async def _first_of(*jobs: Callable[[], Awaitable[object]]) -> None:
    """Run some jobs until one of them returns."""

    async def run(job: Callable[[], Awaitable[object]]) -> None:
        await job()
        tasks.cancel_scope.cancel()

    async with anyio.create_task_group() as tasks:
        for job in jobs:
            tasks.start_soon(run, job)

"""`--real`: the same episodes and checks, on the real servers."""

import logging
import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import anyio
from pydantic import ValidationError

from aw_bridge.engine.episode import EpisodeFinishedError
from aw_bridge.engine.errors import InputError, first_cause
from aw_bridge.engine.faults.fault import Fault
from aw_bridge.engine.live import LiveEpisode
from aw_bridge.engine.plugins import installed_plugins
from aw_bridge.engine.steps import Step, Summary
from aw_bridge.engine.store.store import Entry
from aw_bridge.engine.values import JSON
from aw_bridge.engine.world import Kinded, World
from aw_bridge.workflows.configs.entries import Launch
from aw_bridge.workflows.configs.secrets import recording_masker
from aw_bridge.workflows.configs.variables import resolve
from aw_bridge.workflows.recording.proxy import is_proxy
from aw_bridge.workflows.running.attempt import Attempt, Turnout
from aw_bridge.workflows.running.logbook import StoreLogbook
from aw_bridge.workflows.running.player import Player, Slot
from aw_bridge.workflows.running.printed import excerpt, plain
from aw_bridge.workflows.running.real_servers import RealServers
from aw_bridge.workflows.running.recognition import RECORDING
from aw_bridge.workflows.running.runner import Runner
from aw_bridge.workflows.running.stage import Stage
from aw_bridge_servers.mcp.server import Desk

logger = logging.getLogger(__name__)


class OnRealServers(Player):
    """One episode at a time, since they share whatever the servers keep."""

    plays_real = True

    @cached_property
    def _launches(self) -> dict[str, Launch]:
        """The config's, and then also those that the agent is seen to use."""
        return {}

    async def _perform(self, stage: Stage) -> None:
        config = self._plan.config
        for entry in config.entries if config else ():
            name = stage.recogniser.aliases.get(entry.name, entry.name)
            if config and name in self.world.servers and name not in self._plan.keep and not entry.disabled:
                launch = resolve(entry, config.inputs({}))
                _check_is_real(name, launch, stage)
                inherited = {key: value for key, value in os.environ.items() if not key.startswith("AW_BRIDGE_")}
                env = inherited | launch.env if launch.command else {}
                self._launches[name] = replace(launch, env=env, inherited=frozenset(env.keys() - launch.env.keys()))
        specs = [spec for task in self._plan.task_ids(self.world) for spec in self.world.for_task(task).faults]
        if specs and not self._plan.real_faults:
            logger.info("The world's faults are left out. To inject them into real calls, pass --real-faults.")
        elif left_out := sorted({spec.kind for spec in specs if not _is_injectable(spec)}):
            logger.warning("These faults need the simulator, and are left out: %s.", ", ".join(left_out))
        await super()._perform(stage)  # type: ignore[safe-super]

    async def _play_one(self, stage: Stage, slot: Slot, is_first: bool) -> tuple[Entry, Turnout]:
        if self._plan.reset:
            try:
                await _reset(self._plan.reset, slot.task, self._plan.timeout)
            except InputError as error:
                masker = recording_masker(self._launches.values())
                masker.add_all_of(stage.masker)
                self.stop(InputError(masker.message(str(error))))
                await anyio.sleep_forever()
        specs = self.world.for_task(slot.task).faults if slot.faults is None else [Kinded(**f) for f in slot.faults]
        faults = [spec.model_dump() for spec in specs if self._plan.real_faults and _is_injectable(spec)]
        return await super()._play_one(stage, slot._replace(faults=faults), is_first)

    def _attempt(self, stage: Stage, log: StoreLogbook) -> Attempt:
        faults = [installed_plugins().fault(Kinded(**spec)) for spec in log.entry.summary.faults or ()]
        log.episode = live = self._runtime.live(log.entry)
        return self._real_attempt(stage, log, live, self._launches, faults)

    def _real_attempt(self, *parts: Any) -> "RealAttempt":
        return RealAttempt(*parts)


class RealRunner(OnRealServers, Runner):
    pass


def _check_is_real(name: str, launch: Launch, stage: Stage) -> None:
    if stage.recogniser.simulated(launch):
        raise InputError(
            f"--real needs the real {name!r}, and was given a simulated one. Use the config from before `swap`."
        )
    if is_proxy(launch):  # each episode would be recorded twice, and one copy could score what the other taught
        raise InputError(RECORDING)


def works_on_real_servers(fault: Fault) -> bool:
    return not fault.needs_simulator and type(fault).instead is Fault.instead


def _is_injectable(spec: Kinded) -> bool:
    return works_on_real_servers(installed_plugins().fault(spec))


async def _reset(command: str, task: str | None, seconds: float) -> None:
    # Not a pipe, which a server that the command leaves running would keep open.
    with tempfile.TemporaryFile() as output:
        environment = os.environ | {"AW_BRIDGE_TASK_ID": task or ""}
        process = await anyio.open_process(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment, start_new_session=True
        )
        try:
            with anyio.move_on_after(seconds):
                await process.wait()
        finally:
            if (code := process.returncode) is None:
                os.killpg(process.pid, signal.SIGKILL)
            with anyio.CancelScope(shield=True):
                await process.aclose()
        if code != 0:
            output.seek(0)
            printed = excerpt(plain(output.read().decode(errors="replace")))
            how = f"took over {seconds:g} s (see --timeout)" if code is None else f"exited with code {code}"
            raise InputError(f"The --reset command {how}." + (f" It printed:\n{printed}" if printed else ""))


class _RealDesk:
    """It lists what the real server does."""

    def __init__(self, world: World, desk: Desk) -> None:
        self.world = world
        self._desk = desk

    def world_of(self, name: str) -> World:
        return self.world

    async def call(self, name: str, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step:
        return await self._desk.call(name, server, tool, arguments)


class RealAttempt(Attempt):
    def __init__(
        self,
        stage: Stage,
        log: StoreLogbook,
        episode: LiveEpisode,
        launches: dict[str, Launch],
        faults: Sequence[Fault],
    ) -> None:
        super().__init__(stage, log)
        self._launches = launches
        self._faults = faults
        self._sessions = anyio.create_task_group()
        self._servers = episode.reality = RealServers(launches, self._sessions, self._masker)
        self._desks: dict[str, Desk] = {}
        self._learn_servers_secrets()

    async def play(self) -> Summary:
        try:
            async with self._sessions:
                try:
                    summary = await super().play()
                finally:
                    self._servers.close()
        except ExceptionGroup as group:
            raise first_cause(group) from None
        return summary

    def _learn_servers_secrets(self) -> None:
        self._masker.add_all_of(recording_masker(self._launches.values()))
        self._logbook.learn_secrets(self._masker)

    def server_for(self, launch: Launch, *, is_sure: bool) -> JSON:
        if name := (found := super().server_for(launch, is_sure=is_sure)).get("server"):
            _check_is_real(name, launch, self._stage)
            self._launches[name] = self._without_the_hook(launch)
            self._learn_servers_secrets()
        return found

    async def desk(self, server: str) -> Desk:
        desk = await super().desk(server)
        try:
            lists = await self._servers.lists(server)
        except InputError as error:
            self.refuse(error)
            raise
        if server not in self._desks:
            self._desks[server] = _RealDesk(self._as_listed(desk.world, server, lists), desk)
            self._stage.guard.served[server] = self._desks[server].world.servers[server].tools
        return self._desks[server]

    def _as_listed(self, world: World, name: str, lists: JSON) -> World:
        server = world.servers[name]
        with suppress(ValidationError):
            server = server.with_keys({"resources": [], "resource_templates": [], "prompts": []} | lists)
        for fault in self._faults:
            server = fault.equipped(name, server)
        return world.with_keys({"servers": world.servers | {name: server}})

    async def _answered(self, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step:
        """A real server's time is the agent's, and an agent that gives up on one has its reasons."""
        self._stage.desk.world.server(server)
        outcome: Step | Exception = EpisodeFinishedError("The episode has ended.")

        async def until_the_end() -> None:
            await self._over.wait()
            tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(until_the_end)
            try:
                with self._kept_waiting.one_more():
                    outcome = await self._step(server, tool, arguments)
            except Exception as error:
                outcome = error
            tasks.cancel_scope.cancel()
        if isinstance(outcome, InputError) and not isinstance(outcome, EpisodeFinishedError):
            self.refuse(outcome)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

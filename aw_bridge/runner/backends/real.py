"""Real servers as a run's backend, under `--real`."""

import logging
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

import anyio
from pydantic import ValidationError

from aw_bridge.engine.episodes.log import EpisodeFinishedError
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.faults.fault import Fault
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.world.task import Kinded
from aw_bridge.engine.world.world import World
from aw_bridge.mcp_config.entries import Launch
from aw_bridge.mcp_config.secrets import recording_masker
from aw_bridge.mcp_config.variables import resolve
from aw_bridge.recording.proxy import is_proxy
from aw_bridge.runner.agents.launcher import AgentLauncher
from aw_bridge.runner.backends.backend import CallBackend, EpisodeCalls
from aw_bridge.runner.backends.real_servers import RealServers
from aw_bridge.runner.backends.reset import run_reset
from aw_bridge.runner.context import RunContext, RunRouter
from aw_bridge.runner.routing.server_matching import RECORDING
from aw_bridge.runner.session.agent_session import AgentSession
from aw_bridge.runner.session.spec import EpisodeSpec
from aw_bridge.runner.session.writer import EpisodeWriter, StoreWriter
from aw_bridge.util.errors import InputError, first_cause
from aw_bridge.util.values import JSON
from aw_bridge_servers.mcp.server import CallHandler

logger = logging.getLogger(__name__)


class RealBackend(CallBackend):
    """Passes each tool call to the real server, and records the result."""

    is_real = True

    def __init__(self) -> None:
        self._launches: dict[str, Launch] = {}
        """How to start each server, taken from the MCP config or from how the agent opened it."""

    def episode_calls(self, context: RunContext, writer: EpisodeWriter, launcher: AgentLauncher) -> EpisodeCalls:
        assert isinstance(writer, StoreWriter)  # --real does not go with --ray
        return _RealCalls(context, writer, launcher.session, self._launches)

    def can_inject(self, fault: Fault) -> bool:
        return not fault.needs_simulator and type(fault).instead is Fault.instead

    def prepare(self, context: RunContext) -> None:
        world, config, mcp_config = context.world, context.config, context.config.mcp_config
        for entry in mcp_config.entries if mcp_config else ():
            name = context.matcher.aliases.get(entry.name, entry.name)
            if mcp_config and name in world.servers and name not in config.keep and not entry.disabled:
                launch = resolve(entry, mcp_config.inputs({}))
                _check_is_real(name, launch, context)
                inherited = {key: value for key, value in os.environ.items() if not key.startswith("AW_BRIDGE_")}
                env = inherited | launch.env if launch.command else {}
                self._launches[name] = replace(launch, env=env, inherited=frozenset(env.keys() - launch.env.keys()))
        faults = [fault for task in config.task_ids(world) for fault in world.for_task(task).faults]
        if faults and not config.real_faults:
            logger.info("The world's faults are left out. To inject them into real calls, pass --real-faults.")
        elif left_out := sorted({fault.kind for fault in faults if not self._is_injectable(fault)}):
            logger.warning("These faults need the simulator, and are left out: %s.", ", ".join(left_out))

    async def before_episode(self, context: RunContext, spec: EpisodeSpec) -> EpisodeSpec:
        config = context.config
        if config.reset:
            try:
                await run_reset(config.reset, spec.task, config.timeout)
            except InputError as error:
                masker = recording_masker(self._launches.values())
                masker.add_all_of(context.masker)
                raise InputError(masker.message(str(error))) from None
        listed = context.world.for_task(spec.task).faults if spec.faults is None else [Kinded(**f) for f in spec.faults]
        return spec._replace(faults=[f.model_dump() for f in listed if config.real_faults and self._is_injectable(f)])

    def _is_injectable(self, fault: Kinded) -> bool:
        return self.can_inject(installed_plugins().fault(fault))


def _check_is_real(name: str, launch: Launch, context: RunContext) -> None:
    if context.matcher.simulated_name(launch):
        raise InputError(
            f"--real needs the real {name!r}, and was given a simulated one. Use the config from before `swap`."
        )
    if is_proxy(launch):  # each episode would be recorded twice, and one copy could score what the other taught
        raise InputError(RECORDING)


class _RealCalls(EpisodeCalls):
    def __init__(
        self, context: RunContext, writer: StoreWriter, session: AgentSession, launches: dict[str, Launch]
    ) -> None:
        self._context, self._writer, self._session, self._launches = context, writer, session, launches
        self._faults = [installed_plugins().fault(Kinded(**fault)) for fault in writer.spec.faults or ()]
        self._tasks = anyio.create_task_group()
        self._servers = RealServers(launches, self._tasks, session.masker)
        self._handlers: dict[str, RunRouter] = {}
        writer.pipeline.use_real_servers(self._servers)
        self._learn_secrets()

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        try:
            async with self._tasks:
                try:
                    yield
                finally:
                    self._servers.close()
        except ExceptionGroup as group:
            raise first_cause(group) from None

    def note_launch(self, server: str, launch: Launch) -> None:
        _check_is_real(server, launch, self._context)
        self._launches[server] = launch
        self._learn_secrets()

    async def handler_for(self, server: str) -> CallHandler:
        try:
            lists = await self._servers.lists(server)
        except InputError as error:
            self._session.refuse(error)
            raise
        if server not in self._handlers:
            world = self._with_real_lists(self._context.world, server, lists)
            self._handlers[server] = self._context.router.with_world(world)
            self._context.guard.served[server] = world.servers[server].tools
        return self._handlers[server]

    async def call(self, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step:
        """Call the real server. Its time counts as the agent's, and the agent is free to give up on the call."""
        self._context.world.server(server)
        outcome: Step | Exception = EpisodeFinishedError("The episode has ended.")

        async def cancel_when_session_ends() -> None:
            await self._session.ended.wait()
            tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(cancel_when_session_ends)
            try:
                with self._session.tool_waits.counting():
                    outcome = await self._writer.step(server, tool, arguments)
                    self._session.step_count = outcome.number
            except Exception as error:
                outcome = error
            tasks.cancel_scope.cancel()
        if isinstance(outcome, InputError) and not isinstance(outcome, EpisodeFinishedError):
            self._session.refuse(outcome)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _learn_secrets(self) -> None:
        self._session.masker.add_all_of(recording_masker(self._launches.values()))
        self._writer.learn_secrets(self._session.masker)

    def _with_real_lists(self, world: World, name: str, lists: JSON) -> World:
        """Return the world with one server's tools, resources and prompts replaced by those that it really lists."""
        server = world.servers[name]
        with suppress(ValidationError):
            server = server.with_keys({"resources": [], "resource_templates": [], "prompts": []} | lists)
        for fault in self._faults:
            server = fault.equipped(name, server)
        return world.with_keys({"servers": world.servers | {name: server}})

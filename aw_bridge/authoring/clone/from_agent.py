"""The `clone -- AGENT` command, which finds an agent's servers by starting the agent.

The agent never talks to a real server. Each server that it opens is listed, and the agent gets a stub with those lists.
Its function tools are listed as the hook declares them.
"""

import logging
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import anyio

from aw_bridge.authoring.clone.from_config import NOTHING_WRITTEN, Cloned, clone_server, save_servers
from aw_bridge.authoring.clone.functions import FoundFunctions
from aw_bridge.authoring.world_writer import check_can_write_world, stored_fingerprints
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.store.store import new_episode_id
from aw_bridge.engine.world.server import FUNCTIONS, Server
from aw_bridge.engine.world.world import World
from aw_bridge.mcp_config.entries import Launch
from aw_bridge.mcp_config.fingerprints import describe_launch, fingerprints, label, match_score, slug
from aw_bridge.mcp_config.listing import ListingError
from aw_bridge.mcp_config.secrets import config_masker
from aw_bridge.runner.agents.choice import sole_launcher
from aw_bridge.runner.agents.command import AgentCommand
from aw_bridge.runner.agents.launcher import AgentLauncher
from aw_bridge.runner.episode.serving import serve_agent
from aw_bridge.runner.routing.agent_tools import FunctionTool, unknown_framework_message
from aw_bridge.runner.routing.hook_handler import HookHandler
from aw_bridge.runner.session.agent_session import AgentSession
from aw_bridge.runner.session.conversation import Conversation
from aw_bridge.util.errors import InputError
from aw_bridge.util.secrets.masker import Masker
from aw_bridge.util.secrets.variables import dotenv_near
from aw_bridge.util.values import JSON
from aw_bridge_servers.agent.host import open_host
from aw_bridge_servers.gateway.apis import hosted_servers
from aw_bridge_servers.gateway.app import Gateway
from aw_bridge_servers.gateway.caller import GatewayCaller
from aw_bridge_servers.gateway.offered import offered_tools
from aw_bridge_servers.gateway.routes import Routes

logger = logging.getLogger(__name__)
_TASK = "Hello."
_SECONDS_BETWEEN_SERVERS = 15
_REMEDY = "Clone from the MCP config that it uses: aw-bridge clone CONFIG -o WORLD"


@dataclass(eq=False)
class _Stub:
    """A server that the agent opened. It serves the real lists, and ends the session at the first tool call."""

    launch: Launch
    session: AgentSession
    lock: anyio.Lock
    world: World
    server: Server | None = None
    failure: str | None = None

    def world_of(self, name: str) -> World:
        return self.world

    async def call(self, name: str, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step:
        self.session.end("completed")
        await anyio.sleep_forever()  # a reply would let the agent act on it before it is stopped
        raise AssertionError


class _CloningRouter(GatewayCaller):
    """The agent's `ServerRouter` during cloning. It also stops the agent at its first model request with tools."""

    def __init__(self, launcher: AgentLauncher, keep: Collection[str]) -> None:
        self._launcher, self._session = launcher, launcher.session
        self.opened: dict[str, _Stub] = {}
        self.functions = FoundFunctions(keep)
        self.unknown_framework: str | None = None

    def note_function(self, function: FunctionTool) -> None:
        self.functions.add(function)

    def note_steering(self, name: str) -> None:
        self.functions.steering.add(name)

    def note_unknown_framework(self, problem: str) -> None:
        self.unknown_framework = problem

    def takes_call(self, function: FunctionTool) -> bool:
        self.functions.add(function)
        if function.is_adapter or function.stays_real or self.functions.is_kept(function.name):
            return False
        self._session.end("completed")
        return True

    def server_for(self, launch: Launch, *, is_sure: bool) -> JSON:
        if not is_sure:
            return {}
        launch = self._launcher.without_hook(launch)
        for key, opened in self.opened.items():
            if match_score(launch, fingerprints(opened.launch, [launch])):
                if _own_settings(launch) != _own_settings(opened.launch):
                    logger.warning(
                        "`%s` is opened with different keys. They count as one server.", describe_launch(launch)
                    )
                return {"server": key}
        key = str(len(self.opened))
        self.opened[key] = _Stub(launch, self._session, anyio.Lock(), World(servers={key: Server()}))
        return {"server": key}

    def tolerates(self, launch: Launch) -> bool:
        raise InputError(f"The agent reaches a server in a way that the hook can't follow. {_REMEDY}")

    async def handler_for(self, server: str) -> _Stub:
        if server == FUNCTIONS:
            await anyio.sleep_forever()  # until the agent is stopped
        if (opened := self.opened.get(server)) is None:
            raise InputError("there is no such server")
        self._session.contacted = True
        with self._session.clock.paused():
            async with opened.lock:
                if opened.server is None and opened.failure is None:
                    await self._list_server(server, opened)
                    self._session.clock.reset(min(_SECONDS_BETWEEN_SERVERS, self._session.timeout))
        return opened

    async def _list_server(self, key: str, opened: _Stub) -> None:
        launch = opened.launch
        masker = config_masker([launch])
        try:
            opened.server = await clone_server(label(launch), launch, masker, self._session.timeout)
            opened.world = World(servers={key: opened.server})
        except ListingError as error:
            # The agent gets a server with no tools, so that it goes on to its others.
            opened.failure = masker.message(f"Can't list `{describe_launch(launch)}`: {error}")

    def refuses(self, request: JSON) -> str | None:
        if hosted := hosted_servers(request):
            logger.warning("The agent has its model's provider call a server, which `run` can only leave real.")
        # The reply could make the agent run a tool of its own.
        if hosted or request.get("tools") or request.get("functions"):
            self.functions.offered += offered_tools(request)
            self._session.end("completed")
        return "the agent is being stopped" if self._session.status else None

    def note_credentials(self, named: Iterable[tuple[str, str]]) -> None:
        self._session.note_credentials(named)

    @contextmanager
    def asking_model(self) -> Iterator[int]:
        with self._session.model_requests.counting():
            yield 0


def _own_settings(launch: Launch) -> dict[str, str]:
    return launch.headers | {name: value for name, value in launch.env.items() if name not in launch.inherited}


async def clone_agent(
    command: AgentCommand, path: Path, *, keep: Collection[str], timeout: float, force: bool, snapshot: bool
) -> Cloned:
    """Start an agent, list the servers that it opens, and write them into a world. A failure writes nothing."""
    if command.is_told_its_servers:
        raise InputError(
            f"{{config}} and {{server:NAME}} stand for simulated servers, and there are none yet. {_REMEDY}"
        )
    command.check(_REMEDY)
    check_can_write_world(path, force)
    stored = stored_fingerprints(path)
    session = AgentSession(new_episode_id(), timeout, Masker.of_environment(command.words[1:]), Conversation(_TASK))
    gateway = Gateway(Routes(os.environ, dotenv_near(command.words[1:]), needs_no_key=True))
    async with open_host(gateway) as host, sole_launcher(command, session, _TASK) as launcher:
        router = _CloningRouter(launcher, keep)
        await serve_agent(host, HookHandler(host.origin, session, launcher, router), router)
    if session.refusal:
        raise session.refusal
    found = [opened for opened in router.opened.values() if opened.server or opened.failure]
    served = {key: opened.server.tools for key, opened in router.opened.items() if opened.server}
    functions, unexplained = router.functions.names(served), router.functions.unexplained(served)
    kept_functions = list(filter(router.functions.is_kept, functions))
    if router.unknown_framework and (functions != kept_functions or unexplained or not found):
        raise InputError(unknown_framework_message(router.unknown_framework))
    if not (found or functions):
        raise InputError(unexplained or _nothing_found(command, launcher))
    named = _name_servers(found, stored, keep, reserved=[FUNCTIONS] if functions else [])
    if failures := [
        f"{name}: {opened.failure}" for name, opened in named.items() if opened.failure and name not in keep
    ]:
        raise InputError("\n".join([*failures, NOTHING_WRITTEN]))
    _check_keep(keep, named, [*functions, *([FUNCTIONS] if functions else [])])
    servers = {name: opened.server for name, opened in named.items() if opened.server and name not in keep}
    if of_functions := router.functions.as_server(served, session.masker):
        if FUNCTIONS in named or stored.get(FUNCTIONS):
            raise InputError(
                f"The world has an MCP server {FUNCTIONS!r}, and function tools need that name. Rename it."
            )
        servers[FUNCTIONS] = of_functions
    if not servers:
        raise InputError("Every server and every function stays real, so there is nothing to simulate.")
    if unexplained:
        logger.warning("%s", unexplained)
    if session.status == "agent_error":
        logger.warning("The agent may not have opened all its servers.%s", launcher.describe_ending())
    launches = {name: opened.launch for name, opened in named.items()}
    hint = "add --force --snapshot"
    cloned = save_servers(path, servers, launches, force=force, snapshot=snapshot, snapshot_hint=hint)
    return cloned._replace(left_out=[*cloned.left_out, *kept_functions])


def _nothing_found(command: AgentCommand, launcher: AgentLauncher) -> str:
    hint = (
        " It failed first." if launcher.session.status == "agent_error" else " If it used any, they were the real ones."
    )
    if "task" in command.placeholders:
        hint += f" Here {{task}} stands for {_TASK!r}: if it needs a real prompt, write one in that place."
    elif not (command.stdin or command.takes_turns):
        hint += " If it waits for a query before it opens one, type that with --stdin."
    problem = "The agent opened no MCP server that the hook could see, and made no function tool."
    return problem + hint + launcher.describe_ending()


def _check_keep(keep: Collection[str], servers: Collection[str], functions: Collection[str]) -> None:
    for pattern in sorted(keep):
        if pattern not in servers and not any(fnmatchcase(name, pattern) for name in functions):
            raise InputError(
                f"--keep: the agent has no server or function {pattern!r}. "
                f"It opened: {', '.join(servers) or 'nothing'}. Its functions: {', '.join(functions) or 'none'}."
            )


def _name_servers(
    found: list[_Stub], stored: Mapping[str, list[str]], keep: Collection[str], *, reserved: Collection[str]
) -> dict[str, _Stub]:
    """Name each server: by the name that the world already has for it, or else by the name that it gives itself."""
    named: dict[str, _Stub] = {}
    taken = {name for name, known in stored.items() if known}.union(reserved)
    for opened in sorted(found, key=lambda opened: describe_launch(opened.launch)):
        launch = opened.launch
        own_name = slug(str(opened.server.info.get("name") or label(launch))) if opened.server else label(launch)
        name = next((name for name, known in stored.items() if name not in named and match_score(launch, known)), None)
        if name is None:
            name = first = label(launch) if label(launch) in keep else own_name
            number = 1
            while name in named or name in taken:
                name = f"{first}-{(number := number + 1)}"
        named[name] = opened
    return named

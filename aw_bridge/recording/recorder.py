"""Writing one real server's calls to the store, without ever getting in the agent's way."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from aw_bridge.engine.episodes.router import is_holder
from aw_bridge.engine.log.masking import masked_real_step
from aw_bridge.engine.log.step_draft import StepDraft, StepHeader
from aw_bridge.engine.store.store import Entry, Store
from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.engine.world.server import Server
from aw_bridge.engine.world.world import World
from aw_bridge.mcp_config.server_lists import with_object_schema
from aw_bridge.util.errors import BridgeError, InputError
from aw_bridge.util.secrets.masker import Masker
from aw_bridge.util.values import JSON, shorten, to_json

logger = logging.getLogger(__name__)
_WRITE_WAIT_SECONDS = 1.0


class Recorder:
    """Stores one server's calls as steps, on a thread of its own.

    A step is stored before its reply is passed on. If the store is slow, the reply goes first.
    """

    def __init__(self, store: Path, origin: str, episode: str, server: str, masker: Masker) -> None:
        self._path = store
        self._origin = origin
        self._episode = episode
        self._server = server
        self._masker = masker
        self._store: Store | None = None
        self._described: tuple[int, JSON] | None = None
        self._writer = ThreadPoolExecutor(max_workers=1)

    def add(self, tool: str, arguments: Any, draft: StepDraft, started: float, about: JSON) -> None:
        """Store an answered call. `about` is what the server has said about itself and its tools."""
        timed = draft.as_step(StepHeader(0, self._server, shorten(tool, 500), arguments), started)

        def write(store: Store, entry: Entry) -> None:
            step = timed.model_copy(update={"number": entry.summary.step_count + 1})
            store.append(entry.key, masked_real_step(step, self._masker))
            if self._described != (entry.key, about):
                store.set_world(entry.key, self._with_server(store.world(entry.world_hash), about))
                self._described = entry.key, about

        self._submit(tool, write)

    def unanswered(self, tool: str, arguments: Any, how: str) -> None:
        """Note in the episode that a call got no answer. `how` says how the connection ended."""
        call = shorten(f"{tool} {to_json(self._masker.mask_likely(arguments))}", 500)
        reason = f"The call {call} got no answer: the server {self._server!r} {self._masker.mask_likely(how)}."
        self._submit(tool, lambda store, entry: store.set_reason(entry.key, reason))

    def close(self) -> None:
        self._writer.shutdown()
        if self._store:
            self._store.close()

    def _submit(self, tool: str, write: Callable[[Store, Entry], None]) -> None:
        wait([self._writer.submit(self._write, tool, write)], _WRITE_WAIT_SECONDS)

    def _write(self, tool: str, write: Callable[[Store, Entry], None]) -> None:
        try:
            store = self._store = self._store or Store(self._path)
            with store.transaction():
                write(store, self._entry(store))
        except Exception as error:
            cause = error if isinstance(error, BridgeError) else type(error).__name__
            logger.error("A call of %s was passed on but NOT recorded: %s", tool, cause)

    def _entry(self, store: Store) -> Entry:
        name, held = self._episode, is_holder(self._episode)
        entry = next(iter(store.held_by(name, self._origin)), None) if held else store.find(name)
        if entry is None:
            naming: JSON = {"holder" if held else "episode_id": name}
            entry = store.create(World(servers={self._server: Server()}), self._origin, real=True, **naming)
        if entry is None or not entry.summary.real or entry.summary.finished is not None:
            raise InputError(f"The episode {name} has finished, or is a simulated one. Record under another id.")
        return entry

    def _with_server(self, world: World, about: JSON) -> World:
        """Return the world with this server's description and tools updated.

        Tools that are already known are kept, since a client that restarts its server for each call does not list them
        each time.
        """
        server = world.servers.get(self._server, Server())
        tools = dict(server.tools_by_name)
        for listed in self._masker.mask_listing(list(about["tools"].values())):
            with suppress(ValidationError):  # also for one without a name
                tools[listed["name"]] = Tool.model_validate(with_object_schema(listed))
        unchecked = [tool.name for tool in tools.values() if tool.schema_problems()]
        server = server.with_keys({"tools": list(tools.values()), "unchecked": unchecked})
        with suppress(ValidationError):
            server = server.with_keys(self._masker.mask_listing({key: about[key] for key in about.keys() - {"tools"}}))
        return World(servers=world.servers | {self._server: server})

"""What an episode knows at a step, and the draft of it that a plugin works on."""

import copy
from collections.abc import Sequence
from typing import Any

from aw_bridge.engine.state import nodes
from aw_bridge.engine.state.files import Files
from aw_bridge.engine.state.paths import is_within
from aw_bridge.engine.state.seeding import initial_tree, working_folder
from aw_bridge.engine.steps import Step
from aw_bridge.engine.values import JSON, clean
from aw_bridge.engine.world import Server, State, World


class Known:
    """What is known at one call. Whatever a plugin changes here is kept only if the call's step commits."""

    def __init__(self, world: World, server: str, files: Files, memory: JSON, doubtful: Sequence[Step]) -> None:
        self.files = files
        """The episode's one file tree, which all its servers share."""
        self.server: Server = world.servers[server]
        self.state: State = world.state
        """The initial state."""
        self.exact = world.exact
        """False if the world wants the model's answer even where state settles it."""
        self.remembered: JSON = {}
        """What `remember` has changed at this call."""
        self.doubtful = doubtful
        """The steps after which some path was no longer known."""
        self._memory = memory

    def since(self, path: str) -> list[Step]:
        """The steps that may have changed or made a path after it was last known."""
        path, file = self.files.resolve(path), self.files.last_known(path)
        return [
            step
            for step in (() if file and file.is_current else self.doubtful)
            if step.number > (file.step if file else 0)
            if any(change.is_doubt and is_within(path, change.path) for change in step.changes)
        ]

    def scratch(self, *, trusting: bool = False) -> "Known":
        """A copy whose changes are never kept. `trusting` takes all that was last known as true."""
        other = copy.copy(self)
        other.files, other.remembered = self.files.scratch(trusting=trusting), dict(self.remembered)
        return other

    def recall(self, key: str, default: Any = None) -> Any:
        """What this server last remembered under `key`."""
        value = self.remembered[key] if key in self.remembered else self._memory.get(key)
        return default if value is None else copy.deepcopy(value)

    def remember(self, key: str, value: Any) -> None:
        """Keep a JSON value for this server's later calls. None drops it."""
        before = self.recall(key)
        if value != before or type(value) is not type(before):
            self.remembered[key] = clean(value)


class Knowledge:
    """The sum of a world and of an episode's steps."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._cwd = working_folder(world)
        self._root = initial_tree(world)
        self.initial = Files(self._root, self._cwd, 0)
        self._memory: dict[str, JSON] = {}
        self._doubtful: list[Step] = []
        self._steps = 0
        self._version: int | None = 0

    def add(self, step: Step) -> None:
        self._steps = step.number
        for change in step.changes:
            self._root = nodes.applied(self._root, change, step.number)
            if change.kind not in ("read", "list") and self._version is not None:
                self._version = None if change.kind == "untrack" else step.number
        if any(change.is_doubt for change in step.changes):
            self._doubtful.append(step)
        self._memory.setdefault(step.server, {}).update(step.memory)

    def files(self, cwd: str | None = None) -> Files:
        return Files(self._root, cwd or self._cwd, self._steps + 1, self._version)

    def draft(self, server: str) -> Known:
        files = self.files(next(iter(self._world.servers[server].roots), None))
        return Known(self._world, server, files, self._memory.get(server, {}), self._doubtful)

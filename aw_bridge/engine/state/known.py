"""What an episode knows at a step, and the draft of it that a plugin works on."""

import copy
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

from aw_bridge.engine.log.row_changes import Moment
from aw_bridge.engine.log.step_draft import StepDraft
from aw_bridge.engine.log.steps import GET_PROMPT, READ_RESOURCE, Step
from aw_bridge.engine.records.records import Records
from aw_bridge.engine.state import nodes
from aw_bridge.engine.state.files import Files
from aw_bridge.engine.state.seeding import initial_tree, working_folder
from aw_bridge.engine.world.clock import time_at
from aw_bridge.engine.world.server import Server
from aw_bridge.engine.world.state import State
from aw_bridge.engine.world.world import World
from aw_bridge.util.paths import is_within
from aw_bridge.util.values import JSON, clean, derive_seed


class Known:
    """The episode's state as a plugin sees it during one call. Changes are kept only if the call's step commits."""

    def __init__(
        self,
        world: World,
        server: str,
        files: Files,
        memory: JSON,
        doubtful: Sequence[Step],
        records: Callable[[], Records],
    ) -> None:
        self.files = files
        """The episode's one file tree, which all its servers share."""
        self.server: Server = world.servers[server]
        """The world's definition of the server that is being called."""
        self.state: State = world.state
        """The world's initial state."""
        self.exact = world.exact
        """False if the world wants the model's answer even where the known state determines it."""
        self.remembered: JSON = {}
        """The values that `remember` has changed during this call."""
        self.failed: bool | None = None
        """Whether this call failed, or None while that is unknown. Set it for a failure with no `isError`."""
        self.doubtful = doubtful
        """The steps that put some path in doubt."""
        self._memory = memory
        self._new_records = records

    @cached_property
    def records(self) -> Records:
        """The episode's tables and SQL database, which all its servers share."""
        return self._new_records()

    def add_record_changes(self, draft: StepDraft) -> None:
        """Write what the call did to the records into its step."""
        if "records" in vars(self):
            (records := self.records).close()
            draft.row_changes, draft.sql, draft.exactness = records.changes, records.statements, records.exactness
            if records.statements or any(change.kind == "put" for change in records.changes):
                draft.moment = records.moment

    def time_at(self, step: int) -> datetime:
        """Return the time that the episode's clock shows at a step."""
        return time_at(step, self.state.notes)

    def since(self, path: str) -> list[Step]:
        """Return the steps that may have changed or created a path since it was last known."""
        path, file = self.files.resolve(path), self.files.last_known(path)
        return [
            step
            for step in (() if file and file.is_current else self.doubtful)
            if step.number > (file.step if file else 0)
            if any(change.is_doubt and is_within(path, change.path) for change in step.changes)
        ]

    def scratch(self, *, trusting: bool = False) -> "Known":
        """Return a copy whose changes are never kept. With `trusting`, everything last known counts as current."""
        other = copy.copy(self)
        vars(other).pop("records", None)
        other.files, other.remembered = self.files.scratch(trusting=trusting), dict(self.remembered)
        return other

    def recall(self, key: str, default: Any = None) -> Any:
        """Return a copy of the value that this server last remembered under `key`, or `default`."""
        value = self.remembered[key] if key in self.remembered else self._memory.get(key)
        return default if value is None else copy.deepcopy(value)

    def remember(self, key: str, value: Any) -> None:
        """Keep a JSON value under `key` for this server's later calls. A value of None drops the key."""
        before = self.recall(key)
        if value != before or type(value) is not type(before):
            self.remembered[key] = clean(value)


class EpisodeState:
    """A world's initial state with an episode's steps applied."""

    def __init__(self, world: World, seed: int = 0) -> None:
        state = world.state
        self.records = Records(state.tables, state.partial, state.database, bool(state.sql and state.sql.foreign_keys))
        self.is_untouched = True
        """Whether it is certain that no step so far has written anything."""
        self._world = world
        self._seed = seed
        self._cwd = working_folder(world)
        self._root = initial_tree(world)
        self.initial = Files(self._root, self._cwd, 0)
        self._memory: dict[str, JSON] = {}
        self._doubtful: list[Step] = []
        self._steps = 0
        self._version: int | None = 0

    def add(self, step: Step) -> None:
        """Apply a committed step."""
        self._steps = step.number
        for change in step.changes:
            self._root = nodes.applied(self._root, change, step.number)
            if change.kind not in ("read", "list") and self._version is not None:
                self._version = None if change.kind == "untrack" else step.number
        if any(change.is_doubt for change in step.changes):
            self._doubtful.append(step)
        self._memory.setdefault(step.server, {}).update(step.memory)
        self.records.add(step.number, step.row_changes, step.sql, step.moment)
        if step.source == "program" and step.exactness != "exact" and (tables := self._tables_it_may_change(step)):
            # With the real row in place of the model's, the call might have changed rows that it has left alone.
            self.records.limit_exactness(tables, step.exactness)
            self.is_untouched = False
        self.is_untouched = self.is_untouched and not self._may_have_written(step)

    def _tables_it_may_change(self, step: Step) -> Collection[str]:
        server = self._world.servers.get(step.server)
        if server is None or (tool := server.tools_by_name.get(step.tool)) is None:
            return ()
        if server.program and (tables := server.program.changes_of(step.tool)) is not None:
            return tables or server.changes.get(step.tool, ())  # it may only refuse, and leave writing to the model
        return server.changes.get(step.tool, () if tool.seems_to_read else self.records.tables.keys())

    def _may_have_written(self, step: Step) -> bool:
        wrote_files = any(change.kind not in ("read", "list") and not change.is_doubt for change in step.changes)
        if step.may_have_changed_records or wrote_files:
            return True
        server = self._world.servers.get(step.server)
        tool = server and server.tools_by_name.get(step.tool)
        return step.succeeded and not (tool.seems_to_read if tool else step.tool in (READ_RESOURCE, GET_PROMPT))

    def records_draft(self, moment: Moment | None = None) -> Records:
        """Return a draft of the records for the next step, by default with that step's own clock and seed."""
        step = self._steps + 1
        moment = moment or Moment(time=time_at(step, self._world.state.notes), seed=derive_seed(self._seed, step))
        return self.records.draft(step, moment)

    def files(self, cwd: str | None = None) -> Files:
        """Return a draft of the file tree for the next step."""
        return Files(self._root, cwd or self._cwd, self._steps + 1, self._version)

    def draft(self, server: str, records: Callable[[], Records] | None = None) -> Known:
        """Return a draft of the whole state for the next call to `server`."""
        files = self.files(next(iter(self._world.servers[server].roots), None))
        memory = self._memory.get(server, {})
        return Known(self._world, server, files, memory, self._doubtful, records or self.records_draft)

"""Checking a loaded world's records and recorded reads, with errors that name the file and the line."""

import logging
from collections.abc import Collection

from aw_bridge.engine.loading.world_parts import WorldParts, is_table_file
from aw_bridge.engine.world.server import RecordedRead, Server
from aw_bridge.engine.world.state import State
from aw_bridge.engine.world.world import World
from aw_bridge.util.documents.base import Location
from aw_bridge.util.errors import suggest

logger = logging.getLogger(__name__)


def with_written_tables(world: World) -> World:
    """Return the world with an empty table for each one that a program writes to and the state lacks."""
    programs = [server.program for server in world.servers.values() if server.program]
    names = [name for program in programs for name in program.outline.written_tables if name not in world.state.records]
    if not names:
        return world
    return world.with_keys({"state": world.state.extended(State(records={name: [] for name in names}))})


def state_digest(world: World, task: str | None) -> str | None:
    """Return the digest of the state that a task starts with, or None if the world has no such task."""
    if task is None:
        return world.state.digest
    return next((world.state.extended(own.state).digest for own in world.tasks if own.id == task), None)


def true_reads(world: World, server: Server) -> list[RecordedRead]:
    """Return the server's recorded reads that are still valid, since the state has not changed after recording."""
    digests = {task: state_digest(world, task) for task in {read.task for read in server.reads}}
    return [read for read in server.reads if digests[read.task] and read.state in (None, digests[read.task])]


def without_stale_reads(world: World) -> World:
    """Return the world without the recorded reads that a change of its state has made invalid, with a warning."""
    for name, server in world.servers.items():
        if len(valid := true_reads(world, server)) < len(server.reads):
            logger.warning(
                "The state has changed since %d of the recorded reads of %r were learnt, so they are not used. If the "
                "real server still starts as the state says, delete its `reads` and run `clone --from-episodes` again.",
                len(server.reads) - len(valid),
                name,
            )
            world = world.with_keys({"servers": world.servers | {name: server.with_keys({"reads": valid})}})
    return world


def check_records(world: World, parts: WorldParts) -> None:
    """Raise InputError for a collection that is used as a table but is not one. Others may have any form."""
    collections = {name for state in (world.state, *(task.state for task in world.tasks)) for name in state.records}
    for name, server in world.servers.items():
        for tool, tables in server.changes.items():
            for table in set(tables) - collections:
                problem = f"`records` has no table {table!r}. {suggest(table, collections)}"
                raise parts.error(("servers", name, "changes", tool), problem)
    _check_state(world, world.state, world.state, ("state",), collections, parts)
    for index, task in enumerate(world.tasks):
        if task.state.records or task.state.keys or task.state.partial or task.state.sql:
            whole = world.state.extended(task.state)
            _check_state(world, task.state, whole, ("tasks", index, "state"), whole.records, parts)


def _check_state(
    world: World, own: State, whole: State, location: Location, collections: Collection[str], parts: WorldParts
) -> None:
    """Check one `state` section. `own` is that section, and `whole` is the state that results once it is applied."""
    for section, names in (("keys", list(own.keys)), ("partial", own.partial)):
        for at, name in enumerate(names):
            if name not in collections:
                where = (*location, section, name if section == "keys" else at)
                raise parts.error(where, f"`records` has no table {name!r}. {suggest(name, collections)}")
    programs = [server.program for server in world.servers.values() if server.program]
    declared = {*whole.keys, *whole.partial}
    for name in dict.fromkeys([*own.records, *own.keys, *own.partial]):
        if name not in whole.records or not (table := whole.table(name)).flaw:
            continue
        is_own = name in own.records
        where, (position, problem) = (*(location if is_own else ("state",)), "records", name), table.flaw
        is_used = name in declared or any(name in program.outline.texts for program in programs)
        if is_table_file(table.collection) and not parts.is_included(where[:-1]):
            if is_used:
                raise parts.error(where, f"there is no file {table.collection}. Paths are relative to the world file.")
            logger.warning("%s", parts.error(where, f"there is no file {table.collection}, so it is taken as text."))
            continue
        has_keys = any(isinstance(row, dict) and table.key_field in row for row in table.rows)
        if (
            name in declared
            or (table.is_list and is_used)
            or parts.is_included(where)
            or (has_keys and (programs or parts.is_included(where[:-1])))
        ):
            remedy = "" if name in whole.keys else f" If the key is another field, add `keys: {{{name}: FIELD}}`."
            place = where if position is None else (*where, position)
            raise parts.error(place, f"{problem}.{remedy if table.is_list else ''}")
    _ = whole.database

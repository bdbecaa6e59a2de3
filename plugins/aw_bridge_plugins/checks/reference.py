"""The `same_as` form of the state check, which compares the records with the result of some reference calls."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from aw_bridge.plugin import JSON, InputError, Options, RowChange, World, differing_fields


class ReferenceCall(Options):
    """One of the calls that produce the expected records."""

    tool: str
    """The tool to call."""
    arguments: JSON = {}
    """The arguments of the call."""
    server: str | None = None
    """The server to call. It is needed only if several servers have the tool."""


def problems_in(world: World, calls: Sequence[ReferenceCall], ignore: Sequence[str]) -> Iterator[str]:
    """Yield a message for each reference call or `ignore` glob that does not fit the world."""
    for call in calls:
        try:
            server = world.servers[world.owner(call.tool, call.server)]
        except InputError as error:
            yield f"`same_as`: {error}"
        else:
            validator = server.tools_by_name[call.tool].without_broken_schemas.input_validator
            if problem := validator.problem(call.arguments):
                yield f"`same_as`: {call.tool} does not take these arguments: {problem}."
    for glob in ignore:
        owners = [table for table in world.state.tables if glob in fields_of(world, table)]
        if owners and glob not in world.state.tables:
            yield f"`ignore` takes a field with its table. Write {owners[0]}.{glob}, or *.{glob}."


def fields_of(world: World, table: str) -> set[str]:
    """Return the names of the fields in a table's first 1,000 rows."""
    return {field for row in world.state.tables[table].rows[:1000] if isinstance(row, dict) for field in row}


def unexpected_differences(changes: Sequence[RowChange], ignore: Sequence[str]) -> list[str]:
    """Return a sentence for each difference that `ignore` does not cover."""
    changes = [change for change in changes if not _is_ignored(ignore, str(change.table))]
    return [
        sentence
        for change in _unmatched(changes, ignore)
        for sentence in differing_fields(change, partial(_is_ignored, ignore, str(change.table)))
    ]


def is_decisive(ignore: Sequence[str], change: RowChange) -> bool:
    """Whether a difference fails the check by itself. A row whose key is ignored may yet match some other row."""
    may_match = any(_identity(ignore, change, row) for row in (change.before, change.row))
    return not may_match and bool(unexpected_differences([change], ignore))


def _identity(ignore: Sequence[str], change: RowChange, row: Any) -> tuple[str | None, str] | None:
    """Return what a row is matched by if it has no key or an ignored one, and otherwise None."""
    if not isinstance(row, dict):
        return None
    kept = {field: value for field, value in row.items() if not _is_ignored(ignore, str(change.table), field)}
    is_loose = change.key is None or any(str(row[field]) == change.key for field in row.keys() - kept.keys())
    return (change.table, json.dumps(kept, sort_keys=True)) if is_loose else None


def _unmatched(changes: Sequence[RowChange], ignore: Sequence[str]) -> Iterator[RowChange]:
    """Yield the differences that remain once rows with no key, or an ignored one, are matched by their other fields."""
    identity = partial(_identity, ignore)
    common = Counter(identity(c, c.before) for c in changes) & Counter(identity(c, c.row) for c in changes)
    del common[None]
    spare = {"before": common, "row": common.copy()}
    for change in changes:
        matched = [side for side, counts in spare.items() if counts[identity(change, getattr(change, side))]]
        for side in matched:
            spare[side][identity(change, getattr(change, side))] -= 1
        remaining = change.model_copy(update=dict.fromkeys(matched))
        if remaining.before is not None or remaining.row is not None:
            yield remaining


def _is_ignored(ignore: Sequence[str], *path: str) -> bool:
    name = ".".join(path)
    return any(fnmatchcase(name, glob) or fnmatchcase(name, f"{glob}.*") for glob in ignore)

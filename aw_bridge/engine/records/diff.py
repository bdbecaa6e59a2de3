"""Describes changes to the records for people to read."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from aw_bridge.engine.log.row_changes import RowChange
from aw_bridge.engine.world.table import MISSING, comparable, field_of
from aw_bridge.util.values import shorten

_VALUE_CHARS = 500
_MAX_LINES = 40


class Diff(NamedTuple):
    """A description of one change to the records."""

    words: str
    """What happened, such as "changed orders B7"."""
    lines: list[str]
    """The old and new values. Each line starts with - or +."""


def field_differences(old: Any, new: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Yield (path, old value, new value) for each field that differs. An absent field's value is MISSING."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in dict.fromkeys([*old, *new]):
            yield from field_differences(old.get(key, MISSING), new.get(key, MISSING), f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and any(isinstance(item, dict) for item in (*old, *new)):
        for at in range(max(len(old), len(new))):
            old_item, new_item = (each[at] if at < len(each) else MISSING for each in (old, new))
            yield from field_differences(old_item, new_item, f"{path}.{at}")
    elif comparable(old) != comparable(new):
        yield path.removeprefix("."), old, new


def _format_value(value: Any) -> str:
    """Format a value for a message, as JSON of limited length."""
    text = "absent" if value is MISSING else json.dumps(value, ensure_ascii=False, default=lambda b: f"x'{b.hex()}'")
    return shorten(text, _VALUE_CHARS)


def place_of(change: RowChange) -> str:
    """Name what a change applies to, such as "orders B7" or "the SQL database"."""
    if change.table is None:
        return "the SQL database"
    return f"a row of {change.table}" if change.key is None else f"{change.table} {shorten(change.key, 100)}"


def wrong_fields(row: Any, wanted: Mapping[str, Any]) -> list[str]:
    """Return a sentence for each field in `wanted` that has a different value in the row."""
    return [
        f"{path} is {_format_value(found)}, expected {_format_value(expected)}"
        for name, value in wanted.items()
        for path, expected, found in field_differences(value, field_of(row, name), name)
    ]


def differing_fields(change: RowChange, is_ignored: Callable[[str], bool]) -> list[str]:
    """Return sentences that say how `change.row` differs from `change.before`, which is the expected row."""
    place = place_of(change)
    if change.before is None:
        return [f"{place} should not exist: {_format_value(change.row)}"]
    if change.row is None:
        return [f"{place} is missing: {_format_value(change.before)}"]
    return [
        f"{place}: {path or 'it'} is {_format_value(found)}, expected {_format_value(expected)}"
        for path, expected, found in field_differences(change.before, change.row)
        if not is_ignored(path)
    ]


def diffs(changes: Sequence[RowChange]) -> Iterator[Diff]:
    """Yield a diff for each row that a step wrote or revealed, and one for everything that it put in doubt."""
    for change in changes:
        place, lines = place_of(change), list(islice(_lines(change.before, change.row), _MAX_LINES))
        if change.kind == "put":
            verb = "deleted" if change.row is None else "added" if change.before is None else "changed"
            yield Diff(f"{verb} {place}", lines)
        elif change.kind == "discover":
            yield Diff(f"{'showed' if change.exactness == 'exact' else 'had the model invent'} {place}", lines)
        elif change.kind == "learn" and lines:
            yield Diff(f"{'showed' if change.exactness == 'exact' else 'had the model predict'} {place}", lines)
    doubted = [
        f"all of {change.table}" if change.table and change.key is None else place_of(change)
        for change in changes
        if change.kind == "doubt"
    ]
    if doubted:
        yield Diff(f"may have changed {shorten(', '.join(doubted), _VALUE_CHARS)}", [])


def _lines(old: Any, new: Any) -> Iterator[str]:
    for path, *values in field_differences(MISSING if old is None else old, MISSING if new is None else new):
        for sign, value in zip("-+", values, strict=True):
            if value is not MISSING:
                yield f"{sign} {path}: {_format_value(value)}" if path else f"{sign} {_format_value(value)}"

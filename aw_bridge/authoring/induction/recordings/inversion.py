"""Working out what became of a row from a later read, by editing the row until the read's function gives its reply.

This finds the changes that no reply shows field by field: those in prose, in a count, or in a row that a list omits.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any, TypeAlias

from aw_bridge.authoring.induction.names import is_number, is_scalar, names_a_state, names_an_id
from aw_bridge.authoring.induction.recordings import prose
from aw_bridge.authoring.induction.recordings.links import Sighting
from aw_bridge.authoring.induction.recordings.tables import LearntTable, Place

Rows: TypeAlias = Mapping[Place, Any]
Reader: TypeAlias = Callable[[Rows], str | None]
"""Returns the text of a read's reply if some rows had these values, or None if its function has no answer."""
_TOKEN = re.compile(r"\d{4}-\d\d-\d\d|-?\d[\d,]*(?:\.\d+)?|\w+(?:[-.@]\w+)*|\S")
_MAX_EDITS, _MAX_VALUES, _MAX_TOKENS = 6, 12, 400
_MAX_REMOVALS, _MAX_KNOWN_VALUES = 8, 3
_REMEMBERED_TEXTS = 30_000
_EXACT = 2
"""The closeness of the real reply itself. That of any other text is at most 1."""


def infer_rows(
    real: str, read: Reader, rows: Rows, tables: Mapping[str, LearntTable], given: Sequence[Any]
) -> list[Sighting]:
    """Return what a reply shows of some rows, or nothing if no few edits give it.

    `rows` has the rows as they were last known, and `given` the values that the writes since then were called with.
    """
    wanted, rows = _TOKEN.findall(real), dict(rows)
    if len(wanted) > _MAX_TOKENS:
        return []

    def closeness(trial: Rows) -> float:
        return 0 if (text := read(trial)) is None else _EXACT if text == real else _likeness(text, real)

    best = closeness(rows)
    for _ in range(_MAX_EDITS):
        if best == _EXACT:
            return [sighting for place in rows for sighting in _shown(real, read, rows, place, tables[place[0]], given)]
        new = sorted({*wanted} - {*_TOKEN.findall(read(rows) or "")}, key=wanted.index)
        values = [*given, *map(_token_value, new[:_MAX_VALUES])]
        trials = [{**rows, place: row} for place in rows for row in _edits(rows[place], tables[place[0]], values)]
        scores = list(map(closeness, trials))
        if not scores or max(scores) <= best:
            break
        best, rows = max(scores), trials[scores.index(max(scores))]
    return []


@lru_cache(maxsize=_REMEMBERED_TEXTS)
def _likeness(text: str, real: str) -> float:
    """Return the share of their tokens that two texts have in common. Each round of learning asks again."""
    return SequenceMatcher(None, _TOKEN.findall(text), _TOKEN.findall(real), autojunk=False).ratio()


def _token_value(token: str) -> Any:
    return token if (number := prose.as_number(token)) is None else number


def _edits(row: Any, table: LearntTable, values: Sequence[Any]) -> Iterator[Any]:
    """Yield the row with one field changed, and last of all no row, since a flag is the likelier way to hide one."""
    if isinstance(row, dict):
        names = sorted((name for name in row if name != table.key_field), key=lambda name: not names_a_state(name))
        for name in names:
            # A row seldom moves to another parent, and then to one that exists.
            own = [value for value in values if not names_an_id(name) or value in table.domain((name,))]
            yield from (row | {name: value} for value in _other_values(row[name], table, name, own))
        yield None


def _other_values(old: Any, table: LearntTable, name: str, values: Sequence[Any]) -> list[Any]:
    """Return the values to try for a field, among those of its own type."""
    domain = table.domain((name,))
    if isinstance(old, list):
        longer = [[*old, value] for value in values if isinstance(value, str)]
        shorter = [old[:at] + old[at + 1 :] for at in range(min(len(old), _MAX_REMOVALS))]
        return [*longer, *shorter, []]
    if isinstance(old, bool):
        return [not old]
    if not is_scalar(old):
        return []
    kinds = {type(value) for value in domain} | {type(old)}
    options = [*(domain if table.is_category((name,)) else ()), *([None] if None in domain else ())]
    for value in values:
        if float in kinds and is_number(value):
            options.append(float(value))
        else:
            options.append(int(value) if isinstance(value, float) and value.is_integer() else value)
    return [value for value in dict.fromkeys(options) if type(value) in kinds and value != old]


def _shown(
    real: str, read: Reader, rows: Rows, place: Place, table: LearntTable, given: Sequence[Any]
) -> Iterator[Sighting]:
    """Yield the fields of a row that the reply depends on. It says nothing of the others."""
    if (row := rows[place]) is None:
        yield Sighting(*place, None)
        return

    def is_fixed(name: str) -> bool:
        known = list(table.domain((name,)))[:_MAX_KNOWN_VALUES]
        others = _other_values(row[name], table, name, [*given, *known, "?"])[:_MAX_VALUES]
        return bool(others) and all(read({**rows, place: row | {name: value}}) != real for value in others)

    if fields := {name: row[name] for name in row if name != table.key_field and is_fixed(name)}:
        yield Sighting(*place, fields, is_whole=False)

"""Noticing a dump that is not of the state which the episodes started from."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from aw_bridge.engine.world.state import State
from aw_bridge.engine.world.table import Table, as_key, comparable
from aw_bridge.engine.world.world import World
from aw_bridge.evaluation.fidelity.facts import is_write
from aw_bridge.recording.real_episodes import RealEpisode
from aw_bridge.util.secrets.files import MASK
from aw_bridge.util.values import JSON, as_mapping, members, parse_container, shorten, to_json

_MAX_VALUE_CHARS = 60


def disagreements(given: State, world: World, episodes: Sequence[RealEpisode]) -> list[str]:
    """Describe, for each episode, the first row that a read shows differently from the dump before any write."""
    tables = [table for table in given.tables.values() if table.key_field and table.keys]
    found = []
    for episode in episodes if tables else ():
        reads = takewhile(lambda step: not is_write(step, world), episode.steps)
        rows = (row for step in reads if not step.is_error for row in _objects(parse_container(step.text)))
        if difference := next(filter(None, (_difference(row, tables) for row in rows)), None):
            found.append(f"episode {episode.summary.id} shows {difference}")
    return found


def _objects(value: Any) -> Iterator[JSON]:
    if isinstance(value, dict):
        yield value
    for _, item in members(value):
        yield from _objects(item)


def _difference(shown: JSON, tables: Sequence[Table]) -> str | None:
    """Say how an object differs from its row, if it has all the fields of exactly one table."""
    fitting = [table for table in tables if as_mapping(table.rows[0]).keys() == shown.keys()]
    if len(fitting) != 1 or (key := as_key(shown.get(str(fitting[0].key_field)))) is None:
        return None
    table = fitting[0]
    if (row := table.row(key)) is None:
        return f"the row {_quoted(key)} of {table.name}, which the records lack"
    for name, own in as_mapping(row).items():
        value = shown.get(name, own)
        if type(value) is type(own) and comparable(value) != comparable(own) and MASK not in to_json(value):
            place = f"in the row {_quoted(key)} of {table.name}"
            return f"{name} {_quoted(value)} {place}, where the records have {_quoted(own)}"
    return None


def _quoted(value: Any) -> str:
    return shorten(to_json(value), _MAX_VALUE_CHARS)

"""Which ids and times of a real result are facts that a simulator has to get right, and which the server made up."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import NamedTuple

from aw_bridge.engine.log.steps import GET_PROMPT, READ_RESOURCE, Step
from aw_bridge.engine.results.comparing import ids_in, shown, times_in
from aw_bridge.engine.world.table import Table
from aw_bridge.engine.world.world import World
from aw_bridge.recording.real_episodes import RealEpisode
from aw_bridge.util.values import to_json

_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()


class Facts:
    """The ids and times that are not masked at one step. It is a union of large sets, none of which is copied."""

    def __init__(self, *parts: frozenset[str]) -> None:
        self._parts = parts

    def __contains__(self, token: object) -> bool:
        return any(token in part for part in self._parts)


class RealStep(NamedTuple):
    """A recorded step, with the facts that a simulator has to get right in it."""

    number: int
    """The step's number in the stored episode."""
    step: Step
    facts: Facts


def with_facts(episode: RealEpisode, world: World) -> Iterator[RealStep]:
    """Yield each step of an episode with its facts.

    Any call may show the server's clock, but only a write may make up ids.
    """
    in_state = [frozenset(ids_in(world.state.notes)), *map(_ids_of, world.state.tables.values())]
    seen, made_up = frozenset[str](), set[str]()
    for number, step in zip(episode.numbers, episode.steps, strict=True):
        ids = ids_in(text := shown(step.result))
        days = {time: days_after(episode.summary.started, time) for time in times_in(text)}
        own = {time for time in days.keys() - made_up if _is_fact(time, days[time])}
        if is_write(step, world):
            made_up |= (clock_times := {time for time in own if days[time] is None})
            own -= clock_times
        else:
            own.update(ids)
        yield RealStep(number, step, Facts(*in_state, seen, frozenset(own)))
        seen = seen.union(ids_in(to_json(step.arguments)), ids)


def is_write(step: Step, world: World) -> bool:
    """Whether the step's tool seems to change something. An unknown tool counts as a write."""
    tool = world.servers[step.server].tools_by_name.get(step.tool)
    return not (tool.seems_to_read if tool else step.tool in (READ_RESOURCE, GET_PROMPT))


def days_after(moment: float, time: str) -> int | None:
    """Return the number of days from `moment` to a time that a result shows, or None if that has no date."""
    start = datetime.fromtimestamp(moment, UTC).date()
    with suppress(ValueError):
        if re.match(r"\d{4}-", time):
            return (date.fromisoformat(time[:10]) - start).days
        if re.match(r"\d{10}", time):
            return (datetime.fromtimestamp(int(time[:10]), UTC).date() - start).days
        month = next((number for number, name in enumerate(_MONTHS, 1) if name in time), None)
        if month and (day := re.search(r"\b\d\d?\b", time)):
            year = re.search(r"(?<![+\d-])\d{4}\b", time)
            return (date(int(year[0]) if year else start.year, month, int(day[0])) - start).days
    return None


def _is_fact(time: str, days: int | None) -> bool:
    is_duration = time.endswith("s")
    return not is_duration if days is None else abs(days) > 1


@lru_cache(maxsize=64)
def _ids_of(table: Table) -> frozenset[str]:
    return frozenset([*table.keys, *ids_in(to_json(table.collection))])

"""Working out the tables that the episodes started from, from what they read before they wrote."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from aw_bridge.authoring.induction.recordings.calls import Episode, RecordedCall
from aw_bridge.authoring.induction.recordings.columns import Column
from aw_bridge.authoring.induction.recordings.counters import Counters, counters_in
from aw_bridge.authoring.induction.recordings.earlier import EarlierWrites
from aw_bridge.authoring.induction.recordings.finder import Follows, TableFinder
from aw_bridge.authoring.induction.recordings.links import (
    Link,
    Sighting,
    best_links,
    link_with_same_lines,
    links_of_a_receipt,
)
from aw_bridge.authoring.induction.recordings.listings import has_every_number
from aw_bridge.authoring.induction.recordings.observations import Partial
from aw_bridge.authoring.induction.recordings.tables import LearntTable, Place
from aw_bridge.authoring.induction.recordings.views import View, views_of
from aw_bridge.engine.results.comparing import times_in
from aw_bridge.evaluation.fidelity.facts import days_after
from aw_bridge.util.tool_names import words_of
from aw_bridge.util.values import JSON, as_mapping

_CLOCK_WORDS = {"time", "now", "clock", "random", "uuid", "today"}
_MAX_DATED_CALLS, _MAX_COMPARED_VERSIONS = 50, 20


@dataclass
class Start:
    """The tables at the start of the episodes, and the ways in which replies show their rows."""

    tables: dict[str, LearntTable]
    links: defaultdict[str, list[Link]] = field(default_factory=lambda: defaultdict(list))
    """By tool."""
    counters: Counters = field(default_factory=Counters)
    disputed: set[tuple[str, str]] = field(default_factory=set)
    """The rows that were not the same at the start of every episode. They are left out of their tables."""
    other_starts: set[str] = field(default_factory=set)
    """The episodes whose first reads contradict the given records."""
    inferred: defaultdict[RecordedCall, list[Sighting]] = field(default_factory=lambda: defaultdict(list))
    """The rows that follow from other replies, by the call after which they are so."""

    def sightings(self, call: RecordedCall) -> Iterator[Sighting]:
        """Yield all that a call shows of the rows."""
        for link in self.links[call.tool.name]:
            yield from link.sightings(call)
        yield from self.counters.sightings(call)
        yield from self.inferred.get(call, ())


def find_start(
    episodes: Sequence[Episode],
    writers: Collection[str],
    given: Sequence[LearntTable],
    taken: Collection[str] | None,
    follows: Follows,
) -> Start:
    """Link the tools' replies to the given tables, and make tables of the replies that show others.

    `taken` has the names that a new table can't have. If it is None, no table is made.
    """
    by_tool = defaultdict(list)
    for call in chain.from_iterable(episodes):
        by_tool[call.tool.name].append(call)
    reads: list[View] = []
    writes: list[View] = []
    for tool, calls in by_tool.items():
        if tool in writers:
            writes += views_of(calls)
        elif not _shows_the_clock(calls):
            reads += views_of(calls)

    finder = TableFinder(given, EarlierWrites(episodes, writers), taken)
    finder.link_reads(reads, follows)
    if taken is not None:
        whole_replies = [view for view in reads if not view.path]
        for view in whole_replies:
            finder.rewind(view, episodes)
        for view in whole_replies:
            finder.keep_replies(view, follows)

    start = Start(
        finder.tables,
        finder.links,
        disputed=finder.disputed,
        other_starts=finder.other_starts,
        inferred=finder.inferred,
    )
    _link_writes(start, writes, {tool: by_tool[tool] for tool in sorted(by_tool.keys() & writers)})
    _leave_out_unstored_fields(start, episodes, writers)
    if taken is not None:
        _add_counters(start, episodes, writers, finder.new_name("counters"))
    for call in chain.from_iterable(by_tool.values()):
        _note_shown_rows(start, call)
    return start


def _shows_the_clock(calls: Sequence[RecordedCall]) -> bool:
    """Whether a read would answer differently on another day, however alike its recorded replies are."""
    is_named = not _CLOCK_WORDS.isdisjoint(words_of(calls[0].tool.name))
    return is_named or all(map(_shows_its_own_date, calls[:_MAX_DATED_CALLS]))


def _shows_its_own_date(call: RecordedCall) -> bool:
    return any(days_after(call.time, time) in (-1, 0, 1) for time in times_in(call.text))


def _link_writes(start: Start, views: Sequence[View], by_tool: Mapping[str, Sequence[RecordedCall]]) -> None:
    """Link the replies of the writes to the tables that the reads have shown."""
    in_prose = [link for link in chain(*start.links.values()) if link.view.is_prose and not link.view.path]
    for tool, calls in by_tool.items():
        start.links[tool] += filter(None, (link_with_same_lines(read, calls) for read in in_prose))
    for view in views:
        if not view.is_prose:
            start.links[view.tool] += best_links(start.tables.values(), view, early=()) or links_of_a_receipt(
                start.tables.values(), view
            )


def _leave_out_unstored_fields(start: Start, episodes: Sequence[Episode], writers: Collection[str]) -> None:
    """Narrow the link of a write that shows a row with more fields than the next read of that row has."""
    for episode in episodes:
        written: dict[Place, tuple[Link, JSON]] = {}
        for call in episode:
            for link in (link for link in start.links[call.tool.name] if link.columns is None):
                for sighting in link.sightings(call):
                    row = as_mapping(sighting.row)
                    if call.tool.name in writers:
                        written[sighting.place] = link, row
                    elif row and (last := written.pop(sighting.place, None)) and row.keys() < last[1].keys():
                        last[0].columns = {name: Column(name, object) for name in row}


def _add_counters(start: Start, episodes: Sequence[Episode], writers: Collection[str], name: str) -> None:
    """Add a table of the serial numbers that writes hand out. A table that has a row for each number is whole."""
    successes = [[call for call in calls if call.tool.name in writers and not call.seems_refused] for calls in episodes]
    start.counters = counters_in(successes, name, start.tables.values())
    for series, last in start.counters.first.items():
        if (table := start.tables.get(series)) and table.kind == "rows" and has_every_number(table, last):
            table.is_whole = True
    if rows := dict(start.counters.first):
        start.tables[name] = LearntTable(name, None, rows, is_whole=True, kind="values", is_counters=True)


def _note_shown_rows(start: Start, call: RecordedCall) -> None:
    """Note in the tables which fields and which versions of their rows a call shows."""
    for name, key, row, is_whole in start.sightings(call):
        if row is not None:
            start.tables[name].shown.update(as_mapping(row))
            versions = start.tables[name].later.setdefault(key, [])
            if row not in versions[-_MAX_COMPARED_VERSIONS:]:
                versions.append(row if is_whole else Partial(row))

"""Following the state through each episode: what was known before each call, and what was seen after each write."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from aw_bridge.authoring.induction.recordings.attribution import (
    MAX_SUSPECTS,
    Doubt,
    Write,
    WriteLog,
    blame_likeliest_tools,
)
from aw_bridge.authoring.induction.recordings.calls import Episode, RecordedCall
from aw_bridge.authoring.induction.recordings.inversion import Rows, infer_rows
from aw_bridge.authoring.induction.recordings.links import Link, Sighting
from aw_bridge.authoring.induction.recordings.observations import (
    HIGH_RISK,
    LOW_RISK,
    NO_RISK,
    Partial,
    Timeline,
    is_same,
)
from aw_bridge.authoring.induction.recordings.references import References
from aw_bridge.authoring.induction.recordings.start import Start
from aw_bridge.authoring.induction.recordings.tables import UNKNOWN, Place, Snapshot
from aw_bridge.util.values import JSON, as_mapping, leaves

__all__ = ["Changes", "Partial", "References", "Runner", "Timeline", "follow", "is_same"]

_MAX_INFERRED_ROWS, _MAX_GIVEN_VALUES, _LAST_WRITES = 8, 20, 3


class Changes(NamedTuple):
    """What a function did to the tables."""

    rows: Mapping[Place, Any]
    lost: Collection[str]


class Runner(Protocol):
    """The functions that are known so far."""

    def has(self, tool: str) -> bool: ...

    def changes(self, call: RecordedCall, state: Snapshot) -> Changes | None: ...

    def reply(self, call: RecordedCall, state: Snapshot) -> str | None: ...


def follow(
    episodes: Sequence[Episode], start: Start, references: References, writers: Collection[str], run: Runner
) -> Timeline:
    """Go through the episodes twice. The first pass finds the tools that change rows which they don't name."""
    first = Timeline()
    for episode in episodes:
        _Follower(first, start, references, writers, run).follow(episode)
    blame_likeliest_tools(first)
    last = Timeline(reach=first.reach, changed=first.changed, extended=first.extended)
    for episode in episodes:
        _Follower(last, start, references, writers, run).follow(episode)
    return last


class _Follower:
    """Keeps what is known of the state as one episode goes on."""

    def __init__(
        self, timeline: Timeline, start: Start, references: References, writers: Collection[str], run: Runner
    ) -> None:
        self._timeline, self._start, self._references = timeline, start, references
        self._writers, self._run = writers, run
        self._state = Snapshot(start.tables)
        self._log = WriteLog(timeline)
        self._risk = NO_RISK
        self._unconfirmed: set[str] = set()
        """The keys that a write has mentioned, and that no reply has shown a row for since."""

    def follow(self, episode: Episode) -> None:
        for call in episode:
            is_write = call.tool.name in self._writers
            self._timeline.before[call], self._timeline.risk[call] = self._state, self._risk_of(call)
            if is_write and not call.is_error:
                self._write(call)
            self._see(call, is_write=is_write)
            if not (is_write or call.tool.seems_to_read or call.is_error):
                self._log.writes.append(Write(call, self._state, is_read=True))

    def _risk_of(self, call: RecordedCall) -> int:
        """Return how likely it is that the state hides an effect on the rows that a call names."""
        if self._risk == NO_RISK or not (named := self._references.named_by(call, self._state)):
            return self._risk
        return HIGH_RISK if any(key in self._unconfirmed for _, key in named) else LOW_RISK

    def _write(self, call: RecordedCall) -> None:
        """Apply a write's function to the state. If it has none, forget the rows that it may have changed."""
        before = self._state
        changes = self._run.changes(call, before)
        if call.seems_refused:
            changes = changes or Changes({}, ())
        elif changes is None:
            changes, self._risk = self._possible_changes(call), HIGH_RISK
            self._state = replace(before, open=before.open | self._timeline.extended[call.tool.name])
        else:
            self._risk = max(self._risk, LOW_RISK)
        for place, row in changes.rows.items():
            if row is not UNKNOWN:
                self._log.doubted.pop(place, None)
            elif (old := before.row(*place)) is not UNKNOWN:
                self._log.doubted[place] = Doubt(len(self._log.writes), old)
        self._state = self._state.without(changes.lost).with_rows(changes.rows)
        if not call.seems_refused:
            self._unconfirmed |= {*call.mentioned, *(key for _, key in changes.rows)}
        shown = [sighting.place for sighting in self._start.sightings(call)]
        self._log.writes.append(Write(call, before, {*changes.rows, *shown}, changes.lost))

    def _possible_changes(self, call: RecordedCall) -> Changes:
        """Return the rows and the tables that a write with no function may have changed."""
        state, tool = self._state, call.tool.name
        places = sorted(self._references.named_by(call, state))
        for table in state.tables.values():
            if table.kind == "values" and table.name != self._start.counters.table:
                places += [(table.name, key) for key in table.rows]
        # If a row that the call names is not known, then neither is which rows it refers to.
        unknown = {name for name, key in places if state.row(name, key) is UNKNOWN}
        linked = {other for name in unknown for _, other in self._references.of_rows[name]}
        lost = self._timeline.reach[tool] | (linked & self._timeline.changed[tool])
        return Changes(dict.fromkeys(places, UNKNOWN), lost)

    def _see(self, call: RecordedCall, *, is_write: bool) -> None:
        """Update the state with all that a reply shows, including the rows that it leaves out."""
        sightings, listed = list(self._start.sightings(call)), set()
        for link in (link for link in self._start.links[call.tool.name] if call in link.view.shown):
            shown = {sighting.key for sighting in sightings if sighting.table == link.table.name}
            if call.identity not in link.complete:
                sightings += self._gone_from_parent(link, call, shown)
            elif link.view.total(call) in (None, len(link.view.shown[call])):
                sightings += self._gone_from_table(link.table.name, shown)
                listed.add(link.table.name)
        if self._log.writes and not is_write and self._run.has(call.tool.name):
            sightings = _merged([*sightings, *self._inferred(call, sightings)])
        self._apply(sightings)
        if self._state.open & listed:
            self._state = replace(self._state, open=self._state.open - listed)

    def _apply(self, sightings: Sequence[Sighting]) -> None:
        """Put some shown rows into the state, and trace each to the write that left it so."""
        rows: dict[Place, Any] = {}
        for table, key, row, is_whole in sightings:
            place, known, seen = (table, key), self._state.row(table, key), row if is_whole else Partial(row)
            if self._log.writes:
                self._log.attribute(place, known, seen)
            if is_whole or self._start.tables[table].shown <= {*row}:
                self._unconfirmed.discard(key)
            is_news = known is UNKNOWN or not is_same(known, seen)
            if is_news and rows.get(place, UNKNOWN) is UNKNOWN:
                rows[place] = row if is_whole else self._completed(place, row, known)
        self._state = self._state.with_rows(rows)
        for place, row in rows.items():
            if row is not UNKNOWN:
                self._log.doubted.pop(place, None)

    def _completed(self, place: Place, fields: JSON, known: Any) -> Any:
        """Return a row of which a reply shows some fields. Those that no reply ever shows are taken to be unchanged."""
        table, doubt = self._start.tables[place[0]], self._log.doubted.get(place)
        last = known if isinstance(known, dict) else doubt.row if doubt else None
        shows_all = table.shown.intersection(table.fields) <= {*fields, table.key_field}
        if not shows_all and (known is UNKNOWN or not last):
            return UNKNOWN
        row = (last or dict.fromkeys(table.fields, UNKNOWN) | table.blank_fields()) | fields
        return UNKNOWN if any(value is UNKNOWN for value in row.values()) else row

    def _gone_from_table(self, table: str, shown: Collection[str]) -> Iterator[Sighting]:
        """Yield the rows that a list of the whole table no longer has."""
        changed = [key for name, key in self._state.changed if name == table]
        for key in dict.fromkeys([*self._start.tables[table].rows, *changed]):
            if key not in shown and self._state.row(table, key) is not None:
                yield Sighting(table, key, None)

    def _gone_from_parent(self, link: Link, call: RecordedCall, shown: Collection[str]) -> Iterator[Sighting]:
        """Yield the rows that belonged to the call's parent row, and that it no longer lists."""
        if link.parent is None:
            return
        (argument, name), table, index = link.parent, link.table.name, link.table.index
        parent = call.arguments.get(argument)
        rows = {index.keys[at]: index.rows[at] for at in index.where(name, parent)}
        rows |= {key: doubt.row for (own, key), doubt in self._log.doubted.items() if own == table}
        for key, row in rows.items():
            if key not in shown and as_mapping(row).get(name) == parent and self._state.row(table, key) is UNKNOWN:
                yield Sighting(table, key, None)

    def _inferred(self, call: RecordedCall, sightings: Sequence[Sighting]) -> list[Sighting]:
        """Return what a read's function says of the rows that a write has put in doubt, or has got wrong."""
        shown = {sighting.place: sighting.row for sighting in sightings if sighting.is_whole}
        state, last_writes = self._state.with_rows(shown), self._log.writes[-_LAST_WRITES:]
        real = json.dumps(call.reply.value) if call.reply.form == "json" else call.text
        agrees = self._run.reply(call, state) == real
        doubted = {place: doubt.row for place, doubt in self._log.doubted.items() if state.row(*place) is UNKNOWN}
        rows = dict(doubted)
        # A function may lack an effect, so the rows that it was called on are suspects too.
        for write in last_writes:
            own = self._references.named_by(write.call, write.before) - shown.keys() - rows.keys()
            rows |= {place: state.row(*place) for place in sorted(own) if not agrees or place[1] in call.named}
        if not agrees and not call.seems_refused:
            for name, key in sorted(self._references.named_by(call, state)):
                if self._may_be_new((name, key), state) and not isinstance(rows.get((name, key)), dict):
                    rows[name, key] = state.tables[name].some_row(key)
        rows = {p: row for p, row in rows.items() if isinstance(row, dict) and state.tables[p[0]].kind != "values"}
        if not 0 < len(rows) <= _MAX_INFERRED_ROWS:
            return []
        assumed = replace(state, open=frozenset(), lost=frozenset()).with_rows(doubted)
        given = [leaf for write in last_writes for leaf in leaves(write.call.arguments)][:_MAX_GIVEN_VALUES]

        def read(trial: Rows) -> str | None:
            return self._run.reply(call, assumed.with_rows(trial))

        found = infer_rows(real, read, rows, state.tables, given)
        if found or call.reply.form != "text" or read(rows) in (None, real):
            return found
        # The reply has changed in a way that the function can't show, so the row that the call names is not as it was.
        return [Sighting(name, key, UNKNOWN) for name, key in sorted(rows.keys() - shown.keys()) if key in call.named]

    def _may_be_new(self, place: Place, state: Snapshot) -> bool:
        """Whether a recent write may have added a row that the state lacks."""
        recent = self._log.writes[-MAX_SUSPECTS:]
        return state.row(*place) in (None, UNKNOWN) and any(write.may_have_changed(place) for write in recent)


def _merged(sightings: Sequence[Sighting]) -> list[Sighting]:
    """Join what one reply shows of the same row."""
    found: dict[Place, Sighting] = {}
    for sighting in sightings:
        if (first := found.get(sighting.place)) is None or sighting.row is UNKNOWN:
            found[sighting.place] = sighting
        elif not (first.is_whole or sighting.is_whole):
            found[sighting.place] = first._replace(row=sighting.row | first.row)
    return list(found.values())

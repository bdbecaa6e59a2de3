"""Following the state through each episode: what was known before each call, and what was seen after each write."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from aw_bridge.authoring.induction.recordings.calls import Episode, RecordedCall
from aw_bridge.authoring.induction.recordings.inversion import infer_rows
from aw_bridge.authoring.induction.recordings.start import Start
from aw_bridge.authoring.induction.recordings.tables import (
    ANY,
    UNKNOWN,
    LearntTable,
    Path,
    Place,
    Snapshot,
    referred_to,
    values_at,
)
from aw_bridge.authoring.induction.recordings.views import Link, Sighting
from aw_bridge.engine.world.table import as_key
from aw_bridge.util.values import JSON, as_mapping, leaves, members

_MAX_SUSPECTS, _MAX_INFERRED_ROWS = 20, 8


class Partial(dict[str, Any]):
    """Some of a row's fields. The others were not shown."""


class Changes(NamedTuple):
    """What a function did to the tables."""

    rows: Mapping[Place, Any]
    lost: Collection[str]


class Runner(Protocol):
    """The functions that are known so far."""

    def has(self, tool: str) -> bool: ...

    def changes(self, call: RecordedCall, state: Snapshot) -> Changes | None: ...

    def reply(self, call: RecordedCall, state: Snapshot) -> str | None: ...


@dataclass
class Timeline:
    before: dict[RecordedCall, Snapshot] = field(default_factory=dict)
    after: defaultdict[RecordedCall, dict[Place, Any]] = field(default_factory=lambda: defaultdict(dict))
    """The rows that were seen after a call, with no other write in between that may have changed them."""
    risk: dict[RecordedCall, int] = field(default_factory=dict)
    """How far `before` may be wrong: 0 if nothing was written yet, 1 if the call's rows were seen since, and else 2."""
    reach: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By tool, the tables in which it has changed a row that it does not name."""
    changed: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By tool, the tables in which it has changed any row."""
    extended: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By tool, the tables to which it has added a row."""
    shrunk: set[str] = field(default_factory=set)
    """The tables from which a row was deleted."""
    updated: set[str] = field(default_factory=set)
    """The tables in which an existing row has changed."""
    suspects: defaultdict[str, list[set[str]]] = field(default_factory=lambda: defaultdict(list))
    """By table, the tools that may be the cause of each change that could not be traced to one call."""
    side_effects: defaultdict[str, set[Path]] = field(default_factory=lambda: defaultdict(set))
    """By table, the parts of its rows that have changed in a call which did not name the row."""
    unchanged: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """By tool, how often a row of each table was seen unchanged after it."""


def is_same(first: Any, second: Any) -> bool:
    """Whether two values would be written alike, so that 1 is not 1.0. A `Partial` needs only its own fields."""
    if isinstance(second, Partial):
        return isinstance(first, dict) and all(name in first and is_same(first[name], v) for name, v in second.items())
    return first is second or (first == second and repr(first) == repr(second))


class References:
    """Which arguments and which fields of rows hold keys of which tables."""

    def __init__(self, episodes: Sequence[Episode], tables: Mapping[str, LearntTable]) -> None:
        values: defaultdict[tuple[str, Path], list[Any]] = defaultdict(list)
        for call in (call for episode in episodes for call in episode):
            for path, value in _scalars(call.arguments, ()):
                values[call.tool.name, path].append(value)
        self.of_tools = self._resolved(values, tables, are_tools=True)
        values.clear()
        for table in tables.values():
            for row in table.samples():
                for path, value in _scalars(row, ()):
                    values[table.name, path] += [] if path == (table.key_field,) else [value]
        self.of_rows = self._resolved(values, tables, are_tools=False)

    @staticmethod
    def _resolved(
        values: Mapping[tuple[str, Path], list[Any]], tables: Mapping[str, LearntTable], *, are_tools: bool
    ) -> defaultdict[str, list[tuple[Path, str]]]:
        found = defaultdict(list)
        for (owner, path), seen in values.items():
            name = next((part for part in reversed(path) if part != ANY), "")
            found[owner] += [
                (path, table.name) for table in referred_to(tables.values(), name, seen, owner if are_tools else "")
            ]
        return found

    def named_by(self, call: RecordedCall, state: Snapshot) -> set[Place]:
        """Return the rows that a call names, and those that they refer to."""
        named = set(_places(call.arguments, self.of_tools[call.tool.name]))
        return named.union(*(_places(state.row(*place), self.of_rows[place[0]]) for place in named))


def _scalars(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if not isinstance(value, dict | list):
        yield path, value
    elif len(path) < 3:
        for name, item in members(value):
            is_entry = isinstance(name, int) or any(map(str.isdigit, name[-2:])) and isinstance(item, dict)
            yield from _scalars(item, (*path, ANY if is_entry else name))


def _differences(before: Any, after: Any, path: Path) -> Iterator[Path]:
    if isinstance(before, dict) and isinstance(after, dict):
        for name, item in after.items():
            is_entry = isinstance(item, dict) and any(map(str.isdigit, name))
            yield from _differences(before.get(name), item, (*path, ANY if is_entry else name))
    elif not is_same(before, after):
        yield path


def _merged(sightings: Sequence[Sighting]) -> list[Sighting]:
    """Join what one reply shows of the same row."""
    found: dict[Place, Sighting] = {}
    for sighting in sightings:
        if (first := found.setdefault(sighting[:2], sighting)) is not sighting and not (
            first.is_whole or sighting.is_whole
        ):
            found[sighting[:2]] = first._replace(row=sighting.row | first.row)
    return list(found.values())


def _places(value: Any, references: Sequence[tuple[Path, str]]) -> Iterator[Place]:
    return ((table, key) for path, table in references for each in values_at(value, path) if (key := as_key(each)))


def follow(
    episodes: Sequence[Episode], start: Start, references: References, writers: Collection[str], run: Runner
) -> Timeline:
    """Go through the episodes twice. The first pass finds the tools that change rows which they don't name."""
    first = Timeline()
    for episode in episodes:
        _Follower(first, start, references, writers, run).follow(episode)
    for table, groups in first.suspects.items():
        while groups := [tools for tools in groups if tools and not any(table in first.reach[tool] for tool in tools)]:
            blame = Counter(tool for tools in groups for tool in sorted(tools))
            tool = max(blame, key=lambda tool: blame[tool] ** 2 / (blame[tool] + first.unchanged[tool][table]))
            if blame[tool] < max(2, first.unchanged[tool][table] / 4):
                break
            first.reach[tool].add(table)
            first.changed[tool].add(table)
    last = Timeline(reach=first.reach, changed=first.changed, extended=first.extended)
    for episode in episodes:
        _Follower(last, start, references, writers, run).follow(episode)
    return last


@dataclass
class _Write:
    call: RecordedCall
    before: Snapshot
    touched: Collection[Place]
    lost: Collection[str]
    is_read: bool
    """Whether the tool is taken to read, although its name does not say so."""

    def may_have_changed(self, place: Place) -> bool:
        if place in self.touched or place[0] in self.lost:
            return True
        is_new = self.before.row(*place) is None or place[1] not in self.before.tables[place[0]].rows
        return (
            is_new
            and place[1] in self.call.mentioned
            and not (self.is_read or self.call.seems_refused)
            and self.before.row(*place) in (None, UNKNOWN)
        )


class _Follower:
    def __init__(
        self, timeline: Timeline, start: Start, references: References, writers: Collection[str], run: Runner
    ) -> None:
        self._timeline, self._start, self._references, self._writers, self._run = (
            timeline,
            start,
            references,
            writers,
            run,
        )
        self._state = Snapshot(start.tables)
        self._writes: list[_Write] = []
        self._seen_at: dict[Place, int] = {}
        self._doubted: dict[Place, tuple[int, Any]] = {}
        """For each row that is no longer known, the first write that may have changed it, and the row before that."""
        self._risk = 0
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
                self._writes.append(_Write(call, self._state, (), (), is_read=True))

    def _risk_of(self, call: RecordedCall) -> int:
        keys = {key for _, key in self._references.named_by(call, self._state)} if self._risk else ()
        return (1 if self._unconfirmed.isdisjoint(keys) else 2) if keys else self._risk

    def _write(self, call: RecordedCall) -> None:
        state, tool = self._state, call.tool.name
        changes = self._run.changes(call, state)
        self._risk = max(self._risk, 0 if call.seems_refused else 2 if changes is None else 1)
        if changes is None and call.seems_refused:
            changes = Changes({}, ())
        elif changes is None:
            values = [
                (table.name, key) for table in state.tables.values() if table.kind == "values" for key in table.rows
            ]
            named = [
                *sorted(self._references.named_by(call, state)),
                *(p for p in values if p[0] != self._start.counters.table),
            ]
            # If a row that the call names is not known, then neither is which rows it refers to.
            unknown = {table for table, key in named if state.row(table, key) is UNKNOWN}
            linked = {other for table in unknown for _, other in self._references.of_rows[table]}
            changes = Changes(
                dict.fromkeys(named, UNKNOWN), self._timeline.reach[tool] | (linked & self._timeline.changed[tool])
            )
            self._state = replace(state, open=state.open | self._timeline.extended[tool])
        for place, row in changes.rows.items():
            if row is not UNKNOWN:
                self._doubted.pop(place, None)
            elif (before := state.row(*place)) is not UNKNOWN:
                self._doubted[place] = len(self._writes), before
        self._state = self._state.without(changes.lost).with_rows(changes.rows)
        if not call.seems_refused:
            self._unconfirmed |= {*call.mentioned, *(key for _, key in changes.rows)}
        own = [sighting[:2] for sighting in self._start.sightings(call)]
        self._writes.append(_Write(call, state, {*changes.rows, *own}, changes.lost, is_read=False))

    def _see(self, call: RecordedCall, *, is_write: bool) -> None:
        sightings, listed = list(self._start.sightings(call)), []
        for link in self._start.links[call.tool.name]:
            if call.identity in link.complete and call in link.view.shown:
                name, shown = link.table.name, {sighting[:2] for sighting in sightings}
                keys = [*link.table.rows, *(key for table, key in self._state.changed if table == name)]
                gone = [key for key in keys if (name, key) not in shown and self._state.row(name, key) is not None]
                if link.view.total(call) in (None, len(link.view.shown[call])):
                    sightings += [Sighting(name, key, None) for key in dict.fromkeys(gone)]
                    listed.append(name)
            elif link.parent and call in link.view.shown:
                sightings += self._gone(
                    link, call, {sighting.key for sighting in sightings if sighting.table == link.table.name}
                )
        if self._writes and not is_write and self._run.has(call.tool.name):
            sightings = _merged([*sightings, *self._inferred(call, sightings)])
        rows = {}
        for table, key, row, is_whole in sightings:
            known, seen = self._state.row(table, key), row if is_whole else Partial(row)
            last = known if isinstance(known, dict) else self._doubted.get((table, key), (0, None))[1]
            if self._writes:
                self._attribute((table, key), known, seen)
            if is_whole or self._start.tables[table].shown <= {*row}:
                self._unconfirmed.discard(key)
            if (known is UNKNOWN or not is_same(known, seen)) and rows.get((table, key), UNKNOWN) is UNKNOWN:
                rows[table, key] = row if is_whole else self._completed(table, row, last, is_known=known is not UNKNOWN)
        self._state = self._state.with_rows(rows)
        for place in (place for place, row in rows.items() if row is not UNKNOWN):
            self._doubted.pop(place, None)
        if self._state.open & set(listed):
            self._state = replace(self._state, open=self._state.open - set(listed))

    def _inferred(self, call: RecordedCall, sightings: Sequence[Sighting]) -> list[Sighting]:
        """Return what a read's function says of the rows that a write has put in doubt, or has got wrong."""
        state = self._state.with_rows({(table, key): row for table, key, row, is_whole in sightings if is_whole})
        real = call.text if call.reply.form != "json" else json.dumps(call.reply.value)
        agrees, is_shown = (
            self._run.reply(call, state) == real,
            {sighting[:2] for sighting in sightings if sighting.is_whole},
        )
        rows = {place: row for place, (_, row) in self._doubted.items() if state.row(*place) is UNKNOWN}
        # A function may lack an effect, so the rows that it was called on are suspects too.
        for write in self._writes[-3:]:
            own = self._references.named_by(write.call, write.before) - is_shown - rows.keys()
            rows |= {place: state.row(*place) for place in sorted(own) if not agrees or place[1] in call.named}
        for name, key in sorted(self._references.named_by(call, state)):
            is_new = state.row(name, key) in (None, UNKNOWN) and any(
                w.may_have_changed((name, key)) for w in self._writes[-_MAX_SUSPECTS:]
            )
            if is_new and not agrees and not isinstance(rows.get((name, key)), dict) and not call.seems_refused:
                rows[name, key] = state.tables[name].some_row(key)
        rows = {
            place: row
            for place, row in rows.items()
            if isinstance(row, dict) and state.tables[place[0]].kind != "values"
        }
        if not 0 < len(rows) <= _MAX_INFERRED_ROWS:
            return []
        hopeful = replace(state, open=frozenset(), lost=frozenset()).with_rows(
            {p: r for p, (_, r) in self._doubted.items() if state.row(*p) is UNKNOWN}
        )
        given = [leaf for write in self._writes[-3:] for leaf in leaves(write.call.arguments)][:_MAX_SUSPECTS]
        return infer_rows(
            real, lambda trial: self._run.reply(call, hopeful.with_rows(trial)), rows, state.tables, given
        )

    def _completed(self, name: str, fields: JSON, last: Any, *, is_known: bool) -> Any:
        """Return a row of which a reply shows some fields. Fields that no reply ever shows are taken to be unchanged."""
        table = self._start.tables[name]
        if not (is_known and last) and not table.shown.intersection(table.fields) <= {*fields, table.key_field}:
            return UNKNOWN
        row = (last or dict.fromkeys(table.fields, UNKNOWN) | table.blank_fields()) | fields
        return UNKNOWN if any(value is UNKNOWN for value in row.values()) else row

    def _gone(self, link: Link, call: RecordedCall, shown: Collection[str]) -> Iterator[Sighting]:
        """Yield the rows that belonged to the call's parent row, and that it no longer lists."""
        assert link.parent is not None
        (argument, name), table = link.parent, link.table
        rows = {
            table.index.keys[at]: table.index.rows[at] for at in table.index.where(name, call.arguments.get(argument))
        }
        rows |= {key: row for (own, key), (_, row) in self._doubted.items() if own == table.name}
        for key, row in rows.items():
            if (
                key not in shown
                and as_mapping(row).get(name) == call.arguments.get(argument)
                and self._state.row(table.name, key) is UNKNOWN
            ):
                yield Sighting(table.name, key, None)

    def _attribute(self, place: Place, known: Any, seen: Any) -> None:
        """Note a row as the outcome of the last write that may have changed it, and of the calls since."""
        recent = self._writes[-_MAX_SUSPECTS:]
        last = next((at for at in reversed(range(len(recent))) if recent[at].may_have_changed(place)), None)
        unseen_since = len(recent) - (len(self._writes) - self._seen_at.get(place, 0))
        self._seen_at[place] = len(self._writes)
        others = recent[0 if last is None else last + 1 :]
        first, before = self._doubted.get(place, (0, UNKNOWN))
        since = [
            write
            for write in self._writes[first:][-_MAX_SUSPECTS:]
            if not write.is_read and write.may_have_changed(place)
        ]
        may_be_undone = (
            sum(place[1] in w.call.named or place[0] in self._timeline.changed[w.call.tool.name] for w in since) > 1
        )
        if known is UNKNOWN and before is not UNKNOWN and is_same(before, seen) and not may_be_undone:
            for write in self._writes[first:][-_MAX_SUSPECTS:]:
                self._note(write, place, seen)
        elif known is not UNKNOWN and is_same(known, seen):
            for write in others:
                self._note(write, place, seen)
        elif seen is None and last is None and any(value is True for value in as_mapping(known).values()):
            return  # a reply may hide a row that is there, such as one that is marked as deleted
        elif known is not UNKNOWN and (last is None or last < unseen_since):
            suspects = [write for write in recent[max(unseen_since, 0) :] if not write.is_read]
            usual = [write for write in suspects if place[0] in self._timeline.changed[write.call.tool.name]]
            if len(culprits := usual or [write for write in suspects if not write.call.seems_refused]) != 1:
                self._timeline.suspects[place[0]].append({write.call.tool.name for write in culprits})
            else:
                self._note(culprits[0], place, seen)
                self._timeline.reach[culprits[0].call.tool.name].add(place[0])
            return
        if last is not None:
            self._note(recent[last], place, seen)

    def _note(self, write: _Write, place: Place, seen: Any) -> None:
        after, tool = self._timeline.after[write.call], write.call.tool.name
        if place in after:
            if isinstance(after[place], Partial) and seen is not None:
                after[place] = Partial(seen | after[place]) if isinstance(seen, Partial) else seen
            return
        after[place], before = seen, write.before.row(*place)
        if before is not UNKNOWN and is_same(before, seen):
            self._timeline.unchanged[tool][place[0]] += 1
        elif before is not UNKNOWN:
            self._timeline.changed[tool].add(place[0])
            if place[1] not in write.call.named and before is not None:
                self._timeline.side_effects[place[0]].update(_differences(before, seen, ()))
            if before is None:
                self._timeline.extended[tool].add(place[0])
            else:
                self._timeline.updated.add(place[0])
            if seen is None:
                self._timeline.shrunk.add(place[0])

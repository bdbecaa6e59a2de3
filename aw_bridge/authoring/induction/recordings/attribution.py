"""Tracing what a reply shows of a row back to the write that left it so."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from aw_bridge.authoring.induction.recordings.calls import RecordedCall
from aw_bridge.authoring.induction.recordings.observations import Partial, Timeline, is_same
from aw_bridge.authoring.induction.recordings.tables import ANY, UNKNOWN, Path, Place, Snapshot
from aw_bridge.util.values import as_mapping

MAX_SUSPECTS = 20
_LEAST_BLAME, _ALIBIS_PER_BLAME = 2, 4


@dataclass
class Write:
    """A call that may have changed rows."""

    call: RecordedCall
    before: Snapshot
    touched: Collection[Place] = ()
    lost: Collection[str] = ()
    """The tables in which it may have changed any row."""
    is_read: bool = False
    """Whether the tool is taken to read, although its name does not say so."""

    @property
    def tool(self) -> str:
        return self.call.tool.name

    def may_have_changed(self, place: Place) -> bool:
        """Whether the call touched a row, or mentions a key that it may have added."""
        table, key = place
        if place in self.touched or table in self.lost:
            return True
        row = self.before.row(table, key)
        is_new = row is None or (row is UNKNOWN and key not in self.before.tables[table].rows)
        return is_new and key in self.call.mentioned and not (self.is_read or self.call.seems_refused)


class Doubt(NamedTuple):
    """The write since which a row is no longer known, by its position, and the row before it."""

    since: int
    row: Any


class WriteLog:
    """The writes of one episode so far. It notes their outcomes in a timeline as replies show them."""

    def __init__(self, timeline: Timeline) -> None:
        self.writes: list[Write] = []
        self.doubted: dict[Place, Doubt] = {}
        self._timeline = timeline
        self._seen_at: dict[Place, int] = {}
        """How many writes there had been when each row was last shown."""

    def attribute(self, place: Place, known: Any, seen: Any) -> None:
        """Note a row as the outcome of the last write that may have changed it, and of the calls since."""
        recent = self.writes[-MAX_SUSPECTS:]
        last = next((at for at in reversed(range(len(recent))) if recent[at].may_have_changed(place)), None)
        unseen_since = len(recent) - (len(self.writes) - self._seen_at.get(place, 0))
        self._seen_at[place] = len(self.writes)
        if known is UNKNOWN and self._was_left_alone(place, seen):
            for write in self._writes_in_doubt(place):
                self._note(write, place, seen)
        elif known is not UNKNOWN and is_same(known, seen):
            for write in recent if last is None else recent[last + 1 :]:
                self._note(write, place, seen)
        elif seen is None and last is None and any(value is True for value in as_mapping(known).values()):
            return  # a reply may hide a row that is there, such as one that is marked as deleted
        elif known is not UNKNOWN and (last is None or last < unseen_since):
            self._blame(recent[max(unseen_since, 0) :], place, seen)
            return
        if last is not None:
            self._note(recent[last], place, seen)

    def _writes_in_doubt(self, place: Place) -> list[Write]:
        return self.writes[self.doubted[place].since :][-MAX_SUSPECTS:]

    def _was_left_alone(self, place: Place, seen: Any) -> bool:
        """Whether a doubted row is as it was, and no two writes can have changed it and changed it back."""
        if place not in self.doubted or not is_same(self.doubted[place].row, seen):
            return False
        table, key = place
        suspects = [each for each in self._writes_in_doubt(place) if not each.is_read and each.may_have_changed(place)]
        return sum(key in write.call.named or table in self._timeline.changed[write.tool] for write in suspects) < 2

    def _blame(self, writes: list[Write], place: Place, seen: Any) -> None:
        """Trace an unexpected change to one of these writes, or else note all the tools that may have made it."""
        table, suspects = place[0], [write for write in writes if not write.is_read]
        usual = [write for write in suspects if table in self._timeline.changed[write.tool]]
        culprits = usual or [write for write in suspects if not write.call.seems_refused]
        if len(culprits) == 1:
            self._note(culprits[0], place, seen)
            self._timeline.reach[culprits[0].tool].add(table)
        else:
            self._timeline.suspects[table].append({write.tool for write in culprits})

    def _note(self, write: Write, place: Place, seen: Any) -> None:
        """Note that a row was as `seen` after a write, and what kind of change that is."""
        timeline, (table, key) = self._timeline, place
        after = timeline.after[write.call]
        if place in after:
            if isinstance(after[place], Partial) and seen is not None:
                after[place] = Partial(seen | after[place]) if isinstance(seen, Partial) else seen
            return
        after[place], before = seen, write.before.row(table, key)
        if before is UNKNOWN:
            return
        if is_same(before, seen):
            timeline.unchanged[write.tool][table] += 1
            timeline.spared[write.tool][table] += place in write.touched or key in write.call.mentioned
            return
        timeline.changed[write.tool].add(table)
        if before is None:
            timeline.extended[write.tool].add(table)
        else:
            timeline.updated.setdefault(table, set()).update(path[0] for path in _differences(before, seen, ()) if path)
            if key not in write.call.named:
                timeline.side_effects[table].update(_differences(before, seen, ()))
        if seen is None:
            timeline.shrunk.add(table)


def blame_likeliest_tools(timeline: Timeline) -> None:
    """Put the changes that could not be traced to one call down to the tools that were most often suspected."""
    for table, groups in timeline.suspects.items():
        while groups := [tools for tools in groups if tools and all(table not in timeline.reach[t] for t in tools)]:
            blame = Counter(tool for tools in groups for tool in sorted(tools))
            alibis = {tool: timeline.unchanged[tool][table] for tool in blame}
            tool = max(blame, key=lambda tool: blame[tool] ** 2 / (blame[tool] + alibis[tool]))
            if blame[tool] < max(_LEAST_BLAME, alibis[tool] / _ALIBIS_PER_BLAME):
                break
            timeline.reach[tool].add(table)
            timeline.changed[tool].add(table)


def _differences(before: Any, after: Any, path: Path) -> Iterator[Path]:
    """Yield the paths at which two versions of a row differ."""
    if isinstance(before, dict) and isinstance(after, dict):
        for name, item in after.items():
            is_entry = isinstance(item, dict) and any(map(str.isdigit, name))
            yield from _differences(before.get(name), item, (*path, ANY if is_entry else name))
    elif not is_same(before, after):
        yield path

"""What was known before each call of the episodes, and what was seen after it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from aw_bridge.authoring.induction.recordings.calls import RecordedCall
from aw_bridge.authoring.induction.recordings.tables import LearntTable, Path, Place, Snapshot

NO_RISK, LOW_RISK, HIGH_RISK = range(3)
_ENOUGH_OTHER_ROWS = 12


class Partial(dict[str, Any]):
    """Some of a row's fields. The others were not shown."""


@dataclass
class Timeline:
    """The state before and after each call, and which tables each tool was seen to change."""

    before: dict[RecordedCall, Snapshot] = field(default_factory=dict)
    after: defaultdict[RecordedCall, dict[Place, Any]] = field(default_factory=lambda: defaultdict(dict))
    """The rows that were seen after a call, with no other write in between that may have changed them."""
    risk: dict[RecordedCall, int] = field(default_factory=dict)
    """How far `before` may be wrong: `NO_RISK` before any write, and `LOW_RISK` if the call's rows were seen since."""
    reach: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By tool, the tables in which it has changed a row that it does not name."""
    changed: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By tool, the tables in which it has changed any row."""
    extended: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By tool, the tables to which it has added a row."""
    shrunk: set[str] = field(default_factory=set)
    """The tables from which a row was deleted."""
    updated: dict[str, set[str]] = field(default_factory=dict)
    """The tables in which an existing row has changed, each with the fields that did."""
    suspects: defaultdict[str, list[set[str]]] = field(default_factory=lambda: defaultdict(list))
    """By table, the tools that may be the cause of each change that could not be traced to one call."""
    side_effects: defaultdict[str, set[Path]] = field(default_factory=lambda: defaultdict(set))
    """By table, the parts of its rows that have changed in a call which did not name the row."""
    unchanged: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """By tool, how often a row of each table was seen unchanged after it."""
    spared: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """The same, for the rows that the call named or led to."""

    def may_change(self, tool: str, table: LearntTable) -> bool:
        """Whether a write has changed a table, or too few reads have shown that it leaves the table alone."""
        if table.name in self.changed[tool] or table.is_counters:
            return table.name in self.changed[tool]
        unchanged = self.unchanged[tool][table.name]
        if not any(table.name in tables for tables in self.changed.values()):
            return not unchanged
        # In a learnt table, the link from the call to the row that it changes may be unknown.
        has_hidden_links = table.kind != "given" and any(table.name in tables for tables in self.reach.values())
        enough = _ENOUGH_OTHER_ROWS if self.side_effects[table.name] else 2
        is_cleared = self.spared[tool][table.name] > 1 or (unchanged >= enough and not has_hidden_links)
        return table.kind == "values" or not is_cleared


def is_same(first: Any, second: Any) -> bool:
    """Whether two values would be written alike, so that 1 is not 1.0. A `Partial` needs only its own fields."""
    if isinstance(second, Partial):
        return isinstance(first, dict) and all(name in first and is_same(first[name], v) for name, v in second.items())
    return first is second or (first == second and repr(first) == repr(second))

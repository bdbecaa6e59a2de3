"""What has been found out so far about the effects of one kind of call, and which changes are still unexplained."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from aw_bridge.authoring.induction.names import are_alike, names_an_id
from aw_bridge.authoring.induction.recordings.tables import ANY, UNKNOWN, LearntTable, Place
from aw_bridge.authoring.induction.recordings.timeline import Timeline, is_same
from aw_bridge.authoring.induction.rules.explain import Explainer
from aw_bridge.authoring.induction.rules.loops import Loop
from aw_bridge.authoring.induction.rules.source import indented, literal
from aw_bridge.authoring.induction.rules.terms import Row, Scope, Statement, Target, Term, lines_for
from aw_bridge.engine.world.table import as_key

UNEXPLAINED, UNSEEN = "no rule explains what it does to {}", "no episode reads {} after it"
"""The reasons to put a table's rows in doubt."""
LEAST_FOR_A_SUMMARY = 4
"""A summary of everything, such as a count, may change with only some calls of a tool."""
explain_effect = Explainer(depth=1)


@dataclass
class Effects:
    """What one kind of call does to the tables."""

    statements: list[Statement] = field(default_factory=list)
    changed: set[str] = field(default_factory=set)
    """The names of the fields that it sets, and of the tables that it adds to or deletes from."""
    grown: set[str] = field(default_factory=set)
    """The names of the lists and the tables that it adds to."""
    gaps: list[str] = field(default_factory=list)


class Findings:
    """The effects that were learnt so far from some examples, and what was seen of the rows after each of them."""

    def __init__(self, scope: Scope, examples: Sequence[int], timeline: Timeline) -> None:
        self.scope, self.examples, self.timeline = scope, examples, timeline
        self._after = {at: timeline.after.get(scope.calls[at], {}) for at in examples}
        self.unexplained = {
            (at, place): row
            for at, after in self._after.items()
            for place, row in after.items()
            if self._is_a_change(at, place, row)
        }
        """The changes that no statement accounts for yet, by example and place."""
        self.written: list[Row] = []
        self.covered: set[str] = set()
        """The tables that get a new row, or are put in doubt as a whole."""
        self.several: set[str] = set()
        """The tables to which a call adds more than one row, going by their counters."""
        self.deletes = False
        self.effects = Effects()

    def _is_a_change(self, at: int, place: Place, row: Any) -> bool:
        """Whether a call changed a row. One that was not known before counts as new if only the reply names it."""
        if is_same(before := self.scope.states[at].row(*place), row):
            return False
        if before is not UNKNOWN:
            return True
        call, table, key = self.scope.calls[at], self.scope.tables[place[0]], place[1]
        return self.scope.is_write and row is not None and key not in table.rows and key in call.mentioned - call.named

    def seen(self, scope: Scope, row: Row) -> dict[int, Any]:
        """Return what was seen of a row after each example."""
        seen = {}
        for index in scope.within(self._after) if isinstance(scope, Loop) else sorted(self._after):
            at, place = locate(scope, row, index)
            if place in self._after[at]:
                seen[index] = self._after[at][place]
        return seen

    def hidden_fields(self, table: LearntTable, seen: Target) -> list[str]:
        """Return the fields that the call may have changed, that some reply could show, and that no sighting does."""
        call = self.scope.calls[0]
        words = " ".join([call.tool.name, *(name for name in call.arguments if not names_an_id(name))])
        unseen = table.shown.intersection(table.fields).difference(*seen.values()) - {table.key_field}
        return sorted(
            name
            for name in unseen
            if name in self.timeline.updated.get(table.name, ())
            or are_alike(name, words)
            or not all(table.domain((name,)))
        )

    def writes_to(self, table: LearntTable) -> bool:
        return any(row.table is table for row in self.written)

    def writes_counter_of(self, table: LearntTable) -> bool:
        return any(row.table.kind == "values" and row.key.name == table.name for row in self.written)

    def add(self, scope: Scope, statement: Statement) -> None:
        """Add a statement to the effects, inside its loop if it has one."""
        whole = scope.block(statement.needs, statement.lines) if isinstance(scope, Loop) else statement
        self.effects.statements.append(whole)

    def forget_table(self, name: str, reason: str) -> None:
        """Add the statement that puts a whole table in doubt."""
        self.covered.add(name)
        self.effects.gaps.append(reason.format(name))
        self.add(self.scope, Statement(self.scope, lines=[f"db.forget({literal(name)})"]))

    def forgetting(self, scope: Scope, row: Row, reason: str) -> Statement:
        """Note a gap, and return the statement that puts a row in doubt."""
        self.effects.gaps.append(reason.format(row.table.name))
        line = f"db.forget({literal(row.table.name)}, {row.key.source})"
        statement = Statement(scope, lines=[line], needs=row.key.needs)
        holder = row.key.whole
        if holder and scope is self.scope and any(holder.values[at] is None for at in self.examples):
            return only_if(scope.term(f"{holder} is not None and {row.key} is not None", holder, row.key), statement)
        if type(None) in row.key.kinds:
            return only_if(scope.term(f"{row.key} is not None", row.key), statement)
        return only_if(test, statement) if row.hops and (test := self.exposure(scope, row)) else statement

    def exposure(self, scope: Scope, row: Row) -> Term | None:
        """Return a test for whether a call reaches the only kind of entry that side effects were seen to change.

        If they only ever changed a `balance` among a user's payment methods, a method with no balance is safe.
        """
        paths = self.timeline.side_effects[row.table.name]
        if len(paths) != 1 or (path := next(iter(paths)))[-2:-1] != (ANY,):
            return None
        entries = [term for term in scope.terms if term.key and term.origin == (row.table, path[:-1])]
        entry = min(entries, key=lambda term: term.cost, default=None)
        return entry and scope.term(f"{entry} is None or {literal(path[-1])} in {entry}", entry)


def locate(scope: Scope, row: Row, index: int) -> tuple[int, Place]:
    """Return the call that an example of a scope belongs to, and the table and the key of a row there."""
    at = scope.parents[index] if isinstance(scope, Loop) else index
    return at, (row.table.name, as_key(row.key.values[index]) or "")


def only_if(test: Term, statement: Statement) -> Statement:
    """Return a statement inside an `if`, together with the lines that only it needs."""
    done = dict.fromkeys(_closure(test.needs))
    inner = [*lines_for(statement.needs, done, test.scope), *statement.lines]
    outer = [each for each in done if each.scope is not test.scope or not each.lines]
    return Statement(test.scope, lines=[f"if {test.source}:", *indented(inner)], needs=[*test.needs, *outer])


def _closure(needs: Sequence[Statement]) -> Iterator[Statement]:
    for need in needs:
        yield need
        yield from _closure(need.needs)

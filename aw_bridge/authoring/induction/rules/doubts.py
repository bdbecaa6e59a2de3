"""Putting in doubt the rows and the tables that a call may change, if no episode has looked at them afterwards."""

import re

from aw_bridge.authoring.induction.names import are_alike, names_a_state, names_an_id
from aw_bridge.authoring.induction.recordings.tables import LearntTable
from aw_bridge.authoring.induction.recordings.timeline import Partial
from aw_bridge.authoring.induction.rules.findings import LEAST_FOR_A_SUMMARY, UNSEEN, Findings, only_if
from aw_bridge.authoring.induction.rules.guards import main_rows
from aw_bridge.authoring.induction.rules.loops import loops
from aw_bridge.authoring.induction.rules.searches import loop_over_found, referring_rows
from aw_bridge.authoring.induction.rules.terms import UNDEFINED, Row, Scope, Term
from aw_bridge.util.tool_names import CREATES, words_of
from aw_bridge.util.values import as_mapping

_AVAILABILITY = re.compile("avail|free|busy|occup|use|taken|book|active|has|updated|modified|last", re.IGNORECASE)


def doubt_what_was_not_seen(findings: Findings) -> None:
    scope = findings.scope
    given_loops = [loop for loop in loops(scope) if loop.items.is_given] if scope.is_write else []
    for where, row in [(each, row) for each in (scope, *given_loops) for row in each.rows]:
        if _may_change(findings, row) and not _is_accounted_for(findings, row) and _is_unseen(findings, where, row):
            findings.add(where, findings.forgetting(where, row, UNSEEN))
    if not scope.is_write:
        return
    for row in main_rows(scope):
        _doubt_unseen_arguments(findings, row)
    if findings.deletes:
        _doubt_referring_rows(findings)
    for table in scope.tables.values():
        if _may_get_unseen_rows(findings, table) or _may_change_out_of_reach(findings, table):
            findings.forget_table(table.name, UNSEEN)


def _may_change(findings: Findings, row: Row) -> bool:
    """Whether a call might change a row that it names, or one that such a row refers to."""
    scope, timeline, table = findings.scope, findings.timeline, row.table
    is_mutable = bool(timeline.side_effects[table.name]) or table.kind == "values"
    # A row that a new one only refers to, as a task does to its project, is safe if no such row ever changed.
    twins = (other for other in main_rows(scope) if other.table is table and other not in findings.written)
    is_stable = any(len(findings.seen(scope, other)) > 2 for other in twins) or table.name not in timeline.updated
    is_stable |= not any(_may_count_children(table, name) for name in table.fields or [""])
    if row.hops == 0:
        return not (findings.effects.grown and is_stable) or are_alike(table.name, scope.calls[0].tool.name)
    return scope.is_write and row.hops == 1 and is_mutable and not table.is_counters


def _may_count_children(table: LearntTable, name: str) -> bool:
    """Whether a field may change when a row that refers to its row is added, as a total or a status may."""
    is_plain = {*map(type, table.domain((name,)))} <= {str, bool} or names_an_id(name)
    return not name or not is_plain or names_a_state(name) or _AVAILABILITY.search(name) is not None


def _is_accounted_for(findings: Findings, row: Row) -> bool:
    """Whether a statement already deals with a row, or it is one that the call only refers to and that never exists."""
    if any(other.table is row.table and (other is row or _are_equal(other.key, row.key)) for other in findings.written):
        return True
    is_reached = row.key.scope is not findings.scope or any(
        row.key.values[at] is not UNDEFINED for at in findings.examples
    )
    return row.hops > 0 and (row.table.name in findings.covered or row.term.kinds <= {type(None)} or not is_reached)


def _are_equal(first: Term, second: Term) -> bool:
    return first.scope is not second.scope or list(first.values) == list(second.values)


def _is_unseen(findings: Findings, scope: Scope, row: Row) -> bool:
    """Whether too few reads have shown a row after the call to be sure that it stays as it was."""
    table, seen = row.table, findings.seen(scope, row)
    if all(isinstance(after, Partial) for after in seen.values()) and (not seen or findings.hidden_fields(table, seen)):
        seen = {}
    if row.hops and (test := findings.exposure(scope, row)):
        seen = {index: after for index, after in seen.items() if test.values[index] is True}
    if table.kind == "values":
        return len(seen) < (LEAST_FOR_A_SUMMARY if row.term.holds(dict) else 2)
    is_suspect = row.hops == 0 and table.name in findings.timeline.changed[findings.scope.calls[0].tool.name]
    return len(seen) < (2 if is_suspect else 1)


def _doubt_unseen_arguments(findings: Findings, row: Row) -> None:
    """Put a row in doubt when a call gives a new value for one of its fields, if no episode has read the outcome."""
    scope, effects, seen = findings.scope, findings.effects, findings.seen(findings.scope, row)
    for given in scope.terms:
        if not given.is_given or given.name not in row.table.fields or given is row.key:
            continue
        old = {at: as_mapping(row.term.values[at]).get(given.name) for at in findings.examples}
        new = [at for at, value in old.items() if given.values[at] not in (None, value)]
        is_read = any(at in seen and (seen[at] is None or given.name in as_mapping(seen[at])) for at in new)
        if new and seen and not is_read and given.name not in effects.changed | effects.grown:
            test = scope.term(f"{given} is not None", given)
            findings.add(scope, only_if(test, findings.forgetting(scope, row, UNSEEN)))


def _doubt_referring_rows(findings: Findings) -> None:
    """Put in doubt the rows that refer to a deleted one, since they may have gone with it."""
    for found in referring_rows(findings.scope):
        is_by_an_argument = len(found.where) == 1 and all(term.is_given for term in found.where.values())
        if is_by_an_argument and found.table.name not in findings.covered and not findings.writes_to(found.table):
            loop, row = loop_over_found(findings.scope, found)
            if not findings.seen(loop, row):
                findings.add(loop, findings.forgetting(loop, row, UNSEEN))


def _may_get_unseen_rows(findings: Findings, table: LearntTable) -> bool:
    """Whether a call may add rows to a table that no statement accounts for."""
    scope, tool = findings.scope, findings.scope.calls[0].tool.name
    is_named = any(row.table.name == table.name for row in main_rows(scope))
    is_reached = is_named or table.name in findings.covered or findings.writes_to(table)
    creates = not CREATES.isdisjoint(words_of(tool)[:1]) and are_alike(table.name, tool)
    is_never_read = not table.later and table.kind == "given"
    is_hidden = is_never_read and any(found.table is table for found in referring_rows(scope))
    is_likely = creates or is_hidden or findings.writes_counter_of(table)
    return table.name in findings.several or (is_likely and not is_reached)


def _may_change_out_of_reach(findings: Findings, table: LearntTable) -> bool:
    """Whether a call may change a row that it has no known link to, in a table whose rows have changed that way."""
    scope, timeline = findings.scope, findings.timeline
    is_reached = table.name in findings.covered or any(row.table is table for row in scope.rows)
    is_exposed = table.kind in ("rows", "replies") and bool(timeline.side_effects[table.name])
    return is_exposed and not is_reached and timeline.may_change(scope.calls[0].tool.name, table)

"""Learning what a write does to the tables, from the rows that were seen before and after it."""

from collections.abc import Sequence

from aw_bridge.authoring.induction.recordings.timeline import Timeline
from aw_bridge.authoring.induction.rules.doubts import doubt_what_was_not_seen
from aw_bridge.authoring.induction.rules.findings import UNEXPLAINED, Effects, Findings
from aw_bridge.authoring.induction.rules.loops import loops
from aw_bridge.authoring.induction.rules.new_rows import learn_new_row
from aw_bridge.authoring.induction.rules.row_changes import learn_row
from aw_bridge.authoring.induction.rules.searches import loop_over_found, referring_rows
from aw_bridge.authoring.induction.rules.terms import Row, Scope


def effects_of(scope: Scope, examples: Sequence[int], timeline: Timeline, *, is_refusal: bool) -> Effects:
    findings = Findings(scope, examples, timeline)
    _learn_changes(findings)
    if not is_refusal:
        doubt_what_was_not_seen(findings)
    return findings.effects


def _learn_changes(findings: Findings) -> None:
    """Account for each change by the most direct way to its row. Counters come first, since new keys use them."""
    scope = findings.scope
    rows = sorted(scope.rows, key=_directness)
    counters = [row for row in rows if row.table.kind == "values" and row.term.holds(int)]
    for row in (*counters, *(row for row in rows if row.hops == 0 and row not in counters)):
        learn_row(findings, scope, row)
    for table in scope.tables.values():
        learn_new_row(findings, table)
    for loop in loops(scope) if findings.unexplained else ():
        for row in loop.rows:
            if loop.items.is_given or not any(other.table is row.table for other in rows):
                learn_row(findings, loop, row)
    for row in (row for row in rows if row.hops and row not in counters):
        learn_row(findings, scope, row)
    for found in referring_rows(scope) if findings.unexplained else ():
        learn_row(findings, *loop_over_found(scope, found))
    for name in dict.fromkeys(name for _, (name, _) in findings.unexplained):
        findings.forget_table(name, UNEXPLAINED)


def _directness(row: Row) -> tuple[bool, int, float]:
    return row.table.kind != "values" or bool(row.table.fields), row.hops, row.term.cost

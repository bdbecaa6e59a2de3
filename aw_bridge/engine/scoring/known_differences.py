"""Comparing an episode with its reference calls while some rows are in doubt, with no model."""

from collections.abc import Iterator

from aw_bridge.engine.domain.history import History
from aw_bridge.engine.log.row_changes import Exactness, RowChange, least_exact
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.world.table import comparable
from aw_bridge.util.errors import UnknownError


def has_doubts(history: History) -> bool:
    """Whether any step has put rows in doubt, even if they have been shown again since."""
    return any(change.is_doubt for step in history.steps for change in step.row_changes)


def exactness_of_writes(history: History) -> Exactness:
    """Return the lowest exactness of the calls that could have written.

    That includes the refused ones, since the real server may accept a call that the model refused.
    """

    def could_write(step: Step) -> bool:
        tool = history.world.servers[step.server].tools_by_name.get(step.tool)
        return step.may_have_changed_records or (step.happened and tool is not None and not tool.seems_to_read)

    return least_exact(*(step.exactness for step in history.steps if could_write(step)))


def made_same_writes(expected: History, found: History) -> bool:
    """Whether both made the same writes in the same order, so that a deterministic server would end up the same."""
    return list(_writes(expected)) == list(_writes(found))


def _writes(history: History) -> Iterator[object]:
    for step in history.steps:
        if step.may_have_changed_records:
            # Equal calls may still have other effects, as when a fault makes one of them happen twice.
            changes = [change for change in step.row_changes if change.kind == "put" or change.is_doubt]
            effects = [(change.kind, change.table, change.key, comparable(change.row)) for change in changes]
            arguments = step.arguments if step.true_arguments is None else step.true_arguments
            yield step.server, step.tool, comparable(arguments), effects, step.sql


def certain_differences(expected: History, found: History) -> Iterator[RowChange]:
    """Yield the rows that differ, and that both sides know exactly. `before` is the expected row."""
    for table, key in dict.fromkeys([*expected.state.records.versions, *found.state.records.versions]):
        drafts = expected.state.records_draft(), found.state.records_draft()
        try:
            before, row = (draft.get(table, key) for draft in drafts)
        except UnknownError:
            continue
        if all(draft.exactness == "exact" for draft in drafts) and comparable(before) != comparable(row):
            yield RowChange(kind="put", table=table, key=key, before=before, row=row)

"""What each step of an episode did to the records, for people to read."""

from collections.abc import Container, Sequence

from aw_bridge.engine.log.row_changes import RowChange
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.records.diff import Diff, diffs
from aw_bridge.engine.sql.database import Database
from aw_bridge.engine.sql.tables import sql_differences
from aw_bridge.engine.world.world import World
from aw_bridge.util.errors import BridgeError

_MAX_ROWS = 50


def step_diffs(world: World, steps: Sequence[Step], shown: Container[int] | None = None) -> dict[int, list[Diff]]:
    """Return the diffs of the steps in `shown`, or of all steps, by step number.

    `steps` must start at the episode's first step, since its SQL is run again.
    """
    found: dict[int, list[Diff]] = {}
    database: Database | None = None
    for step in steps:
        changes: list[RowChange] = list(step.row_changes)
        is_shown, problems = shown is None or step.number in shown, []
        try:
            if step.sql and step.moment and (before := database or world.state.database):
                database = before.after(step.sql, step.moment)
                changes += sql_differences(before, database) if is_shown else ()
        except BridgeError as error:
            problems.append(Diff(f"changed the SQL database. {error}", []))
        if is_shown:
            found[step.number] = [*diffs(changes[:_MAX_ROWS]), *problems]
            if len(changes) > _MAX_ROWS:
                found[step.number].append(Diff(f"touched {len(changes) - _MAX_ROWS:,} more rows", []))
    return found

"""Converting between a world's state and the tables that rules are learnt on."""

from collections.abc import Iterable

from aw_bridge.authoring.induction.recordings.tables import LearntTable
from aw_bridge.engine.world.state import State
from aw_bridge.engine.world.table import DEFAULT_KEY
from aw_bridge.util.values import JSON


def given_tables(state: State) -> list[LearntTable]:
    """Return a world's tables in the form in which rules are learnt on them."""
    return [
        LearntTable(
            table.name,
            table.key_field if table.rows else None,
            dict(zip(table.keys, table.rows, strict=True)) | dict.fromkeys(table.absent),
            is_whole=table.name not in state.partial,
            kind="given",
        )
        for table in state.tables.values()
        if not table.flaw
    ]


def as_state(tables: Iterable[LearntTable]) -> State:
    """Return learnt tables as a world's state. A table is a list if its rows hold their keys, and else a mapping."""
    state: JSON = {"records": {}, "keys": {}, "partial": []}
    for table in tables:
        is_list = table.key_field is not None and None not in table.rows.values()
        state["records"][table.name] = list(table.rows.values()) if is_list else table.rows
        if is_list and table.key_field != DEFAULT_KEY:
            state["keys"][table.name] = table.key_field
        if not table.is_whole:
            state["partial"].append(table.name)
    return State(**state)

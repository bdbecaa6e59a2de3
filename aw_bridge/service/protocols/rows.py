"""A world's tasks as the data rows of a protocol."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from aw_bridge.engine.world.flat_tools import FlatTools
from aw_bridge.service.protocols import nemo_gym, openenv
from aw_bridge.util.documents.text import refuse_overwrite, write_text
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import derive_seed, to_json
from aw_bridge.wiring.opening import read_world
from aw_bridge.wiring.outputs import refuse_store, refuse_world

_PROTOCOLS = {"nemo-gym": (nemo_gym.data_row, nemo_gym.RESERVED), "openenv": (openenv.data_row, openenv.RESERVED)}


class WrittenRows(NamedTuple):
    """What `export_rows` wrote."""

    rows: int
    tasks: int
    held_out: int
    """The number of tasks that were left out since they are in the test split."""


def export_rows(
    protocol: str, world: Path, path: Path, store: Path, *, task: str | None, split: str | None, seeds: int, force: bool
) -> WrittenRows:
    """Write `seeds` rows for each task. Unless a task or a split is named, the test split is left out."""
    refuse_overwrite(path, force)
    refuse_world(path, world)
    refuse_store(path, store)
    loaded, (data_row, reserved) = read_world(world)[0], _PROTOCOLS[protocol]
    tasks = [loaded.task(task)] if task else loaded.tasks
    chosen = [each for each in tasks if (each.split == split if split else task or each.split != "test")]
    if not chosen:
        splits = ", ".join(f"{n} in {name or 'no split'}" for name, n in Counter(t.split for t in tasks).items())
        raise InputError(f"There is no task to write. The world has {splits or 'none'}.")
    if silent := [each.id for each in chosen if not each.prompt]:
        raise InputError(f"The task {silent[0]!r} has no `prompt`, and a row needs one.")
    tools = FlatTools(loaded, reserved)
    rows = [data_row(each, derive_seed(each.id, number), tools) for number in range(seeds) for each in chosen]
    write_text(path, "".join(to_json(row) + "\n" for row in rows))
    return WrittenRows(len(rows), len(chosen), 0 if split else len(tasks) - len(chosen))

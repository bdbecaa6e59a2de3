"""The `compare` function, and finding the runs that a user names."""

import os
from pathlib import Path

from aw_bridge.engine.store.catalogue import RunRow
from aw_bridge.engine.store.store import Store
from aw_bridge.evaluation.compare import baseline_file
from aw_bridge.evaluation.compare.comparing import compared
from aw_bridge.evaluation.compare.report import Comparison
from aw_bridge.evaluation.compare.results import RunResults, results_of
from aw_bridge.runner.budget import Prices, check_prices
from aw_bridge.util.errors import InputError, suggest
from aw_bridge.wiring.archive import Archive
from aw_bridge.wiring.opening import StrPath

_SUGGESTED_RUNS = 10


def compare(
    before: StrPath, after: StrPath, *, store: StrPath | None = None, prices: Prices | None = None
) -> Comparison:
    """Find the tasks and faults on which one run did better or worse than another.

    Args:
        before: A run's id, its name, or the path of a baseline file. A name stands for the newest run that has it.
        after: The same, for the run to judge.
        store: The episode store.
        prices: The cost of a million tokens, as `{"gpt-4o": (2.5, 10)}`. Others come from litellm, if it is installed.

    Raises:
        InputError: A run was not found, a file is damaged, or the runs have no task in common.

    Examples:
        >>> comparison = aw_bridge.compare("baseline.json", "new-prompt")
        >>> print([task.id for task in comparison.tasks if task.change == "worse"])
    """
    check_prices(prices or {})
    with Archive(None if store is None else os.fspath(store)) as archive:
        (old, old_file), (new, new_file) = (_read(archive, os.fspath(each)) for each in (before, after))
    if old.run == new.run and not (old_file or new_file):
        raise InputError(f"Both are {old.run}. A name stands for its newest run, so give an older one by its id.")
    return compared(old, new, (old_file, new_file), prices or {})


def _read(archive: Archive, name: str) -> tuple[RunResults, str | None]:
    """Return the results that a name stands for, and the file that they came from, if any."""
    is_run = archive.path.exists() and archive.store.catalogue.run_by_id_or_name(name) is not None
    if name.endswith(".json") or (not is_run and os.path.lexists(name)):
        return baseline_file.load(Path(name)), name
    return results_of(archive.store, find_run(archive.store, name)), None


def find_run(store: Store, name: str) -> RunRow:
    """Return the run with this id, or else the newest one with this name."""
    if (run := store.catalogue.run_by_id_or_name(name)) is None:
        recent = dict.fromkeys(each.name or each.id for each in store.catalogue.runs(_SUGGESTED_RUNS))
        raise InputError(f"{store.path} has no run with the id or name {name!r}. {suggest(name, recent)}")
    return run

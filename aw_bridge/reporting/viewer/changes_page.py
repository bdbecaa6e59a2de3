"""The page of what changed between two runs."""

from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from aw_bridge.engine.store.store import Store
from aw_bridge.evaluation.compare import wording
from aw_bridge.evaluation.compare.api import find_run
from aw_bridge.evaluation.compare.comparing import compared
from aw_bridge.evaluation.compare.report import Comparison
from aw_bridge.evaluation.compare.results import results_of
from aw_bridge.reporting.viewer.one_file import OneFile
from aw_bridge.reporting.viewer.site import HtmlPage, Site

_MAX_ROWS, _MAX_ROWS_BY_CHANCE, _MAX_EXAMPLES = 1000, 100, 25


def changes_page(site: Site, comparison: Comparison) -> HtmlPage:
    tables = [
        (noun, *wording.shown_rows(rows, _MAX_ROWS, _MAX_ROWS_BY_CHANCE))
        for noun, rows in (("Task", comparison.tasks), ("Fault", comparison.faults))
        if rows
    ]
    title = f"{comparison.runs[1].label} against {comparison.runs[0].label}"
    examples = [row.example for _, rows, _ in tables for row in rows if row.example]
    known = {episode for each in examples for episode in (each.before, each.after) if site.store.key_of(episode)}
    return site.page("changes", title, comparison=comparison, tables=tables, known=known, wording=wording)


def changes_between(site: Site, before: str, after: str) -> HtmlPage:
    """Compare two runs of the store, each given by its id or its name."""
    old, new = (results_of(site.store, find_run(site.store, name)) for name in (before, after))
    return changes_page(site, compared(old, new, (None, None), {}))


def write_changes(store_path: Path, comparison: Comparison, path: Path) -> None:
    """Write a comparison as one file, with those episodes of its first rows that the store has."""
    with ExitStack() as stack:
        if not store_path.exists():  # two baselines need none
            store_path = Path(stack.enter_context(TemporaryDirectory(prefix="aw-bridge-")), "empty.db")
        store = stack.enter_context(closing(Store(store_path, may_be_read_only=True)))
        file = OneFile(store)
        file.add("changes", "runs", lambda: changes_page(file.site, comparison))
        rows = sorted((*comparison.tasks, *comparison.faults), key=lambda row: row.change == "same")
        for example in [row.example for row in rows if row.example][:_MAX_EXAMPLES]:
            if len(stored := [each for each in (example.after, example.before) if store.key_of(each)]) == 2:
                file.add_comparison(*stored)
            elif stored:
                file.add_episode(stored[0])
        file.write(path)

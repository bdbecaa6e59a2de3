"""Writing a run's pages as one HTML file, which has no script and loads nothing."""

from contextlib import closing
from itertools import islice
from pathlib import Path

from aw_bridge.engine.store.catalogue import Filter
from aw_bridge.engine.store.store import Entry, Store
from aw_bridge.evaluation.fidelity.report import FidelityReport
from aw_bridge.evaluation.stress.report import StressReport
from aw_bridge.reporting.viewer.pages import Links, Pages
from aw_bridge.reporting.viewer.rendering import FILE_POLICY, STYLE, render
from aw_bridge.util.documents.text import write_text

MARK = " · aw-bridge</title>"
"""Every report has this text near its start, by which it can be recognised."""
_MAX_EPISODES = 50


class _AnchorLinks(Links):
    is_served = False

    def __init__(self) -> None:
        self.pages: set[tuple[str, str]] = set()

    def to(self, view: str, name: str) -> str | None:
        return f"#{view}-{name}" if (view, name) in self.pages else None


def write_report(store_path: Path, run: str, path: Path) -> bool:
    """Write a run's HTML report. Return False if the run stopped before it was stored."""
    with closing(Store(store_path)) as store:
        if (row := store.catalogue.run(run)) is None:
            return False
        pages = Pages(store, links := _AnchorLinks())
        chosen = _choose_episodes(store, run, pages.report(row))
        controls = {entry.summary.id: control for entry in chosen if (control := pages.control(entry))}
        entries = {entry.summary.id: entry for entry in (*chosen, *controls.values())}
        links.pages = {("run", run), *(("episode", name) for name in entries), *(("comparison", n) for n in controls)}
        sections = {f"episode-{name}": pages.episode(name) for name in entries}
        sections |= {f"comparison-{name}": pages.comparison(name) for name in controls}
        front = pages.run(Filter(run), only=[entry.key for entry in entries.values() if entry.summary.run == run])
    write_text(path, render("file", run=run, front=front, sections=sections, style=STYLE, policy=FILE_POLICY))
    return True


def _choose_episodes(store: Store, run: str, report: object) -> list[Entry]:
    """Choose the episodes to include: those that the report names, then those that did not pass, then the others."""
    names: list[str] = []
    if isinstance(report, StressReport):
        names = [*(fault.episode for fault in report.faults if fault.episode), *report.control.failures]
    elif isinstance(report, FidelityReport):
        names = [miss.episode for model in report.models for miss in model.worst]
    keys = [store.key_of(name) for name in dict.fromkeys(names)]
    for passed in (False, True):
        keys += store.catalogue.episodes(Filter(run, passed=passed), _MAX_EPISODES)
    return [store.entry(key) for key in islice(filter(None, dict.fromkeys(keys)), _MAX_EPISODES)]

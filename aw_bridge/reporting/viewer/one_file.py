"""Writing pages as one HTML file, which has no script and loads nothing."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from aw_bridge.engine.store.catalogue import Filter, RunRow
from aw_bridge.engine.store.store import Entry, Store
from aw_bridge.evaluation.fidelity.report import FidelityReport
from aw_bridge.evaluation.stress.report import StressReport
from aw_bridge.reporting.viewer.comparison_page import comparison_page
from aw_bridge.reporting.viewer.episode_page import episode_page
from aw_bridge.reporting.viewer.links import AnchorLinks, anchor
from aw_bridge.reporting.viewer.listing import Listing
from aw_bridge.reporting.viewer.rendering import FILE_POLICY, STYLE, render
from aw_bridge.reporting.viewer.run_page import run_page
from aw_bridge.reporting.viewer.site import HtmlPage, Site
from aw_bridge.reporting.viewer.stress import failed_controls
from aw_bridge.util.documents.text import write_text

MARK = " · aw-bridge</title>"
"""Every report has this text near its start, by which it can be recognised."""
_MAX_EPISODES = 50


class OneFile:
    """The pages of a file. They are rendered last, so that each links to all the others that the file holds.

    The file opens on the page that was added first.
    """

    def __init__(self, store: Store) -> None:
        self._links = AnchorLinks()
        self.site = Site(store, self._links)
        self.episodes: dict[str, Entry] = {}
        self._wanted: dict[str, set[int]] = {}
        self._pages: dict[str, Callable[[], HtmlPage]] = {}

    def add(self, view: str, name: str, page: Callable[[], HtmlPage], other: str | None = None) -> None:
        """Add the page to which `links.to(view, name, other)` leads."""
        self._pages[anchor(view, name, other)] = page

    def add_episode(self, episode: str, steps: Iterable[int] = ()) -> None:
        """Add an episode's page. It shows the steps with these numbers, however long the episode is."""
        self.episodes[episode] = self.site.entry(episode)
        (wanted := self._wanted.setdefault(episode, set())).update(steps)
        self.add("episode", episode, partial(episode_page, self.site, episode, wanted=wanted))

    def add_comparison(self, episode: str, other: str | None = None) -> None:
        """Add an episode beside `other`, or else beside its control if it has one, and the page of each."""
        self.add_episode(episode)
        if second := self.site.entry(other) if other else self.site.control(self.episodes[episode]):
            self.add_episode(second.summary.id)
            self.add("comparison", episode, partial(comparison_page, self.site, episode, other), other)

    def write(self, path: Path) -> None:
        self._links.pages = set(self._pages)
        (name, front), *sections = ((name, page()) for name, page in self._pages.items())
        write_text(path, render("file", name=name, front=front, sections=sections, style=STYLE, policy=FILE_POLICY))


def write_report(store_path: Path, run: str, path: Path) -> bool:
    """Write a run's HTML report. Return False if the run stopped before it was stored."""
    with closing(Store(store_path)) as store:
        file = OneFile(store)
        if (row := store.catalogue.run(run)) is None:
            return False

        def front() -> HtmlPage:
            own = [entry for entry in file.episodes.values() if entry.summary.run == run]
            keys = [entry.key for entry in sorted(own, key=lambda entry: entry.summary.passed)]
            return run_page(file.site, row, Listing.of(file.site, Filter(run), keys))

        file.add("run", run, front)
        chosen = _named_episodes(file.site, row)
        for episode in _other_episodes(store, run):
            if len(chosen) >= _MAX_EPISODES:
                break
            chosen.setdefault(episode, [])
        for episode, steps in chosen.items():
            file.add_episode(episode, steps)
            file.add_comparison(episode)
        file.write(path)
    return True


def _named_episodes(site: Site, run: RunRow) -> dict[str, list[int]]:
    """Return every stored episode that a run's report names, with the numbers of the steps that it names."""
    named: dict[str, list[int]] = {}
    if isinstance(report := site.report(run), StressReport):
        broken = (fault.episode for fault in report.faults if fault.episode)
        named = {episode: [] for episode in (*broken, *failed_controls(site, report))}
    elif isinstance(report, FidelityReport):
        for miss in (miss for model in report.models for miss in model.worst):
            named.setdefault(miss.episode, []).append(miss.step)
    return {episode: steps for episode, steps in named.items() if site.store.key_of(episode)}


def _other_episodes(store: Store, run: str) -> Iterator[str]:
    """Yield a failure of each task, then other failures, then episodes with a simulator error, and then any."""
    yield from (task.failure for task in store.catalogue.by_task(Filter(run)) if task.failure)
    for matching in (Filter(run, passed=False), Filter(run, status="simulator_error"), Filter(run)):
        yield from (store.entry(key).summary.id for key in store.catalogue.episodes(matching, _MAX_EPISODES))

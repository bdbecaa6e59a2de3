"""What every page is made from, whether it is served or written to a file."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from markupsafe import Markup

from aw_bridge.engine.log.steps import Record, Summary
from aw_bridge.engine.store.catalogue import KILLED, RunRow, TaskRow
from aw_bridge.engine.store.runs import run_lock
from aw_bridge.engine.store.store import Entry, Store
from aw_bridge.engine.world.world import World
from aw_bridge.evaluation.fidelity.report import FidelityReport
from aw_bridge.evaluation.stress.report import StressReport
from aw_bridge.reporting.viewer.links import Links, anchor
from aw_bridge.reporting.viewer.rendering import render
from aw_bridge.training.common.report import TrainingReport
from aw_bridge.util.errors import InputError
from aw_bridge.util.locks import Locks

_REPORTS: dict[str, type[Record]] = {"stress": StressReport, "fidelity": FidelityReport, "train": TrainingReport}
_MAX_WORLDS = 4


class HtmlPage(NamedTuple):
    """A page's title and the HTML of its body."""

    title: str
    body: Markup


def owner_of(run: str) -> str:
    """Return the run that an episode's run id stands for. A training's held-out episodes have an id of their own."""
    return run.removesuffix("-eval")


def has_failed(episode: Summary) -> bool:
    """Whether an episode was scored and did not pass."""
    return not episode.passed and episode.status not in ("running", "simulator_error")


def dead_runs(runs: Iterable[str], locks: Locks) -> list[str]:
    """Return those of these runs whose process is gone."""
    return [run for run in runs if locks.is_free(run_lock(owner_of(run)))]


class Site:
    """A store, and the links between its pages.

    `worlds` keeps the last few worlds by their hashes, since a large one is slow to read. Sites may share it.
    """

    def __init__(self, store: Store, links: Links, worlds: dict[str, World] | None = None) -> None:
        self.store, self.catalogue, self.links = store, store.catalogue, links
        self._worlds = {} if worlds is None else worlds
        # A run notes its end before it lets go of its lock. So the locks are read first, and then no run that ends
        # meanwhile can look killed.
        self.dead_runs = frozenset(dead_runs(store.catalogue.open_runs(), store.locks))

    def page(self, template: str, title: str, /, **values: Any) -> HtmlPage:
        """Render a template, which also gets `site`, `links` and `anchor`."""
        return HtmlPage(title, render(template, site=self, links=self.links, anchor=anchor, **values))

    def run(self, run: str) -> RunRow:
        if (row := self.catalogue.run(run)) is None:
            raise InputError(f"There is no run {run!r} in this store.")
        return row

    def run_of(self, episode: Summary) -> tuple[str, str | None] | None:
        """Return the id and the label of an episode's run, if it has one."""
        return (run := owner_of(episode.run), self.catalogue.name_of(run)) if episode.run else None

    def state(self, run: RunRow) -> str:
        """Return `running`, `killed`, `stopped` or `finished`."""
        if run.has_ended:
            return "stopped" if run.stopped else "finished"
        return KILLED if run.id in self.dead_runs else "running"

    def unscored(self, run: RunRow, task: TaskRow | None = None) -> int:
        """Count the episodes of a run or of its task that got no score, apart from those that a resume made up for."""
        counts = task or run
        left = counts.episodes - counts.scored - (counts.running if self.state(run) == "running" else 0)
        planned = run.planned and (run.repeats if task and run.command == "run" else run.planned)
        return max(min(left, planned - counts.scored), 0) if planned else left

    def status(self, episode: Summary) -> str:
        """Return an episode's status, which is `killed` if nothing is left to end it."""
        return KILLED if episode.status == "running" and episode.run in self.dead_runs else episode.status

    def report(self, run: RunRow) -> Record | None:
        """Return the stored report of a stress test, a fidelity measurement or a training, if the run has one."""
        text = self.store.runs.report(run.id) if run.command in _REPORTS else None
        return _REPORTS[run.command].model_validate_json(text) if text else None

    def entry(self, episode: str) -> Entry:
        if (entry := self.store.find(episode)) is None:
            raise InputError(f"There is no episode {episode!r} in this store.")
        return entry

    def world(self, entry: Entry) -> World:
        """Return an episode's world, with its task applied."""
        world = self._worlds.pop(entry.world_hash, None) or self.store.world(entry.world_hash)
        self._worlds[entry.world_hash] = world
        if len(self._worlds) > _MAX_WORLDS:
            del self._worlds[next(iter(self._worlds))]
        return world.for_task(entry.summary.task)

    def control(self, entry: Entry) -> Entry | None:
        """Return the control of an episode that failed or that a fault struck, if it has one."""
        needs_one = has_failed(entry.summary) or self.catalogue.struck(entry.key)
        key = self.catalogue.control(entry.key) if needs_one else None
        return self.store.entry(key) if key else None

"""The viewer's pages, which are the same whether they are served or written to a file."""

from abc import ABC, abstractmethod
from collections import defaultdict
from statistics import fmean
from typing import Any, NamedTuple, get_args

from markupsafe import Markup

from aw_bridge.engine.log.steps import Record, Status, Step
from aw_bridge.engine.state.step_diffs import step_diffs
from aw_bridge.engine.store.catalogue import Filter, RunRow
from aw_bridge.engine.store.store import Entry, Store
from aw_bridge.evaluation.fidelity.report import FidelityReport
from aw_bridge.evaluation.stress.report import FaultReport, StressReport
from aw_bridge.reporting.viewer import pairing
from aw_bridge.reporting.viewer.details import details
from aw_bridge.reporting.viewer.rendering import render
from aw_bridge.reporting.viewer.timeline import timeline
from aw_bridge.runner.report import wilson
from aw_bridge.training.common.curve import Lines, as_svg, lines_of
from aw_bridge.training.common.report import TrainingReport
from aw_bridge.util.errors import InputError

ROWS, STEPS = 50, 200
_REPORTS: dict[str, type[Record]] = {"stress": StressReport, "fidelity": FidelityReport, "train": TrainingReport}
_MIN_EPISODES_PER_POINT, _MAX_POINTS = 10, 50


class HtmlPage(NamedTuple):
    """A page's title and the HTML of its body."""

    title: str
    body: Markup


class Links(ABC):
    """Makes the links between pages."""

    is_served: bool

    @abstractmethod
    def to(self, view: str, name: str) -> str | None:
        """Return the URL of a page, or None if that page is not available."""


class Pages:
    """Renders a store's runs and episodes as pages."""

    def __init__(self, store: Store, links: Links) -> None:
        self._store, self._catalogue, self._links = store, store.catalogue, links

    def _page(self, template: str, title: str, **values: Any) -> HtmlPage:
        return HtmlPage(title, render(template, links=self._links, **values))

    def runs(self, before: int | None) -> HtmlPage:
        rows = self._catalogue.runs(ROWS + 1, before)
        runs = [(run, self.report(run) if run.command == "fidelity" else None) for run in rows[:ROWS]]
        return self._page("runs", "Runs", runs=runs, older=rows[ROWS - 1].key if rows[ROWS:] else None)

    def episodes(self, matching: Filter, before: int | None) -> HtmlPage:
        return self._page("episodes", "Episodes", **self._listing(matching, before))

    def _listing(self, matching: Filter, before: int | None, only: list[int] | None = None) -> dict[str, Any]:
        keys = self._catalogue.episodes(matching, ROWS + 1, before) if only is None else only
        older = keys[ROWS - 1] if only is None and keys[ROWS:] else None
        return {
            "rows": [(self._store.entry(key).summary, self._catalogue.struck(key)) for key in (only or keys[:ROWS])],
            "older": older,
            "total": self._catalogue.count(matching),
            "matching": matching,
            "statuses": get_args(Status),
            "tasks": self._catalogue.tasks(),
            "kinds": self._catalogue.fault_kinds(),
        }

    def report(self, run: RunRow) -> Record | None:
        """Return the stored report of a stress test, a fidelity measurement or a training, if the run has one."""
        text = self._store.runs.report(run.id)
        return _REPORTS[run.command].model_validate_json(text) if text else None

    def run(self, matching: Filter, before: int | None = None, only: list[int] | None = None) -> HtmlPage:
        """Render a run. `only` gives the episodes to list, in place of a page of those that match."""
        if (run := self._catalogue.run(str(matching.run))) is None:
            raise InputError(f"There is no run {matching.run!r} in this store.")
        report = self.report(run)
        unit, lines = (
            ("step", lines_of(report)) if isinstance(report, TrainingReport) else ("episode", self._reward_curve(run))
        )
        return self._page(
            "run",
            run.id,
            run=run,
            report=report,
            interval=wilson(run.passed, run.scored) if run.scored else None,
            grid=_grid(report) if isinstance(report, StressReport) else None,
            curve=Markup(as_svg(unit, lines)) if lines else None,
            **self._listing(matching, before, only),
        )

    def _reward_curve(self, run: RunRow) -> Lines:
        """Return a run's reward curve. A stress test has none, since its episodes come in the order of its search."""
        if run.command == "stress" or len(rewards := self._catalogue.rewards(run.id)) < 2 * _MIN_EPISODES_PER_POINT:
            return {}
        size = max(-(-len(rewards) // _MAX_POINTS), _MIN_EPISODES_PER_POINT)
        points = [(min(at + size, len(rewards)), fmean(rewards[at : at + size])) for at in range(0, len(rewards), size)]
        return {f"{size} at a time": points}

    def entry(self, episode: str) -> Entry:
        if (entry := self._store.find(episode)) is None:
            raise InputError(f"There is no episode {episode!r} in this store.")
        return entry

    def control(self, entry: Entry) -> Entry | None:
        """Return the control of an episode that failed or that a fault struck, if it has one."""
        summary = entry.summary
        is_failed = not summary.passed and summary.status not in ("running", "simulator_error")
        key = self._catalogue.control(entry.key) if is_failed or self._catalogue.struck(entry.key) else None
        return self._store.entry(key) if key else None

    def episode(self, episode: str, first: int = 1) -> HtmlPage:
        """Render an episode, with one page of steps from the step numbered `first`."""
        entry = self.entry(episode)
        summary, steps, shown = entry.summary, self._store.steps(entry.key), range(first, first + STEPS)
        world, events, number = self._store.world(entry.world_hash), [], 1
        said = self._store.dialogue.utterances(entry.key)
        for event in timeline(steps, self._store.agents.calls(entry.key), said, summary.answer):
            if min(number, len(steps) or 1) in shown:
                events.append(event)
            number += isinstance(event, Step)
        return self._page(
            "episode",
            f"Episode {episode}",
            episode=summary,
            task=world.task(summary.task).prompt if summary.task and not said else None,
            events=events,
            details=details(world.for_task(summary.task), steps, shown),
            diffs=step_diffs(world.for_task(summary.task), steps[: shown.stop - 1], shown),
            shown=shown,
            output=self._store.agents.output(entry.key),
            has_control=self.control(entry) is not None,
        )

    def comparison(self, episode: str, other: str | None = None) -> HtmlPage:
        """Render an episode beside its control, or beside the episode `other`."""
        entry = self.entry(episode)
        if (control := self.entry(other) if other else self.control(entry)) is None:
            why = (
                "no fault struck it, and it did not fail"
                if entry.summary.passed
                else "its run has no other of its task that is free of faults"
            )
            raise InputError(f"Episode {episode} has no control: {why}. Name another with ?with=ID.")
        steps = [self._store.steps(each.key) for each in (entry, control)]
        worlds = [self._store.world(each.world_hash).for_task(each.summary.task) for each in (entry, control)]
        rows = pairing.rows(*steps)
        first = next((at for at, row in enumerate(rows) if row.difference), None)
        start = max((first or 0) - STEPS // 2, 0)
        return self._page(
            "comparison",
            f"Episode {episode} beside its control",
            sides=(entry.summary, control.summary),
            rows=(shown := rows[start : start + STEPS]),
            diffs=[
                step_diffs(worlds[side], steps[side], {step.number for row in shown if (step := row[:2][side])})
                for side in (0, 1)
            ],
            left_out=max(len(rows) - min(STEPS, len(rows) - start), 0),
            first=None if first is None else rows[first],
        )


def _grid(report: StressReport) -> dict[str, Any]:
    """Arrange single faults by kind and tool, the worst first. Combinations have no one tool, and are listed apart."""
    cells: dict[tuple[str, str], list[FaultReport]] = defaultdict(list)
    for fault in report.faults:
        if len(fault.faults) == 1:
            cells[fault.kind, fault.tool].append(fault)
    kinds, tools = (list(dict.fromkeys(place[axis] for place in cells)) for axis in (0, 1))
    return {"kinds": kinds, "tools": tools, "cells": dict(cells)}

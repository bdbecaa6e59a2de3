"""The page of a run: how far it got, its report, its results by task, and its episodes."""

from statistics import fmean
from typing import NamedTuple

from markupsafe import Markup

from aw_bridge.engine.store.catalogue import Filter, RunRow, TaskRow
from aw_bridge.evaluation.stress.report import StressReport
from aw_bridge.reporting.viewer import stress
from aw_bridge.reporting.viewer.listing import Listing
from aw_bridge.reporting.viewer.site import HtmlPage, Site
from aw_bridge.runner.report import wilson
from aw_bridge.training.common.curve import Lines, as_svg, lines_of
from aw_bridge.training.common.report import TrainingReport

TASKS = 20
_MIN_EPISODES_PER_POINT, _MAX_POINTS = 10, 50


class _TaskTable(NamedTuple):
    rows: list[TaskRow]
    """All tasks. In a stress test they count only the controls."""
    shown: range
    struck: dict[str | None, TaskRow] | None
    """In a stress test, the counts of the episodes that a fault struck."""


def run_page(site: Site, run: RunRow, listing: Listing, first_task: int = 1) -> HtmlPage:
    """Render a run. A served page has `TASKS` tasks from the one numbered `first_task`, and a file has all."""
    report, tasks = site.report(run), _task_table(site, run, first_task)
    is_training = isinstance(report, TrainingReport)
    lines = lines_of(report) if isinstance(report, TrainingReport) else _reward_curve(site, run)
    return site.page(
        "run",
        run.name or run.id,
        run=run,
        report=report,
        interval=wilson(run.passed, run.scored) if run.scored else None,
        findings=stress.findings(site, report, tasks.rows, tasks.struck or {})
        if isinstance(report, StressReport)
        else None,
        curve=Markup(as_svg("step" if is_training else "episode", lines)) if lines else None,
        tasks=tasks,
        listing=listing,
    )


def _task_table(site: Site, run: RunRow, first: int) -> _TaskTable:
    by_task, is_stress = site.catalogue.by_task, run.command == "stress"
    rows = by_task(Filter(run.id, is_control=True if is_stress else None))
    struck = {row.id: row for row in by_task(Filter(run.id, is_struck=True))} if is_stress else None
    start = max(min(first, len(rows)) - 1, 0)
    return _TaskTable(rows, range(start, start + TASKS) if site.links.is_served else range(len(rows)), struck)


def _reward_curve(site: Site, run: RunRow) -> Lines:
    """Return a run's reward curve. A stress test has none, since its episodes come in the order of its search."""
    if run.command == "stress" or len(rewards := site.catalogue.rewards(run.id)) < 2 * _MIN_EPISODES_PER_POINT:
        return {}
    size = max(-(-len(rewards) // _MAX_POINTS), _MIN_EPISODES_PER_POINT)
    points = [(min(at + size, len(rewards)), fmean(rewards[at : at + size])) for at in range(0, len(rewards), size)]
    return {f"{size} at a time": points}

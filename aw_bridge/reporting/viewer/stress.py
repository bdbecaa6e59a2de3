"""Arranging a stress test's report for its page."""

from collections import defaultdict
from collections.abc import Container, Sequence
from itertools import islice
from typing import NamedTuple

from aw_bridge.engine.store.catalogue import TaskRow
from aw_bridge.evaluation.stress.report import FaultReport, StressReport
from aw_bridge.reporting.viewer.site import Site

_MAX_FAILED_CONTROLS = 20


class Findings(NamedTuple):
    """What a stress test's page shows beyond its report."""

    cells: dict[tuple[str, str], list[FaultReport]]
    """The single faults by kind and tool, the worst first. Combinations have no one tool, and are not in the grid."""
    kinds: list[str]
    tools: list[str]
    without_faults: dict[str, list[str | None]]
    """The tasks that no fault struck, by the reason."""
    views: dict[str, str]
    """For each fault's episode that is still stored: `comparison`, or `episode` if it has no control."""
    failed_controls: list[str]


def findings(site: Site, report: StressReport, controls: Sequence[TaskRow], struck: Container[str | None]) -> Findings:
    """Arrange a report. `controls` counts each task's controls, and `struck` has the tasks that a fault struck."""
    cells: dict[tuple[str, str], list[FaultReport]] = defaultdict(list)
    for fault in report.faults:
        if len(fault.faults) == 1:
            cells[fault.kind, fault.tool].append(fault)
    kinds, tools = (list(dict.fromkeys(place[axis] for place in cells)) for axis in (0, 1))
    without_faults: dict[str, list[str | None]] = defaultdict(list)
    for task in (task for task in controls if task.id not in struck):
        without_faults[_why_no_faults(task, report)].append(task.id)
    entries = filter(None, (site.store.find(fault.episode) for fault in report.faults if fault.episode))
    views = {entry.summary.id: "comparison" if site.control(entry) else "episode" for entry in entries}
    return Findings(dict(cells), kinds, tools, dict(without_faults), views, failed_controls(site, report))


def failed_controls(site: Site, report: StressReport) -> list[str]:
    """Return the ids of the failed control episodes that the page names, first those that have a replay file."""
    failures = sorted(report.control.failures, key=lambda episode: episode not in report.control.repros)
    return list(islice(filter(site.store.key_of, failures), _MAX_FAILED_CONTROLS))


def _why_no_faults(task: TaskRow, report: StressReport) -> str:
    if not task.scored:
        return "No control episode could be scored"
    if not task.passed:
        return "The agent fails even with no faults"
    return "The test stopped first" if report.stopped else "The faults were tried on other tasks, or never struck"

"""A run's report as JUnit test cases: one for each task, and one for the gate."""

from collections.abc import Sequence

from aw_bridge.engine.log.steps import Summary
from aw_bridge.evaluation.junit import Case
from aw_bridge.runner.report import Report, Tally

_GATE = "pass rate"


def cases(report: Report, least: float) -> list[Case]:
    """Return the cases of a run. `least` is the pass rate that the run, and each task, has to reach."""
    by_task: dict[str, list[Summary]] = {}
    for episode in report.episodes:
        by_task.setdefault(episode.task or "agent", []).append(episode)
    tasks = [_case(task, episodes, least) for task, episodes in by_task.items()]
    if report.stopped:
        return [*tasks, Case(_GATE, "error", f"The run stopped early: {report.stopped}")]
    if report.unscored_tasks:
        return [*tasks, Case(_GATE, "error", f"No episode was scored of: {', '.join(report.unscored_tasks)}")]
    if report.guessed:
        return [*tasks, Case(_GATE, "error", f"The stand-in guessed the results of {', '.join(report.guessed)}.")]
    return [*tasks, _case(_GATE, report.episodes, least)._replace(details="", seconds=None)]


def _case(name: str, episodes: Sequence[Summary], least: float) -> Case:
    tally, seconds = Tally.of(episodes), sum((each.finished or each.started) - each.started for each in episodes)
    details = "\n".join(f"{episode.id}: {problem}" for episode in episodes for problem in episode.problems)
    if not tally.scored:
        return Case(name, "error", "each episode had a simulator error", details, seconds)
    message = f"passed {tally.passed} of {tally.scored}"
    if tally.reaches(least):
        return Case(name, None, message, seconds=seconds)
    return Case(name, "failure", f"{message}, and {least * 100:g}% have to pass", details, seconds)

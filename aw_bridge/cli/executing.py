"""What the commands that start an agent have in common."""

import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from aw_bridge.cli.output import count, say, warn
from aw_bridge.util.errors import ModelError

if TYPE_CHECKING:
    from aw_bridge.evaluation.junit import Case
    from aw_bridge.evaluation.stress.report import StressReport
    from aw_bridge.runner.executor import EpisodeExecutor, OnEpisode, Schedule
    from aw_bridge.runner.report import Cost, Report, Tally

_Schedule = TypeVar("_Schedule", bound="Schedule")
_Report = TypeVar("_Report")


def execute(
    opening: AbstractAsyncContextManager[tuple["EpisodeExecutor", _Schedule]],
    report: Callable[[_Schedule], _Report],
    progress: Callable[[_Schedule], AbstractContextManager["OnEpisode | None"]] = lambda _: nullcontext(),
) -> tuple[_Report, BaseException | None]:
    """Run a schedule with Ctrl-C handled. Returns its report, and the cause if it stopped early."""
    import anyio

    async def run_schedule() -> tuple[_Report, BaseException | None]:
        async with opening as (executor, schedule):
            if executor.backend.is_real:
                warn("aw-bridge: every server is REAL, so whatever the agent does really happens.")
            elif executor.config.keep:
                warn(f"aw-bridge: these stay REAL: {', '.join(executor.config.keep)}.")
            async with anyio.create_task_group() as tasks:
                await tasks.start(on_signal, lambda: executor.stop(KeyboardInterrupt()))
                with progress(schedule) as on_episode:
                    await executor.execute(schedule, on_episode)
                tasks.cancel_scope.cancel()
            return report(schedule), executor.stopped

    with redirect_stdout(sys.stderr):  # a user's check may print
        return anyio.run(run_schedule)


async def on_signal(stop: Callable[[], object], *, task_status: Any) -> None:
    """Call `stop` on each SIGINT, SIGTERM or SIGHUP. Start it with `TaskGroup.start`."""
    import anyio

    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
        task_status.started()
        async for _ in signals:
            stop()


def junit_writer(
    command: str, path: Path | None, html: Path | None, store: str | None
) -> Callable[[Sequence["Case"]], None]:
    """Return a function that writes test cases to `path`, if that is given. An unusable path is refused now."""
    if path is None:
        return lambda cases: None
    from aw_bridge.evaluation import junit
    from aw_bridge.util.documents.text import write_text
    from aw_bridge.wiring.options import Options
    from aw_bridge.wiring.outputs import check_report, refuse_input

    check_report(path, junit.mark(command), Options.in_force(store=store).store_path)
    refuse_input(path, [html] if html else [], "also the --html report")
    return lambda cases: write_text(path, junit.document(command, cases))


def say_costs(report: "Report | StressReport") -> None:
    """Print how many episodes were exact, what the models cost, and which servers were real."""
    if not report.real:
        say(f"Exact, with no part for the world model: {report.exact} of {count(report.scored, 'scored episode')}")
    say(f"World model: {_format_cost(report.world_model)}")
    say(f"Agent's model: {_format_cost(report.policy) if report.policy.calls else 'no call seen'}")
    if report.user_model.calls:
        say(f"User model: {_format_cost(report.user_model)}")
    if report.real:
        say("REAL servers: all")
    elif report.kept:
        say(f"REAL: {', '.join(report.kept)}")


def refuse_guesses(tools: Sequence[str]) -> None:
    """End the command with exit code 4 if the stand-in guessed the results of any tools."""
    from aw_bridge.engine.episodes.pipeline import guessed_results_message

    if tools:
        raise ModelError(guessed_results_message(tools))


def bar_text(item: object) -> str:
    """Return the text to show beside a progress bar for its latest item."""
    return str(item or "")


def tally_row(name: str, tally: "Tally") -> tuple[str, ...]:
    """Return the cells of one row in a table of pass rates."""
    return (
        name,
        f"{tally.passed}/{tally.scored}",
        "-" if tally.pass_rate is None else f"{tally.pass_rate:.0%}",
        "-" if tally.interval is None else "{:.0%} to {:.0%}".format(*tally.interval),
        "-" if tally.mean_reward is None else f"{tally.mean_reward:.2f}",
    )


def _format_cost(cost: "Cost") -> str:
    missing = f" (no token count for {count(cost.uncounted, 'call')})" if cost.uncounted else ""
    return f"{count(cost.calls, 'call')}, {cost.prompt_tokens:,} tokens in, {cost.completion_tokens:,} out{missing}"

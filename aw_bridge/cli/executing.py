"""What the commands that start an agent have in common."""

import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext, redirect_stdout
from typing import TYPE_CHECKING, Any, TypeVar

from aw_bridge.cli.output import count, say, warn
from aw_bridge.util.errors import ModelError

if TYPE_CHECKING:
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

    async def play() -> tuple[_Report, BaseException | None]:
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
        return anyio.run(play)


async def on_signal(stop: Callable[[], object], *, task_status: Any) -> None:
    import anyio

    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
        task_status.started()
        async for _ in signals:
            stop()


def say_costs(report: "Report | StressReport") -> None:
    if not report.real:
        say(f"Exact, with no part for the world model: {report.exact} of {count(report.scored, 'scored episode')}")
    say(f"World model: {_cost(report.world_model)}")
    say(f"Agent's model: {_cost(report.policy) if report.policy.calls else 'no call seen'}")
    if report.real:
        say("REAL servers: all")
    elif report.kept:
        say(f"REAL: {', '.join(report.kept)}")


def refuse_guesses(tools: Sequence[str]) -> None:
    """Ends the command with exit code 4 if the stand-in guessed the results of these tools."""
    from aw_bridge.engine.episodes.pipeline import guess_text

    if tools:
        raise ModelError(guess_text(tools))


def tally_row(name: str, tally: "Tally") -> tuple[str, ...]:
    return (
        name,
        f"{tally.passed}/{tally.scored}",
        "-" if tally.pass_rate is None else f"{tally.pass_rate:.0%}",
        "-" if tally.interval is None else "{:.0%} to {:.0%}".format(*tally.interval),
        "-" if tally.mean_reward is None else f"{tally.mean_reward:.2f}",
    )


def _cost(cost: "Cost") -> str:
    missing = f" (no token count for {count(cost.uncounted, 'call')})" if cost.uncounted else ""
    return f"{count(cost.calls, 'call')}, {cost.prompt_tokens:,} tokens in, {cost.completion_tokens:,} out{missing}"

"""The `stress` function, and the setup that the command of that name shares with it."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from aw_bridge.evaluation.stress.report import StressReport
from aw_bridge.evaluation.stress.stress_test import StressOptions, StressTest
from aw_bridge.runner import api, defaults
from aw_bridge.runner.agents.function import AgentFunction
from aw_bridge.runner.executor import EpisodeExecutor, OnEpisode
from aw_bridge.util.documents.text import check_writable
from aw_bridge.wiring.opening import StrPath


async def stress(
    world: StrPath | Mapping[str, Any],
    agent: AgentFunction | Sequence[StrPath],
    *,
    n: int = defaults.STRESS_RUNS,
    faults: Sequence[str] = (),
    budget: int = defaults.STRESS_BUDGET,
    output: StrPath = defaults.REPROS,
    on_episode: OnEpisode | None = None,
    **flags: Any,
) -> StressReport:
    """Find the faults that break an agent, and write a replay file for each.

    Args:
        world: As for `run`. Its tasks need checks.
        agent: As for `run`.
        n: The least number of episodes that each fault gets, and each task's control.
        faults: Only these, each as `KIND`, `KIND:TOOL` or `all`. By default, those that a careful agent survives.
        budget: The most further episodes, for confirming failures and trying combinations.
        output: The folder for the replay files.
        on_episode: As for `run`.
        **flags: The other arguments of `run`, except `resume` and `real_faults`.

    Raises:
        BridgeError: The test stopped early.

    Examples:
        >>> report = await aw_bridge.stress("world.yaml", ["python", "agent.py", "{task}"], faults=["lost_reply"])
        >>> print(report.passed, report.repros)
    """
    api.refuse_flags(flags, "repeats", "resume", "real_faults")
    opening = open_stress_test(world, agent, repeats=n, faults=faults, budget=budget, output=output, **flags)
    async with opening as (executor, test):
        await executor.execute(test, on_episode)
        report = test.report()
        if executor.stopped:
            raise executor.stopped
        return report


@asynccontextmanager
async def open_stress_test(
    world: StrPath | Mapping[str, Any],
    agent: AgentFunction | Sequence[StrPath],
    *,
    faults: Sequence[str],
    budget: int,
    output: StrPath,
    **flags: Any,
) -> AsyncIterator[tuple[EpisodeExecutor, StressTest]]:
    """Yield the executor and the schedule of a stress test."""
    config, models = api.make_config(agent, **flags, real_faults=bool(flags.get("real")))
    check_writable(folder := Path(output))
    async with api.open_run(world, config, models) as executor:
        yield executor, StressTest(executor, StressOptions(api.as_list(faults), budget, folder))

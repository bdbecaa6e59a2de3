"""The `run` function."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from aw_bridge.evaluation.run.eval_run import EvalRun
from aw_bridge.runner.agents.function import AgentFunction
from aw_bridge.runner.api import make_config, open_run, refuse_flags
from aw_bridge.runner.executor import OnEpisode
from aw_bridge.runner.report import Report
from aw_bridge.wiring.opening import StrPath


async def run(
    world: StrPath | Mapping[str, Any],
    agent: AgentFunction | Sequence[StrPath] = (),
    *,
    n: int | None = None,
    save: StrPath | None = None,
    force: bool = False,
    on_episode: OnEpisode | None = None,
    **flags: Any,
) -> Report:
    """Run an agent on each task of a world, and score it.

    Args:
        world: The path of a world file, a domain's name for its starter world, or the values of such a file.
        agent: A command as a list of words, or an async function that takes an `Assignment`. With `graph=`,
            it is the command for the graph's Python, and may be left out.
        n: Episodes for each task. The default is 1.
        save: A folder that gets a replay file for each task.
        force: Whether replay files in that folder may be replaced.
        on_episode: Called with the `Summary` of each episode that ends. It may be async.
        **flags: The other flags of `aw-bridge run`, such as `jobs=8`, `seed=1` or `real=True`. Repeatable ones take
            lists, `--task` is `tasks`, `--header` is `headers`, and `--price` is `prices`. `model`, `judge` and
            `user_model` may also be a `Model`.

    Raises:
        BridgeError: The run stopped early. `resume=True` goes on with it.

    Examples:
        >>> report = await aw_bridge.run("world.yaml", ["python", "agent.py", "{task}"], n=5)
        >>> print(report.pass_rate)
    """
    refuse_flags(flags, "repeats")
    async with open_run(world, *make_config(agent, repeats=n, **flags)) as executor:
        await executor.execute(schedule := EvalRun(executor, Path(save) if save else None, force), on_episode)
        if executor.stopped:
            raise executor.stopped
        return schedule.report()

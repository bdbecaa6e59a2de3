"""The `replay` function, and the setup that the command of that name shares with it."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from aw_bridge.evaluation.replay import replay_file
from aw_bridge.evaluation.replay.recorded_episode import FORMAT
from aw_bridge.evaluation.replay.replayer import Replay, open_replay
from aw_bridge.evaluation.replay.report import ReplayReport
from aw_bridge.models.model import Model
from aw_bridge.runner.agents.function import AgentFunction
from aw_bridge.runner.api import make_config, refuse_flags
from aw_bridge.runner.executor import EpisodeExecutor
from aw_bridge.util.documents.text import refuse_overwrite
from aw_bridge.util.errors import InputError
from aw_bridge.wiring.opening import StrPath, read_world
from aw_bridge.wiring.outputs import starts_with_mark


async def replay(
    file: StrPath,
    agent: AgentFunction | Sequence[StrPath],
    *,
    world: StrPath | Mapping[str, Any] | None = None,
    live: bool = False,
    output: StrPath | None = None,
    force: bool = False,
    model: str | Model | None = None,
    **flags: Any,
) -> ReplayReport:
    """Run an agent against a replay file, with no model and no store.

    Args:
        file: The replay file.
        agent: As for `run`.
        world: A world to take the task's checks and the models from. A `python` check needs one.
        live: Whether to go on with the models where the agent leaves the recording.
        output: With `live` or `real`, a file to save the new episode in.
        force: Whether that file may be replaced.
        model: With `live`, the world model.
        **flags: The other flags of `aw-bridge replay`, such as `real=True` and `reset`.

    Raises:
        InputError: The file or the agent can't be used.
        ModelError: The episode could not be scored.

    Examples:
        >>> report = await aw_bridge.replay("refund.replay.json", ["python", "agent.py", "{task}"])
        >>> print(report.passed, report.diverged)
    """
    refuse_flags(flags, "store", "ray")
    opening = open_replay_file(file, agent, world=world, live=live, output=output, force=force, model=model, **flags)
    async with opening as (executor, schedule):
        await executor.execute(schedule)
        return schedule.report()


@asynccontextmanager
async def open_replay_file(
    file: StrPath,
    agent: AgentFunction | Sequence[StrPath],
    *,
    world: StrPath | Mapping[str, Any] | None,
    live: bool,
    output: StrPath | None,
    force: bool,
    **flags: Any,
) -> AsyncIterator[tuple[EpisodeExecutor, Replay]]:
    """Load a replay file, and yield the executor and the schedule that replay it.

    The new episode is saved to `output` when the context ends, unless it ends with an error.
    """
    if output and not (live or flags.get("real")):
        raise InputError("-o saves a new episode, so it needs --live or --real.")
    if output:
        refuse_overwrite(Path(output), force)
        if Path(output).exists() and not starts_with_mark(Path(output), f'"{FORMAT}"'):
            raise InputError(f"{output} is no replay file, so it is not replaced. Choose another name.")
    recording = replay_file.load(Path(file))
    overrides = {name: value for name, value in flags.items() if value is not None}
    overrides["real_faults"] = bool(overrides.get("real"))
    config, models = make_config(agent, **dict(recording.settings) | overrides)
    trusted = None if world is None else read_world(world)[0]
    async with open_replay(recording, config, trusted, models, live=live) as (executor, schedule):
        yield executor, schedule
        if output:
            replay_file.save(schedule.recording(), Path(output), config.masker())

"""The `replay` function, and the setup that the command of that name shares with it."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from aw_bridge.evaluation.replay import replay_file
from aw_bridge.evaluation.replay.recorded_episode import RecordedEpisode, checked_pattern
from aw_bridge.evaluation.replay.replayer import Replay, open_replay
from aw_bridge.evaluation.replay.report import ReplayReport
from aw_bridge.evaluation.replay.saving import check_output
from aw_bridge.models.model import Model
from aw_bridge.runner.agents.function import AgentFunction
from aw_bridge.runner.api import as_list, make_config, refuse_flags
from aw_bridge.runner.executor import EpisodeExecutor
from aw_bridge.util.errors import InputError
from aw_bridge.wiring.opening import StrPath, read_world


async def replay(
    file: StrPath,
    agent: AgentFunction | Sequence[StrPath],
    *,
    world: StrPath | Mapping[str, Any] | None = None,
    live: bool = False,
    output: StrPath | None = None,
    force: bool = False,
    ignore: Sequence[str] = (),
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
        ignore: Regular expressions for text that may differ from the recording.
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
    flags |= {"output": output, "force": force, "ignore": ignore, "model": model}
    async with open_replay_file(file, agent, world=world, live=live, **flags) as (executor, schedule):
        await executor.execute(schedule)
        return schedule.report()


@asynccontextmanager
async def open_replay_file(
    file: StrPath,
    agent: AgentFunction | Sequence[StrPath],
    *,
    world: StrPath | Mapping[str, Any] | None,
    live: bool,
    ignore: Sequence[str],
    output: StrPath | None = None,
    force: bool = False,
    **flags: Any,
) -> AsyncIterator[tuple[EpisodeExecutor, Replay]]:
    """Load a replay file, and yield the executor and the schedule that replay it.

    The new episode is saved to `output` when the context ends, unless it ends with an error.
    """
    if output and not (live or flags.get("real")):
        raise InputError("-o saves a new episode, so it needs --live or --real.")
    if output:
        check_output(Path(output), force)
    recording = _ignoring(replay_file.load(Path(file)), as_list(ignore))
    overrides = {name: value for name, value in flags.items() if value is not None}
    overrides["real_faults"] = bool(overrides.get("real"))
    config, models = make_config(agent, **dict(recording.settings) | overrides)
    trusted = None if world is None else read_world(world)[0]
    async with open_replay(recording, config, trusted, models, live=live) as (executor, schedule):
        yield executor, schedule
        if output:
            replay_file.save(schedule.recording(), Path(output), config.masker())


def _ignoring(recording: RecordedEpisode, patterns: Sequence[str]) -> RecordedEpisode:
    for pattern in patterns:
        try:
            checked_pattern(pattern)
        except ValueError as error:
            raise InputError(f"--ignore {pattern!r}: {error}.") from None
    return recording.model_copy(update={"ignore": list(dict.fromkeys([*recording.ignore, *patterns]))})

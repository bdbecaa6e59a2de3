"""`replay`, for programs and for the command."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from aw_bridge.engine.documents.text import refuse_overwrite
from aw_bridge.engine.errors import InputError
from aw_bridge.engine.world_model.backend import Model
from aw_bridge.workflows.opening import StrPath, read_world
from aw_bridge.workflows.outputs import starts_with_mark
from aw_bridge.workflows.replaying import replay_file
from aw_bridge.workflows.replaying.real import RealReplayer
from aw_bridge.workflows.replaying.recording import FORMAT
from aw_bridge.workflows.replaying.replayer import Replayer, ReplayReport, replaying
from aw_bridge.workflows.running.api import planned, refuse_flags
from aw_bridge.workflows.running.assignment import AgentFunction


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
    """Run an agent against a replay file. The arguments, also further ones, act like those of `aw-bridge replay`.

    What would make that command exit with 2 or 4 raises `InputError` or `ModelError`.
    """
    refuse_flags(flags, "store")
    async with opened(
        file, agent, world=world, live=live, output=output, force=force, model=model, **flags
    ) as replayer:
        await replayer.play()
        return replayer.report()


@asynccontextmanager
async def opened(
    file: StrPath,
    agent: AgentFunction | Sequence[StrPath],
    *,
    world: StrPath | Mapping[str, Any] | None,
    live: bool,
    output: StrPath | None,
    force: bool,
    **flags: Any,
) -> AsyncIterator[Replayer]:
    """`output` is written at the end, unless that is an error."""
    if output and not (live or flags.get("real")):
        raise InputError("-o saves a new episode, so it needs --live or --real.")
    if output:
        refuse_overwrite(Path(output), force)
        if Path(output).exists() and not starts_with_mark(Path(output), f'"{FORMAT}"'):
            raise InputError(f"{output} is no replay file, so it is not replaced. Choose another name.")
    recording = replay_file.load(Path(file))
    given = {name: value for name, value in flags.items() if value is not None}
    given["real_faults"] = bool(given.get("real"))
    plan, models = planned(agent, **dict(recording.settings) | given)
    trusted = None if world is None else read_world(world)[0]
    player = RealReplayer if plan.real else Replayer
    async with replaying(recording, plan, trusted, live=live, player=player, **models) as replayer:
        yield replayer
        if output:
            replay_file.save(replayer.recording(), Path(output), plan.masker())

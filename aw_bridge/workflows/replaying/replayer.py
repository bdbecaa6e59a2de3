"""A replay from its start to its result, in a store of its own that is thrown away."""

import logging
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from aw_bridge.engine.errors import InputError, ModelError
from aw_bridge.engine.model_settings import ModelSettings
from aw_bridge.engine.runtime import Runtime
from aw_bridge.engine.steps import Record, Step, Summary
from aw_bridge.engine.store.runs import Run
from aw_bridge.engine.store.store import Entry
from aw_bridge.engine.world import World
from aw_bridge.engine.world_model.backend import Model, Reply, Request
from aw_bridge.workflows.models import Backends
from aw_bridge.workflows.options import Options
from aw_bridge.workflows.replaying.recording import Outcome, Recording
from aw_bridge.workflows.replaying.rerun import Divergence, Rerun
from aw_bridge.workflows.running.api import backends_for, playing
from aw_bridge.workflows.running.attempt import Attempt
from aw_bridge.workflows.running.logbook import StoreLogbook
from aw_bridge.workflows.running.plan import Plan
from aw_bridge.workflows.running.player import Player, Slot
from aw_bridge.workflows.running.stage import Stage
from aw_bridge_servers.gateway.routes import NOWHERE, Routes

logger = logging.getLogger(__name__)


class ReplayReport(Record):
    passed: bool
    diverged: bool
    """Whether it had to stop with no verdict. A live replay never does."""
    divergence: Divergence | None
    as_recorded: bool
    """Whether it made the recorded calls, and passed or failed as it did then."""
    episode: Summary
    steps: list[Step]
    unused_steps: int
    recorded: Outcome
    difference: Divergence | None = None
    """On real servers: the first result that is not the recorded one."""


class _Off(Model):
    name = "no model"
    was_asked = False

    async def complete(self, request: Request) -> Reply:
        self.was_asked = True
        raise ModelError("a replay asks no model")


class Replayer(Player):
    has_judges_replies = True

    def __init__(self, recording: Recording, live: bool, runtime: Runtime, backends: Backends, plan: Plan) -> None:
        super().__init__(runtime, backends, plan)
        self._recording = recording
        self._live = live
        self._entry: Entry
        self._rerun: Rerun

    def _which_run(self) -> Run:
        return self._new_run("replay", "")

    def _routes(self) -> Routes:
        routes = super()._routes()
        if not self._recording.model_calls:
            return routes
        return replace(routes, needs_no_key=True, url=routes.url if self._live else NOWHERE)

    def _attempt(self, stage: Stage, log: StoreLogbook) -> Attempt:
        self._entry, self._rerun = log.entry, Rerun(stage, log, self._recording, live=self._live)
        return self._rerun

    async def _perform(self, stage: Stage) -> None:
        recording = self._recording
        faults = [fault.model_dump() for fault in recording.faults]
        await self._play_all(stage, [Slot(recording.task, recording.seed, faults)])

    def report(self) -> ReplayReport:
        """Raises what stopped the replay, and ModelError if it could not be scored."""
        if self.stopped:
            raise self.stopped
        rerun, summary, model = self._rerun, self._store.entry(self._entry.key).summary, self._backends.world_model
        divergence = rerun.divergence or (rerun.unanswered if isinstance(model, _Off) and model.was_asked else None)
        diverged = divergence is not None and not self._live
        if summary.error and not diverged:
            raise ModelError(summary.error)
        then, now = self._recording.outcome, Outcome.of(summary)
        is_whole = not (divergence or rerun.tape.unused)
        return ReplayReport(
            passed=summary.passed,
            diverged=diverged,
            divergence=divergence,
            as_recorded=is_whole and now.is_like(then),
            episode=summary,
            steps=self._store.steps(self._entry.key),
            unused_steps=len(rerun.tape.unused),
            recorded=then,
        )

    def recording(self) -> Recording:
        """Of the episode that was just played."""
        return Recording.of(self._store, self._store.entry(self._entry.key), self._plan)


@asynccontextmanager
async def replaying(
    recording: Recording,
    plan: Plan,
    trusted: World | None,
    *,
    live: bool = False,
    player: type[Replayer] = Replayer,
    **flags: Any,
) -> AsyncIterator[Replayer]:
    """`trusted` is a world that the user named."""
    world = _world_for(recording, trusted)
    plan.check(world)
    with tempfile.TemporaryDirectory(prefix="aw-bridge-") as folder:
        store = str(Path(folder, "replay.db"))
        if live or plan.real:
            backends = backends_for(world, plan, **flags, store=store)
        else:
            backends = Backends(Options(store=store), off := _Off(), ModelSettings(), off, ModelSettings())
        async with playing(partial(player, recording, live), world, "replay", backends, plan) as replayer:
            yield replayer


def _world_for(recording: Recording, trusted: World | None) -> World:
    """The recorded one. The user's own gives what may have moved on since: checks, models and fingerprints."""
    world = recording.world
    tasks = [world.task(recording.task)] if recording.task else []
    if trusted is None:
        if kinds := recording.code_checks:
            raise InputError(
                f"The task has a `{kinds[0]}` check, and a replay file is never trusted with code to run. "
                "Name the world that has the check: --world WORLD"
            )
        return world.with_keys({"tasks": tasks})
    if any(task.prompt != trusted.task(task.id).prompt for task in tasks):
        logger.warning("The task's prompt has changed in the world. The agent is given the recorded one.")
    servers = {
        name: server.with_keys({"fingerprints": own.fingerprints}) if own and own.fingerprints else server
        for name, server in world.servers.items()
        for own in [trusted.servers.get(name)]
    }
    tasks = [task.model_copy(update={"checks": trusted.task(task.id).checks}) for task in tasks]
    own_keys = {name: getattr(trusted, name) for name in ("model", "judge")}
    return world.with_keys(
        own_keys | {"servers": servers, "tasks": tasks, "left_out": world.left_out | trusted.left_out}
    )

"""A replay from its start to its result, in a store of its own that is thrown away."""

import logging
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from aw_bridge.engine.store.store import Entry
from aw_bridge.engine.world.world import MODEL_KEYS, World
from aw_bridge.evaluation.replay.backend import ReplayBackend
from aw_bridge.evaluation.replay.real import RealReplayBackend
from aw_bridge.evaluation.replay.recorded_episode import RecordedEpisode, RecordedOutcome
from aw_bridge.evaluation.replay.report import ReplayReport
from aw_bridge.models.model import Model, Reply, Request
from aw_bridge.models.settings import ModelSettings
from aw_bridge.runner.api import models_for, open_executor
from aw_bridge.runner.config import RunConfig
from aw_bridge.runner.executor import EpisodeExecutor
from aw_bridge.runner.session.spec import EpisodeSpec
from aw_bridge.runner.session.surroundings import RecordedClock
from aw_bridge.util.errors import InputError, ModelError
from aw_bridge.util.values import JSON
from aw_bridge.wiring.models import ChosenModels
from aw_bridge.wiring.options import Options

logger = logging.getLogger(__name__)


class _DisabledModel(Model):
    """Takes the place of the models in a replay that is not live. It refuses each request, and notes that one came."""

    name = "no model"
    was_asked = False

    async def complete(self, request: Request) -> Reply:
        self.was_asked = True
        raise ModelError("a replay asks no model")


class Replay:
    """The `Schedule` of `replay`: the one recorded episode."""

    def __init__(
        self,
        executor: EpisodeExecutor,
        backend: ReplayBackend | RealReplayBackend,
        recording: RecordedEpisode,
        live: bool,
    ) -> None:
        self.run, self.world = executor.new_run("replay"), executor.world
        self._executor, self._backend, self._recording, self._live = executor, backend, recording, live

    async def perform(self) -> None:
        faults = [fault.model_dump() for fault in self._recording.faults]
        await self._executor.run_all([EpisodeSpec(self._recording.task, self._recording.seed, faults)])

    @property
    def _entry(self) -> Entry:
        [entry] = self._executor.store.of_run(self.run.id)
        return entry

    def report(self) -> ReplayReport:
        """Return the report. Raises whatever stopped the replay, or ModelError if it could not be scored."""
        if self._executor.stopped:
            raise self._executor.stopped
        summary, steps = self._entry.summary, self._executor.store.steps(self._entry.key)
        model = self._executor.models.world_model
        compared = self._backend.compare_with_recording(
            steps, needed_a_model=isinstance(model, _DisabledModel) and model.was_asked
        )
        diverged = compared.divergence is not None and not self._live
        if summary.error and not diverged:
            raise ModelError(summary.error)
        return ReplayReport(
            passed=summary.passed,
            diverged=diverged,
            divergence=compared.divergence,
            as_recorded=compared.has_same_calls and RecordedOutcome.of(summary).is_like(self._recording.outcome),
            episode=summary,
            steps=steps,
            utterances=self._executor.store.dialogue.utterances(self._entry.key),
            unused_steps=compared.unused_steps,
            recorded=self._recording.outcome,
            difference=compared.difference,
        )

    def recording(self) -> RecordedEpisode:
        """Return the episode that has just run, for a new replay file."""
        recording = RecordedEpisode.of(self._executor.store, self._entry)
        return recording.model_copy(update={"ignore": self._recording.ignore})

    @property
    def has_new_checks(self) -> bool:
        """Whether the world that the user named has changed what the file would hold."""
        return self.recording().world.stored != self._recording.world.stored


@asynccontextmanager
async def open_replay(
    recording: RecordedEpisode, config: RunConfig, trusted: World | None, model_flags: JSON, *, live: bool = False
) -> AsyncIterator[tuple[EpisodeExecutor, Replay]]:
    """Yield the executor and the schedule of a replay. `trusted` is the world that the user named, if any."""
    world = _world_for(recording, trusted)
    config = replace(config, clock=RecordedClock(recording.recorded, recording.zone))
    config.check(world)
    backend = RealReplayBackend(recording, live, config) if config.real else ReplayBackend(recording, live)
    with tempfile.TemporaryDirectory(prefix="aw-bridge-") as folder:
        store = str(Path(folder, "replay.db"))
        if live or config.real:
            models = models_for(world, config, model_flags | {"store": store})
        else:
            models = ChosenModels(Options(store=store), off := _DisabledModel(), ModelSettings(), off, ModelSettings())
        async with open_executor(world, "replay", models, config, backend) as executor:
            yield executor, Replay(executor, backend, recording, live)


def _world_for(recording: RecordedEpisode, trusted: World | None) -> World:
    """Return the recorded world, with the checks, models and fingerprints of the user's own, which may be newer."""
    world = recording.world
    tasks = [world.task(recording.task)] if recording.task else []
    if trusted is None:
        if kinds := recording.code_checks:
            raise InputError(
                f"The task has a `{kinds[0]}` check, and a replay file is never trusted with code to run. "
                "Name the world that has the check: --world WORLD"
            )
        return world.with_keys({"tasks": tasks})
    for task in tasks:
        if (task.prompt, task.user) != (trusted.task(task.id).prompt, trusted.task(task.id).user):
            logger.warning(
                "The prompt or the user of the task %r has changed in the world, and the replay has the recorded one. "
                "To test the new one, save the task again with `run --save`.",
                task.id,
            )
    servers = {
        name: server.with_keys({"fingerprints": own.fingerprints}) if own and own.fingerprints else server
        for name, server in world.servers.items()
        for own in [trusted.servers.get(name)]
    }
    tasks = [task.model_copy(update={"checks": trusted.task(task.id).checks}) for task in tasks]
    models = {key: getattr(trusted, key) for key in MODEL_KEYS}
    return world.with_keys(models | {"servers": servers, "tasks": tasks, "left_out": world.left_out | trusted.left_out})

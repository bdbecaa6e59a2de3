"""Replay files of ordinary episodes, for tests that have no need of a whole stress test."""

from contextlib import closing
from pathlib import Path

from aw_bridge.engine.store.store import Store
from aw_bridge.evaluation.replay import replay_file
from aw_bridge.evaluation.replay.recorded_episode import RecordedEpisode
from aw_bridge.runner.config import RunConfig
from aw_bridge.wiring.options import DEFAULT_STORE

FILE = "case.replay.json"


def saved(episode_id, **settings):
    with closing(Store(Path(DEFAULT_STORE))) as store:
        plan = RunConfig(None, **settings)
        replay_file.save(RecordedEpisode.of(store, store.find(episode_id), plan), Path(FILE), plan.masker())
    return FILE

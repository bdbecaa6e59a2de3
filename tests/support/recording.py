"""Replay files of ordinary episodes, for tests that have no need of a whole stress test."""

from contextlib import closing
from pathlib import Path

from aw_bridge.engine.store.store import Store
from aw_bridge.workflows.options import DEFAULT_STORE
from aw_bridge.workflows.replaying import replay_file
from aw_bridge.workflows.replaying.recording import Recording
from aw_bridge.workflows.running.plan import Plan

FILE = "case.replay.json"


def saved(episode_id, **settings):
    with closing(Store(Path(DEFAULT_STORE))) as store:
        plan = Plan(None, **settings)
        replay_file.save(Recording.of(store, store.find(episode_id), plan), Path(FILE), plan.masker())
    return FILE

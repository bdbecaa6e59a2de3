"""Replay files of ordinary episodes."""

from pathlib import Path

from aw_bridge.evaluation.replay.saving import save_episode
from aw_bridge.wiring.archive import Archive

FILE = "case.replay.json"


def saved(episode_id):
    with Archive(None) as archive:
        save_episode(archive.store, archive.find(episode_id, None)[0], Path(FILE), archive.store.masker)
    return FILE

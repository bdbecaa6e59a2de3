"""A store's episodes, for commands that need no world file and no model."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from aw_bridge.engine.episode import Episode
from aw_bridge.engine.errors import InputError
from aw_bridge.engine.plugins import installed_plugins
from aw_bridge.engine.runtime import find_episode
from aw_bridge.engine.steps import Summary
from aw_bridge.engine.store.store import Store
from aw_bridge.engine.world import ModelSettings
from aw_bridge.engine.world_model.predictor import Predictor
from aw_bridge.workflows.models import NoModel
from aw_bridge.workflows.opening import origin_of, world_path
from aw_bridge.workflows.options import Options


class Archive(AbstractContextManager["Archive"]):
    def __init__(self, store: str | None) -> None:
        self.path = Options.in_force(store=store).store_path
        self._opened = Store(self.path) if self.path.exists() else None  # looking creates nothing

    def __exit__(self, *failure: object) -> None:
        if self._opened:
            self._opened.close()

    @property
    def _store(self) -> Store:
        if self._opened is None:
            raise InputError(f"There is no store at {self.path}. Name the right one with --store.")
        return self._opened

    def summaries(self, status: str | None = None, task: str | None = None, last: int | None = None) -> list[Summary]:
        return self._store.summaries(status=status, task=task, last=last) if self._opened else []

    def episode(self, name: str, world: Path | None) -> Episode:
        entry = find_episode(self._store, name, origin_of(world_path(world)) if world else None)
        predictor = Predictor(NoModel(), ModelSettings(), self._store)
        return Episode(entry, self._store.world(entry.world_hash), self._store, installed_plugins(), predictor)

    def delete(self, names: Sequence[str]) -> list[str]:
        """Delete all of these, or none if one is unknown. Returns their ids."""
        entries = [find_episode(self._store, name) for name in names]
        if entries:
            self._store.delete(entries)
        return list(dict.fromkeys(entry.summary.id for entry in entries))

"""A store's episodes, for commands that are given no world."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, aclosing
from pathlib import Path
from typing import Any

from aw_bridge.engine.episodes.episode import Episode
from aw_bridge.engine.episodes.pipeline import Ending, EpisodePipeline, Models
from aw_bridge.engine.episodes.router import find_episode
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.loading.world_file import load_world
from aw_bridge.engine.log.steps import Summary
from aw_bridge.engine.scoring.judge import Judge
from aw_bridge.engine.store.store import Entry, Store
from aw_bridge.engine.world.world import World
from aw_bridge.engine.world_model.full_style import FullStyle
from aw_bridge.engine.world_model.predictor import Predictor
from aw_bridge.models.settings import ModelSettings
from aw_bridge.util.errors import InputError
from aw_bridge.wiring.models import ChosenModels, NoModel
from aw_bridge.wiring.opening import origin_of, world_path
from aw_bridge.wiring.options import Options


class Archive(AbstractContextManager["Archive"]):
    """Reads, finishes and deletes the episodes in a store. It never creates the store."""

    def __init__(self, store: str | None) -> None:
        self.path = Options.in_force(store=store).store_path
        self._opened = Store(self.path, may_be_read_only=True) if self.path.exists() else None

    def __exit__(self, *failure: object) -> None:
        if self._opened:
            self._opened.close()

    @property
    def store(self) -> Store:
        if self._opened is None:
            raise InputError(f"There is no store at {self.path}. Name the right one with --store.")
        return self._opened

    def summaries(self, **filters: Any) -> Iterator[Summary]:
        return (entry.summary for entry in (self.store.entries(**filters) if self._opened else ()))

    def episode(self, name: str, world: Path | None) -> Episode:
        """Open an episode, for anything that needs no model. `world` says whose episode `current` means."""
        return self._episode(*self.find(name, world), self._no_models())

    def world(self, episode_id: str) -> World:
        """Return an episode's world, with its task applied."""
        entry, stored = self.find(episode_id, None)
        return stored.for_task(entry.summary.task)

    async def finish(self, episode_id: str, answer: str | None, status: Ending, **flags: Any) -> Summary:
        """End an episode and score it. Models are opened only if one of its checks may ask them."""
        entry, stored = self.find(episode_id, None)
        summary, models = entry.summary, self._no_models()
        checks = stored.task(summary.task).checks if summary.task else []
        is_scored = status == "completed" and summary.status == "running"
        if is_scored and any(installed_plugins().check(spec).may_ask_model for spec in checks):
            # The store does not keep which model a world names, so that comes from its file.
            file = Path(summary.world)
            world = load_world(file, installed_plugins()) if file.is_file() else stored
            models = ChosenModels.chosen(world, **flags).models(self.store)
        async with aclosing(models):
            return await self._episode(entry, stored, models).finish(answer, status=status)

    def _no_models(self) -> Models:
        model, settings = NoModel(), ModelSettings()
        return Models(Predictor(model, FullStyle(), settings, self.store), Judge(model, settings, self.store))

    def find(self, name: str, world: Path | None) -> tuple[Entry, World]:
        """Return an episode's row and its world. `world` says whose episode `current` means."""
        entry = find_episode(self.store, name, origin_of(world_path(world)) if world else None)
        return entry, self.store.world(entry.world_hash)

    def _episode(self, entry: Entry, world: World, models: Models) -> Episode:
        return Episode(EpisodePipeline(entry, world, self.store, installed_plugins(), models))

    def delete(self, names: Sequence[str]) -> list[str]:
        """Delete all of these, or none if one is unknown. Returns their ids."""
        entries = [find_episode(self.store, name) for name in names]
        if entries:
            self.store.delete(entries)
        return list(dict.fromkeys(entry.summary.id for entry in entries))

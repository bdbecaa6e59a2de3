"""Where a training's material comes from, and in which format its model is asked."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from aw_bridge.engine.world.world import World
from aw_bridge.evaluation.bench.rows import data_files, rows_in
from aw_bridge.models.settings import ModelSettings
from aw_bridge.recording.real_episodes import open_store
from aw_bridge.training.world_model.config import WorldTrainingConfig
from aw_bridge.training.world_model.data import TrainingData
from aw_bridge.training.world_model.from_rows import from_rows
from aw_bridge.training.world_model.from_store import from_store
from aw_bridge.util.errors import InputError
from aw_bridge.wiring.prompt_format import as_trained, style_for
from aw_bridge_servers.embedded import discovery


@dataclass(frozen=True)
class Source:
    store: Path
    world: World | None
    data: str | None
    simulated: bool

    def settings(self, recipe: WorldTrainingConfig) -> ModelSettings:
        """Those with which the base model would be served. Their `prompt` is never `auto`."""
        if self.data and recipe.prompt == "compact":
            raise InputError("The rows of --data bring their own prompts, which are full ones. Leave --prompt out.")
        own, name = self.world.model if self.world else ModelSettings(), discovery.PREFIX + recipe.base
        prompt = "full" if self.data else own.prompt if recipe.prompt == "auto" else recipe.prompt
        settings = as_trained(own.model_copy(update={"name": name, "prompt": prompt}))
        return settings.model_copy(update={"prompt": "compact" if style_for(name, settings).compact else "full"})

    def material(self, settings: ModelSettings, only: Sequence[str] | None) -> list[TrainingData]:
        """`only` keeps a resumed training to its episodes, whatever has been recorded since."""
        if self.data:
            return from_rows(rows_in(data_files(self.data)), settings)
        with closing(open_store(self.store)) as store:
            return list(
                from_store(store, self.world, settings, simulated=self.simulated, only=set(only) if only else None)
            )

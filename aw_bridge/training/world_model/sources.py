"""Where a training's data comes from, and which prompt format its model learns."""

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
    """The source of a training's data: a store's episodes, or the AgentWorldBench rows that `data` names."""

    store: Path
    world: World | None
    data: str | None
    simulated: bool

    def settings(self, config: WorldTrainingConfig) -> ModelSettings:
        """Return the settings with which the base model would be served. Their `prompt` is never `auto`."""
        if self.data and config.prompt == "compact":
            raise InputError("The rows of --data bring their own prompts, which are full ones. Leave --prompt out.")
        world_settings, name = self.world.model if self.world else ModelSettings(), discovery.PREFIX + config.base
        prompt = "full" if self.data else world_settings.prompt if config.prompt == "auto" else config.prompt
        settings = as_trained(world_settings.model_copy(update={"name": name, "prompt": prompt}))
        return settings.model_copy(update={"prompt": "compact" if style_for(name, settings).compact else "full"})

    def material(self, settings: ModelSettings, only: Sequence[str] | None) -> list[TrainingData]:
        """Load the training data. `only` limits a resumed training to its episodes, whatever was recorded since."""
        if self.data:
            return from_rows(rows_in(data_files(self.data)), settings)
        with closing(open_store(self.store)) as store:
            return list(
                from_store(store, self.world, settings, simulated=self.simulated, only=set(only) if only else None)
            )

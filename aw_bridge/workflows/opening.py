"""Opening a world: putting its file, a model and a store together."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from aw_bridge.backends.retry import Retrying
from aw_bridge.engine.plugins import installed_plugins
from aw_bridge.engine.runtime import Runtime
from aw_bridge.engine.simulator import Simulator
from aw_bridge.engine.store.store import Store
from aw_bridge.engine.world import World
from aw_bridge.engine.world_file import find_world, load_world, world_from_data
from aw_bridge.engine.world_model.backend import Model
from aw_bridge.engine.world_model.predictor import Predictor
from aw_bridge.workflows.models import choose_model
from aw_bridge.workflows.options import Options

StrPath: TypeAlias = str | os.PathLike[str]


def open_world(
    world: StrPath | Mapping[str, Any],
    *,
    model: str | Model | None = None,
    base_url: str | None = None,
    store: StrPath | None = None,
) -> Simulator:
    """Open a world file, a domain's starter world by its name, or a world given as the values of such a file.

    `model`, `base_url` and `store` act like the flags of those names. `model` may also be a `Model` of your own.

        async with open_world("world.yaml") as world:
            episode = await world.start()
            step = await episode.call("shop", "get_order", {"id": "B7"})
    """
    if isinstance(world, Mapping):
        loaded = world_from_data(dict(world), installed_plugins(), Path.cwd())
        origin = f"values:{loaded.hash[:16]}"
    else:
        path = world_path(world)
        loaded, origin = load_world(path, installed_plugins()), origin_of(path)
    return Simulator(open_runtime(lambda: loaded, origin, model, base_url=base_url, store=store))


def open_runtime(world: Callable[[], World], origin: str, model: str | Model | None = None, **flags: object) -> Runtime:
    options = Options.in_force(model=model if isinstance(model, str) else None, **flags)
    settings = options.model_settings(world().model)
    if not isinstance(model, Model):
        model = Retrying(choose_model(settings, options.api_key()), settings.retries)
    store = Store(options.store_path)
    return Runtime(world, origin, Predictor(model, settings, store), store, installed_plugins())


def world_path(world: StrPath) -> Path:
    """A domain's name stands for its starter world."""
    return find_world(Path(world), installed_plugins())


def origin_of(path: Path) -> str:
    """What episodes know a world file by, however its path was written."""
    return str(path.resolve())

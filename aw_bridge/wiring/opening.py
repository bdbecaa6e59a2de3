"""Opening a world: putting its file, a model and a store together."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from aw_bridge.engine.episodes.runtime import Runtime
from aw_bridge.engine.episodes.simulator import Simulator
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.loading.world_file import find_world, load_world, world_from_data
from aw_bridge.engine.store.store import Store
from aw_bridge.engine.world.world import World
from aw_bridge.models.model import Model
from aw_bridge.wiring.models import ChosenModels

StrPath: TypeAlias = str | os.PathLike[str]


def open_world(
    world: StrPath | Mapping[str, Any],
    *,
    model: str | Model | None = None,
    base_url: str | None = None,
    store: StrPath | None = None,
    judge: str | Model | None = None,
) -> Simulator:
    """Open a world, to start episodes in it and call their tools directly.

    Args:
        world: The path of a world file, a domain's name for its starter world, or the values of such a file.
        model: The world model, as a name like that of `--model`, or as a `Model` of your own.
        base_url: The URL of the world model's server.
        store: The path of the store. The default is `.aw-bridge/episodes.db`.
        judge: The judge, as a name like that of `--judge`, or as a `Model` of your own.

    Returns:
        The open world. Use it in `async with`, or close it with `aclose`.

    Raises:
        InputError: The world or a model's settings are not valid.

    Examples:
        >>> async with aw_bridge.open_world("world.yaml") as world:
        ...     episode = await world.start()
        ...     step = await episode.call("shop", "get_order", {"id": "B7"})
    """
    loaded, origin = read_world(world)
    return Simulator(open_runtime(lambda: loaded, origin, model, base_url=base_url, store=store, judge=judge))


def open_runtime(world: Callable[[], World], origin: str, model: str | Model | None = None, **flags: Any) -> Runtime:
    """Choose the models that the flags name, and open a runtime with them."""
    return make_runtime(world, origin, ChosenModels.chosen(world(), model, **flags))


def make_runtime(world: Callable[[], World], origin: str, chosen: ChosenModels) -> Runtime:
    """Open the store, and return a runtime that uses models which have already been chosen."""
    store = Store(chosen.options.store_path)
    return Runtime(world, origin, chosen.models(store), store, installed_plugins())


def read_world(world: StrPath | Mapping[str, Any]) -> tuple[World, str]:
    """Load a world, and return it with its origin, which identifies the world in the store."""
    if isinstance(world, Mapping):
        loaded = world_from_data(dict(world), installed_plugins(), Path.cwd())
        return loaded, f"values:{loaded.hash[:16]}"
    path = world_path(world)
    return load_world(path, installed_plugins()), origin_of(path)


def world_path(world: StrPath) -> Path:
    """Return the file that a WORLD argument means. A domain's name stands for its starter world."""
    return find_world(Path(world), installed_plugins())


def origin_of(path: Path) -> str:
    """Return the name that identifies a world file in the store, however its path was written."""
    return str(path.resolve())

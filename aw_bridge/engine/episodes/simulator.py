"""The public interface of an open world."""

from typing import Any, Self

from aw_bridge.engine.episodes.episode import Episode
from aw_bridge.engine.episodes.router import find_episode
from aw_bridge.engine.episodes.runtime import Runtime
from aw_bridge.engine.store.store import check_new_episode
from aw_bridge.util.errors import InputError


class Simulator:
    """An open world, in which episodes can be started and resumed. `open_world` returns one.

    Use it in `async with`, or close it with `aclose`.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *failure: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Close the models and the store. Episodes stay open, since only `Episode.finish` ends one."""
        await self._runtime.aclose()

    @property
    def tools(self) -> dict[str, list[dict[str, Any]]]:
        """Each server's tools, as MCP lists them."""
        return self._runtime.world().listed_tools()

    async def start(
        self, task: str | None = None, *, episode_id: str | None = None, seed: int | None = None
    ) -> Episode:
        """Start a new episode.

        Args:
            task: The id of one of the world's tasks. Without a task, the episode has no checks.
            episode_id: The episode's name in the store. By default one is made up.
            seed: The episode's seed. By default it is random. It is stored either way.

        Raises:
            InputError: The world has no such task, or the id is invalid or already taken.

        Examples:
            >>> episode = await world.start("refund", seed=1)
        """
        check_new_episode(episode_id, seed)
        if (entry := self._runtime.create(task, seed, episode_id=episode_id)) is None:
            raise InputError(f"There is already an episode {episode_id!r}. Resume it, or choose another id.")
        return Episode(self._runtime.load(entry)[0])

    async def resume(self, episode_id: str) -> Episode:
        """Load an episode of this world from the store, whichever process started it.

        Args:
            episode_id: The episode's name in the store, or `current`.

        Raises:
            InputError: There is no such episode, or it belongs to another world.

        Examples:
            >>> episode = await world.resume("demo")
        """
        return Episode(self._runtime.load(find_episode(self._runtime.store, episode_id, self._runtime.origin))[0])

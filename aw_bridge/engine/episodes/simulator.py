"""An open world, as programs use it."""

from typing import Any, Self

from aw_bridge.engine.episodes.episode import Episode
from aw_bridge.engine.episodes.router import find_episode
from aw_bridge.engine.episodes.runtime import Runtime
from aw_bridge.engine.store.store import check_new_episode
from aw_bridge.util.errors import InputError


class Simulator:
    """What `open_world` returns. Use it in `async with`, or close it with `aclose`."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *failure: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Episodes stay open: only `Episode.finish` ends one."""
        await self._runtime.aclose()

    @property
    def tools(self) -> dict[str, list[dict[str, Any]]]:
        """Each server's tools, as MCP lists them."""
        return self._runtime.world().listed_tools()

    async def start(
        self, task: str | None = None, *, episode_id: str | None = None, seed: int | None = None
    ) -> Episode:
        """Start a new episode. Its seed is random unless given, and is recorded."""
        check_new_episode(episode_id, seed)
        if (entry := self._runtime.create(task, seed, episode_id=episode_id)) is None:
            raise InputError(f"There is already an episode {episode_id!r}. Resume it, or choose another id.")
        return Episode(self._runtime.load(entry)[0])

    async def resume(self, episode_id: str) -> Episode:
        """Pick up an episode of this world from the store, whichever process started it."""
        return Episode(self._runtime.load(find_episode(self._runtime.store, episode_id, self._runtime.origin))[0])

"""The tools of the servers that a run leaves real, which the world does not list."""

import logging
import tempfile

import anyio

from aw_bridge.engine.listed import Tool
from aw_bridge.workflows.configs.entries import Launch
from aw_bridge.workflows.listing import connected, lists_of
from aw_bridge_servers.hook.python.link import of_task

logger = logging.getLogger(__name__)
_LISTING_SECONDS = 60


class KeptTools:
    """Each server is asked for its list once in a run, and only if the agent's model calls a tool that is unknown."""

    def __init__(self) -> None:
        self.launches: dict[str, Launch] = {}
        self.listed: dict[str, list[Tool]] = {}
        self._listing = anyio.Lock()

    async def find_out(self) -> None:
        async with self._listing:
            for name in self.launches.keys() - self.listed.keys():
                self.listed[name] = await _tools_of(name, self.launches[name])


async def _tools_of(name: str, launch: Launch) -> list[Tool]:
    of_task.set(None)  # that of an agent in this process, which would send our requests back to us
    try:
        with tempfile.TemporaryFile() as stderr, anyio.fail_after(_LISTING_SECONDS):
            async with connected(launch, stderr) as client:
                return [Tool.model_validate(tool) for tool in (await lists_of(client))["tools"]]
    except Exception:
        logger.warning("The tools of the kept server %r could not be listed, so each needs a --keep of its own.", name)
        return []

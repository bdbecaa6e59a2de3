"""One episode on a scripted model, with calls made by the tool's name alone."""

from contextlib import asynccontextmanager

import aw_bridge
from aw_bridge.testing import ScriptedModel
from tests.support.worlds import tagged


class Player:
    def __init__(self, simulator, episode, model, replies):
        self.simulator, self.episode, self.model = simulator, episode, model
        self._replies = replies
        self._servers = {tool["name"]: name for name, tools in simulator.tools.items() for tool in tools}

    async def exact(self, tool, /, **arguments):
        """A call that must not need the model."""
        asked = len(self.model.requests)
        step = await self.episode.call(self._servers[tool], tool, arguments)
        assert (step.source, len(self.model.requests)) == ("state", asked), step.text
        return step

    async def predicted(self, replies, tool, /, **arguments):
        """A call that must take exactly this reply, or these."""
        self._replies[:] = [replies] if isinstance(replies, str) else replies
        step = await self.episode.call(self._servers[tool], tool, arguments)
        assert (step.source, self._replies) == ("model", []), step.text
        return step

    async def any(self, tool, /, **arguments):
        return await self.episode.call(self._servers[tool], tool, arguments)

    @property
    def last_turn(self):
        return self.model.requests[-1].messages[-1]["content"]


@asynccontextmanager
async def playing(world, model_name="scripted", task=None):
    replies = []
    model = ScriptedModel(lambda request: tagged(replies.pop(0) if replies else "unscripted"), name=model_name)
    async with aw_bridge.open_world(world, model=model) as simulator:
        yield Player(simulator, await simulator.start(task), model, replies)


def project(files, *domains, **more):
    """A world with a server of each domain, on these files under /app."""
    servers = {name: {"domain": name, "roots": ["/app"]} for name in domains}
    if "mcp" in servers:
        servers["mcp"]["options"] = {"filesystem": True}
    return {"servers": servers, "state": {"files": {f"/app/{name}": text for name, text in files.items()}}, **more}

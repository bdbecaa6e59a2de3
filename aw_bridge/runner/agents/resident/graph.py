"""An agent that is a LangGraph graph, under `--graph`. The other end of its channel is the hook's `graph_worker`."""

import json
import os
import tempfile
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio
import psutil
from anyio.abc import SocketListener
from anyio.streams.buffered import BufferedByteStream

from aw_bridge.runner.agents.resident.body import filled, read_body
from aw_bridge.runner.agents.resident.graph_source import find_graph
from aw_bridge.runner.agents.resident.interface import Channel, Reply, Resident, TurnFailedError
from aw_bridge.runner.agents.resident.replies import reply_in
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON, shorten, to_json
from aw_bridge_servers.agent.process import WHOLE_BYTES

_WORKER = "_aw_bridge_hook.graph_worker"


@dataclass(frozen=True)
class Graph(Resident):
    """The values of `--graph`, `--body` and `--reply`."""

    target: str
    body: str | None = None
    reply: str | None = None

    proves_the_hook = True

    @property
    def failed_start(self) -> str:
        return f"The graph {self.target} could not be loaded."

    def check(self) -> None:
        find_graph(self.target)
        if self.body is not None:
            read_body(self.body)

    @asynccontextmanager
    async def open(self, words: Sequence[str]) -> AsyncIterator[Channel]:
        source = find_graph(self.target)
        with tempfile.TemporaryDirectory(prefix="aw-bridge-") as folder:
            async with await anyio.create_unix_listener(path := Path(folder, "graph")) as listener:
                settings = {"socket": str(path), "place": source.place, "name": source.name, "folders": source.folders}
                variables = {name: value for name, value in source.variables.items() if name not in os.environ}
                channel = _GraphChannel(self, [*words, "-m", _WORKER, json.dumps(settings)], variables, listener)
                try:
                    yield channel
                finally:
                    await channel.aclose()


class _GraphChannel(Channel):
    def __init__(self, graph: Graph, command: list[str], variables: dict[str, str], listener: SocketListener) -> None:
        self.command, self.variables, self._graph, self._listener = command, variables, graph, listener
        self._stream: BufferedByteStream | None = None
        self._template: Any = None

    async def aclose(self) -> None:
        if self._stream:
            await anyio.aclose_forcefully(self._stream)

    async def wait_until_ready(self, processes: Callable[[], list[psutil.Process]] | None) -> None:
        self._stream = BufferedByteStream(await self._listener.accept())
        inputs, body = (await self._receive())["inputs"], self._graph.body
        if body is not None:
            self._template = read_body(body)
        elif "messages" in inputs:
            self._template = {"messages": [{"role": "user", "content": "{message}"}]}
        else:
            example = to_json({next(iter(inputs), "question"): "{message}"})
            raise InputError(
                f"The graph's input has no `messages`, but only: {', '.join(inputs)}. "
                f"Say where the user's turn goes, as in --body '{example}'."
            )

    async def send(self, episode: str, messages: Sequence[JSON]) -> Reply:
        assert self._stream is not None
        turn = {"thread": episode, "text": messages[-1]["content"], "input": filled(self._template, episode, messages)}
        try:
            await self._stream.send(json.dumps(turn).encode() + b"\n")
            outcome = await self._receive()
        except (anyio.BrokenResourceError, anyio.IncompleteRead):
            await anyio.sleep_forever()  # the process is ending, and its exit code says more
        if error := outcome.get("error"):
            raise TurnFailedError(f"it raised {shorten(error, 500)}", outcome["traceback"], is_bug=outcome["is_bug"])
        if "question" in outcome:
            return Reply(outcome["question"], is_question=True)
        state = outcome["state"]
        field = self._graph.reply or ("structured_response" if state.get("structured_response") else None)
        return Reply(reply_in(state, field))

    async def _receive(self) -> JSON:
        assert self._stream is not None
        try:
            message: JSON = json.loads(await self._stream.receive_until(b"\n", WHOLE_BYTES))
        except anyio.DelimiterNotFound:
            raise InputError(f"The graph's state is over {WHOLE_BYTES >> 20} MiB, which is the limit.") from None
        return message

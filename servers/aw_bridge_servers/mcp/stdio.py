"""One server over stdin and stdout."""

import os
import signal
import sys
from typing import TextIO

import anyio
from mcp.server.stdio import stdio_server

from aw_bridge.engine.episodes.router import EpisodeRouter
from aw_bridge_servers.mcp.server import Caller, SimulatedServer


async def serve_stdio(router: EpisodeRouter, name: str, episode: str, wire: TextIO) -> None:
    """Serve until the client closes stdin or ends the process. `wire` is the process's real stdout."""
    server = SimulatedServer(router, name, lambda context: Caller(episode)).sdk
    signalled: list[int] = []

    async def stop_on_signal(scope: anyio.CancelScope) -> None:
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
            signalled.append(await anext(signals))
        scope.cancel()

    async with stdio_server(stdout=anyio.wrap_file(wire)) as (incoming, outgoing):
        async with anyio.create_task_group() as tasks:
            if sys.platform != "win32":
                tasks.start_soon(stop_on_signal, tasks.cancel_scope)
            await server.run(incoming, outgoing, server.create_initialization_options())
            tasks.cancel_scope.cancel()
        if signalled:
            # Calls in flight have been recorded. The thread that reads stdin can't be stopped, so don't wait for it.
            os._exit(128 + signalled[0])

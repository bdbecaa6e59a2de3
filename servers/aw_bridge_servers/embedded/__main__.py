"""The shared process: `python -m aw_bridge_servers.embedded SOURCE IDENTITY`. It exits when it is idle."""

import logging
import os
import secrets
import sys

import anyio

from aw_bridge.util.locks import Locks
from aw_bridge_servers.embedded.app import EmbeddedApp
from aw_bridge_servers.embedded.discovery import Address, LocalModel, idle_seconds
from aw_bridge_servers.listening import listen, web_server
from aw_bridge_servers.mcp.urls import DEFAULT_HOST, origin

_LINGER_AFTER_FAILURE = 3.0  # long enough to tell waiting clients, short enough that a fix takes effect


async def serve(model: LocalModel) -> None:
    """Serve a model until it has been idle for long enough, unless another process already serves it."""
    if not Locks(model.file(".lock")).try_acquire("serving"):
        return  # another process started at the same moment
    listener = listen(DEFAULT_HOST, 0)
    address = Address(os.getpid(), f"{origin(*listener.getsockname())}/v1", secrets.token_urlsafe())
    app = EmbeddedApp(model.source, address.key)
    server = web_server(app, DEFAULT_HOST)
    model.announce(address)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(server.serve, [listener])
        while not server.should_exit:
            await anyio.sleep(0.25)
            failed = app.loading.done() and app.loading.exception() is not None
            if app.idle_seconds > (_LINGER_AFTER_FAILURE if failed else idle_seconds()):
                server.should_exit = True
        model.file(".json").unlink(missing_ok=True)


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    anyio.run(serve, LocalModel(*sys.argv[1:]))

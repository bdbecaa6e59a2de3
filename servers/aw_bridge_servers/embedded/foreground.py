"""The embedded model on a port of the user's choice, until it is interrupted."""

import asyncio
import logging

from aw_bridge_servers.embedded.app import EmbeddedApp
from aw_bridge_servers.embedded.discovery import LocalModel
from aw_bridge_servers.listening import listen, web_server
from aw_bridge_servers.mcp.urls import origin

logger = logging.getLogger(__name__)


async def serve_in_foreground(model: LocalModel, host: str, port: int, api_key: str | None) -> None:
    """Load a model, and serve it on the given port until the process is interrupted."""
    with listen(host, port) as listener:
        logger.info("Loading %s", model.source)
        app = EmbeddedApp(model.source, api_key)
        await asyncio.wrap_future(app.loading)
        url = origin(host, listener.getsockname()[1])
        logger.info("Ready. Use it with: --model %s --base-url %s/v1", model.source, url)
        await web_server(app, host).serve([listener])

"""The gateway's requests to model providers."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

import aiohttp
import anyio

from aw_bridge.models.openai_compatible import new_session, proxy_for, unreachable_cause
from aw_bridge_servers.gateway.routes import Destination


class BrokenError(Exception):
    """There was no response, or it broke off. The message is the cause."""


class Incoming(NamedTuple):
    """A provider's response, whose body is still to be read."""

    status: int
    headers: list[tuple[bytes, bytes]]
    """The headers, with their names in lower case."""
    parts: AsyncIterator[bytes]

    async def read(self) -> bytes:
        return b"".join([part async for part in self.parts])


class Upstream:
    """The gateway's HTTP client."""

    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None

    @asynccontextmanager
    async def request(self, method: str, to: Destination, body: bytes) -> AsyncIterator[Incoming]:
        """Send a request and yield its response. Raises BrokenError if there is none, or if it breaks off."""
        self._session = self._session or new_session()
        try:
            async with self._session.request(
                method,
                to.url,
                data=body or None,
                headers=to.headers,
                allow_redirects=False,
                proxy=proxy_for(str(to.url)),
            ) as response:
                headers = [(name.lower(), value) for name, value in response.raw_headers]
                yield Incoming(response.status, headers, response.content.iter_any())
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise BrokenError(unreachable_cause(error)) from None

    async def aclose(self) -> None:
        if self._session:
            with anyio.CancelScope(shield=True):
                await self._session.close()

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
    status: int
    headers: list[tuple[bytes, bytes]]
    """With their names in lower case."""
    parts: AsyncIterator[bytes]

    async def read(self) -> bytes:
        return b"".join([part async for part in self.parts])


class Upstream:
    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None

    @asynccontextmanager
    async def request(self, method: str, to: Destination, body: bytes) -> AsyncIterator[Incoming]:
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

"""The embedded model's HTTP API."""

import asyncio
import secrets
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from aw_bridge.util.documents.base import dotted
from aw_bridge.util.errors import ModelError
from aw_bridge.util.values import shorten
from aw_bridge_servers.disconnects import until_disconnect
from aw_bridge_servers.embedded.discovery import LOAD_FAILED
from aw_bridge_servers.embedded.protocol import BadRequestError, ChatRequest
from aw_bridge_servers.gateway import streams

if TYPE_CHECKING:
    from aw_bridge_servers.embedded.generator import Generator, Job


def _load(model: str) -> "Generator":
    try:
        from aw_bridge_servers.embedded.generator import Generator

        return Generator.of(model)
    except Exception as error:  # hubs, file formats and torch fail in too many ways to list
        raise ModelError(f"the model {model} can't be loaded: {shorten(' '.join(str(error).split()), 400)}") from None


class EmbeddedApp:
    """The ASGI app. It listens at once and loads the model meanwhile, and requests that need the model wait for it."""

    def __init__(self, model: str, api_key: str | None, load: Callable[[str], "Generator"] = _load) -> None:
        self._model = model
        self._api_key = api_key
        self._worker = ThreadPoolExecutor(1, "model")
        self._waiting: deque[Job] = deque()
        self.loading = self._worker.submit(load, model)
        self._active = 0
        self._last_used = time.monotonic()

    @property
    def idle_seconds(self) -> float:
        """How long ago the app last had a request or was loading."""
        if self._active or not self.loading.done():
            self._last_used = time.monotonic()
        return time.monotonic() - self._last_used

    def wait_until_idle(self) -> None:
        """Block until the model is free. An abandoned request may still be in its last forward pass."""
        self._worker.submit(int).result()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._active += 1
        try:
            response = await self._respond(Request(scope, receive))
            await response(scope, receive, send)
        finally:
            self._active -= 1
            self._last_used = time.monotonic()

    async def _respond(self, request: Request) -> Response:
        given = request.headers.get("authorization", "")
        if self._api_key and not secrets.compare_digest(given.encode(), f"Bearer {self._api_key}".encode()):
            return _error(401, "The API key is missing or wrong.")
        try:
            match request.method, request.url.path:
                case "GET", "/health" | "/v1/health":
                    return JSONResponse({"loaded": self.loading.done()})
                case "GET", "/v1/models":
                    length = (await self._generator()).context_length
                    card = {"id": self._model, "object": "model", "owned_by": "aw-bridge", "max_model_len": length}
                    return JSONResponse({"object": "list", "data": [card]})
                case "POST", "/v1/chat/completions":
                    return await self._complete(request)
        except ValidationError as error:
            first = error.errors()[0]
            return _error(400, f"{dotted(first['loc']) or 'request'}: {first['msg']}")
        except BadRequestError as error:
            return _error(400, str(error))
        except ModelError as error:
            return _error(LOAD_FAILED, str(error))
        return _error(404, "Served here: GET /v1/models and POST /v1/chat/completions.")

    async def _generator(self) -> "Generator":
        return await asyncio.shield(asyncio.wrap_future(self.loading))

    async def _complete(self, request: Request) -> Response:
        chat = ChatRequest.model_validate_json(await request.body())
        if chat.model != self._model:
            return _error(404, f"The model {chat.model!r} is not served here; {self._model!r} is.")
        generator = await self._generator()
        from aw_bridge_servers.embedded.generator import Job

        self._waiting.append(job := Job(chat))
        self._worker.submit(generator.work_off, self._waiting)
        work = asyncio.wrap_future(job.result)
        try:
            async with until_disconnect(request):
                await asyncio.wait([work])
        finally:
            job.cancelled.set()
        await asyncio.wait([work])  # a job whose client has left ends with what it has written so far
        response = work.result().as_response(chat)
        if chat.stream:
            return Response(streams.written("chat", response), media_type="text/event-stream")
        return JSONResponse(response)


def _error(status: int, message: str) -> Response:
    return JSONResponse({"error": {"message": message, "code": status}}, status)

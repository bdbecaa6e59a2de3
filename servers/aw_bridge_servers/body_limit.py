"""Refusing a request that is too large, before it is read."""

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class BodyLimit:
    """ASGI middleware that answers 413 to a request whose body is over the limit."""

    def __init__(self, app: ASGIApp, most_bytes: int) -> None:
        self._app, self._max_bytes = app, most_bytes
        self._refusal = JSONResponse({"error": f"The request is too large. The limit is {most_bytes >> 20} MiB."}, 413)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        if "transfer-encoding" not in headers:
            app = self._refusal if int(headers.get("content-length", 0)) > self._max_bytes else self._app
            return await app(scope, receive, send)
        body, message = bytearray(), await receive()
        while message["type"] == "http.request":
            body += message.get("body", b"")
            if len(body) > self._max_bytes:
                return await self._refusal(scope, receive, send)
            if not message.get("more_body"):
                break
            message = await receive()
        read: list[Message] = [{**message, "body": bytes(body)}]

        async def receive_again() -> Message:
            return read.pop() if read else await receive()

        return await self._app(scope, receive_again, send)

"""Reading a request's body as JSON, whatever its content type, with the limits that all JSON here has."""

import json
from collections.abc import Callable, Coroutine
from typing import Any, get_type_hints

from fastapi import HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders
from starlette.types import Receive, Scope, Send

from aw_bridge.util.documents.base import dotted
from aw_bridge.util.errors import suggest
from aw_bridge.util.limits import MAX_REQUEST_BYTES
from aw_bridge.util.values import JSON, clean
from aw_bridge_servers.body_limit import BodyLimit


class _JsonRequest(Request):
    async def body(self) -> bytes:
        return (await super().body()).strip() or b"{}"

    async def json(self) -> Any:
        try:
            return clean(json.loads(await self.body()))
        except (ValueError, RecursionError) as error:
            raise HTTPException(400, f"The body is not valid JSON: {error}.") from None


class JsonRoute(APIRoute):
    """A route that reads any body as JSON. An invalid body or an unknown parameter gets a 400 with a plain message."""

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        await BodyLimit(super().handle, MAX_REQUEST_BYTES)(scope, receive, send)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_json(request: Request) -> Response:
            # `curl -d` labels its body as a form. Pages of other origins are already refused at the port.
            MutableHeaders(scope=request.scope)["content-type"] = "application/json"
            known = [parameter.alias for parameter in self.dependant.query_params]
            if unknown := request.query_params.keys() - known:
                hint = suggest(min(unknown), known) if known else "This request takes none."
                raise HTTPException(400, f"There is no query parameter {min(unknown)!r}. {hint}")
            try:
                return await handle(_JsonRequest(request.scope, request.receive))
            except RequestValidationError as error:
                raise HTTPException(400, self._error_message(error.errors()[0])) from None

        return handle_json

    def _error_message(self, problem: JSON) -> str:
        name = dotted(problem["loc"][1:2])
        if problem["type"] == "extra_forbidden":
            return f"There is no key {name!r}. {suggest(name, get_type_hints(self.endpoint)['body'].model_fields)}"
        return f"{name}: {problem['msg']}." if name else "The body has to be a JSON object."

"""The API as an ASGI app, which `serve --http` puts beside the MCP servers."""

import json
import os
from functools import partial
from typing import Any, get_type_hints

from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from aw_bridge.engine.documents.base import dotted
from aw_bridge.engine.errors import BridgeError, InputError, suggest
from aw_bridge.engine.limits import MAX_MODEL_BYTES, MAX_REQUEST_BYTES
from aw_bridge.engine.values import clean
from aw_bridge.workflows.http_api.openapi import description
from aw_bridge.workflows.http_api.operations import (
    EPISODE,
    OPERATIONS,
    BusyError,
    ConflictError,
    NotFoundError,
    Operation,
    Operations,
    PolicyCaller,
    Setting,
)
from aw_bridge.workflows.options import checked_url
from aw_bridge_servers.body_limit import BodyLimit
from aw_bridge_servers.gateway.apis import APIS
from aw_bridge_servers.gateway.app import Gateway
from aw_bridge_servers.gateway.routes import POLICY_API_KEY, Routes

_STATUSES: dict[type, int] = {NotFoundError: 404, ConflictError: 409, BusyError: 429, InputError: 400, BridgeError: 503}


class EpisodeApi:
    def __init__(self, setting: Setting, policy_url: str | None, policy_model: str | None, tokens: bool | None) -> None:
        self._setting = setting
        url = policy_url and checked_url(policy_url, add_version=True, key=POLICY_API_KEY)
        key = {POLICY_API_KEY: os.environ.get(POLICY_API_KEY, "")}
        self._gateway = Gateway(Routes(key, {}, url, policy_model, tokens=tokens))
        routes = [self._route(operation) for operation in OPERATIONS]
        routes.append(Route("/openapi.json", lambda request: JSONResponse(description())))
        # Only model calls: the policy's server has other routes, such as one that loads weights.
        for path, method in (("/models", "GET"), *((api.path, "POST") for api in APIS)):
            app = BodyLimit(partial(self._ask_policy, f"/v1{path}"), MAX_MODEL_BYTES)
            routes.append(Route(f"{EPISODE}/policy/v1{path}", app, methods=[method]))
        self.app = Starlette(routes=routes, exception_handlers={BridgeError: _refusal, HTTPException: _refusal})

    async def aclose(self) -> None:
        await self._gateway.aclose()

    def _operations(self, request: Request) -> Operations:
        origin = str(request.base_url).rstrip("/")
        return Operations(self._setting, origin, has_policy=self._gateway.routes.url is not None)

    def _route(self, operation: Operation) -> Route:
        shape = get_type_hints(operation.act).get("body")

        async def respond(request: Request) -> Response:
            given = {"body": _parsed(await request.body(), shape)} if shape else {}
            result = await operation.act(self._operations(request), **request.path_params, **given)
            return Response(result.model_dump_json(), operation.status, media_type="application/json")

        return Route(
            operation.path, respond, methods=[operation.method], middleware=[Middleware(BodyLimit, MAX_REQUEST_BYTES)]
        )

    async def _ask_policy(self, path: str, scope: Scope, receive: Receive, send: Send) -> None:
        entry = self._operations(Request(scope)).entry(scope["path_params"]["episode"])
        if self._gateway.routes.url is None:
            raise NotFoundError("There is no policy here. Start `serve` with --policy-url.")
        caller = PolicyCaller(self._setting.runtime.load(entry)[0], entry)
        await self._gateway.handle(caller, "openai_base_url", path, scope, receive, send)


def _parsed(body: bytes, shape: type[BaseModel]) -> BaseModel:
    try:
        return shape.model_validate(clean(json.loads(body.strip() or b"{}")))
    except ValidationError as error:
        first: Any = error.errors()[0]
        name = dotted(first["loc"])
        if first["type"] == "extra_forbidden":
            raise InputError(f"There is no key {name!r}. {suggest(name, shape.model_fields)}") from None
        raise InputError(f"{name}: {first['msg']}." if name else "The body has to be a JSON object.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not valid JSON: {error}.") from None


def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": f"{error.detail}. See /openapi.json."}, error.status_code, error.headers)
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    return JSONResponse({"error": clean(str(error))}, status, {"retry-after": "5"} if status == 429 else None)

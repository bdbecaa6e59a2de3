"""The API as a FastAPI app, which `serve --http` puts beside the MCP servers."""

import os
from functools import partial
from importlib.metadata import version

from fastapi import FastAPI, Request
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from aw_bridge.service.api.errors import error_response
from aw_bridge.service.api.policy import PolicyCaller
from aw_bridge.service.api.routes import EPISODE, ApiState, router
from aw_bridge.service.bodies import Problem
from aw_bridge.util.errors import BridgeError
from aw_bridge.util.limits import MAX_MODEL_BYTES
from aw_bridge.util.values import JSON
from aw_bridge.wiring.options import checked_url
from aw_bridge_servers.body_limit import BodyLimit
from aw_bridge_servers.gateway.apis import APIS
from aw_bridge_servers.gateway.app import Gateway
from aw_bridge_servers.gateway.routes import POLICY_API_KEY, Routes

_ERROR_STATUSES = (
    "400 for a wrong request, 401 without the token, 404 for an unknown episode, 409 for one in the wrong state, "
    "413 for too large a body, 429 while the model's queue is full, 503 for the store or a shutdown."
)


class _App(FastAPI):
    def openapi(self) -> JSON:
        """Describe the optional token too. The service checks it before a request gets to this app."""
        description = super().openapi()
        description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return description | {"security": [{}, {"token": []}]}


class EpisodeApi:
    """Holds the ASGI `app` that serves the episode API, and each episode's gateway to the policy."""

    def __init__(self, state: ApiState, policy_url: str | None, policy_model: str | None, tokens: bool | None) -> None:
        self._state = state
        url = policy_url and checked_url(policy_url, add_version=True, key=POLICY_API_KEY)
        key = {POLICY_API_KEY: os.environ.get(POLICY_API_KEY, "")}
        self._gateway = Gateway(Routes(key, {}, url, policy_model, tokens=tokens))
        self.app = _App(
            title="aw-bridge episodes",
            version=version("aw-bridge"),
            docs_url=None,  # these pages load scripts from other hosts
            redoc_url=None,
            # An episode's URLs hold its key, so they must reach no collector.
            telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
            separate_input_output_schemas=False,
            responses={"default": {"model": Problem, "description": _ERROR_STATUSES}},
            exception_handlers={BridgeError: _error_response, HTTPException: _error_response},
        )
        self.app.state.api = state
        self.app.include_router(router)
        # Only model calls are passed on. The policy's server has other routes, such as one that loads weights.
        for path, method in (("/models", "GET"), *((api.path, "POST") for api in APIS)):
            policy = BodyLimit(partial(self._forward_to_policy, f"/v1{path}"), MAX_MODEL_BYTES)
            self.app.router.routes.append(Route(f"{EPISODE}/policy/v1{path}", policy, methods=[method]))

    async def aclose(self) -> None:
        await self._gateway.aclose()

    async def _forward_to_policy(self, path: str, scope: Scope, receive: Receive, send: Send) -> None:
        entry = self._state.episodes.entry(scope["path_params"]["episode"])
        if not self._state.has_policy:
            raise HTTPException(404, "There is no policy here. Start `serve` with --policy-url.")
        caller = PolicyCaller(self._state.episodes.runtime.load(entry)[0].log, entry)
        await self._gateway.handle(caller, "openai_base_url", path, scope, receive, send)


async def _error_response(request: Request, error: Exception) -> Response:
    return error_response(error)

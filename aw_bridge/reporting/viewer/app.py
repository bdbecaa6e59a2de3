"""The viewer's web app, which never writes to the store."""

import secrets
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TypeAlias

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from aw_bridge.engine.world.world import World
from aw_bridge.engine.world_model.prompt import as_sent
from aw_bridge.reporting.viewer.changes_page import changes_between
from aw_bridge.reporting.viewer.comparison_page import comparison_page
from aw_bridge.reporting.viewer.episode_page import episode_page
from aw_bridge.reporting.viewer.links import UrlLinks
from aw_bridge.reporting.viewer.listing import Listing, episodes_page, runs_page
from aw_bridge.reporting.viewer.queries import episode_filter, integer
from aw_bridge.reporting.viewer.rendering import SCRIPT, SERVED_POLICY, STYLE, render
from aw_bridge.reporting.viewer.run_page import run_page
from aw_bridge.reporting.viewer.site import HtmlPage, Site
from aw_bridge.reporting.viewer.watching import NoStoreError, WatchedStore
from aw_bridge.util.errors import BridgeError, InputError

_HEADERS = {"content-security-policy": SERVED_POLICY, "x-content-type-options": "nosniff", "cache-control": "no-store"}
_View: TypeAlias = Callable[[Site, str, Mapping[str, str]], HtmlPage]
"""Renders a page from the name in its URL's path, and from its query."""


def _run(site: Site, name: str, query: Mapping[str, str]) -> HtmlPage:
    listing = Listing.page(site, episode_filter(query, name), integer(query, "before"))
    return run_page(site, site.run(name), listing, integer(query, "tasks_from") or 1)


_VIEWS: dict[str, _View] = {
    "/": lambda site, _, query: runs_page(site, integer(query, "before")),
    "/episodes": lambda site, _, query: episodes_page(
        site, episode_filter(query, query.get("run")), integer(query, "before")
    ),
    "/run/{name}": _run,
    "/compare": lambda site, _, query: changes_between(site, query.get("before", ""), query.get("after", "")),
    "/episode/{name}": lambda site, name, query: episode_page(site, name, integer(query, "from") or 1),
    "/comparison/{name}": lambda site, name, query: comparison_page(site, name, query.get("with")),
}


class Viewer(AbstractContextManager["Viewer"]):
    """The pages of one store, as the Starlette app in `app`."""

    def __init__(self, path: Path) -> None:
        self._store = WatchedStore(path)
        with suppress(NoStoreError), self._store.open():
            pass  # a file that is not a store is refused at once
        self._worlds: dict[str, World] = {}
        self._instance_id = secrets.token_hex(4)
        routes = [Route(path, self._endpoint(view)) for path, view in _VIEWS.items()]
        routes += [
            Route("/episode/{name}/steps/{number:int}", self._step),
            Route("/version", lambda request: PlainTextResponse(self._version(), headers=_HEADERS)),
        ]
        self.app = Starlette(
            routes=routes, exception_handlers={HTTPException: self._error_page, BridgeError: self._error_page}
        )

    def __exit__(self, *failure: object) -> None:
        self._store.close()

    def _version(self) -> str:
        """Return a token that changes with the store or when the viewer restarts, so that pages know to refresh."""
        return f"{self._instance_id}-{self._store.version()[:16]}"

    def _endpoint(self, view: _View) -> Callable[[Request], Response]:
        def respond(request: Request) -> Response:
            request.state.version = self._version()  # first, so that what is written meanwhile is not missed
            with self._store.open() as store:
                site = Site(store, UrlLinks(request.query_params), self._worlds)
                return self._response(request, view(site, request.path_params.get("name", ""), request.query_params))

        return respond

    def _response(self, request: Request, page: HtmlPage, status: int = 200) -> Response:
        version = getattr(request.state, "version", "")
        values = {"page": page, "version": version, "store": str(self._store.path), "style": STYLE, "script": SCRIPT}
        return HTMLResponse(render("served", **values), status, _HEADERS)

    def _step(self, request: Request) -> Response:
        """Respond with a step as JSON, uncut and with its whole prompt."""
        number = request.path_params["number"]
        with self._store.open() as store:
            steps = store.steps(Site(store, UrlLinks({})).entry(request.path_params["name"]).key)
        if not 1 <= number <= len(steps):
            raise InputError(f"The episode has no step {number}.")
        return JSONResponse(steps[number - 1].model_dump() | {"prompt": as_sent(steps[:number])}, headers=_HEADERS)

    def _error_page(self, request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            status, words = error.status_code, error.detail
        else:
            status, words = (
                200 if isinstance(error, NoStoreError) else 404 if isinstance(error, InputError) else 503,
                str(error),
            )
        return self._response(request, HtmlPage("Nothing here", render("notice", words=words)), status)

"""The viewer's web app, which never writes to the store."""

import math
import secrets
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, get_args
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from aw_bridge.engine.log.steps import Status
from aw_bridge.engine.store.catalogue import Filter
from aw_bridge.engine.store.store import Store
from aw_bridge.engine.world_model.prompt import as_sent
from aw_bridge.reporting.viewer.pages import HtmlPage, Links, Pages
from aw_bridge.reporting.viewer.rendering import SCRIPT, SERVED_POLICY, STYLE, render
from aw_bridge.util.errors import BridgeError, InputError, suggest

_HEADERS = {"content-security-policy": SERVED_POLICY, "x-content-type-options": "nosniff", "cache-control": "no-store"}
_LARGEST = 2**62


class _UrlLinks(Links):
    is_served = True

    def to(self, view: str, name: str) -> str:
        return f"/{view}/{quote(name, safe='')}"


class _NoStoreError(InputError):
    """The store does not exist yet."""


class Viewer(AbstractContextManager["Viewer"]):
    """The pages of one store, as the Starlette app in `app`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._opened = Store(path, may_be_read_only=True) if path.exists() else None
        self._lock = threading.Lock()
        self._instance_id = secrets.token_hex(4)
        views: dict[str, Callable[[Request], HtmlPage]] = {
            "/": lambda r: self._pages.runs(_integer(r, "before")),
            "/episodes": lambda r: self._pages.episodes(_filter(r, r.query_params.get("run")), _integer(r, "before")),
            "/run/{name}": lambda r: self._pages.run(_filter(r, r.path_params["name"]), _integer(r, "before")),
            "/episode/{name}": lambda r: self._pages.episode(r.path_params["name"], _integer(r, "from") or 1),
            "/comparison/{name}": lambda r: self._pages.comparison(r.path_params["name"], r.query_params.get("with")),
        }
        routes = [Route(path, self._endpoint(view)) for path, view in views.items()]
        routes += [
            Route("/episode/{name}/steps/{number:int}", self._step),
            Route("/version", lambda request: PlainTextResponse(self._version(), headers=_HEADERS)),
        ]
        self.app = Starlette(
            routes=routes, exception_handlers={HTTPException: self._error_page, BridgeError: self._error_page}
        )

    def __exit__(self, *failure: object) -> None:
        if self._opened:
            self._opened.close()

    @property
    def _store(self) -> Store:
        """The store, which is opened once it exists. The viewer never creates one."""
        with self._lock:
            if self._opened is None and not self._path.exists():
                raise _NoStoreError(f"There is no store at {self._path} yet. Episodes appear here as they run.")
            self._opened = self._opened or Store(self._path, may_be_read_only=True)
            return self._opened

    @property
    def _pages(self) -> Pages:
        return Pages(self._store, _UrlLinks())

    def _version(self) -> str:
        """Return a token that changes with the store or when the viewer restarts, so that pages know to refresh."""
        try:
            return f"{self._instance_id}-{self._store.catalogue.version()}"
        except BridgeError:
            return self._instance_id

    def _endpoint(self, view: Callable[[Request], HtmlPage]) -> Callable[[Request], Response]:
        def respond(request: Request) -> Response:
            version = self._version()  # first, so that what is written meanwhile is not missed
            return self._response(view(request), version)

        return respond

    def _response(self, page: HtmlPage, version: str, status: int = 200) -> Response:
        values = {"page": page, "version": version, "store": str(self._path), "style": STYLE, "script": SCRIPT}
        return HTMLResponse(render("served", **values), status, _HEADERS)

    def _step(self, request: Request) -> Response:
        """Respond with a step as JSON, uncut and with its whole prompt."""
        number = request.path_params["number"]
        steps = self._store.steps(self._pages.entry(request.path_params["name"]).key)
        if not 1 <= number <= len(steps):
            raise InputError(f"The episode has no step {number}.")
        return JSONResponse(steps[number - 1].model_dump() | {"prompt": as_sent(steps[:number])}, headers=_HEADERS)

    def _error_page(self, request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            status, words = error.status_code, error.detail
        else:
            status, words = (
                200 if isinstance(error, _NoStoreError) else 404 if isinstance(error, InputError) else 503,
                str(error),
            )
        return self._response(HtmlPage("Nothing here", render("notice", words=words)), self._version(), status)


def _filter(request: Request, run: str | None) -> Filter:
    given: dict[str, Any] = {name: request.query_params.get(name) or None for name in ("task", "status", "fault")}
    if given["status"] in ("passed", "failed"):
        given |= {"passed": given["status"] == "passed", "status": "completed"}
    if given["status"] not in (None, *get_args(Status)):
        raise HTTPException(
            400, f"There is no status {given['status']!r}. {suggest(given['status'], get_args(Status))}"
        )
    given |= {name: _number(request, name) for name in ("min_reward", "max_reward")}
    return Filter(run or None, **given)


def _number(request: Request, name: str) -> float | None:
    if not (text := request.query_params.get(name)):
        return None
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 <= number <= _LARGEST:
        raise HTTPException(400, f"`{name}` is a number of 0 or more, not {text!r}.")
    return number


def _integer(request: Request, name: str) -> int | None:
    return None if (number := _number(request, name)) is None else int(number)

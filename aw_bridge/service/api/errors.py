"""The HTTP response to each kind of error."""

from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response

from aw_bridge.engine.episodes.log import ConflictError
from aw_bridge.service.episodes import UnknownEpisodeError
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import clean

_STATUSES = ((UnknownEpisodeError, 404), (ConflictError, 409), (InputError, 400))


def error_response(error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        status = next((status for kind, status in _STATUSES if isinstance(error, kind)), 503)
        return JSONResponse({"error": clean(str(error))}, status)
    hint = ". See /openapi.json." if error.detail == HTTPStatus(error.status_code).phrase else ""
    return JSONResponse({"error": clean(error.detail + hint)}, error.status_code, error.headers)

"""The API's description, made from the code that serves it."""

from importlib.metadata import version
from typing import Any, get_type_hints

from pydantic.json_schema import models_json_schema

from aw_bridge.engine.described import Described
from aw_bridge.engine.values import JSON
from aw_bridge.workflows.http_api.bodies import Problem
from aw_bridge.workflows.http_api.operations import OPERATIONS, Operation

_SCHEMAS = "#/components/schemas/{model}"
_EPISODE = {"name": "episode", "in": "path", "required": True, "schema": {"type": "string"}}
_PROBLEM = (
    "400 for a wrong request, 401 without the token, 404 for an unknown episode, 409 for one in the wrong state, "
    "413 for too large a body, 429 while the model's queue is full, 503 for the store or a shutdown."
)


def description() -> JSON:
    hints = [get_type_hints(operation.act) for operation in OPERATIONS]
    models = dict.fromkeys([Problem, *(hint[name] for hint in hints for name in ("body", "return") if name in hint)])
    schemas = models_json_schema(
        [(model, "validation") for model in models], ref_template=_SCHEMAS, schema_generator=Described
    )[1]["$defs"]
    paths: dict[str, JSON] = {}
    for operation, hint in zip(OPERATIONS, hints, strict=True):
        paths.setdefault(operation.path, {})[operation.method.lower()] = _described(operation, hint)
    info = {"title": "aw-bridge episodes", "version": version("aw-bridge")}
    components = {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}
    return {"openapi": "3.1.0", "info": info, "paths": paths, "components": components, "security": [{}, {"token": []}]}


def _described(operation: Operation, hints: dict[str, Any]) -> JSON:
    def holding(model: type) -> JSON:
        return {"content": {"application/json": {"schema": {"$ref": _SCHEMAS.format(model=model.__name__)}}}}

    return {
        "operationId": operation.act.__name__,
        "summary": operation.act.__doc__,
        "parameters": [_EPISODE] * ("episode" in hints),
        **({"requestBody": holding(hints["body"])} if "body" in hints else {}),
        "responses": {
            str(operation.status): {"description": "Done.", **holding(hints["return"])},
            "default": {"description": _PROBLEM, **holding(Problem)},
        },
    }

"""JSON Schema validation for tool arguments and results. It never fetches a remote `$ref`."""

from contextlib import suppress
from typing import Any

import jsonschema_rs

from aw_bridge.engine.documents.base import dotted
from aw_bridge.engine.values import JSON, shorten

_DIALECTS = (
    "https://json-schema.org/draft/2020-12/schema",
    "http://json-schema.org/draft-07/schema#",
    "http://json-schema.org/draft-04/schema#",
)


class Schema:
    """A compiled schema. Raises ValueError if it is valid in no draft."""

    def __init__(self, schema: JSON, *, formats: bool = False) -> None:
        self._validator = _compile(schema, formats)

    def problem(self, value: Any) -> str | None:
        """What is wrong with `value`, or None."""
        if self._validator.is_valid(value):
            return None
        problems = []
        for error in self._validator.iter_errors(value):
            where = dotted(tuple(error.instance_path))
            problems.append(shorten(f"{where}: {error.message}" if where else error.message, 300))
        return "; ".join(problems[:3])


def _compile(schema: JSON, formats: bool) -> jsonschema_rs.Validator:
    try:
        return jsonschema_rs.validator_for(schema, validate_formats=formats, offline=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        # Real servers often write an older draft, such as tuples under `items`, without saying so.
        for dialect in _DIALECTS:
            with suppress(ValueError, jsonschema_rs.ReferencingError):
                return jsonschema_rs.validator_for(
                    {**schema, "$schema": dialect}, validate_formats=formats, offline=True
                )
        where = dotted(tuple(getattr(error, "instance_path", ())))
        cause = str(error).splitlines()[0]
        raise ValueError(shorten(f"{where}: {cause}" if where else cause, 300)) from None

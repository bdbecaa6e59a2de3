"""Converting between a function's Python values and the JSON of a step."""

from __future__ import annotations

import ast
import importlib
import inspect
import json
import typing
from contextlib import suppress
from typing import Any, Mapping

_FRAMEWORKS = ("langgraph", "langchain", "agents.", "pydantic_ai.", "google.genai")


def as_json(value: Any) -> Any:
    """Return a value as plain JSON data. What has no JSON form becomes text."""
    try:
        return importlib.import_module("pydantic_core").to_jsonable_python(value, fallback=str, inf_nan_mode="null")
    except ValueError:
        return value if isinstance(value, str) else str(value)


def arguments_of(parsed: Mapping[str, Any], given: Any, schema: Mapping[str, Any]) -> dict[str, Any]:
    """Return a call's arguments as JSON, without the injected ones and without the defaults that were filled in.

    `parsed` is what the function would get, and `given` is what the model wrote, if that is known.
    """
    properties = schema.get("properties") or {}
    if not isinstance(given, dict):
        return {name: as_json(parsed[name]) for name in properties if name in parsed}
    names = [name for name in given if name in properties or name in parsed]
    arguments = {name: _without_defaults(as_json(parsed.get(name, given[name])), given[name]) for name in names}
    for name in parsed.keys() & properties.keys() - given.keys():  # the agent's code may have set one
        if (
            isinstance(properties[name], dict)
            and properties[name].get("default", value := as_json(parsed[name])) != value
        ):
            arguments[name] = value
    return arguments


def _without_defaults(parsed: Any, given: Any) -> Any:
    if isinstance(parsed, dict) and isinstance(given, dict):
        return {name: _without_defaults(parsed.get(name, item), item) for name, item in given.items()}
    if isinstance(parsed, list) and isinstance(given, list) and len(parsed) == len(given):
        return [_without_defaults(item, given[index]) for index, item in enumerate(parsed)]
    return given if type(given) is int and type(parsed) is float else parsed


def changed(parsed: Mapping[str, Any], sent: Mapping[str, Any], wanted: Mapping[str, Any]) -> dict[str, Any]:
    """Return a function's keyword arguments, after a fault has changed the call from `sent` to `wanted`."""
    result = {name: value for name, value in parsed.items() if name in wanted or name not in sent}
    for name, value in wanted.items():
        if value != sent.get(name):
            is_cut = isinstance(value, list) and isinstance(result.get(name), list)
            result[name] = result[name][: len(value)] if is_cut and sent[name][: len(value)] == value else value
    return result


class ReturnType:
    """A function's annotated return type. The agent's own code may index into the value, so it has to get that type."""

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation
        self.output_schema: dict[str, Any] | None = None
        """The tool's MCP outputSchema, if the type is structured data."""
        self._adapter: Any = None
        self._is_wrapped = False
        if self.annotation in (str, Any, type(None)) or _is_the_frameworks(self.annotation):
            return
        with suppress(Exception):  # pydantic knows no schema for it
            adapter = importlib.import_module("pydantic").TypeAdapter(self.annotation)
            schema = adapter.json_schema()
            definitions = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
            self._adapter, self._is_wrapped = adapter, schema.get("type") != "object"
            wrapped = {"type": "object", "properties": {"result": schema}, "required": ["result"]}
            self.output_schema = {**(wrapped if self._is_wrapped else schema), **definitions}

    def value_of(self, result: Mapping[str, Any], *, is_predicted: bool = False) -> Any:
        """Return the value that a successful result stands for.

        With no annotation, JSON stands for data if it has the layout that `result_of` gives it, or a model wrote it.
        """
        text, structured = text_of(result), result.get("structuredContent")
        if self.annotation is type(None):
            return None
        if self._adapter is None and structured is not None:
            return text if structured == {"result": text} else _parsed(text)
        if self._adapter is None:
            value = _parsed(text) if self.annotation is Any else text
            is_data = _as_text(value) == text or (is_predicted and isinstance(value, (dict, list)))
            return value if is_data else text
        candidates = [_parsed(text), text]
        if isinstance(structured, dict):
            candidates.insert(0, structured.get("result", structured) if self._is_wrapped else structured)
        for candidate in candidates:
            with suppress(ValueError):
                return self._adapter.validate_json(json.dumps(candidate))
        return candidates[0]  # such as a value that meets the schema, though not a validator that only Python knows

    def error_value(self, text: str) -> list[Any]:
        """Return a list of the value in which the function could return an error message. It is empty if none fits."""
        if self._adapter is None:
            return [] if self.annotation is type(None) else [text]
        for candidate in (text, _parsed(text), {"error": text}):
            with suppress(ValueError):
                return [self._adapter.validate_python(candidate, strict=True)]
        return []

    def result_of(self, value: Any, *, shows_objects_as_text: bool) -> dict[str, Any]:
        """Return the MCP result for a value that the real function returned."""
        if self._adapter is None and shows_objects_as_text:
            try:
                json.dumps(value)
            except (TypeError, ValueError):
                value = str(value)
        data = as_json(value)
        result: dict[str, Any] = {"content": [{"type": "text", "text": _as_text(data)}]}
        if self._adapter is not None or self.value_of(result) != data:  # or a replay would misread the text
            result["structuredContent"] = data if isinstance(data, dict) and not self._is_wrapped else {"result": data}
        return result


def text_of(result: Mapping[str, Any]) -> str:
    """Return the text of an MCP result."""
    return "\n".join(block["text"] for block in result["content"] if block["type"] == "text")


def _as_text(data: Any) -> str:
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def _parsed(text: str) -> Any:
    """Return the value that a text spells as JSON, or as Python does in some traces. Other text stays text."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return as_json(ast.literal_eval(text)) if text.startswith(("{", "[")) else text
    return text


def return_annotation(function: Any) -> Any:
    """Return a function's annotated return type, or `Any`."""
    annotation = getattr(function, "__annotations__", {}).get("return", Any)
    # Only this annotation is resolved, since those of the arguments may name what is imported for type checking.
    holder = type("Holder", (), {"__annotations__": {"return": annotation}})
    try:
        return typing.get_type_hints(holder, dict(getattr(inspect.unwrap(function), "__globals__", {})))["return"]
    except Exception:
        return Any


def _is_the_frameworks(annotation: Any) -> bool:
    """Whether a type includes a command or a message. Those steer an agent, which a world model must not do."""
    origin = typing.get_origin(annotation) or annotation
    is_own_type = inspect.isclass(origin) and origin.__module__.startswith(_FRAMEWORKS)
    return is_own_type or any(_is_the_frameworks(argument) for argument in typing.get_args(annotation))

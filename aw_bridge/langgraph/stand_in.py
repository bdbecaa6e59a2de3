"""A LangChain tool that looks like another and asks the simulator."""

import asyncio
import inspect
import typing
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, ToolException
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from aw_bridge.engine.episodes.log import simulator_error_text
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.util.errors import BridgeError, InputError
from aw_bridge.util.values import JSON, clean, to_json

_COPIED_FIELDS = ("name", "description", "return_direct", "response_format", "tags", "metadata", "callbacks", "extras")


def describe(tool: BaseTool) -> JSON:
    """Return the tool as an MCP server would list it. Injected arguments are left out, as for the agent's model."""
    input_schema = convert_to_openai_tool(tool)["function"]["parameters"]
    listed: JSON = {"name": tool.name, "description": tool.description, "inputSchema": input_schema}
    if returns := _return_type(tool):
        schema = returns.json_schema()
        definitions = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
        wrapped = {"type": "object", "properties": {"result": schema}, "required": ["result"]}
        listed["outputSchema"] = (schema if schema.get("type") == "object" else wrapped) | definitions
    return listed


def _return_type(tool: BaseTool) -> TypeAdapter[Any] | None:
    """Return an adapter for the tool's annotated return type, or None unless that is structured data.

    The stand-in has to return that type, since a graph's own code may index into the value.
    """
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
    if tool.response_format != "content":
        return None
    try:
        annotation = typing.get_type_hints(function).get("return", str)
        if annotation in (str, Any, type(None)) or _is_control_flow(annotation):
            return None
        adapter = TypeAdapter(annotation)
        adapter.json_schema()
    except (NameError, TypeError, PydanticUserError):
        return None
    return adapter


def _is_control_flow(annotation: Any) -> bool:
    """Return whether a type includes a command or a message. Those steer a graph, which a world model must not do."""
    origin = typing.get_origin(annotation) or annotation
    is_framework_type = inspect.isclass(origin) and origin.__module__.startswith(("langgraph", "langchain"))
    return is_framework_type or any(_is_control_flow(argument) for argument in typing.get_args(annotation))


class StandIn(BaseTool):
    """A tool with the name and schema of a real one, whose calls go to the simulator."""

    _definition: Tool
    _returns: TypeAdapter[Any] | None
    _is_wrapped: bool
    """Whether the return type is not a JSON object, so that the structured result holds the value under `result`."""
    _submit: Callable[[object, str, JSON], Future[Step]]

    @classmethod
    def of(cls, tool: BaseTool, definition: Tool, submit: Callable[[object, str, JSON], Future[Step]]) -> Self:
        """Make the stand-in for `tool`.

        `submit` takes a thread id, the tool's name and arguments, and starts the call.
        """
        schema = definition.input_schema if tool.args_schema is None else tool.args_schema
        copied = {field: getattr(tool, field) for field in _COPIED_FIELDS}
        stand_in = cls(
            **copied,
            args_schema=schema,
            handle_tool_error=tool.handle_tool_error or True,
            handle_validation_error=tool.handle_validation_error,
        )
        stand_in._definition, stand_in._returns, stand_in._submit = definition, _return_type(tool), submit
        stand_in._is_wrapped = stand_in._returns is not None and stand_in._returns.json_schema().get("type") != "object"
        return stand_in

    def _to_args_and_kwargs(self, tool_input: str | JSON, tool_call_id: str | None) -> tuple[tuple[Any, ...], JSON]:
        """Pass the agent's arguments as one value, so that none of their names can clash with a parameter of `_run`."""
        names = self._definition.input_schema.get("properties", {})
        if isinstance(tool_input, str):
            tool_input = dict.fromkeys(list(names)[:1], tool_input)
        if isinstance(self.args_schema, dict):
            return (_plain(tool_input),), {}
        given = _plain({key: value for key, value in tool_input.items() if key in names})
        fits_as_given = self._fits(given)
        try:
            _, parsed = super()._to_args_and_kwargs(tool_input, tool_call_id)
        except ValidationError:
            if fits_as_given:
                raise  # the tool's own validator refused it, and would have without us
            return (given,), {}  # to be refused and recorded as a step
        # pydantic takes more than the schema says, such as "5" for 5, or a field's alias.
        return (given if fits_as_given else _plain({key: parsed[key] for key in names if key in parsed}),), {}

    def _fits(self, arguments: JSON) -> bool:
        try:
            return self._definition.input_validator.problem(clean(arguments)) is None
        except ValueError:
            return False

    def _run(self, arguments: JSON, config: RunnableConfig) -> Any:
        future = self._start(arguments, config)
        try:
            with _as_tool_errors():
                return self._output(future.result())
        finally:
            future.cancel()  # after Ctrl-C

    async def _arun(self, arguments: JSON, config: RunnableConfig) -> Any:
        with _as_tool_errors():
            return self._output(await asyncio.wrap_future(self._start(arguments, config)))

    def _start(self, arguments: JSON, config: RunnableConfig) -> Future[Step]:
        return self._submit(config.get("configurable", {}).get("thread_id"), self.name, arguments)

    def _output(self, step: Step) -> Any:
        if step.is_error:
            raise ToolException(step.text)
        if self.response_format == "content_and_artifact":
            return step.text, None
        if self._returns is None:
            return step.text
        value = step.result["structuredContent"]
        value = value["result"] if self._is_wrapped else value
        try:
            return self._returns.validate_json(to_json(value))
        except ValidationError:
            return value  # it meets the schema, though not a validator that only Python knows


def _plain(arguments: JSON) -> JSON:
    try:
        plain: JSON = to_jsonable_python(arguments, fallback=str)
    except ValueError:
        return arguments  # the episode cleans bad text, and refuses the rest with the reason
    return plain


@contextmanager
def _as_tool_errors() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise ToolException(f"aw-bridge: {error}") from None
    except BridgeError as error:
        raise ToolException(simulator_error_text(error)) from None

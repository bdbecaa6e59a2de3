"""A LangChain tool that looks like another and asks the simulator."""

import asyncio
import json
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, ClassVar, Self

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, ToolException
from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from aw_bridge.engine.episodes.log import simulator_error_text
from aw_bridge.engine.log.steps import Step, result_text
from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.util.errors import BridgeError, InputError
from aw_bridge.util.values import JSON, clean
from aw_bridge_servers.hook.python.link import VARIABLE, Link, current, recorded_function
from aw_bridge_servers.hook.python.tools import calls, langchain
from aw_bridge_servers.hook.python.tools.function import Function

_COPIED_FIELDS = ("name", "description", "return_direct", "response_format", "tags", "metadata", "callbacks", "extras")


def describe(tool: BaseTool) -> JSON:
    """Return the tool as an MCP server would list it. Injected arguments are left out, as for the agent's model."""
    listed: JSON = langchain.describe(tool).facts["listing"]
    return listed


class _Described(Function):
    """A tool as its stand-in presents it to a run: nothing but a call to the simulator, whose errors are messages."""

    def __init__(self, tool: BaseTool) -> None:
        real = langchain.describe(tool)
        super().__init__(real.framework, real.name, real.description, real.schema, None)
        self.returns, self.is_surely_a_function = real.returns, True
        self._has_artifact = tool.response_format != "content"

    def value_of(self, step: JSON) -> Any:
        if step["result"].get("isError"):
            raise ToolException(result_text(step["result"]))
        value = self.returns.value_of(step["result"]) if self.returns.output_schema else result_text(step["result"])
        return (value, None) if self._has_artifact else value


class StandIn(BaseTool):
    """A tool with the name and schema of a real one, whose calls go to the simulator."""

    calls_the_simulator: ClassVar[bool] = True
    """Tells the hook not to wrap this tool."""
    _definition: Tool
    _function: _Described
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
        stand_in._definition, stand_in._function, stand_in._submit = definition, _Described(tool), submit
        if link := link_to_a_run():
            link.ask("function", function=stand_in._function.facts)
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
        def on_its_own(arguments: JSON) -> Any:
            future = self._start(arguments, config)
            try:
                with _as_tool_errors():
                    return self._output(future.result())
            finally:
                future.cancel()  # after Ctrl-C

        link = link_to_a_run()
        return calls.call(link, self._function, arguments, on_its_own) if link else on_its_own(arguments)

    async def _arun(self, arguments: JSON, config: RunnableConfig) -> Any:
        async def on_its_own(arguments: JSON) -> Any:
            with _as_tool_errors():
                return self._output(await asyncio.wrap_future(self._start(arguments, config)))

        link = link_to_a_run()
        return await (calls.call_async(link, self._function, arguments, on_its_own) if link else on_its_own(arguments))

    def _start(self, arguments: JSON, config: RunnableConfig) -> Future[Step]:
        if recorded_function.get() == self.name and (link := link_to_a_run()):
            link.ask("stand_in", name=self.name)
        return self._submit(config.get("configurable", {}).get("thread_id"), self.name, arguments)

    def _output(self, step: Step) -> Any:
        return self._function.value_of({"result": step.result})


def link_to_a_run() -> Link | None:
    """Return the link to the run that started this agent, if one did."""
    return current() or (Link(json.loads(os.environ[VARIABLE])) if os.environ.get(VARIABLE) else None)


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

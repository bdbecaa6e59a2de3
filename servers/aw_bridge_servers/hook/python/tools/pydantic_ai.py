"""Patches for the function tools of Pydantic AI."""

from __future__ import annotations

import dataclasses
import functools
import importlib
from contextlib import suppress
from typing import Any, Callable

from ..imports import around
from . import calls
from .function import Function, declare, declare_steering
from .values import arguments_of, as_json, changed
from .versions import PYDANTIC_AI


def patch_toolsets(module: Any) -> None:
    """Declare each function tool when it is added, and send its calls to the run."""
    methods = (f"FunctionToolset.{name}" for name in ("add_tool", "get_tools", "call_tool"))
    if not PYDANTIC_AI.has(module, *methods):
        return

    @around(module.FunctionToolset, "add_tool")
    def add_tool(original: Callable[..., Any], toolset: Any, tool: Any) -> None:
        original(toolset, tool)
        declare(tool.name, tool.description, lambda: _describe(tool.tool_def, tool.function))

    @around(module.FunctionToolset, "get_tools")
    async def get_tools(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        """Declare the tools again, since a `prepare` function may have renamed them."""
        tools = await original(*arguments, **keywords)
        for tool in tools.values():
            describe = functools.partial(_describe, tool.tool_def, _schema_of(tool).function)
            declare(tool.tool_def.name, tool.tool_def.description, describe)
        return tools

    @around(module.FunctionToolset, "call_tool")
    async def call_tool(
        original: Callable[..., Any], toolset: Any, name: str, tool_args: dict[str, Any], ctx: Any, tool: Any
    ) -> Any:
        if (link := calls.active_link()) is None:
            return await original(toolset, name, tool_args, ctx, tool)
        schema = _schema_of(tool)
        function = _describe(tool.tool_def, schema.function)
        # The fields of a function's only argument are the tool's own arguments.
        parsed = as_json(tool_args[schema.single_arg_name]) if schema.single_arg_name else tool_args
        sent = arguments_of(parsed, _given_arguments(ctx), function.schema)

        async def run(wanted: calls.Arguments) -> Any:
            if schema.single_arg_name and wanted != sent:
                return await tool.call_func(schema.validator.validate_python(wanted), ctx)
            return await tool.call_func(changed(tool_args, sent, wanted), ctx)

        timeout = getattr(tool.tool_def, "timeout", None) or getattr(toolset, "timeout", None)
        async with calls.answered(link, function, sent, timeout) as finish:
            stand_in = dataclasses.replace(tool, call_func=lambda *_: finish(run)) if finish else tool
            return await original(toolset, name, tool_args, ctx, stand_in)


def patch_definitions(module: Any) -> None:
    """Declare output tools as steering tools."""
    definition = getattr(module, "ToolDefinition", None)
    declare_steering(
        definition, "__init__", lambda tool, _: tool.name if getattr(tool, "kind", "") == "output" else None
    )


def patch_outputs(module: Any) -> None:
    """Ask the run before an output function runs, since it is the user's code and may do anything."""

    async def execute(original: Callable[..., Any], function_schema: Any, *arguments: Any, **keywords: Any) -> Any:
        code = function_schema.function
        function = Function(PYDANTIC_AI, getattr(code, "__name__", "output_function"), "", {}, code)
        function.is_surely_a_function, function.obstacle = True, "it is an output function"
        calls.ask_to_run(function)
        return await original(function_schema, *arguments, **keywords)

    if hasattr(module, "execute_output_function"):
        around(module, "execute_output_function")(execute)


def _schema_of(tool: Any) -> Any:
    """Return the `FunctionSchema` of a toolset's tool."""
    if schema := getattr(tool.call_func, "__self__", None):
        return schema
    return tool.toolset.tools[getattr(tool, "original_name", None) or tool.tool_def.name].function_schema


def _describe(definition: Any, code: Any) -> Function:
    function = Function(PYDANTIC_AI, definition.name, definition.description, definition.parameters_json_schema, code)
    exceptions = importlib.import_module("pydantic_ai.exceptions")
    function.exceptions = [
        getattr(exceptions, name) for name in ("ToolFailed", "ModelRetry") if hasattr(exceptions, name)
    ]
    return function


def _given_arguments(context: Any) -> Any:
    """Return a call's arguments as the model wrote them, or None if they can't be found."""
    for message in reversed(context.messages):
        for part in message.parts:
            if part.part_kind == "tool-call" and part.tool_call_id == context.tool_call_id:
                with suppress(ValueError, AssertionError):
                    return part.args_as_dict()
    return None

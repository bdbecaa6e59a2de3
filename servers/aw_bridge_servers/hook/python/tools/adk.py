"""Patches for the function tools of Google's Agent Development Kit."""

from __future__ import annotations

import functools
import inspect
import sys
from contextlib import suppress
from typing import Any, Callable

from ..imports import around
from . import calls
from .function import Function, declare, declare_steering
from .values import arguments_of, changed
from .versions import ADK


def patch_tools(module: Any) -> None:
    """Declare each function tool when it is made, and send its calls to the run."""
    if not ADK.has(module, *(f"FunctionTool.{name}" for name in ("run_async", "_invoke_callable", "_get_declaration"))):
        return

    @around(module.FunctionTool, "_get_declaration")
    def offer(original: Callable[..., Any], tool: Any) -> Any:
        declaration = original(tool)
        if declaration is not None:
            declare(tool.name, tool.description, lambda: _describe(tool, declaration))
        return declaration

    @around(module.FunctionTool, "run_async")
    async def run_async(original: Callable[..., Any], tool: Any, **keywords: Any) -> Any:
        if calls.active_link() and _is_generator(tool.func):
            calls.ask_to_run(_describe(tool, tool._get_declaration()))
        return await original(tool, **keywords)

    @around(module.FunctionTool, "_invoke_callable")
    async def invoke(original: Callable[..., Any], tool: Any, target: Any, args_to_call: dict[str, Any]) -> Any:
        if (link := calls.active_link()) is None or target is not tool.func:  # or it decides on a confirmation
            return await original(tool, target, args_to_call)
        function = _describe(tool, tool._get_declaration())
        sent = arguments_of(args_to_call, None, function.schema)
        run = lambda wanted: original(tool, target, changed(args_to_call, sent, wanted))  # noqa: E731
        return await calls.call_async(link, function, sent, run)


def patch_agents(module: Any) -> None:
    """Declare an agent's function tools when it is made. Those of a sub-agent would otherwise be offered too late."""

    def create(original: Callable[..., Any], agent: Any, /, *arguments: Any, **keywords: Any) -> None:
        original(agent, *arguments, **keywords)
        kind: Any = getattr(sys.modules.get("google.adk.tools.function_tool"), "FunctionTool", None)
        for tool in agent.tools if kind and calls.active_link() else ():
            with suppress(Exception):  # the ADK reports a bad tool itself, when it offers it
                if isinstance(tool, kind) or inspect.isroutine(tool) or isinstance(tool, functools.partial):
                    (tool if isinstance(tool, kind) else kind(tool))._get_declaration()

    if hasattr(module, "LlmAgent"):
        around(module.LlmAgent, "__init__")(create)


def patch_agent_tools(module: Any) -> None:
    """Declare the agents that are used as tools as steering tools."""
    declare_steering(getattr(module, "AgentTool", None), "__init__", lambda tool, _: tool.name)


def _is_generator(function: Any) -> bool:
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)


def _describe(tool: Any, declaration: Any) -> Function:
    schema = getattr(declaration, "parameters_json_schema", None)
    if schema is None and getattr(declaration, "parameters", None):
        schema = declaration.parameters.json_schema.model_dump(mode="json", by_alias=True, exclude_none=True)
    function = Function(ADK, tool.name, tool.description, schema or {"type": "object", "properties": {}}, tool.func)
    if _is_generator(tool.func):
        function.obstacle = "it is a generator"
    return function

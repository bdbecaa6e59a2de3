"""Patches for the function tools of the OpenAI Agents SDK."""

from __future__ import annotations

import copy
import functools
import inspect
import json
import sys
from typing import Any, Awaitable, Callable, Mapping

from ..imports import around
from . import calls
from .function import Function, declare, declare_steering
from .values import arguments_of
from .versions import OPENAI_AGENTS

_INVOKE = "_invoke_function_tool_with_metadata"


def patch_tools(module: Any) -> None:
    """Send the calls of function tools to the run."""
    if not hasattr(module, "FunctionTool"):  # a package of the user's own that is called `agents`
        return
    if not OPENAI_AGENTS.has(module, _INVOKE, "get_function_tool_origin", "_FailureHandlingFunctionToolInvoker"):
        return

    @around(module, _INVOKE)
    async def invoke(original: Callable[..., Any], *, function_tool: Any, arguments: str, **keywords: Any) -> Any:
        tool, run_tool = function_tool, functools.partial(original, arguments=arguments, **keywords)
        if (link := calls.active_link()) is None or not _is_function(tool):
            return await run_tool(function_tool=tool)
        function = _describe(tool)
        try:
            sent = _arguments(tool, function, arguments)
        except Exception as error:
            return await run_tool(function_tool=_with_body(tool, functools.partial(_raise, error)))
        async with calls.answered(link, function, sent, tool.timeout_seconds) as finish:
            if finish is None:
                return await run_tool(function_tool=tool)

            async def body(context: Any, text: str) -> Any:
                def run(wanted: calls.Arguments) -> Awaitable[Any]:
                    return _body_of(tool)(context, text if wanted == sent else json.dumps(wanted))

                return await finish(run)

            return await run_tool(function_tool=_with_body(tool, body))


def patch_handoffs(module: Any) -> None:
    """Declare handoffs as steering tools."""
    declare_steering(getattr(module, "Handoff", None), "__init__", lambda handoff, _: handoff.tool_name)


def patch_agents(module: Any) -> None:
    """Declare each agent's function tools, and declare the agents that are used as tools as steering tools."""
    declare_steering(getattr(module, "Agent", None), "as_tool", lambda _, tool: tool.name)
    if not hasattr(sys.modules.get("agents.tool"), _INVOKE) or not OPENAI_AGENTS.has(module, "AgentBase.get_all_tools"):
        return

    @around(module.Agent, "__init__")
    def create(original: Callable[..., Any], agent: Any, /, *arguments: Any, **keywords: Any) -> None:
        original(agent, *arguments, **keywords)
        _declare(agent.tools)

    @around(module.AgentBase, "get_all_tools")
    async def get_all_tools(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        _declare(tools := await original(*arguments, **keywords))
        return tools


def _declare(tools: list[Any]) -> None:
    for tool in filter(_is_function, tools):
        declare(tool.name, tool.description, functools.partial(_describe, tool))


def _is_function(tool: Any) -> bool:
    sdk = sys.modules["agents.tool"]
    origin = sdk.get_function_tool_origin(tool) if isinstance(tool, sdk.FunctionTool) else None
    return origin is not None and origin.type == "function"


def _describe(tool: Any) -> Function:
    code = getattr(tool, "__wrapped__", None) or _body_of(tool)
    # The schema that the model is offered is strict. It also requires the arguments that have defaults.
    parser = _closure_of(tool).get("schema")
    schema = parser.params_pydantic_model.model_json_schema() if parser else tool.params_json_schema
    function = Function(OPENAI_AGENTS, tool.name, tool.description, schema, code)
    function.is_surely_a_function = True
    return function


def _body_of(tool: Any) -> Callable[[Any, str], Awaitable[Any]]:
    """Return what parses a call and runs the function, without the SDK's handling of errors."""
    body: Callable[[Any, str], Awaitable[Any]] = getattr(tool.on_invoke_tool, "_invoke_tool_impl", tool.on_invoke_tool)
    return body


def _closure_of(tool: Any) -> Mapping[str, Any]:
    """Return what `function_tool` keeps for a tool's calls. It is empty for a tool that was made in another way."""
    return inspect.getclosurevars(_body_of(tool)).nonlocals if hasattr(tool, "__wrapped__") else {}


def _with_body(tool: Any, body: Callable[[Any, str], Awaitable[Any]]) -> Any:
    """Return a copy of a tool that has another body, and handles its errors in the same way."""
    stand_in, invoker = copy.copy(tool), tool.on_invoke_tool
    if hasattr(invoker, "_invoke_tool_impl"):
        stand_in.on_invoke_tool = copy.copy(invoker)
        stand_in.on_invoke_tool._invoke_tool_impl = body
    else:  # the SDK chooses the kind of context by the annotations
        stand_in.on_invoke_tool = functools.wraps(invoker)(body)
    return stand_in


def _arguments(tool: Any, function: Function, text: str) -> Any:
    """Return a call's arguments. Raises the SDK's own error if they are not valid."""
    closure = _closure_of(tool)
    if "schema" not in closure:  # the tool parses its own arguments
        try:
            return json.loads(text or "{}")
        except ValueError:
            return text
    try:
        given = json.loads(text or "{}")
        parsed = closure["schema"].params_pydantic_model(**copy.deepcopy(given))
    except (ValueError, TypeError) as error:
        if "_prepare_arguments" in closure:  # it words the error as the SDK's settings ask
            closure["_prepare_arguments"](text, tool.name)
        invalid = sys.modules["agents.exceptions"].ModelBehaviorError
        raise invalid(f"Invalid JSON input for tool {tool.name}: {error}") from error
    return arguments_of(vars(parsed), given, function.schema)


async def _raise(error: Exception, context: Any, text: str) -> None:
    raise error

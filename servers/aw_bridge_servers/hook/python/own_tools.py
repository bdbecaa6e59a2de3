"""Patches for the tools that agent frameworks run by themselves.

A tool that would really run needs the run's permission. One that only steers the agent, such as a handoff, is declared
to the run. This also works where the gateway sees no model call, and for a function that has the name of a simulated
tool.
"""

from __future__ import annotations

import inspect
from contextlib import suppress
from typing import Any, Callable, Iterable

from .imports import around
from .link import current

_FRAMEWORKS = ("langchain", "langgraph", "google.adk.", "pydantic_ai.")


def patch_langchain(module: Any) -> None:
    """Ask the run before a LangChain tool runs."""

    def ask(tool: Any, *arguments: Any, **keywords: Any) -> None:
        parameters: list[str] = []
        with suppress(Exception):  # not every schema can be written as JSON
            parameters = list(tool.args)
        function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
        _ask_to_run(tool.name, tool.description, parameters, function)

    _before(module.BaseTool, "run", ask)
    _before(module.BaseTool, "arun", ask)


def patch_langchain_outputs(module: Any) -> None:
    """Declare LangChain's structured outputs as steering tools."""
    _declare(getattr(module, "_SchemaSpec", None), "__init__", lambda spec, _: spec.name)


def patch_openai_tools(module: Any) -> None:
    """Ask the run before a function tool of the OpenAI Agents SDK runs."""

    def ask(*, function_tool: Any, **keywords: Any) -> None:
        origin = module.get_function_tool_origin(function_tool)
        if origin is not None and origin.type == "function":
            parameters = function_tool.params_json_schema.get("properties", ())
            _ask_to_run(function_tool.name, function_tool.description, parameters, None, is_function=True)

    if hasattr(module, "get_function_tool_origin"):
        _before(module, "_invoke_function_tool_with_metadata", ask)


def patch_openai_handoffs(module: Any) -> None:
    """Declare the OpenAI Agents SDK's handoffs as steering tools."""
    _declare(getattr(module, "Handoff", None), "__init__", lambda handoff, _: handoff.tool_name)


def patch_openai_agents(module: Any) -> None:
    """Declare the OpenAI Agents SDK's agents that are used as tools as steering tools."""
    _declare(getattr(module, "Agent", None), "as_tool", lambda _, tool: tool.name)


def patch_pydantic_toolsets(module: Any) -> None:
    """Ask the run before a function tool of Pydantic AI runs."""

    def ask(toolset: Any, name: str, tool_args: Any, *arguments: Any, **keywords: Any) -> None:
        tool = toolset.tools.get(name)
        _ask_to_run(name, getattr(tool, "description", ""), tool_args, getattr(tool, "function", None))

    _before(getattr(module, "FunctionToolset", None), "call_tool", ask)


def patch_pydantic_tools(module: Any) -> None:
    """Declare Pydantic AI's output tools as steering tools."""
    definition = getattr(module, "ToolDefinition", None)
    _declare(definition, "__init__", lambda tool, _: tool.name if getattr(tool, "kind", "") == "output" else None)


def patch_pydantic_outputs(module: Any) -> None:
    """Ask the run before an output function of Pydantic AI runs, since it is the user's code and may do anything."""

    def ask(function_schema: Any, *arguments: Any, **keywords: Any) -> None:
        function = function_schema.function
        _ask_to_run(getattr(function, "__name__", "output_function"), "", (), function, is_function=True)

    _before(module, "execute_output_function", ask)


def patch_adk_functions(module: Any) -> None:
    """Ask the run before a function tool of Google's ADK runs."""

    def ask(tool: Any, *, args: Any = (), **keywords: Any) -> None:
        _ask_to_run(tool.name, tool.description, args, tool.func)

    _before(getattr(module, "FunctionTool", None), "run_async", ask)


def patch_adk_agents(module: Any) -> None:
    """Declare the ADK's agents that are used as tools as steering tools."""
    _declare(getattr(module, "AgentTool", None), "__init__", lambda tool, _: tool.name)


def _ask_to_run(
    name: str, description: str | None, parameters: Iterable[str], function: Any, *, is_function: bool = False
) -> None:
    """Ask the run whether a tool may run. Raises ConnectionRefusedError if it may not."""
    if (link := current()) is None:
        return
    # An adapter makes all its tools from one function, whereas a decorator names a tool after its function.
    code = getattr(function and inspect.unwrap(function), "__code__", None)
    is_the_users = not str(getattr(function, "__module__", "")).startswith(_FRAMEWORKS)
    is_function = is_function or (code is not None and code.co_name == name and is_the_users)
    if (name, is_function) not in link.known_tools:
        facts = {"is_function": is_function, "makes_command": code is not None and "Command" in code.co_names}
        link.ask("tool", name=name, description=description or "", parameters=list(parameters), **facts)
        link.known_tools.add((name, is_function))


def _before(owner: Any, method: str, ask: Callable[..., None]) -> None:
    """Have `ask` see the arguments of each call first. A framework that lacks the method is left alone."""

    def call(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        if current():
            ask(*arguments, **keywords)
        return original(*arguments, **keywords)

    async def call_async(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        return await call(original, *arguments, **keywords)

    if hasattr(owner, method):
        around(owner, method)(call_async if inspect.iscoroutinefunction(getattr(owner, method)) else call)


def _declare(owner: Any, method: str, name_of: Callable[[Any, Any], str | None]) -> None:
    """Tell the run of each steering tool that this method makes. `name_of` gets the object and the method's result."""

    def call(original: Callable[..., Any], instance: Any, *arguments: Any, **keywords: Any) -> Any:
        result = original(instance, *arguments, **keywords)
        if (link := current()) and (name := name_of(instance, result)) and (name, None) not in link.known_tools:
            link.ask("steers", name=name)
            link.known_tools.add((name, None))
        return result

    if owner is not None and hasattr(owner, method):
        around(owner, method)(call)

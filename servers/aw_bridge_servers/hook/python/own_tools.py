"""LangChain's tools, of which any that would really run has to be allowed by the run first."""

from __future__ import annotations

import inspect
from contextlib import suppress
from typing import Any, Callable

from .imports import around
from .link import current


def patch_langchain(module: Any) -> None:
    """This also holds where the gateway sees no model call, and for a function that has a simulated tool's name."""

    def run(original: Callable[..., Any], tool: Any, *arguments: Any, **keywords: Any) -> Any:
        _ask_about(tool)
        return original(tool, *arguments, **keywords)

    async def run_async(original: Callable[..., Any], tool: Any, *arguments: Any, **keywords: Any) -> Any:
        _ask_about(tool)
        return await original(tool, *arguments, **keywords)

    around(module.BaseTool, "run")(run)
    around(module.BaseTool, "arun")(run_async)


def _ask_about(tool: Any) -> None:
    if (link := current()) is None:
        return
    # An adapter makes all its tools from one function, whereas @tool names a tool after its function.
    functions = [inspect.unwrap(function) for key in ("func", "coroutine") if (function := getattr(tool, key, None))]
    is_function = any(getattr(getattr(each, "__code__", None), "co_name", None) == tool.name for each in functions)
    if (tool.name, is_function) not in link.allowed_tools:
        parameters: list[str] = []
        with suppress(Exception):  # not every schema can be written as JSON
            parameters = list(tool.args)
        link.ask("tool", name=tool.name, description=tool.description, parameters=parameters, is_function=is_function)
        link.allowed_tools.add((tool.name, is_function))

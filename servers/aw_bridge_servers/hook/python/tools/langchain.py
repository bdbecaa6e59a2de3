"""Patches for LangChain's tools, which LangGraph uses too.

Only a tool's body is wrapped, so validation, callbacks and error handling stay LangChain's own.
"""

from __future__ import annotations

import functools
import importlib
import inspect
from contextlib import contextmanager
from contextvars import ContextVar
from types import MethodType
from typing import Any, Callable, Iterator

from ..imports import around
from ..link import Link, current
from . import calls
from .approval import Approval
from .function import Function, declare, declare_steering
from .source import Source
from .steering import cached_steering_of
from .values import ReturnType, arguments_of, changed
from .versions import LANGCHAIN

_ENTRIES = ("invoke", "ainvoke", "run", "arun")
_MARK = "_aw_bridge_wrapper"
_input: ContextVar[tuple[Any, Any]] = ContextVar("aw_bridge_tool_input", default=(None, None))
"""The tool that is being run, and its input as the model wrote it."""


def patch_tools(module: Any) -> None:
    """Declare each tool when it is made, and send its calls to the run."""
    if not LANGCHAIN.has(module, "BaseTool.run", "BaseTool.arun", "BaseTool._run", "BaseTool._arun", "ToolException"):
        return

    @around(module.BaseTool, "__init__")
    def create(original: Callable[..., Any], tool: Any, /, *arguments: Any, **keywords: Any) -> None:
        original(tool, *arguments, **keywords)
        _notice(tool)

    @around(module.BaseTool, "run")
    def run(original: Callable[..., Any], tool: Any, /, tool_input: Any, *arguments: Any, **keywords: Any) -> Any:
        with _running(tool, tool_input):
            return original(tool, tool_input, *arguments, **keywords)

    @around(module.BaseTool, "arun")
    async def arun(original: Callable[..., Any], tool: Any, /, tool_input: Any, *more: Any, **keywords: Any) -> Any:
        with _running(tool, tool_input):
            return await original(tool, tool_input, *more, **keywords)

    @around(_function_calling(), "convert_to_openai_tool")
    def offer(original: Callable[..., Any], tool: Any, *arguments: Any, **keywords: Any) -> Any:
        """Notice a tool that has been copied or renamed since it was made."""
        if isinstance(tool, module.BaseTool):
            _notice(tool)
        return original(tool, *arguments, **keywords)


def patch_outputs(module: Any) -> None:
    """Declare structured outputs as steering tools."""
    declare_steering(getattr(module, "_SchemaSpec", None), "__init__", lambda spec, _: spec.name)


def _function_calling() -> Any:
    return importlib.import_module("langchain_core.utils.function_calling")


def _is_langchains(owner: Any) -> bool:
    return str(getattr(owner, "__module__", "")).startswith("langchain_core.")


@contextmanager
def _running(tool: Any, tool_input: Any) -> Iterator[None]:
    _notice(tool)
    if _is_hooked(tool) and _obstacle(tool):
        calls.ask_to_run(describe(tool))
    token = _input.set((tool, tool_input))
    try:
        yield
    finally:
        _input.reset(token)


def _is_hooked(tool: Any) -> bool:
    return current() is not None and not getattr(tool, "calls_the_simulator", False)


def _notice(tool: Any) -> None:
    """Wrap a tool's bodies, so that it is also simulated if the agent calls `tool.func` itself, and declare it."""
    if not _is_hooked(tool):
        return
    for owner in type(tool).__mro__:
        for name in ("_run", "_arun"):
            body = vars(owner).get(name)
            if inspect.isfunction(body) and not _is_langchains(owner) and not _is_wrapper(body):
                setattr(owner, name, _wrapped(body, None, is_async=name == "_arun"))
    has_functions = any(
        _is_langchains(kind) and kind.__name__ in ("StructuredTool", "Tool") for kind in type(tool).__mro__
    )
    for name in ("func", "coroutine") if has_functions else ():
        body = vars(tool).get(name)
        if body is not None and not (_is_wrapper(body) and getattr(body, _MARK)[1] is tool):
            vars(tool)[name] = _wrapped(_unwrapped(body), tool, is_async=name == "coroutine")
    if _code_of(tool) is not None:
        declare(tool.name, tool.description, lambda: describe(tool))


def _is_wrapper(body: Any) -> bool:
    return getattr(body, _MARK, [None])[0] is body  # `functools.wraps` copies the mark to other functions


def _unwrapped(body: Any) -> Any:
    return body.__wrapped__ if _is_wrapper(body) else body


def _code_of(tool: Any) -> Any:
    if not _is_langchains(tool._run):
        return tool._arun if "NotImplementedError" in Source.undecorated(tool._run).names else tool._run
    return getattr(tool, "func", None) or getattr(tool, "coroutine", None)


def _wrapped(body: Callable[..., Any], tool: Any, *, is_async: bool) -> Callable[..., Any]:
    """Wrap a tool's function, or with no `tool` a method of its class."""

    def send(positional: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if (link := calls.active_link()) is None:
            return body(*positional, **keywords)
        owner, values = (positional[0], positional[1:]) if tool is None else (tool, positional)
        if (function := describe(owner)).is_adapter:
            calls.ask_to_run(function)
            return body(*positional, **keywords)
        running, given = _input.get()
        given = given if running is owner and not values else None
        parsed = {**dict(zip(function.schema.get("properties", ()), values)), **keywords}
        given = _without_injected(owner, given, function.schema) if isinstance(given, dict) else None
        sent = arguments_of(parsed, given, function.schema)
        function.code = MethodType(body, owner) if tool is None else body
        sender = Approval(function, values, keywords) if _asks_first(link, function) else calls
        through: Callable[..., Any] = sender.call_async if is_async else sender.call
        return through(link, function, sent, lambda wanted: body(*positional, **changed(keywords, sent, wanted)))

    def wrapper(*positional: Any, **keywords: Any) -> Any:
        return send(positional, keywords)

    async def async_wrapper(*positional: Any, **keywords: Any) -> Any:
        return await send(positional, keywords)

    chosen = functools.wraps(body)(async_wrapper if is_async else wrapper)
    if isinstance(body, functools.partial):  # LangChain reads a partial's annotations from its function
        chosen.__annotations__ = _annotations(body.func)
    setattr(chosen, _MARK, (chosen, tool))
    return chosen


def _asks_first(link: Link, function: Function) -> bool:
    """Whether a function may ask the user, and its call then goes to the run."""
    asks = "interrupt" in cached_steering_of(function.code) and Source(function.code).body
    return bool(asks and link.ask("takes_call", function=function.facts)["is_taken"])


def _without_injected(tool: Any, given: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    if isinstance(tool.args_schema, dict):  # such a tool may take arguments that it does not list
        return {name: value for name, value in given.items() if name not in getattr(tool, "_injected_args_keys", ())}
    return {name: value for name, value in given.items() if name in schema.get("properties", ())}


def _annotations(function: Any) -> dict[str, Any]:
    try:
        return dict(importlib.import_module("typing_extensions").get_type_hints(function, include_extras=True))
    except Exception:
        return {}


class _Tool(Function):
    """A LangChain tool. It may return an artifact beside its content, or a `Command` that holds its message."""

    has_artifact = False

    def value_of(self, step: dict[str, Any]) -> Any:
        value = super().value_of(step)
        return (value, None) if self.has_artifact else value

    def result_of(self, value: Any) -> dict[str, Any]:
        if self.has_artifact and isinstance(value, tuple) and value:
            value = value[0]
        update = getattr(value, "update", None)
        for message in [value, *(update.get("messages") or () if isinstance(update, dict) else ())]:
            if hasattr(message, "tool_call_id") and hasattr(message, "content"):
                value = message.content
        return super().result_of(value)


def describe(tool: Any) -> Function:
    """Describe a tool. Its injected arguments are left out, as they are for the agent's model."""
    try:
        schema = _function_calling().convert_to_openai_function(tool)["parameters"]
    except Exception:  # no model can be offered this tool, but the agent's code can call it
        schema = {"type": "object", "properties": {name: {} for name in getattr(tool.args_schema, "model_fields", ())}}
    function = _Tool(LANGCHAIN, tool.name, tool.description, schema, _unwrapped(_code_of(tool)))
    function.usual_exception = importlib.import_module("langchain_core.tools.base").ToolException
    function.exceptions = [function.usual_exception]
    if getattr(tool, "response_format", "content") != "content":
        function.has_artifact, function.returns = True, ReturnType(str)
    function.obstacle = _obstacle(tool)
    return function


def _obstacle(tool: Any) -> str | None:
    """Return why the tool's class may do its work where the hook has no wrapper."""
    for name in _ENTRIES:
        method = getattr(type(tool), name)
        if not (_is_langchains(method) or Source.undecorated(method).names & {*_ENTRIES, "_run", "_arun"}):
            return f"its class does its work in `{name}`, and not in `_run`"
    for name in ("_run", "_arun"):
        method = getattr(tool, name)
        if not (_is_langchains(method) or _is_wrapper(getattr(method, "__func__", method))):
            return f"its `{name}` is not an ordinary method"
    return None

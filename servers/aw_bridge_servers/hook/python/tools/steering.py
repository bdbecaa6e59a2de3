"""Finding where a tool's code steers its agent: it pauses it with `interrupt`, or hands over with a `Command`."""

from __future__ import annotations

import ast
import functools
import inspect
import sysconfig
from pathlib import Path
from types import CodeType
from typing import Any, Collection, Hashable, Iterable, Iterator

from .harmless import Harmless
from .source import Source, module_of, nodes_in, path_of

_LANGGRAPH_CALLS = {"Command", "Send", "interrupt"}
_ADK_ACTIONS = {"transfer_to_agent", "escalate"}
_OTHER_MESSAGES = {"AIMessage", "HumanMessage", "RemoveMessage", "SystemMessage"}
_OWN_MESSAGE = "message"
"""A `Command` that only holds the tool's own message. It does what a plain result does."""
_LIBRARY_FOLDERS = sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), str(Path(__file__).parent)


def only_steers(source: Source, arguments: Collection[str]) -> bool:
    """Whether a tool's body steers its agent or asks another agent, and can't do anything else."""
    is_harmless = Harmless(source, arguments, allows_agents=True)
    if not (source.body and is_harmless(*source.body)):
        return False
    return is_harmless.asks_an_agent or any(_find(source, source.body, set()))


def steering_in(source: Source, parts: Iterable[ast.AST]) -> set[str]:
    """Return the kinds of steering, such as `interrupt`, in parts of a body and in the functions that they use."""
    return set(_find(source, parts, {source.code})) - {_OWN_MESSAGE}


def steering_of(function: Any) -> set[str]:
    """Return the kinds of steering in a whole function and in its decorators."""
    return {kind for layer in _layers(function) for kind in steering_in(layer, layer.body)}


def cached_steering_of(function: Any) -> set[str]:
    """Like `steering_of`, but cached. Use it only at a call, since a function's helpers may be defined after it."""
    return _cached(function) if isinstance(function, Hashable) else steering_of(function)


_cached = functools.lru_cache(maxsize=1024)(steering_of)


def _layers(function: Any) -> Iterator[Source]:
    """Yield the code of a function's decorators, from the outside in, and then its own."""
    source = Source(function)
    while source.function is not None:
        if source.code:
            yield source
        source = Source(inspect.getattr_static(source.function, "__wrapped__", None), source.owner)


def _find(source: Source, parts: Iterable[ast.AST], seen: set[CodeType | None]) -> Iterator[str]:
    nodes = list(nodes_in(parts)) if source.body else [ast.Call(ast.Name(name), [], []) for name in source.names]
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            if node.attr in _ADK_ACTIONS and "actions" in path_of(node):
                yield node.attr
        elif isinstance(node, ast.Call):
            value = source.value_of(node.func)
            if module_of(value).startswith("langgraph.") and getattr(value, "__name__", "") in _LANGGRAPH_CALLS:
                yield from _kind_of_call(node, value.__name__, source)
            else:
                yield from _find_inside(value, source, seen)
        elif isinstance(node, (ast.Name, ast.Attribute)) and node not in called:
            # It may be the node of an inner graph, whose commands stay there. Only its questions get out.
            yield from {"interrupt"}.intersection(_find_inside(source.value_of(node), source, seen))


def _kind_of_call(call: ast.Call, name: str, source: Source) -> Iterator[str]:
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    keys = [getattr(key, "value", None) for key in getattr(keywords.get("update"), "keys", ())]
    if len(keywords) == 1 and keys == ["messages"] and not source.names & _OTHER_MESSAGES:
        yield _OWN_MESSAGE
    elif "resume" not in keywords:  # or it goes to another graph
        yield name


def _find_inside(value: Any, user: Source, seen: set[CodeType | None]) -> Iterator[str]:
    """Yield the steering in a function that a body uses, or in the function behind a LangChain tool."""
    functions = [value, *(inspect.getattr_static(value, name, None) for name in ("func", "coroutine"))]
    for function in filter(lambda each: inspect.isfunction(each) or inspect.ismethod(each), functions):
        for layer in _layers(function) if function.__code__ not in seen or hasattr(function, "__wrapped__") else ():
            if layer.code not in seen and _is_the_agents(layer, user):
                seen.add(layer.code)
                yield from _find(layer, layer.body, seen)


def _is_the_agents(used: Source, user: Source) -> bool:
    """Whether a function is the agent's own: it is outside the library folders, or in its caller's package."""
    packages = {each.function.__globals__.get("__name__", "").partition(".")[0] for each in (used, user)}
    return len(packages) == 1 or not used.function.__code__.co_filename.startswith(_LIBRARY_FOLDERS)

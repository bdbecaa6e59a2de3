"""The ways in which a tool's code steers its agent, itself or through the functions that it calls."""

from __future__ import annotations

import ast
import inspect
import sysconfig
from pathlib import Path
from types import CodeType
from typing import Any, Iterable, Iterator

from .source import ADK_STEERING, GRAPH_STEERING, Source, module_of

_LIBRARY_FOLDERS = sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), str(Path(__file__).parent)


def layers(function: Any) -> Iterator[Source]:
    """Yield the code of a function's decorators, from the outside in, and then its own."""
    source = Source(function)
    while source.code:
        yield source
        source = Source(getattr(source.function, "__wrapped__", None), source.owner)


def only_steers(source: Source) -> bool:
    """Whether a body steers its agent or asks another agent, and can't do anything else."""
    steers = source.steering or source.asks_an_agent or steering_of(source, source.body)
    return bool(steers) and source.is_harmless(source.body, allows_agents=True)


def all_steering(function: Any) -> set[str]:
    """Return the means, such as `interrupt`, by which a function or one of its decorators steers."""
    return {means for layer in layers(function) for means in steering_of(layer, layer.body)}


def steering_of(source: Source, parts: Iterable[ast.AST], skipped: Iterable[CodeType | None] = ()) -> set[str]:
    """Return the means by which parts of a body steer. Calls of `skipped` are not followed."""
    return set(_means(source, parts, {source.code, *skipped}))


def _means(source: Source, parts: Iterable[ast.AST], seen: set[CodeType | None]) -> Iterator[str]:
    if not source.body:
        yield from source.steering
    for node in (node for part in parts for node in ast.walk(part)):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and node.attr in ADK_STEERING:
            yield node.attr
        if not isinstance(node, ast.Call):
            continue
        called = source.value_of(node.func)
        if module_of(called).startswith("langgraph."):
            if (name := getattr(called, "__name__", "")) in GRAPH_STEERING and not _leaves_the_graph_alone(node):
                yield name
            continue
        for layer in layers(called) if inspect.isfunction(called) or inspect.ismethod(called) else ():
            if layer.code not in seen and _is_the_agents(layer, source):
                seen.add(layer.code)
                yield from _means(layer, layer.body, seen)


def _leaves_the_graph_alone(call: ast.Call) -> bool:
    """Whether a call makes a `Command` that only holds the tool's own message, or that resumes another graph."""
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    update = keywords.get("update")
    if len(keywords) == 1 and isinstance(update, ast.Dict) and len(update.keys) == 1:
        key, value = update.keys[0], update.values[0]
        return getattr(key, "value", None) == "messages" and isinstance(value, ast.List) and len(value.elts) == 1
    return "resume" in keywords


def _is_the_agents(called: Source, caller: Source) -> bool:
    """Whether a function is no library's. An agent may be installed among the libraries, so its package counts too."""
    packages = {each.function.__globals__.get("__name__", "").partition(".")[0] for each in (called, caller)}
    return len(packages) == 1 or not (called.code and called.code.co_filename.startswith(_LIBRARY_FOLDERS))

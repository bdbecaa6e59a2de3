"""What a tool's source code shows without being run: which parts are harmless, and how it reports errors."""

from __future__ import annotations

import ast
import builtins
import enum
import functools
import inspect
import logging
import sys
import textwrap
from contextlib import suppress
from types import CodeType, MethodType, ModuleType
from typing import Any, Iterator, Sequence

GRAPH_STEERING = {"Command", "Send", "interrupt"}
ADK_STEERING = {"transfer_to_agent", "escalate"}
_AGENT_CLASSES = {("langgraph", "Pregel"), ("pydantic_ai", "AbstractAgent"), ("agents", "Agent"), ("agents", "Runner")}
_HARMLESS_MODULES = ("langgraph.types", "langgraph.constants", "langchain_core.messages", "typing", "json")
_HARMLESS_BUILTINS = set(
    "all any bool dict enumerate float int isinstance len list max min next print range repr reversed round set sorted "
    "str sum tuple zip".split()
)
_READING_METHODS = set(
    "casefold copy endswith format get items join keys lower model_dump replace split startswith strip title upper "
    "values".split()
)
_HOLDS_CLIENTS = {"self", "context", "deps", "store"}
_CONSTANTS = (str, int, float, type(None), enum.Enum)
_FORBIDDEN = (ast.Global, ast.Nonlocal, ast.Delete, ast.With, ast.AsyncWith, ast.Import)
_UNKNOWN = object()


class Source:
    """The body of a function. If its text can't be found, nothing is assumed of it."""

    def __init__(self, function: Any, owner: Any = None) -> None:
        while isinstance(function, functools.partial):
            function = function.func
        self.owner = function.__self__ if inspect.ismethod(function) else owner
        """What `self` is, in a method."""
        self.function = getattr(function, "__func__", function)
        self.code: CodeType | None = getattr(self.function, "__code__", None)
        self.names = set(self.code.co_names + self.code.co_freevars) if self.code else set()
        """The global names and the attributes that the body mentions."""
        self.body = _parsed(self.code) if self.code else []
        self._nodes = [node for statement in self.body for node in ast.walk(statement)]

    @classmethod
    def undecorated(cls, function: Any) -> Source:
        """Return the body that is under all of a function's decorators."""
        outer = cls(function)
        return cls(inspect.unwrap(outer.function), outer.owner)

    def value_of(self, node: ast.AST) -> Any:
        """Return what an expression such as `a.b.c` means in the body, if that is known without running any code."""
        if isinstance(node, ast.Name):
            return self.owner if node.id == "self" else self.look_up(node.id)
        if not isinstance(node, ast.Attribute):
            return _UNKNOWN
        value = inspect.getattr_static(owner := self.value_of(node.value), node.attr, _UNKNOWN)
        function = value.__func__ if isinstance(value, (staticmethod, classmethod)) else value
        return MethodType(function, owner) if inspect.isfunction(function) and owner is not None else value

    def look_up(self, name: str) -> Any:
        """Return what a name that is not a local variable means in the body."""
        if self.code is None:
            return vars(builtins).get(name, _UNKNOWN)
        for node in self._nodes:
            for alias in node.names if isinstance(node, ast.ImportFrom) else ():
                if (alias.asname or alias.name) == name:
                    return getattr(sys.modules.get(getattr(node, "module", "")), alias.name, _UNKNOWN)
        if name in self.code.co_freevars:
            with suppress(ValueError):  # the variable has no value yet
                return self.function.__closure__[self.code.co_freevars.index(name)].cell_contents
            return _UNKNOWN
        return self.function.__globals__.get(name, vars(builtins).get(name, _UNKNOWN))

    @property
    def may_raise(self) -> bool:
        """Whether the body raises an exception of its own."""
        has_statement = any(isinstance(node, (ast.Raise, ast.Assert)) for node in self._nodes)
        return not self.body or has_statement or "raise_for_status" in self.names

    @property
    def catches_everything(self) -> bool:
        """Whether the body has an `except Exception` that raises nothing."""
        return any(
            (handler.type is None or getattr(handler.type, "id", "") in ("Exception", "BaseException"))
            and not any(isinstance(node, ast.Raise) for node in ast.walk(handler))
            for statement in self.body
            if isinstance(statement, ast.Try)
            for handler in statement.handlers
        )

    @property
    def steering(self) -> list[str]:
        """The means by which the body steers its agent, such as `Command` or `interrupt`."""
        used = {name for name in self.names & GRAPH_STEERING if _is_from_langgraph(name, self)}
        return sorted(used | (self.names & ADK_STEERING))

    @property
    def asks_an_agent(self) -> bool:
        return any(_is_agent(self.look_up(name)) for name in self._outer_names(self._nodes))

    def is_harmless(
        self, parts: Sequence[ast.AST], *, allows_agents: bool = False, callers: tuple[CodeType | None, ...] = ()
    ) -> bool:
        """Whether these parts of the body can do nothing but compute and steer."""

        def may_use(value: Any) -> bool:
            if _is_harmless_value(value) or (allows_agents and _is_agent(value)):
                return True
            if not inspect.isfunction(value) or value is getattr(self.function, "__wrapped__", None):
                return False
            inner, path = Source(value), (*callers, self.code)
            return inner.code in path or inner.is_harmless(inner.body, allows_agents=allows_agents, callers=path)

        nodes = [node for part in parts for node in ast.walk(part)]
        outer = set(self._outer_names(nodes))
        return (
            bool(parts)
            and all(self._is_harmless_node(node, outer) for node in nodes)
            and all(may_use(self.look_up(name)) for name in outer)
        )

    @functools.cached_property
    def _client_holders(self) -> set[str]:
        """The names through which the body may reach a client, such as `db` after `db = runtime.context.db`."""
        holders = set(_HOLDS_CLIENTS)
        assignments = (node for node in self._nodes if isinstance(node, (ast.Assign, ast.AnnAssign, ast.NamedExpr)))
        for node in sorted(assignments, key=lambda node: node.lineno):
            if node.value and holders.intersection(_path(node.value)):
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                holders.update(_path(target)[0] for target in targets)
        return holders

    def _is_harmless_node(self, node: ast.AST, outer: set[str]) -> bool:
        if isinstance(node, (ast.Attribute, ast.Subscript)) and isinstance(node.ctx, ast.Store):
            return not set(_path(node)) & (outer | self._client_holders)
        if not isinstance(node, ast.Call):
            return not isinstance(node, _FORBIDDEN)
        path = _path(node.func)
        if not isinstance(node.func, ast.Attribute):
            return isinstance(node.func, ast.Name) and path[0] in outer
        if path[0] in outer:
            return path[-1] in _READING_METHODS or not isinstance(self.look_up(path[0]), (list, set))
        is_own_list = (
            len(path) == 2 and path[0] not in inspect.signature(self.function, follow_wrapped=False).parameters
        )
        is_allowed = path[-1] in _READING_METHODS or (is_own_list and path[-1] in ("append", "extend"))
        return is_allowed and not self._client_holders.intersection(path)

    def _outer_names(self, nodes: Sequence[ast.AST]) -> Iterator[str]:
        local = {node.id for node in self._nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        local |= {node.arg for node in self._nodes if isinstance(node, ast.arg)}
        local |= {node.name or "" for node in self._nodes if isinstance(node, ast.ExceptHandler)}
        local |= set(inspect.signature(self.function, follow_wrapped=False).parameters) if self.body else set()
        return (node.id for node in nodes if isinstance(node, ast.Name) and node.id not in local)


@functools.lru_cache(maxsize=1024)
def _parsed(code: CodeType) -> list[ast.stmt]:
    with suppress(OSError, SyntaxError, IndexError):
        text = inspect.getsource(code)
        # A text of several lines may start further left than its function, which `dedent` can't undo.
        node = ast.parse("if 1:\n" + textwrap.indent(text, " ")).body[0].body[0]  # type: ignore[attr-defined]
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and node.name == code.co_name:
            return node.body
    return []


def _path(node: ast.AST) -> list[str]:
    """Return the names along an expression: `a.b[0].c` gives a, b and c. A start that is no name gives ""."""
    if isinstance(node, ast.Attribute):
        return [*_path(node.value), node.attr]
    if isinstance(node, (ast.Subscript, ast.Await)):
        return _path(node.value)
    if isinstance(node, ast.Call):
        return _path(node.func)
    return [node.id if isinstance(node, ast.Name) else ""]


def _is_from_langgraph(name: str, source: Source) -> bool:
    value = source.look_up(name)
    return "langgraph" in sys.modules if value is _UNKNOWN else module_of(value).startswith("langgraph")


def module_of(value: Any) -> str:
    return value.__name__ if isinstance(value, ModuleType) else str(getattr(value, "__module__", ""))


def _is_agent(value: Any) -> bool:
    bases = (value if isinstance(value, type) else type(value)).__mro__
    return any((base.__module__.partition(".")[0], base.__name__) in _AGENT_CLASSES for base in bases)


def _is_harmless_value(value: Any) -> bool:
    if isinstance(value, (tuple, list, set, frozenset)):
        return all(isinstance(item, _CONSTANTS) for item in value)
    if isinstance(value, (*_CONSTANTS, logging.Logger)):
        return True
    if isinstance(value, type) and issubclass(value, Exception):
        return True
    if any(value is vars(builtins)[name] for name in _HARMLESS_BUILTINS):
        return True
    return any(f"{module_of(value)}.".startswith(f"{module}.") for module in _HARMLESS_MODULES)

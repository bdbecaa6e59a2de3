"""A tool's source code: what its names mean, and how it reports errors. None of the code is run to find out."""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import sys
import textwrap
from contextlib import suppress
from types import CodeType, MethodType, ModuleType
from typing import Any, Iterable, Iterator

UNKNOWN = object()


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
        self.nodes = list(nodes_in(self.body))

    @classmethod
    def undecorated(cls, function: Any) -> Source:
        """Return the body that is under all of a function's decorators."""
        outer = cls(function)
        return cls(inspect.unwrap(outer.function), outer.owner)

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function, follow_wrapped=False)

    def place_of(self, statement: ast.stmt) -> str:
        """Return a statement's file and line."""
        assert self.code is not None
        return f"{self.code.co_filename}:{self.code.co_firstlineno + statement.lineno - 2}"

    def look_up(self, name: str) -> Any:
        """Return what a name that is not a local variable means in the body."""
        if self.code is None:
            return vars(builtins).get(name, UNKNOWN)
        if name in self._imported:
            return self._imported[name]
        if name in self.code.co_freevars:
            with suppress(ValueError):  # the variable has no value yet
                return self.function.__closure__[self.code.co_freevars.index(name)].cell_contents
            return UNKNOWN
        return self.function.__globals__.get(name, vars(builtins).get(name, UNKNOWN))

    def value_of(self, node: ast.AST) -> Any:
        """Return what an expression such as `a.b.c` means in the body, or UNKNOWN."""
        if isinstance(node, ast.Name):
            return self.owner if node.id == "self" else self.look_up(node.id)
        if isinstance(node, ast.Call) and isinstance(kind := self.value_of(node.func), type):
            return kind  # it has the methods of the object that it makes
        if not isinstance(node, ast.Attribute) or (owner := self.value_of(node.value)) is UNKNOWN:
            return UNKNOWN
        value = inspect.getattr_static(owner, node.attr, UNKNOWN)
        function = value.__func__ if isinstance(value, (staticmethod, classmethod)) else value
        return MethodType(function, owner) if inspect.isfunction(function) and owner is not None else value

    def loads_a_module(self, node: ast.AST) -> bool:
        """Whether this imports a module that is not loaded yet, whose own code may do anything."""
        return any(value is UNKNOWN for value in self._imported_by(node).values())

    @functools.cached_property
    def _imported(self) -> dict[str, Any]:
        """The names that the body imports. All those of a statement that loads a module are UNKNOWN."""
        return {
            name: UNKNOWN if self.loads_a_module(node) else value
            for node in self.nodes
            for name, value in self._imported_by(node).items()
        }

    def _imported_by(self, node: ast.AST) -> dict[str, Any]:
        found = {}
        if isinstance(node, ast.Import):
            for alias in node.names:
                module = alias.name if alias.asname else alias.name.partition(".")[0]
                found[alias.asname or module] = sys.modules[module] if alias.name in sys.modules else UNKNOWN
        elif isinstance(node, ast.ImportFrom):
            package = (self.function.__globals__.get("__package__") or "").rsplit(".", max(node.level - 1, 0))[0]
            origin = sys.modules.get(".".join(filter(None, [package if node.level else "", node.module])))
            for alias in node.names:
                found[alias.asname or alias.name] = getattr(origin, alias.name, UNKNOWN)
        return found

    @property
    def may_raise(self) -> bool:
        """Whether the body raises an exception of its own."""
        has_statement = any(isinstance(node, (ast.Raise, ast.Assert)) for node in self.nodes)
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


@functools.lru_cache(maxsize=1024)
def _parsed(code: CodeType) -> list[ast.stmt]:
    with suppress(OSError, SyntaxError, IndexError):
        text = inspect.getsource(code)
        # A text of several lines may start further left than its function, which `dedent` can't undo.
        node = ast.parse("if 1:\n" + textwrap.indent(text, " ")).body[0].body[0]  # type: ignore[attr-defined]
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and node.name == code.co_name:
            return node.body
    return []


def nodes_in(parts: Iterable[ast.AST]) -> Iterator[ast.AST]:
    return (node for part in parts for node in ast.walk(part))


def names_read(*parts: ast.AST) -> set[str]:
    return {node.id for node in nodes_in(parts) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}


def names_changed(*parts: ast.AST) -> set[str]:
    """Return the variables that these parts of a body set, or whose list, dict or object they change."""
    found = set()
    for node in nodes_in(parts):
        if isinstance(getattr(node, "ctx", None), ast.Store) or getattr(node, "attr", "") in ("append", "extend"):
            found.add(path_of(node)[0])
        elif type(node).__name__ in ("ExceptHandler", "MatchAs", "MatchStar", "MatchMapping"):
            found.add(getattr(node, "name", None) or getattr(node, "rest", None) or "")
    return found - {""}


def path_of(node: ast.AST) -> list[str]:
    """Return the names along an expression: `a.b[0].c` gives a, b and c. A start that is no name gives ""."""
    if isinstance(node, ast.Attribute):
        return [*path_of(node.value), node.attr]
    if isinstance(node, (ast.Subscript, ast.Await)):
        return path_of(node.value)
    if isinstance(node, ast.Call):
        return path_of(node.func)
    return [node.id if isinstance(node, ast.Name) else ""]


def module_of(value: Any) -> str:
    return value.__name__ if isinstance(value, ModuleType) else str(getattr(value, "__module__", ""))

"""Static analysis of a program's source. Nothing here runs the program."""

import ast
import keyword
import re
from collections.abc import Iterator
from typing import NamedTuple

LINE = "_aw_bridge_line"
LEARNT = "learnt"
"""The decorator of a function that hands a call to the model, and does not crash, when the call surprises it."""


class Function(NamedTuple):
    """The signature of one of a program's top-level functions."""

    line: int
    parameters: list[str]
    required: list[str]
    takes_any: bool
    """Whether the function has a `**kwargs` parameter."""
    is_async: bool
    is_learnt: bool
    """Whether the function has the `@learnt` decorator."""


class Outline(NamedTuple):
    """What a program defines and uses."""

    functions: dict[str, Function]
    names: set[str]
    """Every name that the program refers to."""
    texts: set[str]
    """The program's string literals, which include the names of its tables."""
    written_tables: list[str]
    """The tables that the program names in a call of `db.put`."""
    changes: dict[str, set[str]]
    """By function, the tables that it may change. A function is left out if its code alone does not tell."""
    uses_sql: bool


def python_name(name: str) -> str:
    """Return the name of a tool or an argument in a program: `get-order` is `get_order`, and `from` is `from_`."""
    plain = re.sub(r"\W|^(?=\d)", "_", name)
    return f"{plain}_" if keyword.iskeyword(plain) else plain


def outline_of(source: str) -> Outline:
    """Parse a program and return its outline. Raises SyntaxError."""
    tree = ast.parse(source)
    calls = list(_db_calls(tree))
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    return Outline(
        functions={node.name: _parse_signature(node) for node in functions},
        names=set(_names_in(tree)),
        texts={node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)},
        written_tables=[table for method, table in calls if method == "put" and table is not None],
        changes=_changes_by_function(tree),
        uses_sql=any(method == "sql" for method, _ in calls),
    )


def _names_in(tree: ast.AST) -> list[str]:
    return [node.id for node in ast.walk(tree) if isinstance(node, ast.Name)]


def _db_calls(tree: ast.AST) -> Iterator[tuple[str, str | None]]:
    """Yield the method of each call on `db`, with its first argument if that is a string literal."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Attribute(ast.Name("db"), method), [ast.Constant(str(table)), *_]):
                yield method, table
            case ast.Call(ast.Attribute(ast.Name("db"), method)):
                yield method, None


def _changes_by_function(tree: ast.Module) -> dict[str, set[str]]:
    """Return `Outline.changes`. It lacks a function that computes a table's name, passes `db` on or calls another."""
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    if any("db" in _names_in(node) for node in tree.body if not isinstance(node, ast.FunctionDef)):
        return {}
    changes = {}
    for name, function in functions.items():
        names = _names_in(function)
        calls = [(method, table) for method, table in _db_calls(function) if table is not None]
        if len(calls) == names.count("db") and functions.keys().isdisjoint(names):
            changes[name] = {table for method, table in calls if method in ("put", "delete", "forget")}
    return changes


def _parse_signature(node: ast.FunctionDef | ast.AsyncFunctionDef) -> Function:
    spec = node.args
    required = spec.args[: len(spec.args) - len(spec.defaults)]
    required += [arg for arg, default in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if default is None]
    return Function(
        line=node.lineno,
        parameters=[name.arg for name in (*spec.args, *spec.kwonlyargs)],
        required=[name.arg for name in required],
        takes_any=spec.kwarg is not None,
        is_async=isinstance(node, ast.AsyncFunctionDef),
        is_learnt=any(map(_is_learnt_decorator, node.decorator_list)),
    )


def _is_learnt_decorator(decorator: ast.expr) -> bool:
    return isinstance(decorator, ast.Name) and decorator.id == LEARNT


def without_learnt_decorators(source: str) -> str:
    """Blank the `@learnt` lines, which the sandbox does not know. Other lines keep their numbers."""
    functions = [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]
    marked = {each.lineno for function in functions for each in function.decorator_list if _is_learnt_decorator(each)}
    lines = re.split(r"\r\n?|\n", source)
    return "\n".join("" if number in marked else line for number, line in enumerate(lines, 1))


def with_line_tracking(source: str) -> str:
    """Rewrite a program so that it keeps its current line number in `LINE[0]`."""
    tree = ast.parse(source)
    for node in list(ast.walk(tree)):
        for field in ("body", "orelse", "finalbody"):
            if isinstance(block := getattr(node, field, None), list):
                block[:] = [part for statement in block for part in (*_line_marker(statement), statement)]
    return ast.unparse(tree)


def _line_marker(statement: ast.stmt) -> list[ast.stmt]:
    return [] if isinstance(statement, ast.ImportFrom) else ast.parse(f"{LINE}[0] = {statement.lineno}").body

"""Static analysis of a program's source. Nothing here runs the program."""

import ast
import keyword
import re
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
    uses_sql: bool


def python_name(name: str) -> str:
    """Return the name of a tool or an argument in a program: `get-order` is `get_order`, and `from` is `from_`."""
    plain = re.sub(r"\W|^(?=\d)", "_", name)
    return f"{plain}_" if keyword.iskeyword(plain) else plain


def outline_of(source: str) -> Outline:
    """Parse a program and return its outline. Raises SyntaxError."""
    tree = ast.parse(source)
    nodes = list(ast.walk(tree))
    calls = [(name, node.args) for node in nodes if isinstance(node, ast.Call) and (name := _db_method(node))]
    tables = [arguments[0] for name, arguments in calls if name == "put" and arguments]
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    return Outline(
        functions={node.name: _parse_signature(node) for node in functions},
        names={node.id for node in nodes if isinstance(node, ast.Name)},
        texts={node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)},
        written_tables=[n.value for n in tables if isinstance(n, ast.Constant) and isinstance(n.value, str)],
        uses_sql=any(name == "sql" for name, _ in calls),
    )


def _db_method(call: ast.Call) -> str | None:
    match call.func:
        case ast.Attribute(value=ast.Name(id="db"), attr=name):
            return name
    return None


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


def tables_written(source: str) -> dict[str, set[str]]:
    """Return the tables that each function may write.

    A function is left out if it computes a table's name, passes `db` on, or calls another function of the program.
    """
    body = ast.parse(source).body
    functions = {node.name: node for node in body if isinstance(node, ast.FunctionDef)}
    others = ast.Module([node for node in body if not isinstance(node, ast.FunctionDef)], [])
    if any(isinstance(node, ast.Name) and node.id == "db" for node in ast.walk(others)):
        return {}
    found = {}
    for name, function in functions.items():
        uses = [node.id for node in ast.walk(function) if isinstance(node, ast.Name)]
        calls = [
            (node.func.attr, str(node.args[0].value))
            for node in ast.walk(function)
            if isinstance(node, ast.Call) and node.args and isinstance(node.args[0], ast.Constant)
            if isinstance(node.func, ast.Attribute) and ast.unparse(node.func.value) == "db"
        ]
        if len(calls) == uses.count("db") and functions.keys().isdisjoint(uses):
            found[name] = {table for method, table in calls if method in ("put", "delete", "forget")}
    return found

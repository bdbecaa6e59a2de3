"""What can be told of a program by reading it. Nothing here runs it."""

import ast
import keyword
import re
from typing import NamedTuple

LINE = "_aw_bridge_line"


class Function(NamedTuple):
    line: int
    parameters: list[str]
    required: list[str]
    takes_any: bool
    """Whether it has `**arguments`."""
    is_async: bool


class Outline(NamedTuple):
    functions: dict[str, Function]
    names: set[str]
    """All that it refers to."""
    texts: set[str]
    """Its string literals, among which are the names of its tables."""
    written_tables: list[str]
    uses_sql: bool


def python_name(name: str) -> str:
    """What a tool or an argument is called in a program: `get-order` is `get_order`, and `from` is `from_`."""
    plain = re.sub(r"\W|^(?=\d)", "_", name)
    return f"{plain}_" if keyword.iskeyword(plain) else plain


def outline_of(source: str) -> Outline:
    """Raises SyntaxError."""
    tree = ast.parse(source)
    nodes = list(ast.walk(tree))
    calls = [(name, node.args) for node in nodes if isinstance(node, ast.Call) and (name := _db_method(node))]
    tables = [arguments[0] for name, arguments in calls if name == "put" and arguments]
    return Outline(
        functions={n.name: _function(n) for n in tree.body if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)},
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


def _function(node: ast.FunctionDef | ast.AsyncFunctionDef) -> Function:
    given = node.args
    required = given.args[: len(given.args) - len(given.defaults)]
    required += [name for name, default in zip(given.kwonlyargs, given.kw_defaults, strict=True) if default is None]
    return Function(
        line=node.lineno,
        parameters=[name.arg for name in (*given.args, *given.kwonlyargs)],
        required=[name.arg for name in required],
        takes_any=given.kwarg is not None,
        is_async=isinstance(node, ast.AsyncFunctionDef),
    )


def with_line_tracking(source: str) -> str:
    """The same program, which keeps the line that it is at in `LINE[0]`."""
    tree = ast.parse(source)
    for node in list(ast.walk(tree)):
        for field in ("body", "orelse", "finalbody"):
            if isinstance(block := getattr(node, field, None), list):
                block[:] = [part for statement in block for part in (*_mark(statement), statement)]
    return ast.unparse(tree)


def _mark(statement: ast.stmt) -> list[ast.stmt]:
    return [] if isinstance(statement, ast.ImportFrom) else ast.parse(f"{LINE}[0] = {statement.lineno}").body

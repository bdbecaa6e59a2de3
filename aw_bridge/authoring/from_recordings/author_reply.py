"""Reading the function in an author's reply. Only one plain function for the tool gets into a program."""

import ast
import re

from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.engine.world.program_outline import LEARNT, python_name
from aw_bridge.util.values import JSON, as_mapping

_MODULES = {"collections", "datetime", "decimal", "hashlib", "itertools", "json", "math", "random", "re"}
_UNSUPPORTED = (ast.Global, ast.Delete, ast.Yield, ast.YieldFrom, ast.ClassDef, ast.Match)


def function_in(reply: JSON, tool: Tool) -> str:
    """Return the reply's function, written anew from its syntax tree. Raises ValueError if it is anything more."""
    name = python_name(tool.name)
    try:
        tree = ast.parse(re.sub(r"(?m)^```\w*$", "", str(reply.get("code"))))
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(f"it is not valid Python: {error}") from None
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    rest = [node for node in tree.body if node not in imports]
    if len(rest) != 1 or not isinstance(function := rest[0], ast.FunctionDef) or function.name != name:
        raise ValueError(f"it must be one function, named {name}")
    for node in ast.walk(tree):
        if isinstance(node, _UNSUPPORTED) or not _MODULES.issuperset(_imported_by(node)):
            raise ValueError(f"the sandbox does not have `{ast.unparse(node)[:40]}`")
    _check_parameters(function.args, tool)
    # Nothing may be left that would run when the program is loaded.
    function.decorator_list, function.returns = [ast.Name(LEARNT)], None
    for parameter in (*function.args.args, *function.args.kwonlyargs):
        parameter.annotation = None
    function.body[:0] = imports
    return f"{ast.unparse(function)}\n"


def _imported_by(node: ast.AST) -> list[str | None]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    return [node.module] if isinstance(node, ast.ImportFrom) else []


def _check_parameters(parameters: ast.arguments, tool: Tool) -> None:
    if parameters.vararg or parameters.kwarg or parameters.posonlyargs:
        raise ValueError("it must take each argument by its name, with no `*`, `**` or `/`")
    declared = set(map(python_name, as_mapping(tool.input_schema.get("properties"))))
    for parameter in (*parameters.args, *parameters.kwonlyargs):
        if parameter.arg not in declared:
            raise ValueError(f"the tool has no argument {parameter.arg}")
    if not all(isinstance(each, ast.Constant | None) for each in (*parameters.defaults, *parameters.kw_defaults)):
        raise ValueError("a parameter's default must be a plain value")

"""Static analysis of an agent's Python code. It is parsed, and never compiled to something that could run."""

import ast
import warnings
from contextlib import suppress

_POINTER = {"click", "doubleClick", "tripleClick", "rightClick", "leftClick", "middleClick", "moveTo", "dragTo"}
_MAX_CHARS = 100_000


def parse(code: str) -> ast.Module:
    """Parse the code. Raises SyntaxError for any failure, and for code that is too long."""
    if len(code) > _MAX_CHARS:
        raise SyntaxError(f"the code is longer than {_MAX_CHARS:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code, "<string>")
    except (ValueError, MemoryError, RecursionError) as error:
        raise SyntaxError(str(error) or "the code is nested too deeply") from None


def first_point(module: ast.Module) -> tuple[float, float] | None:
    """Return the point of the first statement, if that is a pointer action. Later points are on unknown screens."""
    match next(iter(_steps(module)), None):
        case ast.Expr(ast.Call(ast.Attribute(ast.Name("pyautogui"), name), arguments, keywords)) if name in _POINTER:
            if arguments and isinstance(arguments[0], ast.Tuple | ast.List):
                arguments = arguments[0].elts
            args = dict(zip("xy", arguments, strict=False)) | {word.arg: word.value for word in keywords if word.arg}
            x, y = _number(args.get("x")), _number(args.get("y"))
            return None if x is None or y is None else (x, y)
    return None


def first_click(code: str) -> tuple[float, float] | None:
    """Return the point of the first statement, if the code also clicks."""
    with suppress(SyntaxError):
        return first_point(parse(code)) if "lick(" in code else None  # click, doubleClick and the like
    return None


def is_one_step(code: str) -> bool:
    """Whether the code has at most one simple statement besides imports, so that it can't fail halfway."""
    try:
        steps = _steps(parse(code))
    except SyntaxError:
        return True
    return len(steps) < 2 and all(isinstance(step, ast.Expr) for step in steps)


def _steps(module: ast.Module) -> list[ast.stmt]:
    return [node for node in module.body if not isinstance(node, ast.Import | ast.ImportFrom)]


def _number(node: ast.expr | None) -> float | None:
    match node:
        case ast.Constant(int() | float() as value) if abs(value) < 1e300:
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)) if abs(value) < 1e300:
            return -value
    return None

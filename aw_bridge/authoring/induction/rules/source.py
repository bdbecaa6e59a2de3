"""Writing Python source. Recorded text enters a program only through `literal` and `f_string`, so it stays text."""

import ast
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

MARK = "\u01c2"
"""A letter that starts the temporary name of a variable. Literals escape it, so it appears nowhere else."""
ARITHMETIC = r"[0-9. ()+/-]*(?:\*[0-9. ()+/-]+)*"
"""Matches arithmetic on numbers, without powers."""
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.USub: operator.neg,
}


def literal(value: Any) -> str:
    """Return the source of a JSON value, or of a tuple of them."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(literal, value)) + "]"
    if isinstance(value, tuple):
        return "(" + ", ".join(map(literal, value)) + ("," if len(value) == 1 else "") + ")"
    text = repr(value).replace(MARK, "\\u01c2")
    return f'"{text[1:-1]}"' if isinstance(value, str) and text[0] == "'" and '"' not in value else text


def f_string(parts: Sequence[str | tuple[str, str]]) -> str:
    """Return the source of a text that is made of fixed words and of (expression, format) pairs."""
    chunks: list[str] = []
    run: list[str | tuple[str, str]] = []

    def close() -> None:
        if any(isinstance(part, tuple) for part in run):
            chunks.append('f"' + "".join(map(_in_f_string, run)) + '"')
        elif run:
            chunks.append(literal("".join(map(str, run))))
        run.clear()

    for part in parts:
        if isinstance(part, str) or not re.search(r"""['\\#{}]|\bf"|lambda|\.join\(""", part[0]):
            run.append(part)
            continue
        close()
        is_text = not part[1] and _is_text(ast.parse(part[0], mode="eval").body)
        chunks.append(
            part[0] if is_text else f"format({part[0]}, {literal(part[1])})" if part[1] else f"str({part[0]})"
        )
    close()
    return " + ".join(chunks) or '""'


def _is_text(node: ast.expr) -> bool:
    """Whether an expression is plainly a text, and can be added to another as it is."""
    match node:
        case ast.BinOp(left=left, op=ast.Add()):
            return _is_text(left)
        case ast.Call(func=ast.Attribute(attr="join" | "dumps")) | ast.JoinedStr() | ast.Constant(value=str()):
            return True
    return False


def _in_f_string(part: str | tuple[str, str]) -> str:
    if isinstance(part, tuple):
        return "{" + part[0].replace('"', "'") + (f":{part[1]}" if part[1] else "") + "}"
    escaped = "".join('\\"' if letter == '"' else letter if letter == "'" else literal(letter)[1:-1] for letter in part)
    return escaped.replace("{", "{{").replace("}", "}}")


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def is_operand(source: str) -> bool:
    """Whether an expression needs no parentheses inside a larger one."""
    compound = ast.BinOp | ast.BoolOp | ast.Compare | ast.IfExp | ast.UnaryOp | ast.Lambda
    return not isinstance(ast.parse(source, mode="eval").body, compound)


def calculate(text: str) -> Any:
    """Work out plain arithmetic. It stands in for the sandbox's `eval`, which must not run in this process."""

    def value(node: ast.AST) -> Any:
        match node:
            case ast.Constant(value=int() | float() as number):
                return number
            case ast.UnaryOp(op=sign, operand=operand):
                return _OPERATORS[type(sign)](value(operand))
            case ast.BinOp(left=left, op=sign, right=right):
                return _OPERATORS[type(sign)](value(left), value(right))
        raise ValueError("not arithmetic")

    return value(ast.parse(text.strip(), mode="eval").body)

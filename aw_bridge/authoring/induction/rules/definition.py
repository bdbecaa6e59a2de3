"""Turning the lines of a function into its definition: a header, names for its variables, and short lines."""

import builtins
import re
from collections.abc import Sequence

from aw_bridge.authoring.induction.rules.source import MARK, indented
from aw_bridge.authoring.induction.rules.terms import Scope
from aw_bridge.authoring.induction.rules.wrapping import wrapped
from aw_bridge.engine.world.program_outline import LEARNT, python_name

_RESERVED = {"db", "fail", "predict", "key", "value", "text", "json", "re", "datetime", "random"}


def definition(scope: Scope, lines: Sequence[str]) -> str:
    """Write the function's header, and give its variables their names."""
    names = list(dict.fromkeys(name for call in scope.calls for name in call.arguments))
    required = [python_name(name) for name in names if all(name in call.arguments for call in scope.calls)]
    optional = [f"{python_name(name)}=None" for name in names if python_name(name) not in required]
    header = f"def {python_name(scope.calls[0].tool.name)}({', '.join([*required, *optional])}):"
    source = "\n".join([f"@{LEARNT}", header, *indented(_merged(lines))]) + "\n"
    taken = {*map(python_name, names), *_RESERVED, *dir(builtins), scope.each}
    chosen: dict[str, str] = {}

    def named(match: re.Match[str]) -> str:
        if match[0] not in chosen:
            hint = _snake_case(scope.statements[match[0]].hint)
            options = (hint, f"the_{hint}", *(f"{hint}_{n}" for n in range(2, 1000)))
            chosen[match[0]] = next(name for name in options if name not in taken)
            taken.add(chosen[match[0]])
        return chosen[match[0]]

    source = re.sub(rf"{MARK}\d+{MARK}", named, source)
    return "".join(f"{part}\n" for line in source.split("\n")[:-1] for part in wrapped(line))


def _snake_case(hint: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", hint).lower()
    return python_name(re.sub(r"[^a-z0-9]+", "_", words).strip("_")[:30] or "item")


def _merged(lines: Sequence[str]) -> list[str]:
    """Drop repeated checks, and join short ones that follow each other."""
    merged: list[str] = []
    seen: set[str] = set()
    skip = False
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        indent = line[: len(line) - len(line.lstrip())]
        seen = {each for each in seen if len(each) - len(each.lstrip()) <= len(indent)}
        if skip:
            skip = False
        elif following == f"{indent}    predict()" and line.startswith(f"{indent}if "):
            skip, is_new = True, line.strip() not in {each.strip() for each in seen}
            seen.add(line)
            follows_a_check = len(merged) > 1 and merged[-1] == following and merged[-2].startswith(f"{indent}if ")
            joined = f"{merged[-2][:-1]} or {line.strip().removeprefix('if ')}" if follows_a_check else ""
            if is_new and 0 < len(joined) < 105:
                merged[-2] = joined
            elif is_new:
                merged += [line, following]
        else:
            merged.append(line)
    return merged

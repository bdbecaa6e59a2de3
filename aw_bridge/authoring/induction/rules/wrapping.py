"""Breaking a long line of a learnt function into several, so that people can read and edit it."""

import re
from collections.abc import Iterator
from itertools import pairwise

_WIDTH = 110
_PART = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[(\[{]|[)\]}]|, | (?=(?:for|if|else|and|or) )""")
"""Matches a string, a bracket, or a place where a line may break."""


def wrapped(line: str) -> list[str]:
    """Return a line as it is if it is short, and else with each item of its longest brackets on a line."""
    groups = sorted(_groups(line), key=lambda group: group[0] - group[-1]) if len(line) > _WIDTH else []
    if not groups or groups[0][-1] - groups[0][0] < _WIDTH // 4:
        return [line]
    cuts, indent = groups[0], line[: len(line) - len(line.lstrip())]
    items = [line[start:end].strip() for start, end in pairwise(cuts)]
    inner = [part for item in items for part in wrapped(f"{indent}    {item}")]
    return [*wrapped(line[: cuts[0]]), *inner, indent + line[cuts[-1] :]]


def _groups(line: str) -> Iterator[list[int]]:
    """Yield for each outermost pair of brackets the positions of its start, of each break in it, and of its end."""
    depth, cuts, commas = 0, list[int](), list[int]()
    for match in _PART.finditer(line):
        if match[0] in "([{":
            depth += 1
            cuts, commas = ([match.end()], []) if depth == 1 else (cuts, commas)
        elif match[0] in ")]}":
            depth -= 1
            if depth == 0:
                is_a_list = commas and " for " not in "".join(line[at - 1 : at + 4] for at in cuts)
                yield [cuts[0], *(commas if is_a_list else cuts[1:]), match.start()]
        elif depth == 1 and match[0] in (", ", " "):
            (commas if match[0] == ", " else cuts).append(match.end())

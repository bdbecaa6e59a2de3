"""`edit_file`: applying its edits, and showing them as a unified diff."""

import re
import time
from collections.abc import Iterator, Sequence
from itertools import groupby

from aw_bridge.plugin import JSON
from aw_bridge_plugins.domains.common.file_tools import ToolError, lines_of

_CONTEXT = 4
_SECONDS = 2.0
_MOST_DIFFERENCES = 1000


def edited(text: str, edits: Sequence[JSON]) -> str:
    deadline = time.thread_time() + _SECONDS
    for edit in edits:
        if time.thread_time() > deadline:
            raise ToolError("Too many edits for one call")
        old, new = (edit[key].replace("\r\n", "\n") for key in ("oldText", "newText"))
        if old in text:
            text = text.replace(old, new, 1)
        elif (loosely := _replace_ignoring_indents(text, old.split("\n"), new.split("\n"))) is not None:
            text = loosely
        else:
            raise ToolError(f"Could not find exact match for edit:\n{edit['oldText']}")
    return text


def _replace_ignoring_indents(text: str, old: list[str], new: list[str]) -> str | None:
    lines = text.split("\n")
    stripped, wanted = ("\n".join(["", *(line.strip() for line in part), ""]) for part in (lines, old))
    if (at := stripped.find(wanted)) < 0:
        return None
    start = stripped.count("\n", 0, at)
    base = _indent(lines[start])
    placed = [base + new[0].lstrip()]
    for number, line in enumerate(new[1:], 1):
        before, after = _indent(old[number]) if number < len(old) else "", _indent(line)
        placed.append(base + " " * (len(after) - len(before)) + line.lstrip() if before and after else line)
    return "\n".join([*lines[:start], *placed, *lines[start + len(old) :]])


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def fenced_diff(path: str, before: str, after: str) -> str:
    old, new = lines_of(before), lines_of(after)
    head = f"Index: {path}\n{'=' * 67}\n--- {path}\toriginal\n+++ {path}\tmodified\n"
    diff = head + "".join(_hunks(_marked(old, new)))
    marks = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", diff))])
    return f"{marks}diff\n{diff}{marks}\n\n"


def _marked(old: Sequence[str], new: Sequence[str]) -> list[str]:
    """Every line with its mark. This is Myers' algorithm, since difflib picks other lines than the real server."""
    # For each diagonal, how far into `old` the best path has come, and the marks on the way.
    paths: dict[int, tuple[int, str]] = {}
    for distance in range(_MOST_DIFFERENCES):
        for diagonal in range(-distance, distance + 1, 2):
            choices = [(0, "")] if not distance else []
            if (path := paths.get(diagonal - 1)) and path[0] < len(old):
                choices.append((path[0] + 1, path[1] + "-"))
            if (path := paths.get(diagonal + 1)) and path[0] - diagonal <= len(new):
                choices.append((path[0], path[1] + "+"))
            if not choices:
                paths.pop(diagonal, None)
                continue
            start, marks = max(choices, key=lambda choice: (choice[0], choice[1][-1:] == "+"))
            at = start
            while at < len(old) and at - diagonal < len(new) and old[at] == new[at - diagonal]:
                at += 1
            paths[diagonal] = at, marks + " " * (at - start)
            if at >= len(old) and at - diagonal >= len(new):
                return _with_lines(paths[diagonal][1], old, new)
    return _with_lines("-" * len(old) + "+" * len(new), old, new)


def _with_lines(marks: str, old: Sequence[str], new: Sequence[str]) -> list[str]:
    olds, news = iter(old), iter(new)
    lines = []
    for mark in marks:
        removed, added = next(olds) if mark != "+" else "", next(news) if mark != "-" else ""
        lines.append(mark + (removed or added))
    return lines


def _hunks(lines: Sequence[str]) -> Iterator[str]:
    changed = [at for at, line in enumerate(lines) if line[0] != " "]
    shown = {near for at in changed for near in range(at - _CONTEXT, at + _CONTEXT + 1)}
    passed = {"-": 0, "+": 0}
    for is_shown, numbered in groupby(enumerate(lines), key=lambda item: item[0] in shown):
        group = [line for _, line in numbered]
        counts = {side: sum(line[0] in (" ", side) for line in group) for side in passed}
        if is_shown:
            spans = (f"{side}{passed[side] + bool(count)},{count}" for side, count in counts.items())
            yield f"@@ {' '.join(spans)} @@\n"
            yield from (line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in group)
        passed = {side: passed[side] + counts[side] for side in passed}

"""The `edit_file` tool, which applies edits and shows them as a unified diff."""

import re
import time
from collections.abc import Iterator, Sequence
from itertools import groupby

from aw_bridge.plugin import JSON
from aw_bridge_plugins.domains.common.file_tools import ToolError, lines_of

_CONTEXT = 4
_MAX_SECONDS = 2.0
_MAX_DIFFERENCES = 1000


def apply_edits(text: str, edits: Sequence[JSON]) -> str:
    """Apply the edits in order. Raises ToolError if the old text of one is not found."""
    deadline = time.thread_time() + _MAX_SECONDS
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
    if (index := stripped.find(wanted)) < 0:
        return None
    start = stripped.count("\n", 0, index)
    base = _indent(lines[start])
    placed = [base + new[0].lstrip()]
    for number, line in enumerate(new[1:], 1):
        before, after = _indent(old[number]) if number < len(old) else "", _indent(line)
        placed.append(base + " " * (len(after) - len(before)) + line.lstrip() if before and after else line)
    return "\n".join([*lines[:start], *placed, *lines[start + len(old) :]])


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def fenced_diff(path: str, before: str, after: str) -> str:
    """Return a unified diff in a code fence, as the real server writes it."""
    old, new = lines_of(before), lines_of(after)
    head = f"Index: {path}\n{'=' * 67}\n--- {path}\toriginal\n+++ {path}\tmodified\n"
    diff = head + "".join(_hunks(_diff_lines(old, new)))
    marks = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", diff))])
    return f"{marks}diff\n{diff}{marks}\n\n"


def _diff_lines(old: Sequence[str], new: Sequence[str]) -> list[str]:
    """Return every line with its diff mark. This is Myers' algorithm, since difflib differs from the real server."""
    # For each diagonal, how far into `old` the best path has come, and the marks on the way.
    paths: dict[int, tuple[int, str]] = {}
    for distance in range(_MAX_DIFFERENCES):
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
            index = start
            while index < len(old) and index - diagonal < len(new) and old[index] == new[index - diagonal]:
                index += 1
            paths[diagonal] = index, marks + " " * (index - start)
            if index >= len(old) and index - diagonal >= len(new):
                return _attach_lines(paths[diagonal][1], old, new)
    return _attach_lines("-" * len(old) + "+" * len(new), old, new)


def _attach_lines(marks: str, old: Sequence[str], new: Sequence[str]) -> list[str]:
    olds, news = iter(old), iter(new)
    lines = []
    for mark in marks:
        removed, added = next(olds) if mark != "+" else "", next(news) if mark != "-" else ""
        lines.append(mark + (removed or added))
    return lines


def _hunks(lines: Sequence[str]) -> Iterator[str]:
    changed = [i for i, line in enumerate(lines) if line[0] != " "]
    shown = {near for i in changed for near in range(i - _CONTEXT, i + _CONTEXT + 1)}
    passed = {"-": 0, "+": 0}
    for is_shown, numbered in groupby(enumerate(lines), key=lambda item: item[0] in shown):
        group = [line for _, line in numbered]
        counts = {side: sum(line[0] in (" ", side) for line in group) for side in passed}
        if is_shown:
            spans = (f"{side}{passed[side] + bool(count)},{count}" for side, count in counts.items())
            yield f"@@ {' '.join(spans)} @@\n"
            yield from (line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in group)
        passed = {side: passed[side] + counts[side] for side in passed}

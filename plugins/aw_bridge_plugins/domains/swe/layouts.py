"""The structure of Qwen Code's results, so that faults can change them."""

import re
from collections.abc import Sequence

from aw_bridge.plugin import Call, Layout
from aw_bridge_plugins.domains.swe.tools import FINDERS, SHELL

_OUTPUT = re.compile(r"(?s)(?P<head>.*?^Output: )(?P<body>.*)(?P<tail>\nError: .*?\nExit Code: .*)", re.MULTILINE)
_PART = re.compile(r"(?s)Showing lines (\d+)-\d+ of (\d+) total lines\.\n\n---\n\n(.*)")
_FOUND = re.compile(r"(?s)(Listed|Found) \d+ (\S+) ([^\n]*):\n---\n(.*)")


def layout(call: Call, text: str) -> Layout | None:
    """Split a result into its items, or return None if it has no known structure."""
    if call.tool.name == "read_file":
        return _file_layout(text)
    if call.tool.name == SHELL and (shell := _OUTPUT.fullmatch(text)):
        lines = [] if shell["body"] == "(empty)" else shell["body"].split("\n")
        return Layout(lines, lambda items: shell["head"] + ("\n".join(items) or "(empty)") + shell["tail"])
    if call.tool.name in FINDERS and (match := _FOUND.fullmatch(text)):
        return Layout(match[4].split("\n"), lambda items: _format_listing(call, match, items))
    return None


def _file_layout(text: str) -> Layout:
    part = _PART.fullmatch(text)
    lines = (part[3] if part else text).split("\n") if text else []
    first, total = (int(part[1]), int(part[2])) if part else (1, len(lines))

    def showing(start: int, items: Sequence[str]) -> str:
        span = f"{first + start}-{first + start + min(len(items), len(lines)) - 1}"
        return f"Showing lines {span} of {total} total lines.\n\n---\n\n" + "\n".join(items)

    return Layout(
        lines,
        lambda items: showing(0, items) if part and items else "\n".join(items),
        page=lambda start, end: showing(start, lines[start:end]),
    )


def _format_listing(call: Call, match: re.Match[str], items: Sequence[str]) -> str:
    verb, unit, about = match.group(1, 2, 3)
    if items:
        if unit.startswith("match"):
            unit = "match" if len(items) == 1 else "matches"
        return f"{verb} {len(items)} {unit} {about}:\n---\n" + "\n".join(items)
    if call.tool.name == "glob":
        return f"No files found matching pattern {about.removeprefix('matching ').partition(', sorted by')[0]}"
    return f"No matches found {about}." if verb == "Found" else f"Directory {about.removeprefix('in ')} is empty."

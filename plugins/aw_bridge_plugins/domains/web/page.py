"""Parsing and formatting of a page as Playwright MCP shows it, in sections and with a snapshot of nodes."""

import itertools
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

_HEADING = re.compile(r"^### (.+?)[ \t]*$\n?", re.MULTILINE)
_NODE = re.compile(
    r"""[ ]*-[ ](?P<quote>'?)(?P<role>[A-Za-z][\w-]*)(?:[ ](?P<name>"(?:[^"\\]|\\.)*+"))?(?P<flags>(?:[ ]\[[^\]]*\])*+)
        '?(?::(?P<text>.*))?""",
    re.VERBOSE,
)
_REF = re.compile(r"(?<=\[ref=)\w+(?=\])")
_FACT = re.compile(r"^- (?:Page URL|Page Title|Console|HTTP status):.*", re.MULTILINE)
_ORDER = ("Error", "Result", "Ran Playwright code", "Open tabs", "Page", "Modal state", "Snapshot", "Events")


class SnapshotNode(NamedTuple):
    """An element of a snapshot. `line` is its index among the snapshot's lines."""

    line: int
    role: str
    name: str
    text: str


@dataclass(frozen=True)
class BrowserPage:
    """The state of the browser that a result shows."""

    facts: str
    """The lines of the Page section, with the URL and the title."""
    lines: list[str] | None
    """The lines of the snapshot, or None if there is no snapshot."""
    modal: str = ""
    """The lines that describe an open dialog or file chooser."""
    tabs: str = ""

    @property
    def url(self) -> str:
        return next(iter(re.findall(r"^- Page URL: *(.*)", self.facts, re.MULTILINE)), "")

    @cached_property
    def nodes(self) -> dict[str, SnapshotNode]:
        """The snapshot's nodes, by their refs."""
        return {ref[0]: _node(i, line) for i, line in enumerate(self.lines or ()) if (ref := _ref_in(line))}

    @property
    def sections(self) -> dict[str, str]:
        """The page as the sections of a result, by their titles."""
        snapshot = "" if self.lines is None else "\n".join(["```yaml", *(self.lines or [""]), "```"])
        return {"Open tabs": self.tabs, "Page": self.facts, "Modal state": self.modal, "Snapshot": snapshot}


BLANK = BrowserPage("- Page URL: about:blank", [])


def sections_of(text: str) -> dict[str, str]:
    """Split a result into its sections, by their titles."""
    _, *parts = _HEADING.split(text)
    sections: dict[str, str] = {}
    last = ""
    for title, body in zip(parts[::2], parts[1::2], strict=True):
        if title in (*_ORDER, "Page state") and not (title == "Error" and last == "Result"):
            sections[last := title] = body
        elif last == "Result":  # a heading in the value
            sections[last] += f"### {title}\n{body}"
        else:
            last = "Events"
            sections[last] = sections.get(last, "") + body
    return {title: body.rstrip() for title, body in sections.items()}


def format_sections(sections: dict[str, str]) -> str:
    """Join sections into a result's text, in the real server's order."""
    return "\n".join(f"### {title}\n{sections[title]}" for title in _ORDER if sections.get(title))


def parse(text: str) -> BrowserPage:
    """Parse a result as a page. This also accepts earlier versions of Playwright MCP, and a bare list of nodes."""
    sections = sections_of(text)
    body = sections.get("Snapshot") or sections.get("Page state") or sections.get("Page", "" if sections else text)
    facts = "\n".join(_FACT.findall(sections.get("Page") or sections.get("Page state") or ("" if sections else text)))
    block = re.search(r"^```\w*\n(.*?)^```", body, re.DOTALL | re.MULTILINE)
    lines = [line.rstrip() for line in (block[1] if block else body).split("\n") if line.strip()]
    if not block:
        lines = [line for line in lines if re.match(r"\s*- (?!\[|Page )", line) and not _FACT.match(line)]
    is_snapshot = any(map(_ref_in, lines)) or (block and all(re.match(r"\s|- ", line) for line in lines))
    modal = "\n".join(re.findall(r"^- \[.*", sections.get("Modal state", ""), re.MULTILINE))
    return BrowserPage(facts, _with_unique_refs(lines) if is_snapshot else None, modal, sections.get("Open tabs", ""))


def indent(line: str) -> int:
    """Return the width of a line's indentation."""
    return len(line) - len(line.lstrip())


def subtree(lines: list[str], top: int) -> list[str]:
    """Return the node at line `top` with its descendants, dedented."""
    depth = indent(lines[top])
    below = itertools.takewhile(lambda line: indent(line) > depth, lines[top + 1 :])
    return [line[depth:] for line in (lines[top], *below)]


def _ref_in(line: str) -> re.Match[str] | None:
    """Find a node's ref. A page's own text may look like a ref, and a model may put a real one in the wrong place."""
    if (node := _NODE.match(line)) is None:
        return None
    if ref := _REF.search(line, *node.span("flags")):
        return ref
    return None if node["role"] == "text" else _REF.search(line, node.end("flags"))


def _node(index: int, line: str) -> SnapshotNode:
    match = _NODE.match(line)
    assert match is not None
    name = (match["name"] or '""').replace("''", "'" if match["quote"] else "''")
    return SnapshotNode(index, match["role"], _unquoted(name), _unquoted((match["text"] or "").strip()))


def _unquoted(text: str) -> str:
    with suppress(ValueError):
        return str(json.loads(text)) if text.startswith('"') else text
    return text


def _with_unique_refs(lines: list[str]) -> list[str]:
    """Replace each ref that the model used a second time, since the agent could not act on it."""
    taken = set(_REF.findall("\n".join(lines)))
    fresh = (f"e{number}" for number in itertools.count(1) if f"e{number}" not in taken)
    seen, unique = set(), list(lines)
    for i, line in enumerate(lines):
        if ref := _ref_in(line):
            if ref[0] in seen:
                unique[i] = line[: ref.start()] + next(fresh) + line[ref.end() :]
            seen.add(ref[0])
    return unique

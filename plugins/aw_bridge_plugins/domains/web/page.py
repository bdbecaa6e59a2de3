"""A page as Playwright MCP shows it: sections, and a snapshot of nodes."""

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
    line: int
    role: str
    name: str
    text: str


@dataclass(frozen=True)
class BrowserPage:
    facts: str
    """The lines with the URL and the title."""
    lines: list[str] | None
    """The snapshot, or None if there is none."""
    modal: str = ""
    """An open dialog or file chooser."""
    tabs: str = ""

    @property
    def url(self) -> str:
        return next(iter(re.findall(r"^- Page URL: *(.*)", self.facts, re.MULTILINE)), "")

    @cached_property
    def nodes(self) -> dict[str, SnapshotNode]:
        """By ref."""
        return {ref[0]: _node(at, line) for at, line in enumerate(self.lines or ()) if (ref := _ref_in(line))}

    @property
    def sections(self) -> dict[str, str]:
        snapshot = "" if self.lines is None else "\n".join(["```yaml", *(self.lines or [""]), "```"])
        return {"Open tabs": self.tabs, "Page": self.facts, "Modal state": self.modal, "Snapshot": snapshot}


BLANK = BrowserPage("- Page URL: about:blank", [])


def sections_of(text: str) -> dict[str, str]:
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


def written(sections: dict[str, str]) -> str:
    return "\n".join(f"### {title}\n{sections[title]}" for title in _ORDER if sections.get(title))


def parse(text: str) -> BrowserPage:
    """This also reads what earlier versions wrote, and a bare list of nodes."""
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
    return len(line) - len(line.lstrip())


def subtree(lines: list[str], top: int) -> list[str]:
    depth = indent(lines[top])
    below = itertools.takewhile(lambda line: indent(line) > depth, lines[top + 1 :])
    return [line[depth:] for line in (lines[top], *below)]


def _ref_in(line: str) -> re.Match[str] | None:
    """A page's own text may look like a ref, and a model may put a real one in the wrong place."""
    if (node := _NODE.match(line)) is None:
        return None
    return _REF.search(line, *node.span("flags")) or (
        _REF.search(line, node.end("flags")) if node["role"] != "text" else None
    )


def _node(at: int, line: str) -> SnapshotNode:
    found = _NODE.match(line)
    assert found is not None
    name = (found["name"] or '""').replace("''", "'" if found["quote"] else "''")
    return SnapshotNode(at, found["role"], _unquoted(name), _unquoted((found["text"] or "").strip()))


def _unquoted(text: str) -> str:
    with suppress(ValueError):
        return str(json.loads(text)) if text.startswith('"') else text
    return text


def _with_unique_refs(lines: list[str]) -> list[str]:
    """A ref that the model used twice could not be acted on."""
    taken = set(_REF.findall("\n".join(lines)))
    fresh = (f"e{number}" for number in itertools.count(1) if f"e{number}" not in taken)
    seen, unique = set(), list(lines)
    for at, line in enumerate(lines):
        if ref := _ref_in(line):
            if ref[0] in seen:
                unique[at] = line[: ref.start()] + next(fresh) + line[ref.end() :]
            seen.add(ref[0])
    return unique

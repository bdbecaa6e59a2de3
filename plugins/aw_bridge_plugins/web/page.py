"""A page as Playwright MCP shows it: sections, and a snapshot of nodes."""

import itertools
import json
import re
from contextlib import suppress
from typing import NamedTuple

_HEADING = re.compile(r"^### (.+?)[ \t]*$\n?", re.MULTILINE)
_NODE = re.compile(
    r"""[ ]*-[ ](?P<quote>'?)(?P<role>[a-z]+)(?:[ ](?P<name>"(?:[^"\\]|\\.)*+"))?(?P<flags>(?:[ ]\[[^\]]*\])*+)
        (?P=quote)(?::(?P<text>.*))?[ ]*""",
    re.VERBOSE,
)
_REF = re.compile(r"(?<=\[ref=)\w+(?=\])")
_FACT = re.compile(r"^- (?:Page URL|Page Title|Console|HTTP status):.*", re.MULTILINE)
_ORDER = ("Error", "Result", "Ran Playwright code", "Open tabs", "Page", "Modal state", "Snapshot", "Events")


class Node(NamedTuple):
    line: int
    role: str
    name: str
    text: str


class Page(NamedTuple):
    facts: str
    """The lines with the URL and the title."""
    lines: list[str] | None
    """The snapshot, or None if there is none."""
    modal: str = ""
    """An open dialog or file chooser."""

    @property
    def url(self) -> str:
        return next(iter(re.findall(r"^- Page URL: *(.*)", self.facts, re.MULTILINE)), "")

    @property
    def nodes(self) -> dict[str, Node]:
        """By ref."""
        found = ((at, _NODE.fullmatch(line)) for at, line in enumerate(self.lines or ()))
        return {ref[0]: _node(at, node) for at, node in found if node and (ref := _REF.search(node["flags"]))}

    @property
    def sections(self) -> dict[str, str]:
        snapshot = "" if self.lines is None else "\n".join(["```yaml", *(self.lines or [""]), "```"])
        return {"Page": self.facts, "Modal state": self.modal, "Snapshot": snapshot}


BLANK = Page("- Page URL: about:blank", [])


def sections_of(text: str) -> dict[str, str]:
    _, *parts = _HEADING.split(text)
    sections: dict[str, str] = {}
    last = ""
    for title, body in zip(parts[::2], parts[1::2], strict=True):
        if title in (*_ORDER, "Page state"):
            sections[last := title] = body
        elif last:  # a heading in a page's own text
            sections[last] += f"### {title}\n{body}"
    return {title: body.rstrip() for title, body in sections.items()}


def written(sections: dict[str, str]) -> str:
    return "\n".join(f"### {title}\n{sections[title]}" for title in _ORDER if sections.get(title))


def parse(text: str) -> Page:
    """This also reads what earlier versions wrote, and a bare list of nodes."""
    sections = sections_of(text)
    body = sections.get("Snapshot") or sections.get("Page state") or sections.get("Page", "" if sections else text)
    facts = "\n".join(_FACT.findall(sections.get("Page") or sections.get("Page state") or ("" if sections else text)))
    lines = [line.rstrip() for line in body.split("\n") if re.match(r"\s*- ['/a-z]", line)]
    is_empty = re.search(r"```yaml\s*```", body) is not None
    has_nodes = any(_REF.search(line) for line in lines)
    return Page(facts, _with_unique_refs(lines) if has_nodes or is_empty else None, sections.get("Modal state", ""))


def indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def subtree(lines: list[str], top: int) -> list[str]:
    depth = indent(lines[top])
    below = itertools.takewhile(lambda line: indent(line) > depth, lines[top + 1 :])
    return [line[depth:] for line in (lines[top], *below)]


def _node(line: int, found: re.Match[str]) -> Node:
    name = (found["name"] or '""').replace("''", "'" if found["quote"] else "''")
    return Node(line, found["role"], _unquoted(name), _unquoted((found["text"] or "").strip()))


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
        if (node := _NODE.fullmatch(line)) and (ref := _REF.search(line, *node.span("flags"))):
            if ref[0] in seen:
                unique[at] = line[: ref.start()] + next(fresh) + line[ref.end() :]
            seen.add(ref[0])
    return unique

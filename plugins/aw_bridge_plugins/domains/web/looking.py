"""Playwright MCP's answers that follow from the current page: parts of it, and refusals."""

import re
from dataclasses import replace

from aw_bridge.plugin import JSON, Known, UnknownError
from aw_bridge_plugins.domains.common.file_tools import ToolError
from aw_bridge_plugins.domains.common.patterns import PatternError, Regex
from aw_bridge_plugins.domains.web import generated_code
from aw_bridge_plugins.domains.web.page import BrowserPage, indent, subtree
from aw_bridge_plugins.domains.web.tools import targets

_FOR_MODALS = ("browser_handle_dialog", "browser_file_upload")
_NEED_NO_PAGE = ("browser_navigate", "browser_tabs", "browser_close")
_CONTEXT = 3


def refusal(tool: str, given: JSON, page: BrowserPage) -> dict[str, str] | None:
    handler = page.modal and _FOR_MODALS["file chooser" in page.modal.lower().partition('"')[0]]
    if tool == "browser_wait_for" and not any(given.values()):
        error = "Either time, text or textGone must be provided"
    elif tool in _FOR_MODALS and tool != handler:
        error = f'The tool "{tool}" can only be used when there is related modal state present.'
    elif page.modal and tool not in (*_FOR_MODALS, *_NEED_NO_PAGE):
        error = f'Tool "{tool}" does not handle the modal state.'
    elif missing := [ref for ref in targets(given) if re.fullmatch(r"(?:f\d+)?e\d+", ref) and ref not in page.nodes]:
        error = f"Ref {missing[0]} not found in the current page snapshot. Try capturing new snapshot."
    else:
        return None
    return {"Error": f"Error: {error}", "Modal state": page.modal}


def is_whole(given: JSON) -> bool:
    """Whether a snapshot is of all the page."""
    return "target" not in given and not given.get("depth")


def snapshot(given: JSON, page: BrowserPage, known: Known) -> dict[str, str]:
    lines = page.lines or []
    if given.get("boxes") or ("target" in given and given["target"] not in page.nodes):
        raise UnknownError("the page's layout")
    if "target" in given:
        lines = subtree(lines, page.nodes[given["target"]].line)
    if (depth := given.get("depth", 0)) > 0:
        lines = _to_depth(lines, int(depth))
    sections = replace(page, lines=lines).sections
    if name := given.get("filename"):
        try:
            known.files.write(name, "\n".join(lines))
        except OSError as error:
            raise ToolError(f"Error: {error}") from None
        sections["Snapshot"] = f"- [Snapshot]({_link(name)})"
    return sections


def _link(name: str) -> str:
    return name if "/" in name else f"./{name}"


def _to_depth(lines: list[str], depth: int) -> list[str]:
    """A link keeps its URL at any depth."""
    kept = [line for line in lines if indent(line) <= 2 * (depth + line.lstrip().startswith("- /"))]
    after = [*kept[1:], ""]
    return [
        line if indent(below) > indent(line) else line.removesuffix(":")
        for line, below in zip(kept, after, strict=False)
    ]


def screenshot(given: JSON) -> dict[str, str]:
    """As with `--image-responses omit`, since a language model has no picture to give."""
    what = "full page" if given.get("fullPage") else given.get("element") or "viewport"
    kind = given.get("type", "png")
    path = _link(given.get("filename") or f".playwright-mcp/page.{kind}")
    options = f"  path: {generated_code.quoted(path)},\n  scale: '{given['scale']}',\n  type: '{kind}'"
    code = f"```js\n// Screenshot {what} and save it as {path}\nawait page.screenshot({{\n{options}\n}});\n```"
    return {"Result": f"- [Screenshot of {what}]({path})", "Ran Playwright code": code}


def find(given: JSON, page: BrowserPage) -> dict[str, str]:
    lines, text, pattern = page.lines or [], given.get("text"), given.get("regex")
    if not text and not pattern:
        raise ToolError('Provide either "text" or "regex" to search for.')
    if text and pattern:
        raise ToolError('Provide only one of "text" or "regex", not both.')
    if (most := given.get("maxResults", len(lines) + 1)) <= 0 or most % 1:
        raise ToolError('"maxResults" must be a positive integer.')
    if pattern:
        query, found = _matching(pattern, lines)
    else:
        query, found = f'"{text}"', [at for at, line in enumerate(lines) if str(text).lower() in line.lower()]
    if not found:
        return {"Result": f"No matches found for {query}."}
    shown = found[: int(most)]
    part = f" (showing first {len(shown)})" if len(shown) < len(found) else ""
    heading = f"Found {len(found)} {'match' if len(found) == 1 else 'matches'} for {query}{part}:"
    return {"Result": f"{heading}\n\n" + "\n\n----\n\n".join(_surroundings(lines, shown))}


def _matching(pattern: str, lines: list[str]) -> tuple[str, list[int]]:
    literal = re.fullmatch(r"/(.*)/([a-z]*)", pattern, re.DOTALL)
    source, flags = literal.groups() if literal else (pattern, "")
    try:
        regex = Regex(f"(?i){source}" if "i" in flags else source)
        return f"/{source}/{flags}", [at for at, line in enumerate(lines) if regex.finds(line)]
    except PatternError:
        if re.search(r"\(\?<?[=!]|\\[1-9k]", source):
            raise UnknownError(pattern) from None  # JavaScript has these, and RE2 does not
        raise ToolError(
            'Invalid arguments for tool "browser_find":\n✖ Invalid regular expression\n  → at regex'
        ) from None


def _surroundings(lines: list[str], found: list[int]) -> list[str]:
    windows: list[list[int]] = []
    for at in found:
        start, end = max(at - _CONTEXT, 0), min(at + _CONTEXT + 1, len(lines))
        if windows and start <= windows[-1][1]:
            windows[-1][1] = end
        else:
            windows.append([start, end])
    on_path = {line for at in found for line in (at, *_ancestors(lines, at))}
    snippets = []
    for start, end in windows:
        shown, numbers = [], [*_ancestors(lines, start), *range(start, end)]
        for before, at in zip([numbers[0], *numbers], numbers, strict=False):
            if at > before + 1 and not {at, before} & on_path:
                shown.append(" " * indent(lines[at]) + "...")
            shown.append(lines[at])
        snippets.append("\n".join(shown))
    return snippets


def _ancestors(lines: list[str], at: int) -> list[int]:
    chain = [at]
    for above in range(at - 1, -1, -1):
        if indent(lines[above]) < indent(lines[chain[-1]]):
            chain.append(above)
    return chain[:0:-1]

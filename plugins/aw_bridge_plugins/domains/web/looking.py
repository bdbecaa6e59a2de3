"""The results of Playwright MCP that follow from the current page: parts of the page, and refusals."""

import re
from dataclasses import replace
from itertools import pairwise

from aw_bridge.plugin import JSON, Known, UnknownError
from aw_bridge_plugins.domains.common.file_tools import ToolError
from aw_bridge_plugins.domains.common.patterns import PatternError, Regex
from aw_bridge_plugins.domains.web import generated_code
from aw_bridge_plugins.domains.web.page import BrowserPage, indent, subtree
from aw_bridge_plugins.domains.web.tools import targets

_FOR_MODALS = ("browser_handle_dialog", "browser_file_upload")
_NEED_NO_PAGE = ("browser_navigate", "browser_tabs", "browser_close")
_CONTEXT = 3


def refusal(tool: str, args: JSON, page: BrowserPage) -> dict[str, str] | None:
    """Return the sections of the error with which the real server would refuse a call, or None."""
    handler = None
    if page.modal:
        is_chooser = "file chooser" in page.modal.lower().partition('"')[0]
        handler = "browser_file_upload" if is_chooser else "browser_handle_dialog"
    if tool == "browser_wait_for" and not any(args.values()):
        error = "Either time, text or textGone must be provided"
    elif tool in _FOR_MODALS and tool != handler:
        error = f'The tool "{tool}" can only be used when there is related modal state present.'
    elif page.modal and tool not in (*_FOR_MODALS, *_NEED_NO_PAGE):
        error = f'Tool "{tool}" does not handle the modal state.'
    elif missing := [ref for ref in targets(args) if re.fullmatch(r"(?:f\d+)?e\d+", ref) and ref not in page.nodes]:
        error = f"Ref {missing[0]} not found in the current page snapshot. Try capturing new snapshot."
    else:
        return None
    return {"Error": f"Error: {error}", "Modal state": page.modal}


def is_whole(args: JSON) -> bool:
    """Whether these arguments of `browser_snapshot` ask for the whole page."""
    return "target" not in args and not args.get("depth")


def snapshot(args: JSON, page: BrowserPage, known: Known) -> dict[str, str]:
    """Return the sections of the result of `browser_snapshot`."""
    lines = page.lines or []
    if args.get("boxes") or ("target" in args and args["target"] not in page.nodes):
        raise UnknownError("the page's layout")
    if "target" in args:
        lines = subtree(lines, page.nodes[args["target"]].line)
    if (depth := args.get("depth", 0)) > 0:
        lines = _to_depth(lines, int(depth))
    sections = replace(page, lines=lines).sections
    if name := args.get("filename"):
        try:
            known.files.write(name, "\n".join(lines))
        except OSError as error:
            raise ToolError(f"Error: {error}") from None
        sections["Snapshot"] = f"- [Snapshot]({_link(name)})"
    return sections


def _link(name: str) -> str:
    return name if "/" in name else f"./{name}"


def _to_depth(lines: list[str], depth: int) -> list[str]:
    """Drop the nodes that are deeper than `depth`. A link keeps its URL at any depth."""
    kept = [line for line in lines if indent(line) <= 2 * (depth + line.lstrip().startswith("- /"))]
    pairs = pairwise([*kept, ""])
    return [line if indent(below) > indent(line) else line.removesuffix(":") for line, below in pairs]


def screenshot(args: JSON) -> dict[str, str]:
    """Return the sections of a screenshot's result. As with `--image-responses omit`, there is no picture."""
    what = "full page" if args.get("fullPage") else args.get("element") or "viewport"
    kind = args.get("type", "png")
    path = _link(args.get("filename") or f".playwright-mcp/page.{kind}")
    options = f"  path: {generated_code.quoted(path)},\n  scale: '{args['scale']}',\n  type: '{kind}'"
    code = f"```js\n// Screenshot {what} and save it as {path}\nawait page.screenshot({{\n{options}\n}});\n```"
    return {"Result": f"- [Screenshot of {what}]({path})", "Ran Playwright code": code}


def find(args: JSON, page: BrowserPage) -> dict[str, str]:
    """Return the sections of the result of `browser_find`."""
    lines, text, pattern = page.lines or [], args.get("text"), args.get("regex")
    if not text and not pattern:
        raise ToolError('Provide either "text" or "regex" to search for.')
    if text and pattern:
        raise ToolError('Provide only one of "text" or "regex", not both.')
    if (limit := args.get("maxResults", len(lines) + 1)) <= 0 or limit % 1:
        raise ToolError('"maxResults" must be a positive integer.')
    if pattern:
        query, found = _matching(pattern, lines)
    else:
        query, found = f'"{text}"', [i for i, line in enumerate(lines) if str(text).lower() in line.lower()]
    if not found:
        return {"Result": f"No matches found for {query}."}
    shown = found[: int(limit)]
    part = f" (showing first {len(shown)})" if len(shown) < len(found) else ""
    heading = f"Found {len(found)} {'match' if len(found) == 1 else 'matches'} for {query}{part}:"
    return {"Result": f"{heading}\n\n" + "\n\n----\n\n".join(_surroundings(lines, shown))}


def _matching(pattern: str, lines: list[str]) -> tuple[str, list[int]]:
    literal = re.fullmatch(r"/(.*)/([a-z]*)", pattern, re.DOTALL)
    source, flags = literal.groups() if literal else (pattern, "")
    try:
        regex = Regex(f"(?i){source}" if "i" in flags else source)
        return f"/{source}/{flags}", [i for i, line in enumerate(lines) if regex.finds(line)]
    except PatternError:
        if re.search(r"\(\?<?[=!]|\\[1-9k]", source):
            raise UnknownError(pattern) from None  # JavaScript has these, and RE2 does not
        raise ToolError(
            'Invalid arguments for tool "browser_find":\n✖ Invalid regular expression\n  → at regex'
        ) from None


def _surroundings(lines: list[str], found: list[int]) -> list[str]:
    """Return a snippet for each group of nearby matches, with its context and its ancestors."""
    windows: list[list[int]] = []
    for i in found:
        start, end = max(i - _CONTEXT, 0), min(i + _CONTEXT + 1, len(lines))
        if windows and start <= windows[-1][1]:
            windows[-1][1] = end
        else:
            windows.append([start, end])
    on_path = {line for i in found for line in (i, *_ancestors(lines, i))}
    snippets = []
    for start, end in windows:
        shown, numbers = [], [*_ancestors(lines, start), *range(start, end)]
        for before, i in pairwise([numbers[0], *numbers]):
            if i > before + 1 and not {i, before} & on_path:
                shown.append(" " * indent(lines[i]) + "...")
            shown.append(lines[i])
        snippets.append("\n".join(shown))
    return snippets


def _ancestors(lines: list[str], index: int) -> list[int]:
    chain = [index]
    for above in range(index - 1, -1, -1):
        if indent(lines[above]) < indent(lines[chain[-1]]):
            chain.append(above)
    return chain[:0:-1]

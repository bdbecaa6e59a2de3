"""Calls of Playwright MCP's tools: answering them from the page, or reading the model's answer."""

import re
from contextlib import suppress
from dataclasses import replace
from urllib.parse import urljoin

from aw_bridge.plugin import JSON, Answer, Call, Known, Needs, UnusableReplyError, error_result, text_result
from aw_bridge_plugins.domains.common import screens
from aw_bridge_plugins.domains.common.file_tools import ToolError
from aw_bridge_plugins.domains.common.replies import closed, json_object, require_in_role, unfenced
from aw_bridge_plugins.domains.common.screens import current_screen, last_screen
from aw_bridge_plugins.domains.common.small_models import row_hints
from aw_bridge_plugins.domains.common.tools import as_code
from aw_bridge_plugins.domains.web import generated_code, looking, prompts
from aw_bridge_plugins.domains.web.page import BLANK, BrowserPage, format_sections, parse, sections_of, subtree
from aw_bridge_plugins.domains.web.tools import targets

_CODE = "Ran Playwright code"
_LINE = {"type": "string", "pattern": "^[^\\n]{1,200}$"}
_NODE = {"type": "string", "pattern": '^ {0,12}- [a-z]{3,16} "[^"\\n]{1,120}" \\[ref=e[0-9]{1,3}\\]$'}
_SCHEMA = closed(url=_LINE, title=_LINE, nodes={"type": "array", "items": _NODE, "minItems": 1})
_QUERIES = ("browser_console_messages", "browser_network_requests", "browser_network_request", "browser_find")
_GIVE_A_RESULT = (*_QUERIES, "browser_evaluate", "browser_run_code_unsafe", "browser_tabs", "browser_take_screenshot")
_SILENT = ("browser_fill_form", "browser_resize", "browser_emulate_media")


def answer(call: Call, known: Known) -> JSON | None:
    """Return the result of a call that follows from the current page, or None if the model has to answer."""
    tool, args = call.tool.name, call.arguments
    if tool == "browser_close":
        screens.set_screen(format_sections(BLANK.sections), known)
        result = "No open tabs. Navigate to a URL to create one."
        return text_result(format_sections({"Result": result, _CODE: generated_code.code_for(tool, args, BLANK) or ""}))
    page = _parse_screen(current_screen(known))
    if refusal := looking.refusal(tool, args, page):
        return error_result(format_sections(refusal))
    try:
        if tool == "browser_snapshot":
            return text_result(format_sections(looking.snapshot(args, page, known)))
        if tool == "browser_find" and "filename" not in args:
            return text_result(format_sections(looking.find(args, page)))
    except ToolError as error:
        return error_result(format_sections({"Error": str(error)}))
    return text_result(format_sections(looking.screenshot(args))) if tool == "browser_take_screenshot" else None


def needs(call: Call, known: Known) -> Needs:
    """Return what the model has to be shown for a call."""
    tool, args, page = call.tool.name, call.arguments, _parse_screen(last_screen(known))
    url = _destination(tool, args, page)
    if tool == "browser_navigate_back" or url == _parse_screen(known.server.screen or "").url:
        return Needs(primer=screens.back_primer("go_home()" if url else "back()"))
    if url:
        return Needs(primer=screens.open_primer(prompts.PLAYWRIGHT_OPENING, url, row_hints.for_values([url], known)))
    if tool in _GIVE_A_RESULT:
        return Needs()
    nodes = [node for ref in targets(args) if (node := page.nodes.get(ref))]
    action = as_code(tool, args) + "".join(f'\n# On: {node.role} "{node.name or node.text}"' for node in nodes)
    line = (page.lines or [])[nodes[0].line] if nodes and tool == "browser_type" else ""
    typed = f"{line.rpartition(']')[0]}]: {' '.join(args.get('text', '').split())}"
    primer = screens.change_primer(prompts.PLAYWRIGHT_CHANGING, action, known, line, typed)
    return Needs(args.get("paths", ()), primer=primer)


def _destination(tool: str, args: JSON, page: BrowserPage) -> str | None:
    """Return the URL that a call leads to, if that is known."""
    if tool == "browser_click" and (node := page.nodes.get(args["target"])):
        link = re.search(r'- /url: "?([^"#\n][^"\n]*)', "\n".join(subtree(page.lines or [], node.line)[:2]))
        with suppress(ValueError):
            return urljoin(page.url, link[1]) if link else None
    return args.get("url")


def schema(call: Call) -> JSON | None:
    """Return the schema for the model's second attempt, or None for a tool that returns a value."""
    return None if call.tool.name in _GIVE_A_RESULT else _SCHEMA


def screen_in(observation: str, known: Known) -> str | None:
    """Return the page in a result as a screen, or None if the result has no snapshot."""
    page = parse(observation)
    if page.lines is None:
        return None
    return format_sections(_with_url(page, _parse_screen(last_screen(known)), None).sections)


def read(call: Call, observation: str, known: Known) -> JSON | Answer:
    """Turn the model's observation into a result in the real server's format, and remember the page."""
    tool, args = call.tool.name, call.arguments
    text = _from_json(observation) or require_in_role(unfenced(observation), call, known)
    sections, before, seen = sections_of(text), _parse_screen(last_screen(known)), parse(text)
    if not sections and re.match(r"\s*\w*Error: ", text):
        return error_result(format_sections({"Error": text.strip()}))
    if not sections and seen.lines is None:
        if tool not in _GIVE_A_RESULT:
            raise UnusableReplyError(
                "it shows no page. Give '### Page' with its URL, and '### Snapshot' with its nodes"
            )
        sections = {"Result": text.strip() or " "}
    failed, page = "Error" in sections, _with_url(seen, before, _destination(tool, args, before))
    if tool == "browser_snapshot" and seen.lines is None and not seen.modal and not failed:
        raise UnusableReplyError("it has no nodes such as '- button \"Save\" [ref=e2]' under '### Snapshot'")
    if not failed or seen.lines is not None or seen.modal:
        _remember_page(tool, args, page, before, known)
    sections.pop("Modal state", None)
    if seen.lines is not None or seen.facts or seen.modal:
        sections |= page.sections
    transcript = format_sections(sections)
    if failed:
        return error_result(transcript)
    if code := generated_code.code_for(tool, args, before):
        sections[_CODE] = code
    return Answer(text_result(format_sections(_visible_sections(tool, args, sections, page, before))), transcript)


def _remember_page(tool: str, args: JSON, page: BrowserPage, before: BrowserPage, known: Known) -> None:
    if "filename" in args and tool != "browser_run_code_unsafe":
        known.files.forget_text(args["filename"])
    is_partial_snapshot = tool == "browser_snapshot" and not looking.is_whole(args)
    if tool in _QUERIES or args.get("action") == "list" or is_partial_snapshot:
        return
    lines = before.lines if page.lines is None or (page.modal and not page.lines) else page.lines
    tabs = page.tabs or ("" if tool == "browser_tabs" or page.url != before.url else before.tabs)
    screens.set_screen(format_sections(replace(page, lines=lines, tabs=tabs).sections), known)
    if page.lines is None and not page.modal:  # behind a dialog, the page is still there
        screens.set_screen(None, known)


def _visible_sections(
    tool: str, args: JSON, sections: dict[str, str], page: BrowserPage, before: BrowserPage
) -> dict[str, str]:
    """Drop the sections that the real server leaves out after some actions.

    The model always shows the page, so that the page stays known.
    """
    is_silent = (
        tool in _SILENT
        or (tool == "browser_type" and not args.get("submit") and not args.get("slowly"))
        or (tool == "browser_press_key" and args["key"] != "Enter")
    )
    left_out = {"Snapshot"} if is_silent or tool in ("browser_handle_dialog", "browser_evaluate") else set()
    if left_out and page.facts == before.facts and tool != "browser_handle_dialog":
        left_out.add("Page")
    shown = {title: body for title, body in sections.items() if title not in left_out}
    return shown if any(shown.values()) else sections


def _parse_screen(screen: str) -> BrowserPage:
    return _with_url(parse(screen), BLANK, None)


def _with_url(page: BrowserPage, before: BrowserPage, url: str | None) -> BrowserPage:
    if page.url:
        return page
    return replace(page, facts="\n".join(filter(None, [f"- Page URL: {url or before.url}", page.facts])))


def _from_json(observation: str) -> str | None:
    fields = json_object(observation)
    if fields.keys() != _SCHEMA["properties"].keys() or not isinstance(fields["nodes"], list):
        return None
    facts = f"- Page URL: {fields['url']}\n- Page Title: {fields['title']}"
    return format_sections(BrowserPage(facts, list(map(str, fields["nodes"]))).sections)

"""A call of one of Playwright MCP's tools: answering it from the page, or reading the model's answer."""

import re
from contextlib import suppress
from dataclasses import replace
from urllib.parse import urljoin

from aw_bridge.plugin import JSON, Answer, Call, Known, Needs, UnusableReplyError, error_result, text_result
from aw_bridge_plugins.domains.common.file_tools import ToolError
from aw_bridge_plugins.domains.common.replies import closed, in_role, json_object, unfenced
from aw_bridge_plugins.domains.common.screens import changing, current_screen, last_screen, leaving, opening, show
from aw_bridge_plugins.domains.common.small_models import row_hints
from aw_bridge_plugins.domains.common.tools import as_code
from aw_bridge_plugins.domains.web import generated_code, looking, prompts
from aw_bridge_plugins.domains.web.page import BLANK, BrowserPage, parse, sections_of, subtree, written
from aw_bridge_plugins.domains.web.tools import targets

_CODE = "Ran Playwright code"
_LINE = {"type": "string", "pattern": "^[^\\n]{1,200}$"}
_NODE = {"type": "string", "pattern": '^ {0,12}- [a-z]{3,16} "[^"\\n]{1,120}" \\[ref=e[0-9]{1,3}\\]$'}
_SCHEMA = closed(url=_LINE, title=_LINE, nodes={"type": "array", "items": _NODE, "minItems": 1})
_ONLY_ASK = ("browser_console_messages", "browser_network_requests", "browser_network_request", "browser_find")
_GIVE_A_RESULT = (*_ONLY_ASK, "browser_evaluate", "browser_run_code_unsafe", "browser_tabs", "browser_take_screenshot")
_SILENT = ("browser_fill_form", "browser_resize", "browser_emulate_media")


def answer(call: Call, known: Known) -> JSON | None:
    tool, given = call.tool.name, call.arguments
    if tool == "browser_close":
        show(written(BLANK.sections), known)
        result = "No open tabs. Navigate to a URL to create one."
        return text_result(written({"Result": result, _CODE: generated_code.ran(tool, given, BLANK) or ""}))
    page = _page(current_screen(known))
    if refusal := looking.refusal(tool, given, page):
        return error_result(written(refusal))
    try:
        if tool == "browser_snapshot":
            return text_result(written(looking.snapshot(given, page, known)))
        if tool == "browser_find" and "filename" not in given:
            return text_result(written(looking.find(given, page)))
    except ToolError as error:
        return error_result(written({"Error": str(error)}))
    return text_result(written(looking.screenshot(given))) if tool == "browser_take_screenshot" else None


def needs(call: Call, known: Known) -> Needs:
    tool, given, page = call.tool.name, call.arguments, _page(last_screen(known))
    url = _destination(tool, given, page)
    if tool == "browser_navigate_back" or url == _page(known.server.screen or "").url:
        return Needs(primer=leaving("go_home()" if url else "back()"))
    if url:
        return Needs(primer=opening(prompts.PLAYWRIGHT_OPENING, url, row_hints.about([url], known)))
    if tool in _GIVE_A_RESULT:
        return Needs()
    nodes = [node for ref in targets(given) if (node := page.nodes.get(ref))]
    action = as_code(tool, given) + "".join(f'\n# On: {node.role} "{node.name or node.text}"' for node in nodes)
    line = (page.lines or [])[nodes[0].line] if nodes and tool == "browser_type" else ""
    typed = f"{line.rpartition(']')[0]}]: {' '.join(given.get('text', '').split())}"
    return Needs(given.get("paths", ()), primer=changing(prompts.PLAYWRIGHT_CHANGING, action, known, line, typed))


def _destination(tool: str, given: JSON, page: BrowserPage) -> str | None:
    if tool == "browser_click" and (node := page.nodes.get(given["target"])):
        link = re.search(r'- /url: "?([^"#\n][^"\n]*)', "\n".join(subtree(page.lines or [], node.line)[:2]))
        with suppress(ValueError):
            return urljoin(page.url, link[1]) if link else None
    return given.get("url")


def schema(call: Call) -> JSON | None:
    return None if call.tool.name in _GIVE_A_RESULT else _SCHEMA


def screen_in(observation: str, known: Known) -> str | None:
    page = parse(observation)
    return None if page.lines is None else written(_completed(page, _page(last_screen(known)), None).sections)


def read(call: Call, observation: str, known: Known) -> JSON | Answer:
    tool, given = call.tool.name, call.arguments
    text = _from_json(observation) or in_role(unfenced(observation), call, known)
    sections, before, seen = sections_of(text), _page(last_screen(known)), parse(text)
    if not sections and re.match(r"\s*\w*Error: ", text):
        return error_result(written({"Error": text.strip()}))
    if not sections and seen.lines is None:
        if tool not in _GIVE_A_RESULT:
            raise UnusableReplyError(
                "it shows no page. Give '### Page' with its URL, and '### Snapshot' with its nodes"
            )
        sections = {"Result": text.strip() or " "}
    failed, page = "Error" in sections, _completed(seen, before, _destination(tool, given, before))
    if tool == "browser_snapshot" and seen.lines is None and not seen.modal and not failed:
        raise UnusableReplyError("it has no nodes such as '- button \"Save\" [ref=e2]' under '### Snapshot'")
    if not failed or seen.lines is not None or seen.modal:
        _keep(tool, given, page, before, known)
    sections.pop("Modal state", None)
    if seen.lines is not None or seen.facts or seen.modal:
        sections |= page.sections
    kept = written(sections)
    if failed:
        return error_result(kept)
    if code := generated_code.ran(tool, given, before):
        sections[_CODE] = code
    return Answer(text_result(written(_as_the_server_tells(tool, given, sections, page, before))), kept)


def _keep(tool: str, given: JSON, page: BrowserPage, before: BrowserPage, known: Known) -> None:
    if "filename" in given and tool != "browser_run_code_unsafe":
        known.files.forget_text(given["filename"])
    if (
        tool in _ONLY_ASK
        or given.get("action") == "list"
        or (tool == "browser_snapshot" and not looking.is_whole(given))
    ):
        return
    lines = before.lines if page.lines is None or (page.modal and not page.lines) else page.lines
    tabs = page.tabs or ("" if tool == "browser_tabs" or page.url != before.url else before.tabs)
    show(written(replace(page, lines=lines, tabs=tabs).sections), known)
    if page.lines is None and not page.modal:  # behind a dialog, the page is still there
        show(None, known)


def _as_the_server_tells(
    tool: str, given: JSON, sections: dict[str, str], page: BrowserPage, before: BrowserPage
) -> dict[str, str]:
    """The model always shows the page, so that it stays known. The real server leaves it out after some actions."""
    is_silent = (
        tool in _SILENT
        or (tool == "browser_type" and not given.get("submit") and not given.get("slowly"))
        or (tool == "browser_press_key" and given["key"] != "Enter")
    )
    left_out = {"Snapshot"} if is_silent or tool in ("browser_handle_dialog", "browser_evaluate") else set()
    if left_out and page.facts == before.facts and tool != "browser_handle_dialog":
        left_out.add("Page")
    shown = {title: body for title, body in sections.items() if title not in left_out}
    return shown if any(shown.values()) else sections


def _page(screen: str) -> BrowserPage:
    return _completed(parse(screen), BLANK, None)


def _completed(page: BrowserPage, before: BrowserPage, url: str | None) -> BrowserPage:
    if page.url:
        return page
    return replace(page, facts="\n".join(filter(None, [f"- Page URL: {url or before.url}", page.facts])))


def _from_json(observation: str) -> str | None:
    fields = json_object(observation)
    if fields.keys() != _SCHEMA["properties"].keys() or not isinstance(fields["nodes"], list):
        return None
    facts = f"- Page URL: {fields['url']}\n- Page Title: {fields['title']}"
    return written(BrowserPage(facts, list(map(str, fields["nodes"]))).sections)

"""How faults change a browser's two formats of screen."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from aw_bridge.plugin import JSON, Call, Layout, error_result, text_result
from aw_bridge_plugins.domains.common.display import COOKIE_WALL, Dialog, Display, line_layout
from aw_bridge_plugins.domains.web import browsergym, page
from aw_bridge_plugins.domains.web.tools import targets, with_new_names

_DIALOG, _BUTTON = 9001, 9003
_INTERCEPTED = 'Timeout 5000ms exceeded.\nCall log:\n  - <div role="dialog"></div> intercepts pointer events'


class Playwright(Display):
    """A page as Playwright MCP shows it."""

    dialog = COOKIE_WALL
    refuses_old_ids = True

    def layout(self, text: str) -> Layout | None:
        if not (shown := page.parse(text)).lines:
            return None
        return Layout(
            shown.lines,
            lambda lines: _with_snapshot(text, lines),
            lambda words: f"- text: {' '.join(words.split())}",
        )

    def covered(self, screen: str, dialog: Dialog) -> str:
        lines = [
            f"- dialog [ref=e{_DIALOG}]:",
            f"  - paragraph [ref=e{_DIALOG + 1}]: {dialog.text}",
            f"  - button {json.dumps(dialog.button, ensure_ascii=False)} [ref=e{_BUTTON}] [cursor=pointer]",
        ]
        return page.format_sections(replace(page.parse(screen), lines=lines).sections)

    def with_screen(self, text: str, screen: str) -> str | None:
        return page.format_sections(page.sections_of(text) | page.parse(screen).sections) if self.layout(text) else None

    def dismisses(self, call: Call) -> bool:
        args = with_new_names(call.arguments)
        is_click = call.tool.name == "browser_click" and targets(args) == [f"e{_BUTTON}"]
        return is_click or (call.tool.name == "browser_press_key" and args.get("key") in ("Enter", "Escape"))

    def blocked(self, call: Call, covered: str) -> JSON | None:
        if call.tool.name in ("browser_snapshot", "browser_find", "browser_press_key"):
            return text_result(covered)
        if targets(with_new_names(call.arguments)):
            return error_result(page.format_sections({"Error": f"TimeoutError: {_INTERCEPTED}"}))
        return None

    def shifted(self, screen: str) -> str:
        return _renumbered(screen, r"(?<=\[ref=e)\d{1,9}(?=\])")


class BrowserGym(Display):
    """A page as BrowserGym shows it."""

    dialog = COOKIE_WALL
    refuses_old_ids = True

    def layout(self, text: str) -> Layout | None:
        if not browsergym.SCREEN.fits(text):
            return None
        return line_layout(text, text.startswith("RootWebArea"), "\tStaticText '{}'")

    def covered(self, screen: str, dialog: Dialog) -> str:
        root = re.findall(r"\ARootWebArea.*", screen)
        lines = [f"\t[{_DIALOG}] dialog '', modal=True", f"\t\tStaticText {dialog.text!r}"]
        return "\n".join([*root, *lines, f"\t\t[{_BUTTON}] button {dialog.button!r}"])

    def dismisses(self, call: Call) -> bool:
        is_click = call.tool.name == "click" and call.arguments["bid"] == str(_BUTTON)
        return is_click or (call.tool.name == "keyboard_press" and call.arguments["key"] in ("Enter", "Escape"))

    def blocked(self, call: Call, covered: str) -> JSON | None:
        if call.arguments.keys() & {"bid", "from_bid"}:
            return error_result(f"TimeoutError: {_INTERCEPTED}")
        return text_result(covered) if call.tool.name.startswith(("keyboard_", "scroll")) else None

    def shifted(self, screen: str) -> str:
        return _renumbered(screen, r"(?m)(?:(?<=^\[)|(?<=[\t ]\[))\d{1,9}(?=\] \w)")


def _with_snapshot(text: str, lines: Sequence[str]) -> str:
    return page.format_sections(page.sections_of(text) | replace(page.parse(text), lines=list(lines)).sections)


def _renumbered(screen: str, id_pattern: str) -> str:
    """Give every element an id that was not in use, so that an id which the agent kept is refused."""
    offset = 1 + max(map(int, re.findall(id_pattern, screen)), default=0)
    return re.sub(id_pattern, lambda match: str(int(match[0]) + offset), screen)

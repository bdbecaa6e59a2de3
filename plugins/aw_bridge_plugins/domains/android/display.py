"""How faults change a phone's screen that is in the format of the starter world."""

import json
import re

from aw_bridge.plugin import JSON, Call, Layout, text_result
from aw_bridge_plugins.domains.common.display import Dialog, Display, line_layout

_INDEX = re.compile(r"(?m)(?<=^\[)\d{1,4}(?=\] \| android\.)")


def _element(index: int, widget: str, text: str, bounds: str) -> str:
    return f"[{index}] | android.widget.{widget} | text={json.dumps(text, ensure_ascii=False)} | bounds={bounds}"


class Phone(Display):
    """A phone's screen, with a numbered line for each element."""

    def layout(self, text: str) -> Layout | None:
        if not (indexes := list(map(int, _INDEX.findall(text)))):
            return None
        return line_layout(text, False, _element(max(indexes) + 1, "TextView", "{}", "[40,2200][1040,2340]"))

    def covered(self, screen: str, dialog: Dialog) -> str:
        button = _element(1, "Button", dialog.button, "[600,1300][960,1420]")
        return f"{_element(0, 'TextView', dialog.text, '[120,1000][960,1260]')}\n{button} | clickable"

    def dismisses(self, call: Call) -> bool:
        args = call.arguments
        is_on_it = args.get("index") == 1 or (600 <= args.get("x", 0) < 960 and 1300 <= args.get("y", 0) < 1420)
        return args.get("action_type") == "navigate_back" or (args.get("action_type") == "click" and is_on_it)

    def blocked(self, call: Call, covered: str) -> JSON | None:
        return None if call.arguments.get("action_type") in ("status", "answer") else text_result(covered)

    def shifted(self, screen: str) -> str:
        if not (first := _INDEX.search(screen)):
            return screen
        banner = _element(int(first[0]), "TextView", "Back online", "[0,80][1080,160]")
        return f"{banner}\n{_INDEX.sub(lambda index: str(int(index[0]) + 1), screen)}"

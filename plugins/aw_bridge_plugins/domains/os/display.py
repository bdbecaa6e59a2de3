"""How faults change a desktop's accessibility tree that is in the format of the starter world."""

import re

from aw_bridge.plugin import JSON, Call, Layout, text_result
from aw_bridge_plugins.domains.common.display import Dialog, Display, line_layout
from aw_bridge_plugins.domains.os import code
from aw_bridge_plugins.domains.os.prompts import HEAD, row

_LEFT, _TOP, _WIDTH, _HEIGHT = 620, 420, 160, 40
_SHIFT = 80
_Y = re.compile(r"(?m)(?<=, )-?\d{1,6}(?=\)\t\(\d+, ?\d+\)$)")


class Desktop(Display):
    """A desktop's accessibility tree, with a tab-separated line for each element."""

    def layout(self, text: str) -> Layout | None:
        if not _Y.search(text):
            return None
        return line_layout(text, text.startswith("tag\t"), row("label", "{}", "", "200, 680", "600, 24"))

    def covered(self, screen: str, dialog: Dialog) -> str:
        button = row("push-button", dialog.button, "", f"{_LEFT}, {_TOP}", f"{_WIDTH}, {_HEIGHT}")
        return f"{HEAD}{row('alert', dialog.text, '', '300, 280', '500, 200')}\n{button}"

    def dismisses(self, call: Call) -> bool:
        typed = str(call.arguments.get("code", ""))
        if point := code.first_click(typed):
            return _LEFT <= point[0] < _LEFT + _WIDTH and _TOP <= point[1] < _TOP + _HEIGHT
        return re.search(r"""press\(\s*['"](?:esc|escape|enter|return)['"]""", typed) is not None

    def blocked(self, call: Call, covered: str) -> JSON | None:
        return None if str(call.arguments.get("code")).strip() in ("DONE", "FAIL") else text_result(covered)

    def shifted(self, screen: str) -> str:
        if not _Y.search(screen):
            return screen
        banner = row("notification", "Connected to the network", "", "0, 0", f"800, {_SHIFT}")
        return f"{_Y.sub(lambda y: str(int(y[0]) + _SHIFT), screen)}\n{banner}"

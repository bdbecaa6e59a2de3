"""BrowserGym's actions, each as a tool."""

import re

from aw_bridge.plugin import JSON, Call, Known, Needs, error_result, text_result
from aw_bridge_plugins.domains.common import screens
from aw_bridge_plugins.domains.common.screens import GET_SCREEN, Listing, current_screen, last_screen
from aw_bridge_plugins.domains.common.small_models import row_hints
from aw_bridge_plugins.domains.common.tools import array, by_name, integer, number, string, tool
from aw_bridge_plugins.domains.web import prompts

_BID = {"bid": string("The element's id, which stands in brackets on the screen.")}
_CLICK = {"button": string(enum=["left", "middle", "right"]), "modifiers": array(string())}
_ONE_OR_MORE = {"anyOf": [string(), array(string())]}
TOOLS = by_name(
    tool("goto", "Go to a URL.", {"url": string()}),
    tool("go_back", "Go back one page.", {}),
    tool("go_forward", "Go forward one page.", {}),
    tool("click", "Click an element.", _BID, _CLICK),
    tool("dblclick", "Double-click an element.", _BID, _CLICK),
    tool("hover", "Move the pointer over an element.", _BID),
    tool("focus", "Focus an element.", _BID),
    tool("fill", "Replace a field's text.", _BID | {"value": string()}),
    tool("clear", "Empty a field.", _BID),
    tool("check", "Tick a box.", _BID),
    tool("uncheck", "Untick a box.", _BID),
    tool("select_option", "Choose from a list.", _BID | {"options": _ONE_OR_MORE}),
    tool("press", "Focus an element, and press keys.", _BID | {"key_comb": string("Such as Enter or Control+a.")}),
    tool("drag_and_drop", "Drag one element to another.", {"from_bid": string(), "to_bid": string()}),
    tool("upload_file", "Give files to an element that asks for some.", _BID | {"file": _ONE_OR_MORE}),
    tool("scroll", "Scroll by some pixels.", {"delta_x": number(), "delta_y": number()}),
    tool("keyboard_press", "Press keys.", {"key": string()}),
    tool("keyboard_type", "Type into the focused element.", {"text": string()}),
    tool("new_tab", "Open a tab.", {}),
    tool("tab_focus", "Switch to a tab.", {"index": integer()}),
    tool("tab_close", "Close the current tab.", {}),
    tool("noop", "Wait.", {}, {"wait_ms": number()}),
    tool("send_msg_to_user", "Tell the user something, such as the answer.", {"text": string()}),
    tool("report_infeasible", "Tell the user that the task can't be done.", {"reason": string()}),
    GET_SCREEN,
)
SCREEN = Listing(
    re.compile(r"^[ \t]*(?:\[(?P<id>\w{1,12})\] \w|RootWebArea )", re.MULTILINE),
    r"^(RootWebArea|\t{1,6}\[[0-9]{1,4}\] [A-Za-z]{3,16}) '[^'\n]{0,160}'$",
)
_KEEP_THE_PAGE = (GET_SCREEN.name, "send_msg_to_user", "report_infeasible")


def as_python(call: Call) -> str:
    """Write a call as BrowserGym's Python action."""
    if call.tool.name == GET_SCREEN.name:
        return "noop()"
    schema = TOOLS[call.tool.name].input_schema
    required = schema.get("required", [])
    optional = call.arguments.keys() - required
    named = (f"{key}={call.arguments[key]!r}" for key in schema["properties"] if key in optional)
    return f"{call.tool.name}({', '.join([*(repr(call.arguments[key]) for key in required), *named])})"


def answer(call: Call, known: Known) -> JSON | None:
    """Return the result of a call that changes nothing or names a missing element. Any other call gives None."""
    if call.tool.name in _KEEP_THE_PAGE:
        return text_result(current_screen(known))
    for bid in _bids(call):
        if SCREEN.missing(bid, known):
            return error_result(f'ValueError: Could not find element with bid "{bid}"')
    return None


def needs(call: Call, known: Known) -> Needs:
    """Return what the model has to be shown for a call."""
    elements = SCREEN.elements(last_screen(known))
    lines = [elements[bid] for bid in _bids(call) if bid in elements]
    link = re.search(r"\] link '([^']*)'", "".join(lines)) if call.tool.name == "click" else None
    if call.tool.name == "go_back" or (link and link[1] == "Home"):
        return Needs(primer=screens.back_primer("go_home()" if link else "back()"))
    if place := call.arguments.get("url") or (link and link[1]):
        hints = row_hints.for_values([place], known)
        return Needs(primer=screens.open_primer(prompts.BROWSERGYM_OPENING, place, hints))
    action = as_python(call) + "".join(f"\n# On: {line}" for line in lines)
    field = lines[0] if lines and call.tool.name == "fill" else ""
    typed = f"{field.partition(' value=')[0]} value={call.arguments.get('value')!r}"
    return Needs(primer=screens.change_primer(prompts.BROWSERGYM_CHANGING, action, known, field, typed))


def _bids(call: Call) -> list[str]:
    return [str(value) for key, value in call.arguments.items() if key in ("bid", "from_bid", "to_bid")]

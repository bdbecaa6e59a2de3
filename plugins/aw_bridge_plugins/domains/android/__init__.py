"""The `android` domain: a phone, with AndroidWorld's actions."""

import json
import re
from collections.abc import Callable
from pathlib import Path

from aw_bridge.plugin import (
    JSON,
    Answer,
    Call,
    Domain,
    Known,
    Needs,
    Server,
    Tool,
    error_result,
    hookimpl,
    json_action,
    text_result,
)
from aw_bridge_plugins.domains.android import prompts
from aw_bridge_plugins.domains.android.display import Phone
from aw_bridge_plugins.domains.common import screens
from aw_bridge_plugins.domains.common.screens import GET_SCREEN, Listing, ScreenDomain, current_screen, last_screen
from aw_bridge_plugins.domains.common.small_models import row_hints
from aw_bridge_plugins.domains.common.tools import as_code, boolean, by_name, integer, string, tool

_TAPS = ("click", "double_tap", "long_press")
_REPORTS = ("status", "answer")
_OTHERS = ("input_text", "scroll", "swipe", "open_app", "navigate_back", "navigate_home", "keyboard_enter", "wait")
_REQUIRED = {"input_text": "text", "scroll": "direction", "swipe": "direction", "open_app": "app_name"}
_ACT = tool(
    "execute_action",
    "Act on the phone, and return the next screen.",
    {"action_type": string(enum=[*_TAPS, *_OTHERS, *_REPORTS])},
    {
        "index": integer("The number of an element on the screen."),
        "x": integer("With y, a point in place of an index."),
        "y": integer(),
        "text": string("For input_text and answer."),
        "clear_text": boolean("For input_text: empty the field first."),
        "direction": string("For scroll and swipe.", enum=["up", "down", "left", "right"]),
        "app_name": string("For open_app."),
        "goal_status": string("For status: complete or infeasible."),
    },
)
_LINE = r"^\[[0-9]{1,3}\] \| android\.[A-Za-z.]{1,40} \| [^\n]{1,200}$"
_NUMBERINGS = [
    Listing(re.compile(rf"^[ \t]*{start}(?P<id>\d{{1,4}}){end}", re.MULTILINE), _LINE)
    for start, end in ((r"\[ *", r" *\]"), ("UI element +", ":"), ("", r" *\|"), ("", r"[.:)] "))
]


class AndroidDomain(ScreenDomain):
    """Simulates a phone whose screen is a numbered list of elements."""

    name = "android"
    role = prompts.ROLE
    actions = prompts.ACTIONS
    starter = Path(__file__).with_name("starter.yaml")
    native = by_name(_ACT, GET_SCREEN)
    troubles = {
        "error": "AdbControllerError: error: device still connecting. The action was not performed.",
        "rate_limit": "AdbControllerError: too many commands. Retry after {retry_after:g} seconds.",
        "timeout": "AdbControllerError: the command timed out after 30 seconds.",
        "auth_expired": "AdbControllerError: error: device unauthorized.",
        "disconnect": "AdbControllerError: error: device offline",
        "forbidden": "java.lang.SecurityException: Permission Denial",
    }

    def display(self, server: Server) -> Phone | None:
        return Phone() if Phone().layout(server.screen or "") else None

    def example(self, server: Server) -> str:
        return prompts.EXAMPLE

    def screen_in(self, observation: str, known: Known) -> str | None:
        return observation if _listing(known).fits(observation) else None

    def accept(self, tool: Tool, arguments: JSON) -> JSON:
        """Drop null fields and convert an index that is given as text, since AndroidWorld accepts both."""
        if tool != _ACT:
            return arguments
        args = {key: value for key, value in arguments.items() if value is not None}
        is_text = isinstance(index := args.get("index"), str) and re.fullmatch(r"[0-9]{1,9}", index)
        return args | {"index": int(args["index"])} if is_text else args

    def action_native(self, call: Call) -> str:
        return json_action(_action(call))

    def compact_native(self, call: Call) -> str:
        args = dict(_action(call))
        return as_code(args.pop("action_type"), args)

    def answer_native(self, call: Call, known: Known) -> JSON | None:
        args = _action(call)
        kind = args["action_type"]
        if call.tool.name == GET_SCREEN.name or kind in _REPORTS:
            return text_result(current_screen(known))
        if "index" in args and ("x" in args or "y" in args):
            return error_result("Either an index or a <x, y> should be provided.")
        if kind in _TAPS and "index" not in args and not ("x" in args and "y" in args):
            return error_result(f"Invalid {kind} action: it needs an index, or x and y.")
        if kind in _REQUIRED and _REQUIRED[kind] not in args:
            return error_result(f"Invalid {kind} action: it needs {_REQUIRED[kind]}.")
        if "index" in args and _listing(known).missing(str(index := int(args["index"])), known):
            numbers = sorted(map(int, _listing(known).elements(current_screen(known)))) or [0]
            has_gaps = numbers[-1] - numbers[0] >= len(numbers)
            choices = f"one of {numbers}" if has_gaps else f"between {numbers[0]} and {numbers[-1]}"
            return error_result(f"Invalid element index: {index}, must be {choices}.")
        return None

    def needs_native(self, call: Call, known: Known) -> Needs:
        args = _action(call)
        line = _listing(known).elements(last_screen(known)).get(str(args.get("index")), "")
        label = args.get("app_name") or next(iter(re.findall(r'"([^"]+)"', line)), "")
        if args["action_type"] in ("navigate_home", "navigate_back"):
            action = "go_home()" if args["action_type"] == "navigate_home" else "back()"
            return Needs(primer=screens.back_primer(action))
        stays = re.search("check|edit|switch", line, re.IGNORECASE) or args["action_type"] not in ("open_app", *_TAPS)
        if stays or not label or not _has_example_format(known):
            text = json.dumps(args.get("text", ""), ensure_ascii=False)
            typed = re.sub(r'text="[^"]*"', lambda _: f"text={text}", line, count=1) if "text" in args else line
            return Needs(primer=screens.change_primer(prompts.CHANGING, self.compact_native(call), known, line, typed))
        return Needs(primer=screens.open_primer(prompts.OPENING, f'"{label}"', row_hints.for_name(label, known)))

    def read_native(self, call: Call, observation: str, known: Known) -> JSON | Answer:
        return _listing(known).read(call, observation, known)

    def schema_native(self, call: Call, known: Known) -> JSON | None:
        return _listing(known).schema(known) if _has_example_format(known) else None


def _listing(known: Known) -> Listing:
    """Return the numbering style of the first screen.

    A style counts only if it fits most lines. A number that starts just a few lines is part of some text.
    """
    screen = (known.server.screen or "").strip()
    fitting = (each for each in _NUMBERINGS[1:] if len(each.elements(screen)) * 2 > screen.count("\n") + 1)
    return next(fitting, _NUMBERINGS[0])


def _has_example_format(known: Known) -> bool:
    return "] | android." in last_screen(known)


def _action(call: Call) -> JSON:
    """Return the call as an action. `get_screen` becomes `wait`, the nearest action that the model was trained on."""
    return {"action_type": "wait"} if call.tool.name == GET_SCREEN.name else call.arguments


@hookimpl
def register_domains(register: Callable[[Domain], None]) -> None:
    register(AndroidDomain())

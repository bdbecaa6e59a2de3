"""The `os` domain: a desktop that an agent drives with pyautogui code, which is never run."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from pydantic import PositiveInt

from aw_bridge.plugin import (
    JSON,
    Answer,
    Call,
    Domain,
    Known,
    Needs,
    Server,
    error_result,
    fence,
    hookimpl,
    text_result,
)
from aw_bridge_plugins.domains.common import screens
from aw_bridge_plugins.domains.common.domain import FileOptions
from aw_bridge_plugins.domains.common.screens import GET_SCREEN, Listing, ScreenDomain, current_screen, last_screen
from aw_bridge_plugins.domains.common.small_models import row_hints
from aw_bridge_plugins.domains.common.tools import by_name, string, tool
from aw_bridge_plugins.domains.os import code, prompts
from aw_bridge_plugins.domains.os.display import Desktop

_RUN = tool(
    "run_pyautogui",
    "Drive the desktop with Python, and return its accessibility tree afterwards. pyautogui and time are imported.",
    {"code": string("Such as pyautogui.click(640, 360). WAIT, DONE and FAIL mean what they do in OSWorld.")},
)
_PAIR = r"\((-?\d{1,6}), ?(-?\d{1,6})\)"
_TREE = Listing(
    re.compile(
        rf'^(?:tag\s+name\s|([\w-]{{1,40}}+)[\t ](?>([^\n]*?)(?:\t|  |"|$))[^\n]*?{_PAIR}\s+{_PAIR})', re.MULTILINE
    ),
    r"^[a-z-]{1,20}\t[^\t\n]{0,80}\t[^\t\n]{0,200}\t\t\t\([0-9]{1,4}, [0-9]{1,4}\)\t\([0-9]{1,4}, [0-9]{1,4}\)$",
)


class DesktopOptions(FileOptions):
    """The options of a server in the `os` domain."""

    size: tuple[PositiveInt, PositiveInt] = (1920, 1080)
    """The screen's width and height, in pixels."""


class OsDomain(ScreenDomain):
    """Simulates a desktop whose screen is an accessibility tree."""

    name = "os"
    role = prompts.ROLE
    actions = prompts.ACTIONS
    has_task = True
    starter = Path(__file__).with_name("starter.yaml")
    options = DesktopOptions
    native = by_name(_RUN, GET_SCREEN)
    troubles = {
        "error": "HTTPError: 503 Server Error: Service Unavailable. The code was not run.",
        "rate_limit": "HTTPError: 429 Client Error: Too Many Requests. Retry after {retry_after:g} seconds.",
        "timeout": "ReadTimeout: the desktop did not answer. Read timed out. (read timeout=90)",
        "auth_expired": "Xlib.error.DisplayConnectionError: Authorization required",
        "disconnect": "ConnectionError: [Errno 111] Connection refused",
    }

    def display(self, server: Server) -> Desktop | None:
        return Desktop() if Desktop().layout(server.screen or "") else None

    def example(self, server: Server) -> str:
        return prompts.EXAMPLE

    def screen_in(self, observation: str, known: Known) -> str | None:
        return observation if _TREE.fits(observation) else None

    def action_native(self, call: Call) -> str:
        return fence(_code(call), "python")

    def compact_native(self, call: Call) -> str:
        return _code(call)

    def answer_native(self, call: Call, known: Known) -> JSON | None:
        if call.tool.name == GET_SCREEN.name or _code(call) in ("DONE", "FAIL"):
            return text_result(current_screen(known))
        try:
            point = code.first_point(code.parse(_code(call)))
        except SyntaxError as error:
            return error_result(f"{type(error).__name__}: {error}")
        width, height = DesktopOptions.model_validate(known.server.options).size
        if point and not (0 <= point[0] < width and 0 <= point[1] < height) and not any(_elements_at(point, known)):
            return error_result(f"ValueError: the point {point} is outside the screen, which is {width}x{height}")
        return None

    def needs_native(self, call: Call, known: Known) -> Needs:
        seen = f"{_code(call)}\n{last_screen(known)}"
        files = [file.path for file in known.files.last_known_below("/") if not file.is_folder and file.name in seen]
        name = _clicked_name(call, known)
        if name in ("Close", "Quit") or re.search(r"alt\W+f4|ctrl\W+[qw]\b", _code(call), re.IGNORECASE):
            return Needs(files, primer=screens.back_primer("close_window()"))
        if not name:
            return Needs(files, primer=screens.change_primer(prompts.CHANGING, _code(call), known))
        texts = [file.text or "" for path in files if (file := known.files.last_known(path)) and file.name == name]
        data = [f"Data: {line[:200]}" for text in texts for line in text.splitlines()[:8] if line]
        hints = data or row_hints.for_name(name, known)
        return Needs(files, primer=screens.open_primer(prompts.OPENING, f'"{name}"', hints))

    def forget_native(self, call: Call, known: Known) -> None:
        """Forget all files, since any click or key may save one."""
        if call.tool.name == _RUN.name and known.server.options.get("writes_files") is not False:
            known.files.forget()

    def read_native(self, call: Call, observation: str, known: Known) -> JSON | Answer:
        answer = _TREE.read(call, observation, known)
        if isinstance(answer, dict) and answer["isError"] and not code.is_one_step(_code(call)):
            screens.set_screen(None, known)  # the statements before the failure did run
        return answer

    def schema_native(self, call: Call, known: Known) -> JSON | None:
        return _TREE.schema(known)


def _code(call: Call) -> str:
    text = str(call.arguments.get("code", "WAIT")).strip("\r\n").rstrip()
    return "time.sleep(1)" if text == "WAIT" else text


def _clicked_name(call: Call, known: Known) -> str:
    """Return the name of the button or the icon that the code starts by clicking, or ""."""
    if (point := code.first_click(_code(call))) is None:
        return ""
    _, tag, name = min(_elements_at(point, known), default=(0, "", ""))
    return name if tag in ("push-button", "icon", "menu", "menu-item", "link") else ""


def _elements_at(point: tuple[float, float], known: Known) -> Iterator[tuple[int, str, str]]:
    """Yield the area, the tag and the name of each element under a point."""
    for match in (match for match in _TREE.element.finditer(last_screen(known)) if match[1]):
        left, top, width, height = map(int, match.groups()[2:])
        if left <= point[0] < left + width and top <= point[1] < top + height:
            yield width * height, match[1], match[2]


@hookimpl
def register_domains(register: Callable[[Domain], None]) -> None:
    register(OsDomain())

"""The `terminal` domain: a shell, and the programs that run in it."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from aw_bridge.plugin import (
    Answer,
    Call,
    Demonstration,
    Domain,
    Known,
    Layout,
    Needs,
    Scope,
    Server,
    UnusableReplyError,
    hookimpl,
    json_action,
    text_result,
)
from aw_bridge_plugins.domains.common.domain import BuiltIn
from aw_bridge_plugins.domains.common.replies import is_quoted, require_in_role, unfenced
from aw_bridge_plugins.domains.common.shell.session import Shell
from aw_bridge_plugins.domains.terminal import prompts, screen
from aw_bridge_plugins.domains.terminal.tools import TOOLS

_COMMAND_SECONDS = 60.0
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f]|![!$\w-]")  # Tab completes, and ! repeats history
_ACTION = re.compile(r'\s*\[?\s*\{\s*"keystrokes"\s*:')


class TerminalDomain(BuiltIn):
    """Simulates a terminal in which bash is running."""

    name = "terminal"
    role = prompts.ROLE
    actions = prompts.ACTIONS
    has_screen = True
    starter = Path(__file__).with_name("starter.yaml")
    native = TOOLS
    troubles = {
        "error": "bash: fork: retry: Resource temporarily unavailable",
        "rate_limit": "Too many commands in a short time. Retry after {retry_after:g} seconds.",
        "timeout": "Command timed out after 60 seconds.",
        "auth_expired": "root@sandbox: Permission denied (publickey). The session's certificate has expired.",
        "disconnect": "ssh: connect to host sandbox port 22: Connection refused",
    }

    def layout_native(self, call: Call, text: str, server: Server) -> Layout:
        lines = text.split("\n") if text else []
        prompt = [lines.pop()] if lines and screen.final_prompt(text.rpartition("\n")[2]) else []
        return Layout(lines, lambda items: "\n".join([*items, *prompt]))

    def demonstration(self, scope: Scope) -> Demonstration:
        return prompts.DEMONSTRATION

    def action_native(self, call: Call) -> str:
        seconds = _COMMAND_SECONDS if call.tool.name == "bash" else call.arguments.get("duration", 1.0)
        return json_action([{"keystrokes": _keystrokes(call), "duration": seconds}])

    def compact_native(self, call: Call) -> str:
        if call.tool.name == "bash":
            return "$ " + _keystrokes(call).removesuffix("\n").replace("\n", "\n> ")
        return f"type {json.dumps(_keystrokes(call), ensure_ascii=False)}"

    def needs_native(self, call: Call, known: Known) -> Needs:
        first_screen = known.server.screen or f"root@sandbox:{known.files.cwd}#"
        needs = Shell(known).needs(_keystrokes(call) if "\n" in _keystrokes(call) else "")
        needs = replace(needs, screen="" if known.recall("started") else first_screen.rstrip())
        if call.tool.name != "bash" or known.recall("busy"):
            keys = f"Last line: {known.recall('busy', '$')}\ntype {json.dumps(_keystrokes(call), ensure_ascii=False)}"
            return replace(needs, primer=replace(prompts.KEYS, question=keys))
        return replace(needs, hints=[f"In: {Shell(known).folders[0]}"] if "pwd" in _keystrokes(call).lower() else [])

    def forget_native(self, call: Call, known: Known) -> None:
        typed, shell = _keystrokes(call), Shell(known)
        is_command = call.tool.name == "bash" or (typed.endswith("\n") and not _CONTROL.search(typed))
        if known.recall("busy") or not (is_command or typed in ("", "C-c")):
            shell.lose_track()
        else:
            shell.forget(typed if is_command else "")

    def read_native(self, call: Call, observation: str, known: Known) -> Answer:
        shown = _screen_text(call, observation, known)
        prompt = screen.final_prompt(shown)
        is_over = prompt is not None
        if call.tool.name == "bash":
            shown, has_echo = screen.output_of(_keystrokes(call), shown)
            is_over |= not has_echo and not known.recall("busy")
        if prompt and prompt["folder"]:
            Shell(known).confirm_folder(prompt["folder"])
        known.remember("started", True)
        # While a program has the terminal, "busy" is the screen's last line.
        if shown or call.tool.name == "bash" or (_keystrokes(call) and not _keystrokes(call).endswith("\n")):
            known.remember("busy", None if is_over else shown.rstrip().rpartition("\n")[2][-200:] or " ")
        return Answer(text_result(shown), observation)


def _keystrokes(call: Call) -> str:
    if call.tool.name == "bash":
        return str(call.arguments["command"]).rstrip("\n") + "\n"
    return str(call.arguments["keystrokes"])


def _screen_text(call: Call, observation: str, known: Known) -> str:
    shown = unfenced(observation)
    if _ACTION.match(shown) and not is_quoted("keystrokes", call, known):
        raise UnusableReplyError("it is an action. Give what the terminal shows")
    return "" if shown.strip() == "(no output)" else require_in_role(shown, call, known)


@hookimpl
def register_domains(register: Callable[[Domain], None]) -> None:
    register(TerminalDomain())

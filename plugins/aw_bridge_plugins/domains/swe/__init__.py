"""The `swe` domain: a coding agent's shell and file tools."""

from collections.abc import Callable
from pathlib import Path

from aw_bridge.plugin import JSON, Answer, Call, Domain, Known, Layout, Needs, Server, hookimpl, text_result
from aw_bridge_plugins.domains.common.domain import BuiltIn
from aw_bridge_plugins.domains.common.replies import require_in_role
from aw_bridge_plugins.domains.common.shell import reading
from aw_bridge_plugins.domains.common.shell.session import Shell
from aw_bridge_plugins.domains.common.small_models import file_primers
from aw_bridge_plugins.domains.common.tools import as_code
from aw_bridge_plugins.domains.swe import file_calls, layouts, prompts, shell
from aw_bridge_plugins.domains.swe.tools import EDITOR, SHELL, TOOLS


class SweDomain(BuiltIn):
    """Simulates the tools of Qwen Code and the editor of OpenHands. Code answers for the files that are known."""

    name = "swe"
    role = prompts.ROLE
    starter = Path(__file__).with_name("starter.yaml")
    native = TOOLS
    troubles = {
        "error": "Error: EAGAIN: resource temporarily unavailable. Please try again.",
        "timeout": "Error: ETIMEDOUT: the operation timed out.",
        "disconnect": "Error: connect ECONNREFUSED: the sandbox can't be reached.",
        "no_space": "Error writing to file: ENOSPC: no space left on device, write '{path}'",
        "no_access": "Error: EACCES: permission denied, open '{path}'",
        f"{SHELL} timeout": "Command timed out after 120000ms before it could complete.",
        f"{EDITOR} no_space": "Ran into [Errno 28] No space left on device while trying to write to {path}",
        f"{EDITOR} no_access": "Ran into [Errno 13] Permission denied: '{path}'",
    }

    def layout_native(self, call: Call, text: str, server: Server) -> Layout | None:
        return layouts.layout(call, text)

    def compact_native(self, call: Call) -> str:
        return f"$ {call.arguments['command']}" if call.tool.name == SHELL else as_code(call.tool.name, call.arguments)

    def answer_native(self, call: Call, known: Known) -> JSON | None:
        return None if call.tool.name == SHELL else file_calls.exact(call, known)

    def needs_native(self, call: Call, known: Known) -> Needs:
        if call.tool.name == SHELL:
            return _shell(call, known).needs(call.arguments["command"], exit_codes=True)
        path = known.files.resolve(file_calls.path_of(call))
        if call.tool.name == "read_file" or call.arguments.get("command") == "view":
            return file_primers.for_read(path, known)
        is_grep = call.tool.name == "grep_search"
        found = reading.files_mentioning(call.arguments["pattern"], path, known.files) if is_grep else []
        needs = Needs([*(file.path for file in found), path], primer=prompts.PRIMERS.get(call.tool.name))
        return file_primers.for_search(needs, path, file_calls.last_known_result(call, known), known)

    def forget_native(self, call: Call, known: Known) -> None:
        if call.tool.name == SHELL:
            command = call.arguments["command"]
            _shell(call, known).forget(f"{{ {command}\n}} &" if call.arguments.get("is_background") else command)

    def read_native(self, call: Call, observation: str, known: Known) -> JSON | Answer:
        if call.tool.name == SHELL:
            return text_result(shell.format_result(call, observation, known))
        if call.tool.name != "read_file":
            require_in_role(observation, call, known)
        return file_calls.read_result(call, observation, known)

    def schema_native(self, call: Call, known: Known) -> JSON | None:
        return shell.SCHEMA if call.tool.name == SHELL else None


def _shell(call: Call, known: Known) -> Shell:
    return Shell(known, known.files.resolve(call.arguments.get("directory") or "."))


@hookimpl
def register_domains(register: Callable[[Domain], None]) -> None:
    register(SweDomain())

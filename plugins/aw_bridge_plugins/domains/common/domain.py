"""The base class of the built-in domains. It also simulates any tools that a server defines for itself."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from aw_bridge.plugin import (
    JSON,
    Answer,
    Call,
    Demonstration,
    Domain,
    Known,
    Layout,
    Needs,
    Options,
    Scope,
    Server,
    Tool,
)
from aw_bridge_plugins.domains.common.shell import plain, reading
from aw_bridge_plugins.domains.common.shell.script import ANYWHERE
from aw_bridge_plugins.domains.common.shell.session import Shell
from aw_bridge_plugins.domains.common.small_models.demonstration import DEMONSTRATION
from aw_bridge_plugins.domains.common.tools import has_own_format, match_tool

_COMMAND_KEYS = ("command", "cmd")
_ABOUT_FILES = re.compile(
    r"(?<![a-z])(?:file(?:name|path|system)?|path|dir(?:ectory|ectories)?|folder|cwd|workspace"
    r"|command|cmd|shell|bash|terminal|script|python|exec(?:ute)?|run_code|checkout|download|unzip)s?(?![a-z])"
)
# The tools of the official git server that correspond to git's own commands.
_GIT_TOOL = re.compile(r"git_(?:create_)?(status|diff|log|show|branch|add|commit)(?:_staged|_unstaged)?")


class FileOptions(Options):
    """The options that say which of a server's calls may change files."""

    writes_files: bool | None = None
    """Whether the server's own tools may change files. By default, this is guessed from their names and arguments."""
    read_only_commands: list[str] = []
    """The first words of commands that change no file that matters, such as `pytest` or `npm test`."""


class BuiltIn(Domain):
    """A domain with native tools, whose meaning and format it knows.

    A subclass handles its native tools in the methods that end in `_native`. Each corresponds to the `Domain` method of
    a similar name. Any other tool is treated as a plain MCP tool.
    """

    options: ClassVar[type[Options]] = FileOptions
    has_screen = False
    native: ClassVar[Mapping[str, Tool]] = {}
    """The native tools, by name."""
    actions: ClassVar[str] = ""
    """Tells the model how a native action is written, if that is not as a tool call."""
    troubles: ClassVar[Mapping[str, str]] = {}
    """The native tools' error messages, by the name of the trouble, or by `TOOL TROUBLE` for a single tool."""

    def tools(self, server: Server) -> Sequence[Tool]:
        return list(self.native.values())

    def as_native(self, call: Call, server: Server) -> Call | None:
        """Return the call as a call of a native tool, or None if it has to be treated as a plain MCP call."""
        return None if has_own_format(call, server, self.native) else match_tool(call, self.native)

    def answer(self, call: Call, known: Known) -> JSON | Answer | None:
        native = self.as_native(call, known.server)
        return self.answer_native(native, known) if native else None

    def needs(self, call: Call, known: Known) -> Needs:
        if native := self.as_native(call, known.server):
            return self.needs_native(native, known)
        if command := _command_in(call):
            needs = _shell_for(call, known).needs(command)
            return needs if plain.prints_plainly(call, known.server) else replace(needs, primer=None)
        named = list(super().needs(call, known).files)
        if not call.tool.name.startswith("git_"):
            return Needs(named)
        folder = _repository(call, known)
        named += [folder, *(file.path for file in reading.changed_below(folder, known.files))]
        return Needs(named, originals=named)

    def action_space(self, scope: Scope) -> str:
        first, *others = scope.servers.values()
        if self.actions and not others and first.tools == list(self.tools(first)):
            return self.actions
        return f"{self.actions}\n\n{super().action_space(scope)}".lstrip()

    def definition(self, scope: Scope, call: Call) -> str:
        native = self._unambiguous_native(scope, call)
        return "" if native and self.action_native(native) else super().definition(scope, call)

    def demonstration(self, scope: Scope) -> Demonstration:
        return DEMONSTRATION

    def action(self, scope: Scope, call: Call) -> str:
        native = self._unambiguous_native(scope, call)
        return (native and self.action_native(native)) or super().action(scope, call)

    def compact_action(self, scope: Scope, call: Call) -> str:
        native = self._unambiguous_native(scope, call)
        return (native and self.compact_native(native)) or super().compact_action(scope, call)

    def forget(self, call: Call, known: Known) -> None:
        if native := self.as_native(call, known.server):
            self.forget_native(native, known)
        elif call.tool.is_read_only or not writes_files(known.server):
            return
        elif call.tool.name == "git_reset" and call.arguments.keys() <= {"repo_path"}:  # it only unstages
            Shell(known, _repository(call, known)).forget("git add")
        elif git := _GIT_TOOL.fullmatch(call.tool.name):
            Shell(known, _repository(call, known)).forget(f"git {git[1]}")
        elif command := _command_in(call):
            _shell_for(call, known).forget(command)
        else:
            known.files.forget()

    def read(self, call: Call, observation: str, known: Known) -> JSON | Answer:
        if native := self.as_native(call, known.server):
            return self.read_native(native, observation, known)
        if (command := _command_in(call)) and plain.prints_plainly(call, known.server):
            result = self.read_as_mcp(call, plain.as_tool_output(observation, call, known.server), known)
            plain.learn_from_cat(command, _shell_for(call, known).folders[0], result, known)
            return result
        return self.read_as_mcp(call, observation, known)

    def reply_schema(self, call: Call, known: Known) -> JSON | None:
        native = self.as_native(call, known.server)
        return (native and self.schema_native(native, known)) or super().reply_schema(call, known)

    def trouble(self, name: str, call: Call, server: Server) -> str | None:
        message = self.troubles.get(f"{call.tool.name} {name}") or self.troubles.get(name)
        return message if self.as_native(call, server) else None

    def layout(self, call: Call, text: str, server: Server) -> Layout | None:
        native = self.as_native(call, server)
        return self.layout_native(native, text, server) if native else None

    def layout_native(self, call: Call, text: str, server: Server) -> Layout | None:
        return None

    def read_as_mcp(self, call: Call, observation: str, known: Known) -> JSON:
        """Read the model's observation as the result of a plain MCP tool."""
        result = super().read(call, observation, known)
        return result.result if isinstance(result, Answer) else result

    def answer_native(self, call: Call, known: Known) -> JSON | Answer | None:
        return None

    def needs_native(self, call: Call, known: Known) -> Needs:
        return super().needs(call, known)

    def action_native(self, call: Call) -> str | None:
        return None

    def compact_native(self, call: Call) -> str | None:
        return None

    def forget_native(self, call: Call, known: Known) -> None:
        return

    def read_native(self, call: Call, observation: str, known: Known) -> JSON | Answer:
        return self.read_as_mcp(call, observation, known)

    def schema_native(self, call: Call, known: Known) -> JSON | None:
        return None

    def _unambiguous_native(self, scope: Scope, call: Call) -> Call | None:
        """Like `as_native`, but None if several servers have the tool, since a native action names no server."""
        is_unique = scope.label(call.server, call.tool.name) == call.tool.name
        server = scope.servers.get(call.server) or next(iter(scope.servers.values()))  # a demonstration has none
        return self.as_native(call, server) if is_unique else None


def _command_in(call: Call) -> str | None:
    """Return a call's shell command, unless the call has another argument that could change its meaning."""
    texts = {key for key, value in call.arguments.items() if isinstance(value, str | list | dict) and value}
    key, *others = sorted(texts - {"cwd", "description"}) or [""]
    command = call.arguments.get(key)
    return command if key in _COMMAND_KEYS and not others and isinstance(command, str) else None


def _shell_for(call: Call, known: Known) -> Shell:
    """Return the shell for a server's own command tool.

    Without a `cwd` the folder is unknown, since such a tool may or may not keep it from one call to the next.
    """
    cwd = call.arguments.get("cwd")
    return Shell(known, known.files.resolve(cwd) if isinstance(cwd, str) else ANYWHERE)


def _repository(call: Call, known: Known) -> str:
    return known.files.resolve(str(call.arguments.get("repo_path") or "."))


def writes_files(server: Server) -> bool:
    """Whether a server's own tools may change files, going by its options or else by its tools' names."""
    if (setting := server.options.get("writes_files")) is not None:
        return bool(FileOptions(writes_files=setting).writes_files)
    names = " ".join(name for tool in server.tools for name in (tool.name, *tool.input_schema.get("properties", ())))
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", names).lower()
    return bool(server.roots) or server.domain in ("terminal", "swe", "os") or bool(_ABOUT_FILES.search(words))

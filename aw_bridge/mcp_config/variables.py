"""Expanding an entry's variables and relative paths, as its client would before it starts the server."""

import io
import os
import re
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from dotenv import dotenv_values

from aw_bridge.mcp_config.clients import FAST_AGENT
from aw_bridge.mcp_config.config import Config
from aw_bridge.mcp_config.entries import Entry, Launch
from aw_bridge.mcp_config.yaml_clients import fast_agent_secrets
from aw_bridge.util.documents.text import read_text, user_path
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import as_mapping

_REFERENCE = re.compile(
    r"\$\{\{\s*secrets\.(?P<secret>\w+)\s*\}\}|\$\{(?P<braced>[^{}]+)\}"
    r"|\{(?P<tagged>(?:env|file):[^{}]+)\}|\$(?P<bare>[A-Za-z_]\w*)"
)
_SETTINGS_FOLDERS = {
    ".vscode",
    ".cursor",
    ".gemini",
    ".qwen",
    ".codex",
    ".roo",
    ".claude",
    ".opencode",
    ".zed",
    ".continue",
}


def resolve(entry: Entry, inputs: Mapping[str, str]) -> Launch:
    """Return the entry's launch with all variables expanded and with an absolute working folder."""
    expand = _Expander(entry, inputs)
    if entry.dialect is FAST_AGENT:
        secrets = fast_agent_secrets(entry.document.path, entry.name)
        added = {key: as_mapping(entry.fields.get(key)) | as_mapping(secrets.get(key)) for key in ("env", "headers")}
        entry = replace(entry, data=entry.fields | added)
    launch = entry.launch()
    # A program such as mcp-remote fills in its arguments from the entry's own `env`.
    expand.entry_env = env = {name: expand(value) for name, value in launch.env.items()}
    if launch.transport != "stdio":
        headers = {name: expand(value) for name, value in launch.headers.items()}
        if not (url := expand(launch.url).strip()).lower().startswith(("http://", "https://")):
            raise entry.error("its URL should start with http:// or https://.")
        return replace(launch, url=url, headers={name: v for name, v in headers.items() if v}, env={})
    # A script for `sh -c` has variables of its own.
    words = [expand(word, strict=before != "-c") for before, word in pairwise(["", *launch.command])]
    command = [os.path.expanduser(word) for word in words]  # noqa: PTH111 (a word is not always a path)
    cwd = user_path(expand(launch.cwd or "."))
    if " " in command[0] and not _is_program(command[0], expand.workspace / cwd, cwd):
        command[:1] = _split_command(entry, command[0])
    base = _base_folder(expand.workspace, cwd, command)
    if not (base / cwd).is_dir():
        raise entry.error(f"its `cwd`, {base / cwd}, is not a folder.", "cwd")
    if launch.env_file:
        listed = dotenv_values(stream=io.StringIO(expand.read(base / user_path(expand(launch.env_file)))))
        env = {name: value for name, value in listed.items() if value is not None} | env
    return replace(launch, command=command, env=env, cwd=str(base / cwd))


def launches_of(config: Config) -> dict[str, Launch]:
    """Return the launch of each enabled server, resolved as far as possible.

    A machine that only simulates need not have the real servers' variables, so a missing one is not an error.
    """
    found = ((entry.name, _try_resolve(entry, config)) for entry in config.entries if not entry.disabled)
    return {name: launch for name, launch in found if launch}


def _try_resolve(entry: Entry, config: Config) -> Launch | None:
    try:
        return resolve(entry, config.inputs({}))
    except InputError:
        try:
            return replace(entry.launch(), env={}, headers={})
        except InputError:
            return None


def _is_program(word: str, *folders: Path) -> bool:
    return any(shutil.which(candidate) for candidate in (word, *(str(folder / word) for folder in folders)))


def _split_command(entry: Entry, line: str) -> list[str]:
    """Split `command` into words, since some clients accept a whole command line there."""
    try:
        return shlex.split(line, posix=os.name != "nt") or [line]
    except ValueError as error:
        raise entry.error(f"`command` can't be split into words: {error}.", "command") from None


def _base_folder(workspace: Path, cwd: Path, command: list[str]) -> Path:
    """Choose the folder that relative paths start from: the one in which more of the command's paths exist.

    Editors start servers in the workspace, and agents start them in the current folder.
    """

    def paths_found(base: Path) -> int:
        return os.path.isdir(base / cwd) + sum(os.path.exists(base / cwd / word) for word in command if word)  # noqa: PTH110, PTH112

    return max((workspace, Path.cwd()), key=paths_found)


class _Expander:
    """Expands the references in an entry's strings, such as `${VAR}`, `${input:ID}` and `{file:PATH}`."""

    def __init__(self, entry: Entry, inputs: Mapping[str, str]) -> None:
        self._entry = entry
        self._folder = entry.document.path.absolute().parent
        if self._folder.parts[-2:] == (".continue", "mcpServers"):
            self._folder = self._folder.parent
        self.workspace = self._folder.parent if self._folder.name in _SETTINGS_FOLDERS else self._folder
        self._inputs = inputs
        self.entry_env: Mapping[str, str] = {}
        """The entry's own variables, which take precedence over the shell's."""
        self._built_in = {
            "workspaceFolder": str(self.workspace),
            "workspaceRoot": str(self.workspace),
            "workspaceFolderBasename": self.workspace.name,
            "userHome": str(Path.home()),
            "pathSeparator": os.sep,
            "/": os.sep,
        }

    def __call__(self, text: str, *, strict: bool = True) -> str:
        return _REFERENCE.sub(lambda match: self._value(match, strict), text)

    def read(self, path: Path) -> str:
        try:
            return read_text(path)
        except InputError as error:
            raise self._entry.error(str(error)) from None

    def _value(self, match: re.Match[str], strict: bool) -> str:
        if match["secret"]:
            return self._secret(match["secret"])
        if (name := match["bare"] or match["braced"]) in self.entry_env:
            return self.entry_env[name] if strict else match[0]
        if match["bare"]:
            return os.environ.get(match["bare"], match[0])  # it may just be a password with a dollar sign
        reference = match["braced"] or match["tagged"]
        kind, _, rest = reference.partition(":")
        if reference in self._built_in:
            return self._built_in[reference]
        if kind == "file":
            return self.read(self._folder / user_path(rest)).strip()
        if kind == "input":
            if rest not in self._inputs:
                raise self._entry.error(f"it needs the input {rest!r}. Pass --input {rest}=VALUE.")
            return self._inputs[rest]
        name, has_default, default = (rest if kind == "env" else reference).partition(":-")
        if not has_default and self._entry.dialect is FAST_AGENT:
            name, has_default, default = name.partition(":")
        if has_default:
            return os.environ.get(name) or default
        if strict and name not in os.environ:
            raise self._entry.error(f"the variable {name} is not set. Set it (any value that lets the server start).")
        return os.environ.get(name, match[0])

    def _secret(self, name: str) -> str:
        """Look up a secret where Continue does: in the nearby `.env` files, and then in the environment."""
        for folder in (self.workspace, self._folder):
            if (file := folder / ".env").is_file() and (
                value := dotenv_values(stream=io.StringIO(self.read(file))).get(name)
            ):
                return value
        if name not in os.environ:
            raise self._entry.error(f"the secret {name} is in no .env file beside the config. Set it as a variable.")
        return os.environ[name]

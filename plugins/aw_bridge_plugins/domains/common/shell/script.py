"""A walk over a command's syntax tree that finds the programs it may start, their folders and what they change."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from aw_bridge.plugin import Files, is_within
from aw_bridge_plugins.domains.common.file_tools import exists_if_known
from aw_bridge_plugins.domains.common.shell import programs
from aw_bridge_plugins.domains.common.shell.programs import Effect
from aw_bridge_plugins.domains.common.shell.words import UnclearError, Word, parse, source, to_word

if TYPE_CHECKING:
    from tree_sitter import Node

Folders: TypeAlias = tuple[str, ...]
"""The folders that the shell may be in, the likeliest first."""
ANYWHERE = ""
"""Stands for a working folder that is not known."""

_MAX_FOLDERS = 8
_MAX_CHANGES = 200
_MAX_WORDS = 1000
_CHANGES_FOLDER = re.compile(r"\b(?:cd|pushd|popd|source|eval)\b")
_OUTLIVE_COMMAND = {"nohup", "setsid", "trap", "crontab", "at", "watch", "tmux", "screen", "coproc", "exec", "bg"}
_DEVICES = re.compile(r"/dev/(?:null|stdout|stderr|tty|fd/\d)")
_HOOKS = (".git/hooks", ".pre-commit-config.yaml", ".husky", "lefthook.yml")


class Run(NamedTuple):
    """A program that the command may start."""

    words: Sequence[Word]
    folders: Folders
    is_unclear: bool
    """Whether the program's effect on files is unknown."""


class Script:
    """Follows commands, and makes `files` forget whatever they may change.

    `harmless` has the first words of the commands that the user has declared read-only.
    """

    def __init__(self, files: Files, redefined: Iterable[str], harmless: Iterable[str]) -> None:
        self.runs: list[Run] = []
        self.redefined = set(redefined)
        """The names of aliases and functions."""
        self.lingers = False
        """Whether something may go on changing files after the command."""
        self.writes = False
        self._files = files
        self._harmless = [command.split() for command in harmless if command.strip()]
        self._in_background = False
        self._forgot_all = False

    def follow(self, command: str, folders: Folders) -> Folders:
        """Analyse a command that starts in one of `folders`, and return the folders that the shell may end in."""
        try:
            return _union(*self._statement(parse(command), folders))
        except (UnclearError, RecursionError):
            self.forget_all()
            self.runs.append(Run([Word(text) for text in re.findall(r"[\w./-]+", command[:5000])], folders, True))
            return _union(folders, (ANYWHERE,)) if _CHANGES_FOLDER.search(command) else folders

    def forget_all(self) -> None:
        if not self._forgot_all:
            self._files.forget()
        self._forgot_all = True

    def _statement(self, node: "Node", folders: Folders, redirects: Sequence["Node"] = ()) -> tuple[Folders, Folders]:
        """Follow a statement. Return the folders that the shell may be in after a success, and after a failure."""
        children = [child for child in node.named_children if child.type != "comment"]
        # The parser attaches a redirect to a whole list or pipeline, but bash applies it to the last command.
        if node.type == "redirected_statement" and (body := node.child_by_field_name("body")):
            return self._statement(body, folders, [*(child for child in children if child != body), *redirects])
        if node.type == "list" and len(children) == 2:
            on_success, on_failure = self._statement(children[0], folders)
            if any(child.type == "&&" for child in node.children):
                last = self._statement(children[1], on_success, redirects)
                return last[0], _union(last[1], on_failure)
            last = self._statement(children[1], on_failure or on_success, redirects)
            return _union(on_success, last[0]), last[1]
        if node.type == "pipeline":
            for child in children:
                self._statement(child, folders, redirects if child == children[-1] else ())
            return folders, folders
        if node.type == "command":
            return self._command(node, folders, redirects)
        for redirect in redirects:
            self._redirect(redirect, folders)
        after = self._compound(node, children, folders)
        return after, after

    def _compound(self, node: "Node", children: Sequence["Node"], folders: Folders) -> Folders:
        if node.type.endswith("_redirect"):
            self._redirect(node, folders)
            return folders
        if node.type in ("expansion", "heredoc_body") and re.search(r"`|\$\(", source(node)):
            self.forget_all()  # the parser misses some of the commands in these
        if node.type == "for_statement":
            self.runs.append(Run([Word("for"), *map(to_word, node.children_by_field_name("value"))], folders, False))
        if node.type == "function_definition":
            self.redefined.add(source(children[0]))
        if node.type == "variable_assignment" and source(node).startswith("PROMPT_COMMAND"):
            self.lingers = True
        in_order = node.type in ("program", "compound_statement", "subshell", "command_substitution")
        if not in_order and children and _CHANGES_FOLDER.search(source(node)) and node.type.endswith("_statement"):
            folders = _union(folders, (ANYWHERE,))  # a loop may change folder any number of times
        current = folders
        for child in children:
            was_in_background = self._in_background
            self._in_background |= child.next_sibling is not None and child.next_sibling.type == "&"
            after = _union(*self._statement(child, current))
            if was_in_background or not self._in_background:  # a background job leaves the shell where it is
                current = after if in_order else _union(after, current)
            self._in_background = was_in_background
        return folders if node.type in ("subshell", "command_substitution", "process_substitution") else current

    def _command(self, node: "Node", folders: Folders, redirects: Sequence["Node"]) -> tuple[Folders, Folders]:
        parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
        for child in node.named_children:
            if child.type.endswith("_redirect"):
                redirects = [*redirects, child]
            else:
                self._statement(child, folders)
        for redirect in redirects:
            parts += self._redirect(redirect, folders)
        if len(parts) > _MAX_WORDS:
            raise UnclearError
        words = programs.strip_wrappers([to_word(part) for part in parts])
        name = programs.program_name(words[0])
        heredocs = (redirect for redirect in redirects if redirect.type == "heredoc_redirect")
        if any(_CHANGES_FOLDER.search(source(heredoc)) for heredoc in heredocs):
            folders = _union(folders, (ANYWHERE,))
        if name == "cd" and name not in self.redefined:
            return self._cd(words[1:], folders)
        if name in ("bash", "sh") and len(words) == 3 and words[1].text in ("-c", "-lc") and not words[2].is_dynamic:
            self.follow(words[2].text, folders)
        else:
            self._run_program(name, words, folders)
        may_move = _CHANGES_FOLDER.fullmatch(name) or name == "." or name in self.redefined or words[0].is_dynamic
        after = _union(folders, (ANYWHERE,)) if may_move else folders
        return after, after

    def _run_program(self, name: str, words: Sequence[Word], folders: Folders) -> None:
        texts = [word.text for word in words]
        is_unclear = False
        try:
            if name == "alias":
                self.redefined.update(text.partition("=")[0] for text in texts[1:])
            elif name in self.redefined or (texts[:2] == ["git", "commit"] and self._has_hooks(folders[0])):
                raise UnclearError
            else:
                for effect in programs.effects(words):
                    self._apply(effect, folders)
        except UnclearError:
            is_unclear = True
            if not any(texts[: len(start)] == start for start in self._harmless):
                self.forget_all()
                self.lingers |= self._in_background or name in _OUTLIVE_COMMAND
        self.runs.append(Run(words, folders, is_unclear))

    def _has_hooks(self, folder: str) -> bool:
        above = ["/".join(folder.split("/", depth)[:depth]) for depth in range(1, min(folder.count("/"), 20) + 2)]
        return any(self._files.last_known(f"{place}/{name}") for place in above for name in _HOOKS)

    def _cd(self, arguments: Sequence[Word], folders: Folders) -> tuple[Folders, Folders]:
        if len(arguments) != 1 or (to := arguments[0]).is_dynamic or to.is_glob or to.text.startswith("-"):
            return _union(folders, (ANYWHERE,)), folders
        targets = _union(tuple(self._resolve(to.text, folder) for folder in folders))
        return targets, () if all(self._is_folder(target) for target in targets) else folders

    def _redirect(self, node: "Node", folders: Folders) -> list["Node"]:
        """Follow a redirect.

        Return the command's arguments after it, which the parser takes for part of the redirect.
        """
        targets = node.children_by_field_name("destination")
        starts = [child for child in node.children if child.type == "heredoc_start"]
        is_quoted = any(re.search(r"['\"\\]", source(start)) for start in starts)
        more = [*targets[1:], *node.children_by_field_name("argument")]
        for child in node.named_children:
            if child.type.endswith("_redirect"):
                more += self._redirect(child, folders)
            elif not (is_quoted and child.type == "heredoc_body"):
                self._statement(child, folders)
        operator = next((child.type for child in node.children if not child.is_named), "")
        if not targets or targets[0].type == "process_substitution":
            return more
        target = to_word(targets[0])
        if ">" not in operator:
            self.runs.append(Run([Word("cat"), target], folders, False))
        elif operator.endswith("-"):
            more.insert(0, targets[0])
        elif not _DEVICES.fullmatch(target.text) and not (operator == ">&" and re.fullmatch(r"\d*-?", target.text)):
            self._apply(Effect("link" if self._in_background else "rewrite", target), folders)
        return more

    def _apply(self, effect: Effect, folders: Folders) -> None:
        self.writes = True
        self.lingers |= self._in_background and effect.kind != "link"
        for folder in folders:
            path, is_exact = self._affected_path(effect, folder)
            if path in (ANYWHERE, "/") or len(self._files.changes) > _MAX_CHANGES:
                self.forget_all()
            elif effect.kind == "link" and is_exact:
                self._files.untrack(path)
            elif effect.kind == "create" and is_exact and exists_if_known(self._files, path):
                continue
            elif effect.kind in ("anything", "link"):
                if is_exact and (copied := effect.source) and not (copied.is_glob or copied.is_dynamic):
                    self._files.guess_copy(self._resolve(copied.text, folder), path)
                self._files.forget(path)
            else:
                self._files.forget_text(path)

    def _affected_path(self, effect: Effect, folder: str) -> tuple[str, bool]:
        """Return the path that an effect is confined to, and whether that is exactly the path that was named."""
        named, inner = effect.path, effect.source
        if named.is_dynamic:
            return ANYWHERE, False
        if named.is_glob:
            fixed = posixpath.dirname(re.split(r"[*?\[{]", named.text)[0])
            may_leave = ".." in named.text[len(fixed) :] or ("{" in named.text and "/" in named.text and not fixed)
            return ANYWHERE if may_leave else self._resolve(fixed, folder), False
        path = self._resolve(named.text, folder)
        if inner and not inner.is_glob and self._is_folder(path):
            name = posixpath.basename(inner.text.rstrip("/"))
            path = path if name == ".." else self._files.resolve(name, path)
        return path, not is_within(folder, path) or effect.kind != "link"

    def _resolve(self, path: str, folder: str) -> str:
        return self._files.resolve(path, folder) if folder != ANYWHERE or path.startswith("/") else ANYWHERE

    def _is_folder(self, path: str) -> bool:
        return path != ANYWHERE and bool(exists_if_known(self._files, path)) and self._files.stat(path).is_folder


def _union(*choices: Folders) -> Folders:
    folders = tuple(dict.fromkeys(folder for choice in choices for folder in choice))
    return folders if len(folders) <= _MAX_FOLDERS else (folders[0], ANYWHERE)

"""Parsing a command, and reading its words."""

import re
import time
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

_MOST_CHARS = 200_000
_SECONDS = 1.0
_SPLIT_WORD = re.compile(r"[^\s|&;]\\\n\S")  # bash joins the halves, and the parser does not
_WILD = re.compile(r"\\.|([*?\[{])", re.DOTALL)


class UnclearError(Exception):
    """There is no telling what the command does."""


class Word(NamedTuple):
    text: str
    """Without its quotes."""
    is_glob: bool = False
    is_dynamic: bool = False
    """Whether its value is only known when it runs."""

    @property
    def is_option(self) -> bool:
        return self.text.startswith("-") and self.text != "-"


ANY_WORD = Word("", is_dynamic=True)


@cache
def _parser() -> "Parser":
    import tree_sitter_bash  # slow to import, and many clients start a server for each call
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))


def parse(command: str) -> "Node":
    if len(command) > _MOST_CHARS or _SPLIT_WORD.search(command):
        raise UnclearError
    text, deadline = f"{command}\n".encode(), time.thread_time() + _SECONDS

    def read(start: int, _: object) -> bytes:
        """Some broken input takes quadratic time, so the text ends when time is up."""
        return text[start : start + 256] if time.thread_time() < deadline else b""

    if (_parser().parse(read).root_node.has_error) or time.thread_time() >= deadline:
        raise UnclearError
    return _parser().parse(text).root_node  # only a tree made from whole text can quote it


def source(node: "Node") -> str:
    return (node.text or b"").decode()


def word(node: "Node") -> Word:
    text = source(node)
    match node.type:
        case "word" | "number" if not node.named_children and not text.startswith("~"):
            is_glob = any(found[1] for found in _WILD.finditer(text))
            return Word(re.sub(r"\\(.)", r"\1", text, flags=re.DOTALL), is_glob)
        case "raw_string":
            return Word(text[1:-1])
        case "string" if all(child.type == "string_content" for child in node.named_children):
            return Word(re.sub(r'\\(?:\n|([$`"\\]))', lambda found: found[1] or "", text[1:-1]))
        case "concatenation" | "command_name":
            parts = [word(child) for child in node.children]
            is_dynamic = any(part.is_dynamic for part in parts)
            return Word("".join(part.text for part in parts), any(part.is_glob for part in parts), is_dynamic)
        case "brace_expression":
            return Word(text, is_glob=True)
    return Word(text, is_dynamic=True)

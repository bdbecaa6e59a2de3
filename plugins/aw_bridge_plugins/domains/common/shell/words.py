"""Parsing of a shell command and of its words."""

import re
import time
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

_MAX_CHARS = 200_000
_MAX_SECONDS = 1.0
_SPLIT_WORD = re.compile(r"[^\s|&;]\\\n\S")  # bash joins the halves, and the parser does not
_WILD = re.compile(r"\\.|([*?\[{])", re.DOTALL)


class UnclearError(Exception):
    """The effect of a command can't be determined."""


class Word(NamedTuple):
    """A word of a shell command."""

    text: str
    """The word without its quotes."""
    is_glob: bool = False
    is_dynamic: bool = False
    """Whether the word's value is only known when the command runs."""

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
    """Return a command's syntax tree. Raises UnclearError if the command can't be parsed reliably."""
    if len(command) > _MAX_CHARS or _SPLIT_WORD.search(command):
        raise UnclearError
    text, deadline = f"{command}\n".encode(), time.thread_time() + _MAX_SECONDS

    def read(start: int, _: object) -> bytes:
        """Feed the parser. Some broken input takes quadratic time, so the text ends early when time is up."""
        return text[start : start + 256] if time.thread_time() < deadline else b""

    if (_parser().parse(read).root_node.has_error) or time.thread_time() >= deadline:
        raise UnclearError
    return _parser().parse(text).root_node  # only a tree that is parsed from whole text has its nodes' text


def source(node: "Node") -> str:
    """Return the source text of a node."""
    return (node.text or b"").decode()


def to_word(node: "Node") -> Word:
    """Convert a node to a word, removing its quotes and escapes."""
    text = source(node)
    match node.type:
        case "word" | "number" if not node.named_children and not text.startswith("~"):
            is_glob = any(match[1] for match in _WILD.finditer(text))
            return Word(re.sub(r"\\(.)", r"\1", text, flags=re.DOTALL), is_glob)
        case "raw_string":
            return Word(text[1:-1])
        case "string" if all(child.type == "string_content" for child in node.named_children):
            return Word(re.sub(r'\\(?:\n|([$`"\\]))', lambda match: match[1] or "", text[1:-1]))
        case "concatenation" | "command_name":
            parts = [to_word(child) for child in node.children]
            is_dynamic = any(part.is_dynamic for part in parts)
            return Word("".join(part.text for part in parts), any(part.is_glob for part in parts), is_dynamic)
        case "brace_expression":
            return Word(text, is_glob=True)
    return Word(text, is_dynamic=True)

"""A recorded call, in the form in which rules are learnt from it."""

import ast
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

from aw_bridge.engine.log.blocks import items_in
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.results.comparing import reports_failure, shown
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.engine.world.table import as_key
from aw_bridge.util.values import JSON, as_mapping, clean, leaves, parse_container, sorted_json

_TOKEN = re.compile(r"#?\w(?:[\w@.:/+-]*\w)?")
_REFUSAL = re.compile(
    r"^\W*(?:no|sorry|unknown)\b|\b(?:already|there (?:is|are) no|refused|must|insufficient|not enough|exceeds?"
    r"|reached (?:the|its|their)|limit reached|(?:is|are) (?:full|out|sold out)|too (?:early|late|many)|can only)\b",
    re.I,
)
_EMBEDDED = re.compile(r"([^{\[]{1,200})([{\[].*)", re.DOTALL)
_MAX_LITERAL_CHARS, _MAX_BLANKED_VALUES = 20_000, 20


class Reply(NamedTuple):
    """A result's text, parsed."""

    form: Literal["json", "python", "embedded", "lines", "text"]
    """`python` is a value as `str` writes it, `embedded` is JSON after some words, and `lines` a list of objects
    that were sent one after another."""
    value: Any
    head: str = ""
    """The words before embedded JSON."""


@dataclass(eq=False)
class RecordedCall:
    """A valid call that a real server answered."""

    episode: str
    tool: Tool
    arguments: JSON
    """The arguments, with the schema's defaults for those that were left out, and in the case that the server uses."""
    text: str
    is_error: bool
    reply: Reply
    time: float
    """When the call was made, as a Unix time."""
    identity: str = field(init=False)
    """A text that is equal for calls with equal arguments."""
    sent: JSON = field(init=False)
    """The arguments in the case in which they were sent."""
    folded: dict[str, str] = field(init=False, default_factory=dict)
    """By argument, the `str` method that gives the server's case, if the server ignores the caller's."""

    def __post_init__(self) -> None:
        self.identity, self.sent = sorted_json(self.arguments), self.arguments

    def fold(self, name: str, method: str) -> None:
        """Put an argument into the server's case."""
        self.folded[name] = method
        self.arguments = self.arguments | {name: getattr(self.sent[name], method)()}
        self.identity = sorted_json(self.arguments)
        for cached in ("named", "mentioned"):
            vars(self).pop(cached, None)

    @cached_property
    def named(self) -> frozenset[str]:
        """The arguments' values that could be keys."""
        return frozenset(key for leaf in leaves([self.sent, self.arguments]) if (key := as_key(leaf)))

    @cached_property
    def mentioned(self) -> frozenset[str]:
        """The values in the arguments and the reply that could be keys."""
        words = _TOKEN.findall(self.text) if self.reply.form == "text" else _TOKEN.findall(self.reply.head)
        values = (key for leaf in leaves(self.reply.value) if (key := as_key(leaf)))
        return self.named.union(values, words, (word.lstrip("#") for word in words))

    @cached_property
    def wording(self) -> str:
        """The reply's text without the call's own values."""
        given = sorted(self.named, key=len, reverse=True)[:_MAX_BLANKED_VALUES]
        pattern = "|".join(rf"(?<!\w){re.escape(value)}(?!\w)" for value in given)
        return re.sub(pattern, "\0", self.text) if pattern else self.text

    @cached_property
    def seems_refused(self) -> bool:
        """Whether the call failed, by its flag or by its wording. Many servers never set the flag."""
        if self.reply.form != "text":
            return self.is_error or reports_failure(self.text if self.reply.form == "json" else self.reply.head)
        is_one_line = "\n" not in self.text.strip()
        return self.is_error or (is_one_line and bool(reports_failure(self.wording) or _REFUSAL.search(self.wording)))


Episode: TypeAlias = list[RecordedCall]


def recorded_call(episode: str, call: Call, step: Step, time: float) -> RecordedCall:
    """Return a step of an episode as a call to learn from, with its defaults filled in and its reply parsed."""
    declared = as_mapping(call.tool.input_schema.get("properties"))
    defaults = {name: as_mapping(schema).get("default") for name, schema in declared.items()}
    arguments = {name: value for name, value in (defaults | call.arguments).items() if value is not None}
    text, items = shown(step.result), items_in(step.result)
    if items is not None or not step.result["content"]:
        reply = Reply("json", items or parse_container(text) or [])
    else:
        reply = parsed(text, is_error=step.is_error)
    return RecordedCall(episode, call.tool, arguments, text, step.is_error, reply, time)


def read_split_lists(episodes: Iterable[Episode]) -> None:
    """Read a tool's replies as lists, if any has several objects. A trace may have joined the blocks of a result."""
    lists = {call: _objects_in(call.text) for episode in episodes for call in episode if not call.seems_refused}
    tools = {call.tool.name for call, items in lists.items() if items and len(items) > 1}
    for call, items in lists.items():
        if call.tool.name in tools and items is not None:
            call.reply = Reply("lines", items)


def _objects_in(text: str) -> list[Any] | None:
    """Return the JSON objects that a text has one after another, or None if it has anything else."""
    parts = re.split(r"(?<=\})\n(?=\{)", text) if text not in ("", "[]") else []
    items = list(map(parse_container, parts))
    return items if all(isinstance(item, dict) for item in items) else None


def parsed(text: str, *, is_error: bool = False) -> Reply:
    """Find the form of a reply's text, and the value in it."""
    if (value := parse_container(text)) is not None:
        # `fail` sends a value in the default layout only.
        return Reply("text", text) if is_error and json.dumps(value) != text else Reply("json", value)
    if text[:1] in ("{", "[") and len(text) < _MAX_LITERAL_CHARS:
        try:
            if str(value := clean(ast.literal_eval(text))) == text:
                return Reply("python", value)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            pass
    if (found := _EMBEDDED.fullmatch(text)) and (value := parse_container(found[2])) is not None:
        return Reply("embedded", value, found[1])
    return Reply("text", text)

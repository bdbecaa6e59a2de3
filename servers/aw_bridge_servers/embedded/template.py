"""A model's chat template, which turns a request into a prompt, and a reply into text and tool calls."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from aw_bridge.util.values import JSON, as_mapping
from aw_bridge_servers.embedded import tools as tool_text
from aw_bridge_servers.embedded.protocol import BadRequestError, ChatRequest

WITH_TOOLS = Path(__file__).with_name("tools.jinja")
"""A chat template for models whose own template does not support tools."""

_PARAMETERS = {"type": "object", "properties": {"city": {"type": "string", "description": "A city."}}}
_TOOLS = [{"type": "function", "function": {"name": "peek_sky", "description": "Clouds.", "parameters": _PARAMETERS}}]
_CALL = {"id": "abcdefghi", "type": "function", "function": {"name": "peek_sky", "arguments": {"city": "Ushuaia"}}}
_SAMPLE: list[JSON] = [
    {"role": "user", "content": "Will it rain?"},
    {"role": "assistant", "content": "", "tool_calls": [_CALL]},
    {"role": "tool", "name": "peek_sky", "tool_call_id": "abcdefghi", "content": "drizzle"},
]


class Template:
    """A tokenizer's chat template, with a plain-text fallback for one that can't handle tools."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def problem(self) -> str | None:
        """Return the error that the template raises for a conversation with tools, or None."""
        try:
            self.rendered(_SAMPLE, _TOOLS)
        except BadRequestError as error:
            return str(error).partition(": ")[2].rstrip(".")
        return None

    @cached_property
    def drops(self) -> list[str]:
        """The parts of a conversation with tools that never reach the model."""
        text = "" if self.problem() else self.rendered(_SAMPLE, _TOOLS)
        marks = {"tool definitions": "Clouds.", "tool calls": "Ushuaia", "tool results": "drizzle"}
        return [part for part, mark in marks.items() if mark not in text]

    @cached_property
    def has_tools(self) -> bool:
        """Whether the template drops nothing and its tool calls can be parsed back. If not, tools go as plain text."""
        if self.drops:
            return False
        before, after = self.rendered(_SAMPLE[:1], _TOOLS), self.rendered(_SAMPLE[:2], _TOOLS, open_reply=False)
        shared = len(os.path.commonprefix([before, after]))  # noqa: RUF071
        prompt, reply = self.encoded(after[:shared]), self.encoded(after[shared:].rstrip())
        calls = self.read(prompt, reply, self.decoded(reply), _TOOLS)[1]
        return [call["function"] for call in calls] == [{"name": "peek_sky", "arguments": '{"city": "Ushuaia"}'}]

    def prompt(self, request: ChatRequest) -> list[int]:
        """Return the token ids of a request's prompt."""
        is_native = self.has_tools
        messages = [message.as_given() for message in request.messages] if is_native else request.as_text()
        # Not the template's own continue_final_message, which drops the white space that ends a started reply.
        start = messages.pop()["content"] if request.continue_final_message else ""
        return self.encoded(self.rendered(messages, request.offered if is_native else []) + start)

    def read(self, prompt: list[int], reply: list[int], text: str, tools: list[JSON]) -> tuple[str, list[JSON]]:
        """Split a reply into its text and its tool calls."""
        words, calls = tool_text.read(text)
        if not calls and getattr(self._tokenizer, "response_template", None):
            with suppress(ValueError, TypeError, KeyError):  # a malformed call stays in the text
                parsed = as_mapping(self._tokenizer.parse_response(reply, prefix=prompt, tools=tools))
                if calls := [tool_text.as_call(call["function"]) for call in parsed.get("tool_calls") or ()]:
                    words = str(parsed.get("content") or "").removesuffix(self._tokenizer.eos_token)
        return words, calls

    def decoded(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode(tokens, skip_special_tokens=True))

    def encoded(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def rendered(self, messages: Sequence[Mapping[str, Any]], tools: list[JSON], *, open_reply: bool = True) -> str:
        """Apply the template. `open_reply` adds the start of the assistant's turn."""
        options = {"tools": tools or None, "tokenize": False, "add_generation_prompt": open_reply}
        try:
            return str(self._tokenizer.apply_chat_template(messages, **options))
        except Exception as error:  # templates raise whatever they like
            raise BadRequestError(f"The model's chat template refused these messages: {error}") from None

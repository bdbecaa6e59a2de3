"""Variants of `chat` for trainers that are pinned to an older `datasets`.

Older versions read objects as structs, so each call would get the arguments of all other calls, as nulls. These formats
write the arguments as text.
"""

import json
from functools import partial

from aw_bridge.plugin import JSON
from aw_bridge_plugins.trace_formats.chat import Chat

_as_text = partial(json.dumps, ensure_ascii=False)


class Swift(Chat):
    """Exports `chat` for ms-swift, with the tools and the calls' arguments as JSON text."""

    name = "chat-swift"
    columns = None

    def row(self, messages: list[JSON], tools: list[JSON]) -> JSON:
        return {"messages": [self.message(message) for message in messages], "tools": _as_text(tools) if tools else ""}

    def message(self, message: JSON) -> JSON:
        """Convert a message to the trainer's format."""
        calls = [
            call | {"function": call["function"] | {"arguments": _as_text(call["function"]["arguments"])}}
            for call in message.get("tool_calls", ())
        ]
        plain = {"role": message["role"], "content": message["content"]}
        return plain | {"tool_calls": calls or None, "tool_call_id": message.get("tool_call_id")}


class LlamaFactory(Swift):
    """Exports `chat` for LLaMA-Factory. It would encode text arguments once more, so calls get a role of their own."""

    name = "chat-llama-factory"

    def message(self, message: JSON) -> JSON:
        if not (calls := [call["function"] for call in message.get("tool_calls", ())]):
            return {"role": message["role"], "content": message["content"]}
        written = _as_text(calls).replace("<", "\\u003c")  # LLaMA-Factory looks for tags before it parses this
        words = message["content"]
        return {"role": "function_call", "content": f"{words}<tool_call>{written}</tool_call>" if words else written}

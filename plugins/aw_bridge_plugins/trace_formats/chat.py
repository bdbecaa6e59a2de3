"""Conversations with their tools, for supervised training."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import ClassVar, NamedTuple

from aw_bridge.plugin import JSON, Exported, Exporter, ExportNotes, Step
from aw_bridge_plugins.trace_formats.shown import call_of, in_order, message_key, text_of
from aw_bridge_plugins.trace_formats.tables import ABOUT, about, write_rows

_CHARS_PER_TOKEN = 3


class _Thread(NamedTuple):
    messages: list[JSON]
    tools: list[JSON]
    tokens: int | None = None


class Chat(Exporter):
    """Exports each conversation of an episode as a row of Chat Completions messages and tools."""

    name = "chat"
    columns: ClassVar[dict[str, str] | None] = {"messages": "objects", "tools": "objects"} | ABOUT
    """The type of each column, for parquet. None means that the format can't be written as parquet."""

    def row(self, messages: list[JSON], tools: list[JSON]) -> JSON:
        """Return the columns that hold a conversation."""
        return {"messages": messages, "tools": tools}

    def refuses(self, episode: Exported) -> str | None:
        is_empty = not (episode.steps or episode.summary.answer or episode.exchanges())
        return "the agent neither called nor said anything" if is_empty else None

    def length(self, episode: Exported) -> int:
        return max(
            tokens or len(json.dumps([messages, tools], ensure_ascii=False)) // _CHARS_PER_TOKEN
            for messages, tools, tokens in _threads(episode)
        )

    def write(self, episodes: Iterable[Exported], path: Path) -> ExportNotes:
        unprompted = 0

        def rows() -> Iterator[JSON]:
            nonlocal unprompted
            for episode in episodes:
                unprompted += not (episode.prompt or episode.exchanges())
                for thread in _threads(episode):
                    yield self.row(thread.messages, thread.tools) | about(episode)

        count = write_rows(rows(), path, self.columns)
        remark = f"Episodes whose user message is empty, since they have no task with a prompt: {unprompted}."
        return ExportNotes(count, {"unprompted": unprompted}, [remark] if unprompted else [])


def _threads(episode: Exported) -> list[_Thread]:
    """Return an episode's conversations.

    A request that continues an earlier reply replaces that conversation. Any other, such as a subagent's, starts a new
    one.
    """
    threads: list[_Thread] = []
    for messages, tools, reply, call in episode.exchanges():
        keys = list(map(message_key, messages))
        earlier = [
            t for t in threads if t.tools == tools and keys[: len(t.messages)] == list(map(message_key, t.messages))
        ]
        if before := max(earlier, key=lambda thread: len(thread.messages), default=None):
            # Agents seldom send a model's reasoning back.
            merged = [old | new for old, new in zip(before.messages, messages, strict=False)]
            messages = merged + messages[len(merged) :]
            threads.remove(before)
        tokens = call.prompt_tokens and call.prompt_tokens + (call.completion_tokens or 0)
        threads.append(_Thread([*messages, reply], tools, tokens))
    # A model that was shown no tool and no result, as one that only rewords an answer, did not make the calls.
    has_turns = any(message["role"] in ("assistant", "tool") for t in threads for message in t.messages[:-1])
    saw_the_steps = has_turns or any(thread.tools for thread in threads) or not episode.steps
    return threads if threads and saw_the_steps else [_from_steps(episode), *threads]


def _from_steps(episode: Exported) -> _Thread:
    messages: list[JSON] = []
    for item in in_order(episode):
        if isinstance(item, Step):
            call = call_of(item, episode)
            messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
            messages.append({"role": "tool", "content": text_of(item), "tool_call_id": call["id"]})
        else:
            messages.append({"role": item.role, "content": item.text})
    return _Thread(messages, list(episode.tools.values()))

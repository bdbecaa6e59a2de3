"""Finding an agent's words in what it sends back: JSON of its own design, an OpenAI-style reply, or a stream."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

from aw_bridge.runner.agents.resident.interface import TurnFailedError
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import as_mapping, shorten, to_json

_USUAL_FIELDS = (
    *("choices", "reply", "response", "answer", "final_output", "output_text", "output", "result", "data"),
    *("message", "messages", "delta", "content", "text", "token", "chunk"),
)
_NOT_SPEECH = re.compile(
    r"tool|function|reason|think|status|start|meta|debug|ping|^(?:human|user|system)$", re.IGNORECASE
)
_WHOLE_REPLY = re.compile(r"done|complete|final|values|result|end$", re.IGNORECASE)


def reply_in(value: Any, field: str | None) -> str:
    """Return the words in a whole reply. `field` is a path such as `data.answer`, or None for a usual one."""
    if (text := _words(value, field)) is not None:
        return text
    fields = as_mapping(value)
    if fields.get("error"):
        raise TurnFailedError(f"it replied with the error {_quoted(fields['error'])}")
    if field is None and len(texts := [item for item in fields.values() if isinstance(item, str)]) == 1 == len(fields):
        return texts[0]
    if field is None and "messages" in fields:
        return ""  # the agent has not spoken since the user did
    problem = f"has no field {field}" if field else "has its words in no usual field"
    raise InputError(f"The agent's reply {problem}. Name the right one with --reply. It was: {_quoted(value)}")


def reply_in_stream(events: Iterable[tuple[str, str]], field: str | None) -> str:
    """Join the words in a stream's events, each given by its name and its data. An event may repeat all before it."""
    pieces: list[str] = []
    for name, data in events:
        value = _parsed(data)
        fields = as_mapping(value)
        kind = f"{name} {fields.get('type') or fields.get('event') or ''}".strip()
        if "error" in kind.lower() or fields.get("error"):
            raise TurnFailedError(f"its stream had the error {_quoted(fields.get('error') or value)}")
        if data == "[DONE]" or _NOT_SPEECH.search(kind) or not (text := _words(value, field)):
            continue
        if "messages" in fields or (fields and _WHOLE_REPLY.search(kind) and _repeats(text, pieces)):
            pieces = [text]
        elif not _WHOLE_REPLY.search(kind) or not pieces:
            pieces.append(text)
    is_cumulative = len(set(pieces)) > 1 and all(later.startswith(each) for each, later in pairwise(pieces))
    return pieces[-1] if is_cumulative else "".join(pieces)


def server_sent_events(text: str) -> Iterator[tuple[str, str]]:
    """Yield the name and the data of each event in a `text/event-stream`."""
    for block in re.sub(r"\r\n?", "\n", text).split("\n\n"):
        lines = [line.partition(":") for line in block.split("\n")]
        if data := [value.removeprefix(" ") for key, _, value in lines if key == "data"]:
            yield next((value.strip() for key, _, value in lines if key == "event"), ""), "\n".join(data)


def _repeats(text: str, pieces: list[str]) -> bool:
    """Whether the text of a closing event is the reply once more, and not a note such as "ok"."""
    so_far = "".join(pieces).strip()
    return so_far.endswith(text.strip()) or so_far in text


def _parsed(data: str) -> Any:
    """Parse an event's data if it is JSON. A bare number or word is a piece of text."""
    try:
        return json.loads(data) if data[:1] in ("{", "[", '"') else data
    except ValueError:
        return data


def _words(value: Any, field: str | None) -> str | None:
    if field is None:
        return _usual_words(value)
    try:
        for step in field.split("."):
            value = value[int(step)] if isinstance(value, list) else as_mapping(value)[step]
    except (LookupError, ValueError):
        return None
    return text if (text := _usual_words(value)) is not None else "" if value is None else to_json(value)


def _usual_words(value: Any) -> str | None:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return _words_of_a_list(value)
    fields = as_mapping(value)
    if _NOT_SPEECH.search(_speaker(fields)):
        return None
    found = (_usual_words(fields[name]) for name in _USUAL_FIELDS if name in fields)
    return next((text for text in found if text is not None), None)


def _words_of_a_list(items: list[Any]) -> str | None:
    """Return the last thing that the agent said in a list of messages, or all the text in a list of blocks."""
    speakers = [_speaker(as_mapping(item)).lower() for item in items]
    start = max((at + 1 for at, speaker in enumerate(speakers) if speaker in ("human", "user")), default=0)
    texts = [text for item in items[start:] if (text := _usual_words(item)) is not None]
    if not texts:
        return None
    return next(filter(None, reversed(texts)), "") if {"ai", "assistant"} & {*speakers} else "".join(texts)


def _speaker(fields: dict[str, Any]) -> str:
    return str(fields.get("role") or fields.get("type") or "")


def _quoted(value: Any) -> str:
    return shorten(to_json(value), 300)

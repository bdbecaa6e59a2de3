"""Reading of replies in the Chat Completions, Responses, Messages and Gemini APIs, as far as recording needs it."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from aw_bridge.util.values import JSON, as_mapping, to_json
from aw_bridge_servers.gateway import gemini

_REPEATED = ("id", "role", "type", "index")


class Api(NamedTuple):
    """One model API, with the functions that read its replies."""

    name: str
    path: str
    joined: Callable[[list[JSON]], JSON]
    """Joins the events of a stream into the body that the request would have got without streaming."""
    is_whole: Callable[[JSON], bool]
    """Whether such a body came from a stream that reached its end."""
    text: Callable[[JSON], str]
    """Returns the text of a body."""
    calls: Callable[[JSON], list[JSON]]
    """Returns the tool calls of a body."""

    def tool_calls(self, body: Any) -> list[str]:
        """Return each tool call of a body as a line with its name and its arguments."""
        calls = self.calls(as_mapping(body))
        return [f"{call.get('name')} {call.get('arguments') or to_json(call.get('input', {}))}" for call in calls]


def events(stream: str) -> list[JSON]:
    """Parse the JSON events of a server-sent event stream."""
    found = []
    for block in re.sub(r"\r\n?", "\n", stream.removeprefix("\ufeff")).split("\n\n"):
        data = "\n".join(line[5:] for line in block.split("\n") if line.startswith("data:"))
        with suppress(ValueError, RecursionError):  # comments, [DONE], and an event that was cut off
            found.append(json.loads(data or block))  # Gemini ends a failed stream with bare JSON
    return objects(found)


def array_items(stream: str) -> list[JSON]:
    """Parse the objects of a JSON array, as far as it has arrived."""
    found, end, decoder = [], 0, json.JSONDecoder()
    with suppress(ValueError, RecursionError):
        while True:
            item, end = decoder.raw_decode(stream, stream.index("{", end))
            found.append(item)
    return found


def tokens(body: JSON) -> tuple[int | None, int | None]:
    """Return a reply's counts of prompt tokens and of completion tokens."""
    if "usageMetadata" in body:
        return gemini.tokens(body)
    usage = {name: count for name, count in as_mapping(body.get("usage")).items() if isinstance(count, int)}
    if "input_tokens" not in usage:
        return usage.get("prompt_tokens"), usage.get("completion_tokens")
    # Anthropic counts cached input apart.
    return sum(count for name, count in usage.items() if name.endswith("input_tokens")), usage.get("output_tokens")


def objects(value: Any) -> list[JSON]:
    """Return the JSON objects in a list. Any other value gives an empty list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def of_type(kind: str, value: Any) -> list[JSON]:
    """Return the JSON objects in a list whose `type` is `kind`."""
    return [item for item in objects(value) if item.get("type") == kind]


def text_of(content: Any) -> str:
    """Return the text of a message's content, which is a string or a list of parts."""
    if isinstance(content, str):
        return content
    parts = [part for part in objects(content) if part.get("type") in ("text", "output_text", "input_text")]
    return "".join(str(part.get("text") or "") for part in parts)


def without_thoughts(text: str) -> str:
    """Strip a reply's reasoning, which a server with no reasoning parser leaves in. A check would read it as answer."""
    if text.lstrip().startswith("<think>") or ("</think>\n" in text and "<think>" not in text):
        return text.partition("</think>")[2].lstrip()
    return text


def _join_chat(chunks: list[JSON]) -> JSON:
    body: JSON = {}
    choices: dict[Any, JSON] = {}
    for chunk in chunks:
        body |= {key: value for key, value in chunk.items() if value is not None}
        for piece in objects(chunk.get("choices")):
            index = piece.get("index", 0)
            choice = choices.setdefault(index, {"index": index, "message": {"role": "assistant", "content": None}})
            _extend(choice, {"message" if key == "delta" else key: value for key, value in piece.items()})
            if piece.get("finish_reason"):
                choice["finish_reason"] = piece["finish_reason"]
    for choice in choices.values():
        for call in objects(as_mapping(choice["message"]).get("tool_calls")):
            call.pop("index", None)
    return body | {"object": "chat.completion", "choices": list(choices.values())}


def _extend(whole: JSON, piece: JSON) -> None:
    """Merge a streamed delta into `whole`."""
    for key, value in piece.items():
        old = whole.get(key)
        if value is None or (key in _REPEATED and old):
            continue
        if key == "tool_calls":
            _extend_calls(whole.setdefault(key, []), objects(value))
        elif isinstance(value, dict):
            whole[key] = as_mapping(old)
            _extend(whole[key], value)
        elif isinstance(value, str | list) and type(old) is type(value) and (key, old) != ("name", value):
            whole[key] += value
        else:
            whole[key] = value


def _extend_calls(calls: list[JSON], pieces: list[JSON]) -> None:
    for piece in pieces:
        # Some providers give every call the same index, or none, so a new id starts a new call.
        same = [call for call in calls if call.get("index") == piece.get("index")]
        if not same or (piece.get("id") and same[-1].get("id") not in (None, piece["id"])):
            calls.append({})
            same = calls
        _extend(same[-1], piece)


def first_message(body: JSON) -> JSON:
    """Return the message of a chat completion's first choice."""
    return next((as_mapping(choice.get("message")) for choice in objects(body.get("choices"))), {})


def _join_responses(stream: list[JSON]) -> JSON:
    body: JSON = next((event["response"] for event in reversed(stream) if as_mapping(event.get("response"))), {})
    done = [event.get("item") for event in stream if event.get("type") == "response.output_item.done"]
    errors = [{"error": event} for event in stream if event.get("type") == "error"]
    return body | {"output": body.get("output") or done} | (errors[0] if errors else {})


def _join_messages(stream: list[JSON]) -> JSON:
    body: JSON = {}
    blocks: dict[Any, JSON] = {}
    for event in stream:
        delta = as_mapping(event.get("delta"))
        match event.get("type"):
            case "message_start":
                body = as_mapping(event.get("message"))
            case "content_block_start":
                blocks[event.get("index")] = as_mapping(event.get("content_block"))
            case "content_block_delta":
                piece = {"citations": [delta["citation"]]} if "citation" in delta else delta
                _extend(blocks.setdefault(event.get("index"), {}), piece)
            case "message_delta":
                counts = {name: count for name, count in as_mapping(event.get("usage")).items() if count is not None}
                body |= delta | {"usage": as_mapping(body.get("usage")) | counts}
            case "error":
                body["error"] = event.get("error")
    return body | {"content": list(_with_inputs(blocks))}


def _with_inputs(blocks: dict[Any, JSON]) -> Iterator[JSON]:
    for block in blocks.values():
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            block["input"] = json.loads(block["partial_json"] or "{}")
            del block["partial_json"]
        yield block


APIS = (
    Api(
        "chat",
        "/chat/completions",
        _join_chat,
        lambda body: any(choice.get("finish_reason") for choice in body["choices"]),
        lambda body: text_of(first_message(body).get("content")),
        lambda body: [as_mapping(call.get("function")) for call in objects(first_message(body).get("tool_calls"))],
    ),
    Api(
        "responses",
        "/responses",
        _join_responses,
        lambda body: body.get("status") in ("completed", "incomplete"),
        lambda body: "\n".join(text_of(item.get("content")) for item in of_type("message", body.get("output"))),
        lambda body: of_type("function_call", body.get("output")),
    ),
    Api(
        "messages",
        "/messages",
        _join_messages,
        lambda body: bool(body.get("stop_reason")),
        lambda body: text_of(body.get("content")),
        lambda body: of_type("tool_use", body.get("content")),
    ),
)
"""The APIs that have a fixed path under a base URL."""
CHAT = APIS[0]
GEMINI = Api(
    "gemini",
    ":generateContent",
    gemini.joined,
    gemini.is_whole,
    lambda body: gemini.text(gemini.first_content(body)),
    lambda body: [call | {"input": call.get("args", {})} for call in gemini.calls(gemini.first_content(body))],
)


def hosted_servers(request: JSON) -> list[JSON]:
    """Return the MCP servers that a request asks the provider to call by itself."""
    return [*of_type("mcp", request.get("tools")), *objects(request.get("mcp_servers"))]


def api_named(name: str) -> Api:
    return next(api for api in (*APIS, GEMINI) if api.name == name)


def api_at(path: str) -> Api | None:
    """Return the one of `APIS` that a URL's path belongs to, or None."""
    path = path.rstrip("/")
    return None if "/threads/" in path else next((api for api in APIS if path.endswith(api.path)), None)

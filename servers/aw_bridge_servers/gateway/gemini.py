"""Gemini's generateContent: what its URLs say, and the reading of its requests and replies.

Gemini takes JSON in protobuf's manner: a field may be in snake_case, and a list of one item may be the item alone.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any, Literal, NamedTuple

from yarl import URL

from aw_bridge.util.values import JSON, as_mapping

PATH = re.compile(r"/(?:models|tunedModels|endpoints)/(?P<model>.+):(?P<method>generateContent|streamGenerateContent)$")
_PARTIAL_VALUES = ("stringValue", "numberValue", "boolValue", "nullValue")


class GeminiCall(NamedTuple):
    """What a Gemini call says in its URL, and other APIs say in the body."""

    model: str
    stream: Literal["sse", "array"] | None

    @property
    def as_fields(self) -> JSON:
        """The same under the names that the other APIs use, so that a stored request is complete without its URL."""
        return {"model": self.model} | ({"stream": True} if self.stream else {})


def call_at(url: URL) -> GeminiCall | None:
    """Return what a URL of the Gemini API or of Vertex AI asks for, or None if it is not a generateContent call."""
    if (found := PATH.search(url.path)) is None:
        return None
    if found["method"] == "generateContent":
        return GeminiCall(found["model"], None)
    is_sse = (url.query.get("alt") or url.query.get("$alt") or "").startswith("sse")
    return GeminiCall(found["model"], "sse" if is_sse else "array")


def with_model(url: URL, model: str) -> URL:
    """Return the URL of the same call to another model."""
    found = PATH.search(url.path)
    assert found
    name = model.removeprefix("models/")
    return url.with_path(f"{url.path[: found.start('model')]}{name}:{found['method']}", keep_query=True)


def fields(value: Any) -> JSON:
    """Return an object's fields that are set, with their names in camelCase."""
    given = as_mapping(value).items()
    return {re.sub("_([a-z])", lambda at: at[1].upper(), name): item for name, item in given if item is not None}


def items(value: Any) -> list[JSON]:
    """Return the `fields` of each object in a list."""
    return [fields(item) for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def parts(content: Any) -> list[JSON]:
    return items(as_mapping(content).get("parts"))


def turns(contents: Any) -> list[JSON]:
    """Return a request's contents with each reply in one piece. Clients keep a streamed reply chunk by chunk."""
    found: list[JSON] = []
    for role, group in groupby(items(contents), key=lambda content: content.get("role")):
        if role == "model":
            found.append({"role": role, "parts": merged([part for content in group for part in parts(content)])})
        else:
            found += group
    return found


def first_content(reply: JSON) -> JSON:
    """Return the content of a reply's first candidate."""
    return next((as_mapping(candidate.get("content")) for candidate in items(reply.get("candidates"))), {})


def text(content: Any, *, of_thoughts: bool = False, separator: str = "") -> str:
    """Return what a content says, or with `of_thoughts` what it thinks."""
    chosen = [part for part in parts(content) if bool(part.get("thought")) == of_thoughts]
    return separator.join(part["text"] for part in chosen if isinstance(part.get("text"), str))


def calls(content: Any) -> list[JSON]:
    """Return the function calls in a content."""
    return [fields(part["functionCall"]) for part in parts(content) if "functionCall" in part]


def tools(request: JSON) -> Iterator[tuple[str, JSON]]:
    """Yield each tool of a request after its kind, such as `functionDeclarations` or `googleSearch`."""
    for tool in items(request.get("tools")):
        yield from ((kind, each) for kind, value in tool.items() for each in items(value))


def hosted_servers(request: JSON) -> list[JSON]:
    """Return the URL and the headers of each MCP server that a request asks Google to call."""
    return [fields(tool.get("streamableHttpTransport")) for kind, tool in tools(request) if kind == "mcpServers"]


def hides_tools(request: JSON) -> bool:
    """Whether the reply may call functions that the request doesn't declare."""
    return "cachedContent" in fields(request) or any(kind == "computerUse" for kind, _ in tools(request))


def tokens(reply: JSON) -> tuple[int | None, int | None]:
    """Return a reply's counts of prompt tokens and of completion tokens. Gemini counts thoughts apart."""
    usage = {name: count for name, count in fields(reply.get("usageMetadata")).items() if isinstance(count, int)}
    if "promptTokenCount" not in usage:
        return None, None
    prompt = usage["promptTokenCount"] + usage.get("toolUsePromptTokenCount", 0)
    return prompt, usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)


def is_whole(reply: JSON) -> bool:
    """Whether a reply has reached its end. One to a blocked prompt has no candidate."""
    is_blocked = "blockReason" in fields(reply.get("promptFeedback"))
    return is_blocked or any(candidate.get("finishReason") for candidate in items(reply.get("candidates")))


def joined(chunks: list[JSON]) -> JSON:
    """Join the chunks of a stream into the reply that the request would have got without streaming."""
    reply: JSON = {}
    candidates: dict[Any, JSON] = {}
    for chunk in chunks:
        reply |= chunk
        for piece in items(chunk.get("candidates")):
            candidate = candidates.setdefault(piece.get("index", 0), {})
            said = [*parts(candidate.get("content")), *parts(piece.get("content"))]
            candidate |= piece | {"content": {"role": "model", "parts": merged(said)}}
    return reply | ({"candidates": list(candidates.values())} if candidates else {})


def merged(pieces: list[JSON]) -> list[JSON]:
    """Merge the parts that a stream has split: texts, and function calls whose arguments come bit by bit."""
    whole: list[JSON] = []
    for piece in pieces:
        last = whole[-1] if whole else {}
        if _continues_text(last, piece):
            whole[-1] = last | piece | {"text": last["text"] + piece["text"]}
        elif "functionCall" in piece and fields(last.get("functionCall")).get("willContinue"):
            whole[-1] = last | piece | {"functionCall": _extended(last["functionCall"], piece["functionCall"])}
        elif "partialArgs" in fields(piece.get("functionCall")):
            whole.append(piece | {"functionCall": _extended({}, piece["functionCall"])})
        elif piece != {"text": ""} or not whole:
            whole.append(piece)
    return whole[1:] if len(whole) > 1 and whole[0] == {"text": ""} else whole


def _continues_text(last: JSON, piece: JSON) -> bool:
    are_texts = isinstance(last.get("text"), str) and isinstance(piece.get("text"), str)
    return are_texts and bool(last.get("thought")) == bool(piece.get("thought")) and "thoughtSignature" not in last


def _extended(call: Any, piece: Any) -> JSON:
    """Return a function call with the next piece of it added."""
    whole = {name: value for name, value in fields(call).items() if name != "willContinue"} | fields(piece)
    for partial in items(whole.pop("partialArgs", None)):
        steps = re.findall(r"\[(\d+)\]|\['([^']*)'\]|\.([^.\[]+)", str(partial.get("jsonPath")))
        path = [int(index) if index else quoted or name for index, quoted, name in steps]
        for kind in (kind for kind in _PARTIAL_VALUES if kind in partial):
            whole["args"] = _with_value(whole.get("args"), path, None if kind == "nullValue" else partial[kind])
    return whole


def _with_value(old: Any, path: list[int | str], value: Any) -> Any:
    """Return `old` with the value at that path. A string is added to the end of a string that is already there."""
    if not path:
        return old + value if isinstance(old, str) and isinstance(value, str) else value
    step, *rest = path
    if isinstance(step, str):
        return as_mapping(old) | {step: _with_value(as_mapping(old).get(step), rest, value)}
    listed = old if isinstance(old, list) else []
    return [*listed[:step], _with_value(listed[step] if step < len(listed) else None, rest, value), *listed[step + 1 :]]

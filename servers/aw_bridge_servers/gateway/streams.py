"""Conversion of a whole reply to the events of a stream, for a client that asked for one. `apis` does the reverse."""

from collections.abc import Iterator

from aw_bridge.util.values import JSON, as_mapping, to_json
from aw_bridge_servers.gateway.apis import objects

_BEGUN: dict[str, JSON] = {"message": {"content": []}, "function_call": {"arguments": ""}, "reasoning": {"summary": []}}
_TEXTS = {"output_text": "output_text", "summary_text": "reasoning_summary_text", "reasoning_text": "reasoning_text"}


def written(api: str, body: JSON) -> str:
    """Return a reply's body as the text of a server-sent event stream, in the API of that name."""
    if api == "chat":
        return "".join(f"data: {_line(chunk)}\n\n" for chunk in _chat(body)) + "data: [DONE]\n\n"
    if api == "gemini":
        return f"data: {_line(body)}\r\n\r\n"
    events = _messages(body) if api == "messages" else _numbered(_responses(body))
    return "".join(f"event: {event['type']}\ndata: {_line(event)}\n\n" for event in events)


def _line(event: JSON) -> str:
    """Return an event as one line of JSON. Unicode line breaks are escaped, since some clients split lines at them."""
    return to_json(event).translate({code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)})


def _chat(body: JSON) -> Iterator[JSON]:
    pieces = []
    for choice in objects(body.get("choices")):
        delta = dict(as_mapping(choice.get("message")))
        if calls := objects(delta.get("tool_calls")):
            delta["tool_calls"] = [{"index": index, **call} for index, call in enumerate(calls)]
        pieces.append({key: value for key, value in choice.items() if key != "message"} | {"delta": delta})
    yield body | {"object": "chat.completion.chunk", "choices": pieces}


def _numbered(events: Iterator[JSON]) -> Iterator[JSON]:
    return (event | {"sequence_number": number} for number, event in enumerate(events))


def _responses(body: JSON) -> Iterator[JSON]:
    yield {"type": "response.created", "response": body | {"status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(objects(body.get("output"))):
        where = {"output_index": index, "item_id": item.get("id")}
        begun = _BEGUN.get(str(item.get("type")), {})
        yield {"type": "response.output_item.added", "output_index": index, "item": item | begun}
        if item.get("type") == "function_call":
            yield {"type": "response.function_call_arguments.delta", **where, "delta": item.get("arguments")}
            whole = {"name": item.get("name"), "arguments": item.get("arguments")}
            yield {"type": "response.function_call_arguments.done", **where, **whole}
        for key in ("summary", "content"):
            for i, part in enumerate(objects(item.get(key))):
                yield from _part(part, where | {f"{key}_index": i})
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    ending = "response.incomplete" if body.get("status") == "incomplete" else "response.completed"
    yield {"type": ending, "response": body}


def _part(part: JSON, where: JSON) -> Iterator[JSON]:
    name = "reasoning_summary_part" if "summary_index" in where else "content_part"
    text_name = _TEXTS.get(str(part.get("type")))
    yield {"type": f"response.{name}.added", **where, "part": part | {"text": ""} if text_name else part}
    if text_name:
        yield {"type": f"response.{text_name}.delta", **where, "delta": part.get("text"), "logprobs": []}
        yield {"type": f"response.{text_name}.done", **where, "text": part.get("text"), "logprobs": []}
    yield {"type": f"response.{name}.done", **where, "part": part}


def _messages(body: JSON) -> Iterator[JSON]:
    ending = {"stop_reason": body.get("stop_reason"), "stop_sequence": body.get("stop_sequence")}
    yield {"type": "message_start", "message": body | dict.fromkeys(ending) | {"content": []}}
    for index, block in enumerate(objects(body.get("content"))):
        texts = {key: block[key] for key in ("text", "thinking", "signature") if isinstance(block.get(key), str)}
        deltas: list[JSON] = [{"type": f"{key}_delta", key: text} for key, text in texts.items()]
        begun = block | dict.fromkeys(texts, "")
        if "input" in block:
            deltas.append({"type": "input_json_delta", "partial_json": to_json(block["input"])})
            begun["input"] = {}
        yield {"type": "content_block_start", "index": index, "content_block": begun}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": ending, "usage": body.get("usage") or {"output_tokens": 0}}
    yield {"type": "message_stop"}

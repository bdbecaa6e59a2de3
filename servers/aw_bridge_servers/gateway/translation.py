"""Translation between Chat Completions, which trainers read and which gives token ids, and the other APIs."""

import json
import secrets
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from aw_bridge.util.values import JSON, as_mapping, to_json
from aw_bridge_servers.gateway import gemini, gemini_translation
from aw_bridge_servers.gateway.apis import first_message, objects, of_type, text_of

_SAME = ("model", "temperature", "top_p", "top_k", "max_tokens", "parallel_tool_calls")
_RENAMED = {"max_output_tokens": "max_tokens", "stop_sequences": "stop"}
_ON_THE_SERVER = ("previous_response_id", "conversation")
_KNOWN = (
    *("message", "function", "function_call", "function_call_output", "reasoning"),
    *("text", "tool_use", "tool_result", "thinking"),
)
_MEDIA = ("image_url", "input_image", "image", "input_audio", "audio", "input_file", "file", "document")


class UntranslatableError(Exception):
    """Chat Completions has no place for a part of the request."""


def chat_request(api: str, request: JSON, *, strict: bool = False) -> JSON:
    """Translate a request to Chat Completions. With `strict`, raise UntranslatableError rather than lose a part.

    A Gemini request is checked beforehand instead, with `gemini_translation.untranslatable`.
    """
    if api == "chat":
        return request
    if api == "gemini":
        return gemini_translation.chat_request(request, to_send=strict)
    if strict and (name := next((name for name in _ON_THE_SERVER if request.get(name)), None)):
        raise UntranslatableError(f"token ids need the whole conversation in each request, and this one has {name}")
    if strict and _has_media(request):
        raise UntranslatableError("token ids of images, sound and files need the Chat Completions API")
    system = text_of(request.get("instructions") or request.get("system"))
    given = request.get("input" if api == "responses" else "messages")
    items = [{"role": "user", "content": given}] if isinstance(given, str) else objects(given)
    if strict and (kind := _first_unknown(api, items, objects(request.get("tools")))):
        raise UntranslatableError(f"token ids need plain messages and function tools, and this request has {kind!r}")
    chat = {_RENAMED.get(name, name): request[name] for name in (*_SAME, *_RENAMED) if request.get(name) is not None}
    chat["messages"] = ([{"role": "system", "content": system}] if system else []) + _messages(api, items)
    tools = [tool for tool in objects(request.get("tools")) if tool.get("type", "custom") in ("function", "custom")]
    if tools:
        chat["tools"] = [as_function(tool) for tool in tools]
        chat["tool_choice"] = _tool_choice(request.get("tool_choice"))
    form = as_mapping(as_mapping(request.get("text") or request.get("output_config")).get("format"))
    if form.get("type") == "json_schema":
        schema = {"name": form.get("name", "reply"), "schema": form.get("schema")}
        chat["response_format"] = {"type": "json_schema", "json_schema": schema}
    elif form.get("type") == "json_object":
        chat["response_format"] = form
    return chat


def _first_unknown(api: str, items: list[JSON], tools: list[JSON]) -> str | None:
    if api == "responses":
        kinds = [item.get("type", "message" if "role" in item else "item_reference") for item in (*items, *tools)]
    else:
        kinds = [block.get("type") for message in items for block in objects(message.get("content"))]
        kinds += [tool.get("type") for tool in tools if "input_schema" not in tool]
    return next((str(kind) for kind in kinds if kind not in _KNOWN), None)


def _has_media(request: JSON) -> bool:
    def holds(parts: Any) -> bool:
        return any(p.get("type") in _MEDIA or holds(p.get("content") or p.get("output")) for p in objects(parts))

    return holds(request.get("messages") or request.get("input"))


def with_placeholders(content: Any) -> str:
    """Return a message's text, with a word in brackets for each image, sound or file."""
    parts = (f"[{part['type']}]" if part.get("type") in _MEDIA else text_of([part]) for part in objects(content))
    return content if isinstance(content, str) else "".join(parts)


def as_function(tool: JSON) -> JSON:
    """Convert a tool of the Responses API, the Messages API or MCP to a function of Chat Completions."""
    schema = tool.get("parameters") or tool.get("input_schema") or tool.get("inputSchema") or {"type": "object"}
    function = {"name": tool.get("name"), "description": tool.get("description") or "", "parameters": schema}
    return {"type": "function", "function": function}


def chat_message(api: str, reply: JSON) -> JSON:
    """Return what the model said in a reply, as a message of Chat Completions."""
    if api == "chat":
        return first_message(reply)
    if api == "gemini":
        return gemini_translation.chat_message(gemini.first_content(reply))
    items = objects(reply.get("output")) if api == "responses" else [reply | {"role": "assistant"}]
    return next(iter(_messages(api, items)), {"role": "assistant", "content": ""})


def with_parsed_arguments(calls: Iterable[JSON]) -> list[JSON]:
    """Parse each call's arguments, since chat templates expect objects. Arguments that are not JSON stay text."""
    parsed = []
    for call in calls:
        function = as_mapping(call.get("function"))
        arguments = function.get("arguments") or {}
        with suppress(ValueError, TypeError, RecursionError):
            arguments = json.loads(arguments, parse_constant=str)  # type: ignore[arg-type]
        written = {"name": function.get("name"), "arguments": arguments}
        parsed.append({"id": call.get("id"), "type": "function", "function": written})
    return parsed


def reply_in(api: str, chat: JSON) -> JSON:
    """Translate a chat completion to a reply in that one of `APIS`."""
    if api == "chat":
        return chat
    message, usage = first_message(chat), as_mapping(chat.get("usage"))
    text, calls = text_of(message.get("content")), objects(message.get("tool_calls"))
    thoughts = text_of(message.get("reasoning") or message.get("reasoning_content"))
    is_cut = chat["choices"][0].get("finish_reason") == "length"
    counts = {"input_tokens": usage.get("prompt_tokens") or 0, "output_tokens": usage.get("completion_tokens") or 0}
    if api == "messages":
        blocks: list[JSON] = [{"type": "thinking", "thinking": thoughts, "signature": ""}] if thoughts else []
        if text:
            blocks.append({"type": "text", "text": text})
        for call in with_parsed_arguments(calls):
            name, arguments = call["function"].values()
            blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": as_mapping(arguments)})
        ending = {"stop_reason": "tool_use" if calls else "max_tokens" if is_cut else "end_turn", "stop_sequence": None}
        said = {"id": _id("msg"), "type": "message", "role": "assistant", "content": blocks}
        return said | ending | {"model": chat.get("model"), "usage": counts}
    words = [{"type": "output_text", "text": text, "annotations": []}]
    reasoning = {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": thoughts}]}
    items: list[JSON] = [reasoning | {"id": _id("rs")}] if thoughts else []
    if text:
        items.append({"type": "message", "id": _id("msg"), "role": "assistant", "content": words})
    items += [{"type": "function_call", "id": _id("fc"), "call_id": c.get("id"), **c["function"]} for c in calls]
    details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    return {
        "id": _id("resp"),
        "object": "response",
        "created_at": chat.get("created", 0),
        "model": chat.get("model"),
        "status": "completed",  # clients raise on `incomplete`, which would turn a long reply into a crash
        "output": [item | {"status": "completed"} for item in items],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": counts | details | {"total_tokens": sum(counts.values())},
    }


def _messages(api: str, items: list[JSON]) -> list[JSON]:
    """Convert items to chat messages. The pieces of one assistant turn become one message."""
    messages: list[JSON] = []
    for item in items:
        for piece in _from_responses_item(item) if api == "responses" else _from_anthropic_message(item):
            if messages and piece["role"] == messages[-1]["role"] == "assistant":
                for name, value in piece.items():
                    if name != "role":
                        messages[-1][name] = messages[-1].get(name, type(value)()) + value
            else:
                messages.append({"role": piece["role"], "content": ""} | piece)
    return messages


def _from_responses_item(item: JSON) -> Iterator[JSON]:
    match item.get("type", "message"):
        case "message":
            yield {"role": item.get("role", "user"), "content": with_placeholders(item.get("content"))}
        case "function_call":
            yield _tool_call(item.get("call_id"), item.get("name"), item.get("arguments"))
        case "function_call_output":
            yield _tool_result(item.get("call_id"), item.get("output"))
        case "reasoning" if thoughts := "".join(str(p.get("text") or "") for p in objects(item.get("content"))):
            yield {"role": "assistant", "reasoning_content": thoughts}


def _from_anthropic_message(message: JSON) -> Iterator[JSON]:
    content = message.get("content")
    results = of_type("tool_result", content)
    for block in results:
        yield _tool_result(block.get("tool_use_id"), block.get("content"))
    if (text := with_placeholders(content)) or not results:
        yield {"role": message.get("role", "user"), "content": text}
    for block in objects(content):
        if block.get("type") == "tool_use":
            yield _tool_call(block.get("id"), block.get("name"), to_json(block.get("input", {})))
        elif block.get("type") == "thinking" and block.get("thinking"):
            yield {"role": "assistant", "reasoning_content": str(block["thinking"])}


def _tool_call(call_id: Any, name: Any, arguments: Any) -> JSON:
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
    return {"role": "assistant", "tool_calls": [call]}


def _tool_result(call_id: Any, content: Any) -> JSON:
    return {"role": "tool", "tool_call_id": call_id, "content": with_placeholders(content)}


def _tool_choice(given: Any) -> Any:
    if name := as_mapping(given).get("name"):
        return {"type": "function", "function": {"name": name}}
    kind = given if isinstance(given, str) else as_mapping(given).get("type")
    return {"any": "required", "required": "required", "none": "none"}.get(str(kind), "auto")


def _id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(12)}"

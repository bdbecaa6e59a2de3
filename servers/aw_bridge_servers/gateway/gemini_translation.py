"""Translation between Gemini's generateContent and Chat Completions."""

import json
from collections.abc import Iterator
from typing import Any

from aw_bridge.util.values import JSON, as_mapping, to_json
from aw_bridge_servers.gateway import gemini
from aw_bridge_servers.gateway.apis import objects, text_of
from aw_bridge_servers.gateway.gemini import fields, items

_SETTINGS = {
    "temperature": "temperature",
    "topP": "top_p",
    "maxOutputTokens": "max_tokens",
    "stopSequences": "stop",
    "candidateCount": "n",
    "seed": "seed",
    "presencePenalty": "presence_penalty",
    "frequencyPenalty": "frequency_penalty",
}
_PLAIN_PARTS = {"text", "thought", "thoughtSignature", "functionCall", "functionResponse", "partMetadata"}
_FINISH_REASONS = {"length": "MAX_TOKENS", "content_filter": "SAFETY"}
# Google's older clients send an enum as its number.
_TYPES = dict(zip("1234567", ("string", "number", "integer", "boolean", "array", "object", "null"), strict=True))
_TOOL_CHOICES = {"ANY": "required", "2": "required", "NONE": "none", "3": "none"}


def untranslatable(request: JSON) -> str | None:
    """Name the first thing in a request that Chat Completions has no place for. Returns None if there is none."""
    return next(_untranslatable(fields(request)), None)


def _untranslatable(request: JSON) -> Iterator[str]:
    if not items(request.get("contents")):
        yield "no `contents`"
    if request.get("cachedContent"):
        yield "`cachedContent`, which only Google can read"
    yield from (f"Google's own tool `{kind}`" for kind, _ in gemini.tools(request) if kind != "functionDeclarations")
    for content in [*items(request.get("systemInstruction")), *items(request.get("contents"))]:
        for part in gemini.parts(content):
            if not (_image_url(part) and content.get("role") != "model"):
                yield from (f"a part with `{name}`" for name in part if name not in _PLAIN_PARTS)
            if fields(part.get("functionResponse")).get("parts"):
                yield "a function's result with media in it"
    config = fields(request.get("generationConfig"))
    if (form := config.get("responseMimeType", "text/plain")) not in ("text/plain", "application/json"):
        yield f"the `responseMimeType` {form}"
    if str(config.get("responseModalities") or ["TEXT"]).upper() not in ("['TEXT']", "[1]"):
        yield "`responseModalities` other than text"


def chat_request(request: JSON, *, to_send: bool) -> JSON:
    """Translate a request. `to_send` makes it fit for a server, and otherwise it is only to be read."""
    request = fields(request)
    config = fields(request.get("generationConfig"))
    chat: JSON = {ours: config[name] for name, ours in _SETTINGS.items() if name in config}
    chat["model"] = request.get("model")
    if isinstance(config.get("topK"), int | float):
        chat["top_k"] = int(config["topK"])
    system = gemini.text(request.get("systemInstruction"), separator="\n")
    chat["messages"] = [{"role": "system", "content": system}] if system else []
    chat["messages"] += _messages(request.get("contents"), unique_ids=to_send)
    calling = fields(fields(request.get("toolConfig")).get("functionCallingConfig"))
    allowed = names if isinstance(names := calling.get("allowedFunctionNames"), list) else []
    declared = [tool for kind, tool in gemini.tools(request) if kind == "functionDeclarations"]
    if declared := [tool for tool in declared if not (to_send and allowed) or tool.get("name") in allowed]:
        chat["tools"] = list(map(_function, declared))
        chat["tool_choice"] = _TOOL_CHOICES.get(str(calling.get("mode", "AUTO")).upper(), "auto")
        if chat["tool_choice"] == "required" and len(allowed) == 1:
            chat["tool_choice"] = {"type": "function", "function": {"name": allowed[0]}}
    if schema := config.get("responseJsonSchema") or _json_schema(config.get("responseSchema")):
        chat["response_format"] = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
    elif config.get("responseMimeType") == "application/json":
        chat["response_format"] = {"type": "json_object"}
    return chat


def _function(declared: JSON) -> JSON:
    schema = declared.get("parametersJsonSchema") or _json_schema(declared.get("parameters")) or {"type": "object"}
    function = {"name": declared.get("name"), "description": declared.get("description") or "", "parameters": schema}
    return {"type": "function", "function": function}


def _json_schema(given: Any) -> JSON:
    """Convert a schema from Gemini's subset of OpenAPI to JSON Schema."""
    schema: JSON = {}
    for name, value in fields(given).items():
        if name in ("properties", "defs"):
            named = {key: _json_schema(item) for key, item in as_mapping(value).items()}
            schema["$defs" if name == "defs" else name] = named
        elif name in ("items", "additionalProperties") and isinstance(value, dict):
            schema[name] = _json_schema(value)
        elif name == "anyOf":
            schema[name] = list(map(_json_schema, objects(value)))
        elif name == "ref":
            schema["$ref"] = str(value).replace("#/defs/", "#/$defs/")
        elif name == "type" and isinstance(value, str | int):
            if (kind := _TYPES.get(str(value), str(value).lower())) in _TYPES.values():
                schema[name] = kind
        elif name.startswith(("min", "max")) and isinstance(value, str) and value.isdecimal():
            schema[name] = int(value)
        elif name not in ("nullable", "propertyOrdering"):
            schema[name] = value
    return {"anyOf": [schema, {"type": "null"}]} if as_mapping(given).get("nullable") is True else schema


def _messages(contents: Any, *, unique_ids: bool) -> list[JSON]:
    """Convert contents to chat messages.

    Gemini's calls need no id, and a result then answers the first open call of its name. With `unique_ids`, such calls
    are numbered through the conversation. Otherwise each turn is numbered as `chat_message` numbers a reply.
    """
    messages: list[JSON] = []
    unanswered: list[tuple[JSON, str]] = []
    count = 0
    for content in gemini.turns(contents):
        if content.get("role") == "model":
            messages.append(message := chat_message(content))
            unanswered = []
            for call, made in zip(gemini.calls(content), message.get("tool_calls", ()), strict=True):
                if unique_ids:
                    made["id"] = call.get("id") or _call_id(count := count + 1)
                unanswered.append((call, made["id"]))
            continue
        said = gemini.parts(content)
        for result in (fields(part["functionResponse"]) for part in said if "functionResponse" in part):
            answered = {"tool_call_id": _take_call(unanswered, result), "content": to_json(result.get("response", {}))}
            messages.append({"role": "tool"} | answered)
        if others := [part for part in said if "functionResponse" not in part]:
            messages.append({"role": "user", "content": _user_content(others)})
    return messages


def _take_call(unanswered: list[tuple[JSON, str]], result: JSON) -> Any:
    """Remove the call that a result answers from `unanswered`, and return its id in the chat messages."""
    for key in ("id", "name"):
        for at, (call, _) in enumerate(unanswered):
            if key in result and call.get(key) == result[key]:
                return unanswered.pop(at)[1]
    return result.get("id") or result.get("name")


def _call_id(number: int) -> str:
    return f"call{number:05}"  # Mistral's chat templates insist on nine letters and digits


def _user_content(parts: list[JSON]) -> str | list[JSON]:
    if all("text" in part for part in parts):
        return gemini.text({"parts": parts}, separator="\n")
    converted: list[JSON] = []
    for part in parts:
        if url := _image_url(part):
            converted.append({"type": "image_url", "image_url": {"url": url}})
        elif "text" in part:
            converted.append({"type": "text", "text": part["text"]})
        elif part.keys() - _PLAIN_PARTS:
            converted.append({"type": "file"})
    return converted


def _image_url(part: JSON) -> str | None:
    inline = fields(part.get("inlineData"))
    if not str(inline.get("mimeType")).startswith("image/"):
        return None
    # The Python client sends base64 in its URL-safe form, which a data URL can't hold.
    return f"data:{inline['mimeType']};base64,{str(inline.get('data')).replace('-', '+').replace('_', '/')}"


def chat_message(content: JSON) -> JSON:
    """Return one turn of the model as a chat message."""
    calls = [
        {"id": _call_id(number), "type": "function", "function": _called(call)}
        for number, call in enumerate(gemini.calls(content), 1)
    ]
    more = {"reasoning_content": gemini.text(content, of_thoughts=True), "tool_calls": calls}
    return {"role": "assistant", "content": gemini.text(content)} | {key: item for key, item in more.items() if item}


def _called(call: JSON) -> JSON:
    return {"name": call.get("name"), "arguments": to_json(call.get("args", {}))}


def chat_reply(reply: JSON) -> JSON:
    """Return what each candidate of a reply says, as the choices of a chat completion."""
    contents = [as_mapping(candidate.get("content")) for candidate in items(reply.get("candidates"))]
    return {"choices": [{"message": chat_message(content)} for content in contents]}


def reply(chat: JSON, request: JSON) -> JSON:
    """Translate a chat completion to the reply to a Gemini request."""
    thinking = fields(fields(fields(request).get("generationConfig")).get("thinkingConfig"))
    candidates = [
        _candidate(choice, bool(thinking.get("includeThoughts"))) | {"index": index}
        for index, choice in enumerate(objects(chat.get("choices")))
    ]
    usage = as_mapping(chat.get("usage"))
    names = {"promptTokenCount": "prompt", "candidatesTokenCount": "completion", "totalTokenCount": "total"}
    counts = {name: usage[f"{kind}_tokens"] for name, kind in names.items() if usage.get(f"{kind}_tokens") is not None}
    about = {"usageMetadata": counts, "modelVersion": chat.get("model"), "responseId": chat.get("id")}
    return {"candidates": candidates} | {name: value for name, value in about.items() if value}


def _candidate(choice: JSON, with_thoughts: bool) -> JSON:
    message, ending = as_mapping(choice.get("message")), _FINISH_REASONS.get(str(choice.get("finish_reason")), "STOP")
    thoughts = text_of(message.get("reasoning") or message.get("reasoning_content"))
    parts: list[JSON] = [{"text": thoughts, "thought": True}] if thoughts and with_thoughts else []
    if text := text_of(message.get("content") or message.get("refusal")):
        parts.append({"text": text})
    for call in objects(message.get("tool_calls")):
        function = as_mapping(call.get("function"))
        if (arguments := _arguments(function.get("arguments"))) is None:
            ending = "MALFORMED_FUNCTION_CALL"
        else:
            parts.append(
                {"functionCall": fields({"id": call.get("id"), "name": function.get("name"), "args": arguments})}
            )
    return {"content": {"role": "model", "parts": parts or [{"text": ""}]}, "finishReason": ending}


def _arguments(given: Any) -> JSON | None:
    try:
        parsed = json.loads(given, parse_constant=str) if given and isinstance(given, str) else given or {}
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None

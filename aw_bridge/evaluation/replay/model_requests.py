"""The parts of a model request that a replay compares."""

from itertools import dropwhile, groupby
from typing import Any

from aw_bridge.util.values import JSON, as_mapping, sorted_json
from aw_bridge_servers.gateway import gemini
from aw_bridge_servers.gateway.apis import objects

_NOT_COMPARED = {"stream", "stream_options", "user", "metadata", "safety_identifier", "prompt_cache_key", "seed"}
_GEMINI_CALL_PARTS = ("functionCall", "functionResponse")
_SYSTEM_PROMPTS = ("system", "instructions", "systemInstruction")
_CONVERSATIONS = ("messages", "input", "contents")


def comparable(request: JSON) -> JSON:
    """Return a model request without the keys that can't change the reply, and with its unordered lists sorted."""
    if "contents" in request:
        request = _comparable_gemini(gemini.fields(request))
    return {key: _sorted(key, value) for key, value in request.items() if key not in _NOT_COMPARED}


def _comparable_gemini(request: JSON) -> JSON:
    """Do the same for Gemini, and undo the split of earlier replies into chunks, since a replay sends only one."""
    contents = [
        content | {"parts": list(map(_comparable_part, gemini.parts(content)))}
        for content in gemini.items(request.get("contents"))
    ]
    turns = [turn | {"parts": sorted(turn["parts"], key=_answered_function)} for turn in gemini.turns(contents)]
    config = _without(gemini.fields(request.get("generationConfig")), "seed")
    tools = [{kind: tool} for kind, tool in gemini.tools(request)]
    return _without(request, "labels") | {"contents": turns, "generationConfig": config, "tools": tools}


def _comparable_part(part: JSON) -> JSON:
    """Gemini's calls may have no id, and clients then make one up."""
    calls = {kind: _without(gemini.fields(part[kind]), "id") for kind in _GEMINI_CALL_PARTS if kind in part}
    return _without(part, "thoughtSignature") | calls


def _without(fields: JSON, name: str) -> JSON:
    return {key: value for key, value in fields.items() if key != name}


def _answered_function(part: JSON) -> str:
    return str(as_mapping(part.get("functionResponse")).get("name", ""))


def _sorted(key: str, value: Any) -> Any:
    if not isinstance(value, list):
        return value
    if key == "tools":
        return sorted(value, key=sorted_json)
    items = [{k: _sorted(k, v) for k, v in item.items()} if isinstance(item, dict) else item for item in value]
    groups = groupby(items, key=lambda item: bool(_answered_call_id(item)))
    return [item for _, group in groups for item in sorted(group, key=_answered_call_id)]


def _answered_call_id(item: Any) -> str:
    """Return the id of the tool call that this item is the result of, or an empty string."""
    fields = as_mapping(item)
    is_output = fields.get("type") == "function_call_output"
    return str(fields.get("tool_call_id") or fields.get("tool_use_id") or (is_output and fields.get("call_id")) or "")


def without_prompt(request: JSON) -> JSON:
    """Return a request without its system prompt, and without the user messages that open its conversation."""
    rest = {key: value for key, value in request.items() if key not in _SYSTEM_PROMPTS}
    for key in rest.keys() & _CONVERSATIONS:
        turns = (turn for turn in objects(rest[key]) if turn.get("role") not in ("system", "developer"))
        rest[key] = list(dropwhile(lambda turn: turn.get("role") == "user", turns))
    return rest

"""Steps as the agent saw them, in the form of Chat Completions."""

import json

from aw_bridge.plugin import JSON, Exported, Step


def call_of(step: Step, episode: Exported) -> JSON:
    listed = episode.tools.get((step.server, step.tool))
    function = {"name": listed["function"]["name"] if listed else step.tool, "arguments": step.arguments}
    return {"id": f"call_{step.number}", "type": "function", "function": function}


def text_of(step: Step) -> str:
    """With a word in brackets for what is no text."""
    parts = [
        block.get("text", block.get("resource", {}).get("text", f"[{block.get('uri') or block['type']}]"))
        for block in step.result.get("content", ())
    ]
    structured = step.result.get("structuredContent")
    return "\n".join(parts) if parts or structured is None else json.dumps(structured, ensure_ascii=False)


def gist(message: JSON) -> list[object]:
    """The same for a reply and for that reply as the agent sends it back."""
    return [message["role"], message["content"].strip(), [call["function"] for call in message.get("tool_calls", ())]]

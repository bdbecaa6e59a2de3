"""Steps as the agent saw them, in the form of Chat Completions."""

import json

from aw_bridge.plugin import JSON, Exported, Step, block_label, block_text


def call_of(step: Step, episode: Exported) -> JSON:
    listed = episode.tools.get((step.server, step.tool))
    function = {"name": listed["function"]["name"] if listed else step.tool, "arguments": step.arguments}
    return {"id": f"call_{step.number}", "type": "function", "function": function}


def text_of(step: Step) -> str:
    """With a word in brackets for what is no text."""
    texts = [(block, block_text(block)) for block in step.result["content"]]
    parts = [block_label(block) if text is None else text for block, text in texts]
    structured = step.result.get("structuredContent")
    return "\n".join(parts) if parts or structured is None else json.dumps(structured, ensure_ascii=False)


def gist(message: JSON) -> list[object]:
    """The same for a reply and for that reply as the agent sends it back."""
    return [message["role"], message["content"].strip(), [call["function"] for call in message.get("tool_calls", ())]]

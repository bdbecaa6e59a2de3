"""Steps as the agent saw them, in the form of Chat Completions."""

import json

from aw_bridge.plugin import JSON, Exported, Step, Utterance, block_label, block_text


def call_of(step: Step, episode: Exported) -> JSON:
    """Return a step's call as a tool call of Chat Completions."""
    listed = episode.tools.get((step.server, step.tool))
    function = {"name": listed["function"]["name"] if listed else step.tool, "arguments": step.arguments}
    return {"id": f"call_{step.number}", "type": "function", "function": function}


def in_order(episode: Exported) -> list[Step | Utterance]:
    """Return an episode's steps and utterances in order. With no conversation, its prompt and answer stand in."""
    said, summary = list(episode.utterances), episode.summary
    if not said:
        said.append(Utterance(after_step=0, role="user", text=episode.prompt or "", started=summary.started))
        if summary.answer:
            said.append(Utterance(after_step=len(episode.steps), role="assistant", text=summary.answer))
    items: list[Step | Utterance] = [*episode.steps, *said]
    return sorted(items, key=lambda item: item.number if isinstance(item, Step) else item.after_step)


def text_of(step: Step) -> str:
    """Return a step's result as text, with a label in brackets for each block that is not text."""
    texts = [(block, block_text(block)) for block in step.result["content"]]
    parts = [block_label(block) if text is None else text for block, text in texts]
    structured = step.result.get("structuredContent")
    return "\n".join(parts) if parts or structured is None else json.dumps(structured, ensure_ascii=False)


def message_key(message: JSON) -> list[object]:
    """Return a key that is equal for a reply and for that reply as the agent sends it back."""
    return [message["role"], message["content"].strip(), [call["function"] for call in message.get("tool_calls", ())]]

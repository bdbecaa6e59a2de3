"""Qwen-AgentWorld's message format. Everything that writes its prompts or parses its replies is here."""

import json
import re
from collections.abc import Sequence

from aw_bridge.util.values import JSON, as_mapping, to_json

MODEL_NAME = "Qwen/Qwen-AgentWorld-35B-A3B"
CONTEXT_LENGTH = 262_144
SAMPLING = {"temperature": 0.6, "top_p": 0.95, "top_k": 20, "max_tokens": 32_768}

OBSERVATION = "**Environment Observation:**"
_TURN = "### Turn"
_ACTION = "**Action:**"
_STATE = "**Current State:**"
_NOTES = "**Simulation Instruction:**"
_ROWS = "**Records:**"
# A model that knows the goal may let a wrong action reach it, so the section is there and the task is not.
_TASK = "**Task Instruction:**\nNot given. Predict what the action does, whatever it was meant to do.\n\n"
_ACTION_SPACE = "Input Definitions & Action Space"
_ACTION_SPACE_HEADING = re.compile(r"^#+ .*Action Space", re.MULTILINE | re.IGNORECASE)
_RULE = "\n\n---\n\n"
_KEYS_NOT_REPEATED = ("$schema", "type", "title", "properties", "required")
_OPEN, _CLOSE = "<predicted_observation>", "</predicted_observation>"
_THINK, _END_THINK = "<think>", "</think>"

REMINDER = (
    "Reason first about what the environment does with this action. "
    f"Then write the observation, and nothing else, inside {_OPEN}{_CLOSE} tags."
)
JSON_REMINDER = (
    "Reason first about what the environment does with this action. "
    "Then write the observation as one JSON value, with no tags and nothing around it."
)

_TAG = re.compile(f"{_OPEN}|{_CLOSE}")
_TAG_ON_ITS_OWN_LINE = re.compile(rf"^(?:{_OPEN}|{_CLOSE})(?=[ \t\r]*$)", re.MULTILINE)
_MISSPELT_OPEN = re.compile(r"\s*<[\w -]*(?:predict|observ)[\w -]*>")
_TAG_NAME_ALONE = re.compile(r"[^\w\n]{0,8}predicted.observation[^\w\n]{0,8}")
_LEADING_MARKER = re.compile(rf"\A\s*{re.escape(OBSERVATION)}[ \t]*(?:\r?\n)?")
_CONTROL_TOKEN = re.compile(r"<(?=\|\w+\|>)")


def is_agentworld(model: str) -> bool:
    return "agentworld" in model.lower()


def system_message(role: str, actions: str, state: str, examples: str, instruction: str) -> str:
    """Build the system message from its sections, and leave out the empty ones."""
    return _join_sections(
        f"# Role and Objective\n\n{role.strip()}",
        (_ACTION_SPACE, actions),
        ("Initial State", state),
        ("Few-shot Examples", examples),
        ("Simulation Instruction", instruction),
    )


def system_message_from_template(template: str, actions: str, state: str, examples: str, instruction: str) -> str:
    """Fill one of upstream's templates. They hold literal braces, so `str.format` can't."""
    # Upstream's templates end with `{demonstrations}` right after a list, so its value has to bring a heading.
    values = {"tool_definitions": actions, "demonstrations": _join_sections("", ("Few-shot Examples", examples))}
    has_actions = "{tool_definitions}" in template or has_own_actions(template)
    return _join_sections(
        re.sub(r"\{(tool_definitions|demonstrations)\}", lambda match: values[match[1]], template),
        (_ACTION_SPACE, "" if has_actions else actions),
        ("Initial State", state),
        ("Few-shot Examples", "" if "{demonstrations}" in template else examples),
        ("Simulation Instruction", instruction),
    )


def has_own_actions(template: str) -> bool:
    """Whether a template describes the actions itself, and has no placeholder for our tools."""
    return "{tool_definitions}" not in template and _ACTION_SPACE_HEADING.search(template) is not None


def with_summary(system: str, summary: str) -> str:
    """Append to the system message the summary of the turns that a compaction dropped."""
    return _join_sections(system, ("Earlier Turns", without_control_tokens(summary)))


def _join_sections(opening: str, *sections: tuple[str, str]) -> str:
    return _RULE.join([opening.strip(), *(f"# {title}\n\n{text.rstrip()}" for title, text in sections if text.strip())])


def tool_definition(heading: str, description: str, schema: JSON, more: JSON) -> str:
    """Describe a tool in Markdown, as upstream's published data does. `more` adds sections of JSON, by title."""
    required = schema["required"] if isinstance(schema.get("required"), list) else []
    properties = as_mapping(schema.get("properties"))
    parameters = [_parameter(name, subschema, name in required) for name, subschema in properties.items()]
    rest = {key: value for key, value in schema.items() if key not in _KEYS_NOT_REPEATED and value is not False}
    parts = [
        f"### {heading}\n#### **Description**:\n{description.strip()}".rstrip(),
        "\n".join(["#### **Parameters**:", *(parameters or ["- (no parameters)"]), *([to_json(rest)] if rest else [])]),
        *(f"#### **{title}**:\n{to_json(value)}" for title, value in more.items() if value),
    ]
    return "\n\n".join(parts)


def _parameter(name: str, schema: object, is_required: bool) -> str:
    rest = {key: value for key, value in as_mapping(schema).items() if key != "title"}
    kind = rest.pop("type") if isinstance(rest.get("type"), str) else "any"
    description = rest.pop("description", "")
    line = f"- **{name}** `{kind}` ({'REQUIRED' if is_required else 'Optional'}): {description}".rstrip()
    return f"{line} {to_json(rest)}" if rest else line


def example(tool: str, action: str, observation: str) -> str:
    """Format one few-shot example for the system message."""
    return f"## Example: {tool}\n{_ACTION}\n{action}\n{assistant_turn(observation)}"


def json_action(value: object) -> str:
    """Format an action as a fenced block of JSON."""
    return fence(json.dumps(value, ensure_ascii=False, indent=2), "json")


def tool_action(name: str, arguments: JSON) -> str:
    return json_action({"name": name, "arguments": arguments})


def fence(text: str, language: str = "") -> str:
    """Put `text` in a fenced block that none of its lines can close."""
    longest = max((len(run) for run in re.findall(r"^[ \t]*(`+)", text, re.MULTILINE)), default=0)
    marks = "`" * max(longest + 1, 3)
    return f"{marks}{language}\n{without_control_tokens(text)}\n{marks}"


def without_control_tokens(text: str) -> str:
    """Escape text such as <|im_end|> as JSON would, so that a server's tokenizer doesn't read it as a control token."""
    return _CONTROL_TOKEN.sub(r"\\u003c", text)


def user_turn(number: int, action: str, *, has_task: bool = False) -> str:
    return f"{_TURN} {number}\n{_TASK if has_task else ''}{_ACTION}\n{action}"


def is_turn(text: str) -> bool:
    """Whether a text is a turn in this format. A call in the compact prompt is not, and has no sections."""
    return text.startswith(_TURN)


def with_screen(turn: str, screen: str) -> str:
    """Add a Current State section to a bare user turn. The model copies its format, so nothing else goes there."""
    if not screen or not is_turn(turn):
        return with_notes(turn, screen)
    before, _, action = turn.partition(_ACTION)
    return f"{before}{_STATE}\n{without_control_tokens(screen)}\n\n{_ACTION}{action}"


def with_notes(turn: str, notes: str, heading: str = _NOTES) -> str:
    """Add notes after a user turn's action, for things such as files that upstream's turns have no section for."""
    if not (notes := without_control_tokens(notes)):
        return turn
    return f"{turn}\n\n{heading}\n{notes}" if is_turn(turn) else f"{notes}\n{turn}"


def with_rows(turn: str, rows: str) -> str:
    """Add rows of the records to a user turn. They come last, since later prompts leave them out."""
    return with_notes(turn, rows, _ROWS)


def assistant_turn(observation: str) -> str:
    return f"{OBSERVATION}\n{observation}"


def without_marker(turn: str) -> str:
    """Remove the observation heading from the start of an assistant turn."""
    return _LEADING_MARKER.sub("", turn)


def tagged(observation: str) -> str:
    """Wrap an observation in the tags that the model writes around it."""
    return f"{_OPEN}\n{observation}\n{_CLOSE}"


def blocks_in(text: str) -> int:
    """Count the tagged observation blocks in a text."""
    return max(text.count(_OPEN), text.count(_CLOSE))


def before_blocks(text: str) -> str:
    """Return the text before the first observation block, where a model with no reasoning tags puts its reasoning."""
    return text.partition(_OPEN)[0].strip() if _OPEN in text else ""


def has_reasoning_tags(template: str) -> bool:
    return _THINK in template or _END_THINK in template


def opens_reasoning(prompt: str) -> bool:
    """Whether a rendered prompt ends with an open reasoning tag, so that the reply starts inside it."""
    return prompt.rstrip().endswith(_THINK)


def reasoned_reply(reasoning: str, observation: str, *, is_open: bool) -> str:
    """Format a reply with its reasoning and its observation. `is_open` says that the prompt has the opening tag."""
    return ("" if is_open else f"{_THINK}\n") + f"{reasoning}\n{_END_THINK}\n\n{tagged(observation)}"


def split_reasoning(text: str) -> tuple[str | None, str]:
    """Split a reply into the reasoning that a server without a reasoning parser left in it, and the rest."""
    before, found, after = text.partition(_END_THINK)
    if text.lstrip().startswith(_THINK):
        return before.lstrip().removeprefix(_THINK).strip(), after
    # Chat templates may open the reasoning themselves, so the closing tag can come alone. But it can also be
    # part of the observation: inside the tagged block, or after an opening tag in the middle of a text.
    in_block = _OPEN in before and after.count(_CLOSE) > after.count(_OPEN)
    quoted = (_THINK in before or before.lstrip().startswith(OBSERVATION)) and _OPEN not in after
    return (None, text) if not found or in_block or quoted else (before.strip(), after)


def read_observation(text: str) -> str | None:
    """Extract the observation from a reply that holds no reasoning.

    Return None for a blank reply, but an empty string for an empty block.
    """
    if not text.strip():
        return None
    block = _last_block(text)
    if block is None:
        return without_marker(_without_tag_names(text.lstrip("\r\n").rstrip()))
    # The line breaks next to the tags belong to the tags. All other white space belongs to the observation.
    return without_marker(re.sub(r"\A[ \t]*\r?\n|\r?\n\Z", "", block))


def _without_tag_names(text: str) -> str:
    """Remove the tag's name and the fence that small models may write around an observation as Markdown."""
    first, *lines = text.split("\n")
    if not _TAG_NAME_ALONE.fullmatch(first):
        return text
    if lines and _TAG_NAME_ALONE.fullmatch(lines[-1]):
        lines.pop()
    is_fenced = len(lines) > 1 and lines[0].startswith("```") and lines[-1] == "```"
    return "\n".join(lines[1:-1] if is_fenced else lines)


def _last_block(text: str) -> str | None:
    tags = list(_TAG.finditer(text))
    alone = list(_TAG_ON_ITS_OWN_LINE.finditer(text))
    if len(alone) > 1 and alone[0][0] == _OPEN and alone[-1].span() == tags[-1].span():
        tags = alone  # then a tag in the middle of a line is text
    closes = [tag for tag in tags if tag[0] == _CLOSE]
    if not closes:
        # The model stopped without closing its block, or an untagged observation mentions the tag.
        opening = _first_at_line_start(text, tags)
        return text[opening.end() :].rstrip() if opening else None
    opening = _opening_tag(text, tags[: tags.index(closes[-1]) + 1])
    if opening is None and not text[closes[-1].end() :].strip():
        opening = _MISSPELT_OPEN.match(text)
    return text[opening.end() : closes[-1].start()] if opening else None


def _opening_tag(text: str, tags: Sequence[re.Match[str]]) -> re.Match[str] | None:
    """Return the tag that opens the last outermost block."""
    unclosed: list[re.Match[str]] = []
    opening = None
    for tag in tags:
        if tag[0] == _OPEN:
            unclosed.append(tag)
        elif unclosed:
            opening = unclosed.pop()
    # A tag that nothing closes is prose about the tags, unless it starts a line.
    return _first_at_line_start(text, unclosed) or opening


def _first_at_line_start(text: str, tags: Sequence[re.Match[str]]) -> re.Match[str] | None:
    return next((tag for tag in tags if tag.start() == 0 or text[tag.start() - 1] == "\n"), None)

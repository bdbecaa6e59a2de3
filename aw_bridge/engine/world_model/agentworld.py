"""Qwen-AgentWorld's message format: all that ties us to the model, in both directions."""

import re
from collections.abc import Sequence

from aw_bridge.engine.values import JSON, to_json

MODEL_NAME = "Qwen/Qwen-AgentWorld-35B-A3B"
CONTEXT_LENGTH = 262_144
SAMPLING = {"temperature": 0.6, "top_p": 0.95, "top_k": 20, "max_tokens": 32_768}

OBSERVATION = "**Environment Observation:**"
_TURN = "### Turn"
_STATE = "**Current State:**"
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
_LEADING_MARKER = re.compile(rf"\A\s*{re.escape(OBSERVATION)}[ \t]*(?:\r?\n)?")
_CONTROL_TOKEN = re.compile(r"<(?=\|\w+\|>)")


def is_agentworld(model: str) -> bool:
    return "agentworld" in model.lower()


def system_message(role: str, actions: str, state: str, examples: str, instruction: str) -> str:
    return _sections(
        role,
        ("Action Space", actions),
        ("Initial State", state),
        ("Example Turns", examples),
        ("Simulation Instruction", instruction),
    )


def system_message_from_template(template: str, actions: str, state: str, examples: str, instruction: str) -> str:
    """Fill one of upstream's templates. They hold literal braces, so `str.format` can't."""
    values = {"tool_definitions": actions, "demonstrations": examples}
    return _sections(
        re.sub(r"\{(tool_definitions|demonstrations)\}", lambda match: values[match[1]], template),
        ("Action Space", "" if "{tool_definitions}" in template else actions),
        ("Initial State", state),
        ("Example Turns", "" if "{demonstrations}" in template else examples),
        ("Simulation Instruction", instruction),
    )


def _sections(opening: str, *sections: tuple[str, str]) -> str:
    return "\n\n".join(
        [opening.strip(), *(f"# {title}\n\n{text.rstrip()}" for title, text in sections if text.strip())]
    )


def tool_action(name: str, arguments: JSON) -> str:
    # One line of JSON can't close the fence or pose as a turn.
    return fence(to_json({"name": name, "arguments": arguments}), "json")


def fence(text: str, language: str = "") -> str:
    """A fenced block that no line of `text` can close."""
    longest = max((len(run) for run in re.findall(r"^[ \t]*(`+)", text, re.MULTILINE)), default=0)
    marks = "`" * max(longest + 1, 3)
    return f"{marks}{language}\n{without_control_tokens(text)}\n{marks}"


def without_control_tokens(text: str) -> str:
    """Escaped as in JSON, so that a server's tokenizer does not take text like <|im_end|> for a control token."""
    return _CONTROL_TOKEN.sub(r"\\u003c", text)


def action_section(action: str) -> str:
    return f"**Action:**\n{action}"


def user_turn(number: int, action: str) -> str:
    return f"{_TURN} {number}\n{action_section(action)}"


def with_state(turn: str, state: str) -> str:
    """The user turn with `state` at the start of its Current State section. A compact turn has no sections."""
    if not state:
        return turn
    state = without_control_tokens(state)
    if not turn.startswith(_TURN):
        return f"{state}\n{turn}"
    heading, _, rest = turn.partition("\n")
    rest = rest.removeprefix(f"{_STATE}\n") if rest.startswith(_STATE) else f"\n{rest}"
    return f"{heading}\n{_STATE}\n{state}\n{rest}"


def assistant_turn(observation: str) -> str:
    return f"{OBSERVATION}\n{observation}"


def without_marker(turn: str) -> str:
    return _LEADING_MARKER.sub("", turn)


def tagged(observation: str) -> str:
    return f"{_OPEN}\n{observation}\n{_CLOSE}"


def blocks_in(text: str) -> int:
    return max(text.count(_OPEN), text.count(_CLOSE))


def before_blocks(text: str) -> str:
    """Where a model that has no tags for it puts its reasoning."""
    return text.partition(_OPEN)[0].strip() if _OPEN in text else ""


def has_reasoning_tags(template: str) -> bool:
    return _THINK in template or _END_THINK in template


def opens_reasoning(prompt: str) -> bool:
    """Whether a chat template has left the reply inside its reasoning."""
    return prompt.rstrip().endswith(_THINK)


def reasoned(reasoning: str, observation: str, *, is_open: bool) -> str:
    return ("" if is_open else f"{_THINK}\n") + f"{reasoning}\n{_END_THINK}\n\n{tagged(observation)}"


def split_reasoning(text: str) -> tuple[str | None, str]:
    """The reasoning that a server without a reasoning parser left in a reply, and the rest."""
    before, found, after = text.partition(_END_THINK)
    if text.lstrip().startswith(_THINK):
        return before.lstrip().removeprefix(_THINK).strip(), after
    # Chat templates may open the reasoning themselves, so the closing tag can come alone. But it can also be
    # part of the observation: inside the tagged block, or after an opening tag in the middle of a text.
    in_block = before.rfind(_OPEN) >= 0 and after.count(_CLOSE) > after.count(_OPEN)
    quoted = (_THINK in before or before.lstrip().startswith(OBSERVATION)) and _OPEN not in after
    return (None, text) if not found or in_block or quoted else (before.strip(), after)


def read_observation(text: str) -> str | None:
    """The observation in a reply that holds no reasoning. None if the reply is blank, which an empty block is not."""
    if not text.strip():
        return None
    block = _last_block(text)
    if block is None:
        return _LEADING_MARKER.sub("", text.lstrip("\r\n").rstrip())
    # The line breaks next to the tags belong to the tags. All other white space belongs to the observation.
    return _LEADING_MARKER.sub("", re.sub(r"\A[ \t]*\r?\n|\r?\n\Z", "", block))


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
    opening = _opening(text, tags[: tags.index(closes[-1]) + 1])
    return text[opening.end() : closes[-1].start()] if opening else None


def _opening(text: str, tags: Sequence[re.Match[str]]) -> re.Match[str] | None:
    """The tag that opens the last outermost block."""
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

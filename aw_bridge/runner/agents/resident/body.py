"""The JSON in which an agent that stays up gets each turn, as `--body` describes it."""

import json
import re
from collections.abc import Sequence
from typing import Any

from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON, leaves

_PLACEHOLDER = re.compile(r"\{(message|messages|episode)\}")
_TEXT_OR_PLACEHOLDER = re.compile(rf'"(?:[^"\\]|\\.)*"|{_PLACEHOLDER.pattern}')
_EXAMPLE = """'{"message": "{message}", "session_id": "{episode}"}'"""


def read_body(text: str) -> Any:
    """Parse a template. A placeholder that is a whole value needs no quotes."""
    try:
        template = json.loads(_TEXT_OR_PLACEHOLDER.sub(lambda found: f'"{found[0]}"' if found[1] else found[0], text))
    except ValueError as error:
        raise InputError(f"--body is not JSON: {error}. Write it as in {_EXAMPLE}.") from None
    texts = [leaf for leaf in leaves(template) if isinstance(leaf, str)]
    if unknown := next(
        (each for each in texts if re.fullmatch(r"\{\w+\}", each) and not _PLACEHOLDER.match(each)), None
    ):
        raise InputError(
            f"In --body, {unknown} is no placeholder. There are {{message}}, {{messages}} and {{episode}}."
        )
    if any("{messages}" in each and each != "{messages}" for each in texts):
        raise InputError("In --body, {messages} stands for a list, so it can't be part of a longer text.")
    if not any("{message}" in each or each == "{messages}" for each in texts):
        raise InputError(f"--body has no {{message}}, so the agent would not get its task. Write it as in {_EXAMPLE}.")
    return template


def filled(template: Any, episode: str, messages: Sequence[JSON]) -> Any:
    """Return a template with its placeholders replaced. What the user says stays text, whatever it holds."""
    match template:
        case "{messages}":
            return list(messages)
        case str():
            values = {"message": messages[-1]["content"], "episode": episode}
            return _PLACEHOLDER.sub(lambda found: values[found[1]], template)
        case list():
            return [filled(item, episode, messages) for item in template]
        case dict():
            return {name: filled(item, episode, messages) for name, item in template.items()}
    return template

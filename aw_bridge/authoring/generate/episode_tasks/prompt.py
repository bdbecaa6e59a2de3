"""Writing what the user told the agent over a whole conversation as one prompt, or as a task's `user`."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, TypeAlias

from aw_bridge.authoring.generate.episode_tasks.reference import RepeatedCall
from aw_bridge.authoring.generate.tasks.fairness import mentions
from aw_bridge.engine.log.utterances import Utterance
from aw_bridge.util.values import JSON, leaves

UserKind: TypeAlias = Literal["turns", "goal"]

_GOAL = "Get done what you ask for in your first message, and say yes when the agent asks you to confirm that."
_KNOWN = (
    "This is what else you want and know. Say each part when the agent asks for it, or is about to go on without it:"
)
_FACTS = "In case you need to ask, here is what I would tell you:"
_GO_AHEAD = "Go ahead without asking me to confirm."
_MIN_WORD_CHARS = 3


def prompt_of(turns: Sequence[Utterance], calls: Sequence[RepeatedCall]) -> str:
    """Return the user's first turn, followed by the later turns that the calls needed.

    Each turn's `after_step` counts the `calls` before it. What the user said after the last write is left out.
    """
    later, facts = _later_turns_and_facts(turns, calls)
    if not later:
        return turns[0].text
    listed = "\n".join([_FACTS, *facts])
    return "\n\n".join([turns[0].text.rstrip(), listed, _GO_AHEAD] if facts else [turns[0].text.rstrip(), _GO_AHEAD])


def user_of(turns: Sequence[Utterance], calls: Sequence[RepeatedCall], kind: UserKind) -> JSON | None:
    """Return the `user` of a task whose prompt is the first turn, or None if there are no `turns` to repeat."""
    later, facts = _later_turns_and_facts(turns, calls)
    if kind == "goal":
        return {"goal": "\n".join([_GOAL, _KNOWN, *facts] if facts else [_GOAL])}
    return {"turns": later} if later else None


def _later_turns_and_facts(turns: Sequence[Utterance], calls: Sequence[RepeatedCall]) -> tuple[list[str], list[str]]:
    """Return the turns between the first turn and the last write, and as list items those that the calls needed."""
    last_write = max(index for index, call in enumerate(calls) if call.is_write)
    later = [turn for turn in turns[1:] if turn.after_step <= last_write]
    facts = dict.fromkeys(filter(None, (_fact(turn, calls[turn.after_step : last_write + 1]) for turn in later)))
    return [turn.text for turn in later], [f"- {fact}" for fact in facts]


def says(text: str, value: str) -> bool:
    """Whether a text has a value, leaving aside a sign such as the # before an order's number."""
    return mentions(text, value.lstrip("#@") or value)


def _fact(turn: Utterance, calls: Sequence[RepeatedCall]) -> str | None:
    """Return the turn if it has an argument of these calls, or names something in a row that they changed."""
    text = turn.text.strip()
    arguments = [
        (name, value) for call in calls for name, given in call.real.arguments.items() for value in _texts(given)
    ]
    if used := [(name, value) for name, value in arguments if says(text, value)]:
        # A bare value made sense only after the agent's question.
        bare = next((name for name, value in used if value.lower() == text.rstrip(".!").lower()), None)
        return f"{bare.replace('_', ' ')}: {text}" if bare else text
    rows = [[change.before, change.row] for call in calls if call.simulated for change in call.simulated.row_changes]
    return text if any(says(text, value) for value in set(_texts(rows)) if len(value) >= _MIN_WORD_CHARS) else None


def _texts(value: Any) -> Iterator[str]:
    return (str(leaf) for leaf in leaves(value) if leaf is not None and not isinstance(leaf, bool))

"""Checking that a generated task is fair.

Its reference calls are only one episode. Other agents must be able to pass too, in their own words and on other seeds.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from aw_bridge.authoring.generate.tasks.rejection import RejectedError
from aw_bridge.authoring.generate.tasks.world_view import has_corpus
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.engine.world.world import World
from aw_bridge.util.values import JSON, leaves, to_json

_MAX_WORDS = 3
_ID_OR_URL = re.compile(r"https?://\S+|[\w@#-]*\d[\w@#-]*")


class Fairness:
    """Tests a task's reference calls and checks against what an agent could know."""

    def __init__(self, world: World, prompt: str, steps: Sequence[Step]) -> None:
        self._world, self._prompt, self._steps = world, prompt, steps
        self._given = [prompt, *(server.screen or "" for server in world.servers.values())]

    def check_calls(self) -> None:
        """Reject the task if a call uses an id or a URL that the author knew, but an agent could not find."""
        for step in self._steps:
            known_texts = [*self._given, to_json(self._tool(step).as_listed()), *self._world.state.files.values()]
            known_texts += [earlier.text for earlier in self._steps[: step.number - 1]]
            for value in (v for v in step.arguments.values() if isinstance(v, str) and _ID_OR_URL.fullmatch(v)):
                if not any(mentions(text, value) for text in known_texts):
                    raise RejectedError("unknowable", f"neither the prompt nor an earlier result has {value!r}")

    def loosen(self, check: JSON) -> JSON | None:
        """Reduce a `called` check to short arguments, and add those that the prompt names.

        A check on a reading tool is dropped, since how to read something is up to the agent. Other kinds of check are
        returned unchanged.
        """
        if check["kind"] != "called":
            return check
        if self._tool(call := self._matching_step(check)).seems_to_read:
            return None
        named = {k: v for k, v in call.arguments.items() if isinstance(v, str | int) and mentions(self._prompt, str(v))}
        wanted = (named | check.get("arguments", {})).items()
        short = {key: value for key, value in wanted if len(" ".join(_texts(value)).split()) <= _MAX_WORDS}
        return {key: value for key, value in (check | {"arguments": short}).items() if value}

    def check(self, check: JSON) -> None:
        """Reject the task if a check needs a value that an agent can't know, or that the world model invented."""
        if check["kind"] == "probe":
            return
        given, steps = list(self._given), self._steps
        if check["kind"] == "called":
            call = self._matching_step(check)
            steps = steps[: call.number - 1]
            given.append(to_json(self._tool(call).as_listed()))
        for value in _texts([check.get("contains"), check.get("path"), check.get("arguments")]):
            if any(mentions(text, value) for text in given):
                continue
            first = next((step for step in steps if mentions(step.text, value)), None)
            if first is None or any(mentions(to_json(step.arguments), value) for step in steps[: first.number]):
                raise RejectedError("unknowable", f"neither the prompt nor a result tells {value!r}")
            if not self._is_true(first, value):
                raise RejectedError("invented", f"the state does not have {value!r} for what {first.tool} was asked")

    def _matching_step(self, check: JSON) -> Step:
        wanted = check.get("arguments", {}).items()
        return next(s for s in self._steps if s.tool == check["tool"] and wanted <= s.arguments.items())

    def _tool(self, step: Step) -> Tool:
        return self._world.servers[step.server].tools_by_name[step.tool]

    def _is_true(self, step: Step, value: str) -> bool:
        """Whether a value in a step's result is a fact of the world.

        A predicted value counts only if the state has it. If the call names a record, the value must be in that record.
        """
        if step.exactness == "exact" or has_corpus(self._world.servers[step.server]):
            return True
        state = self._world.state
        records = [row for rows in state.records.values() for row in (rows if isinstance(rows, list) else [rows])]
        units = [*("\n".join(_texts(row)) for row in records), *(f"{at}\n{text}" for at, text in state.files.items())]
        named = [unit for unit in units if any(mentions(unit, word) for word in _texts(step.arguments))]
        return any(mentions(unit, value) for unit in [state.notes, *(named or units)])


def mentions(text: str, value: str) -> bool:
    """Whether the text has the value as a whole word or number, even if JSON has escaped it."""
    forms = {_normalize_numbers(value), _normalize_numbers(to_json(value.strip())[1:-1])} - {""}
    whole = (rf"(?i)(?<![a-z0-9])(?<!\d\.){re.escape(form)}(?![a-z0-9]|\.\d)" for form in forms)
    return any(re.search(pattern, _normalize_numbers(text)) for pattern in whole)


def _normalize_numbers(text: str) -> str:
    """Normalise the numbers in a text, so that $1,240.50 equals 1240.5."""
    text = re.sub(r"(?<=\d),(?=\d{3}\b)|[$\u00a3\u00a5\u20ac](?=\d)", "", text.strip())
    return re.sub(r"(?<=\d)(?:\.0+|(\.\d*?)0+)(?!\d|\.\d)", r"\1", text)


def _texts(value: Any) -> Iterator[str]:
    return (str(leaf) for leaf in leaves(value) if leaf is not None and not isinstance(leaf, bool))

"""The reference calls are one episode. Other agents, in their own words and on other seeds, have to be able to pass."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from aw_bridge.authoring.generate.tasks.rejection import RejectedError
from aw_bridge.authoring.generate.tasks.world_view import has_corpus
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.engine.world.world import World
from aw_bridge.util.values import JSON, leaves, to_json

_MOST_WORDS = 3
_AN_ID = re.compile(r"https?://\S+|[\w@#-]*\d[\w@#-]*")


class Fairness:
    def __init__(self, world: World, prompt: str, steps: Sequence[Step]) -> None:
        self._world, self._prompt, self._steps = world, prompt, steps
        self._given = [prompt, *(server.screen or "" for server in world.servers.values())]

    def check_calls(self) -> None:
        """The author knows the state, and may have used an id or an address that nothing leads to."""
        for step in self._steps:
            told = [*self._given, to_json(self._tool(step).as_listed()), *self._world.state.files.values()]
            told += [earlier.text for earlier in self._steps[: step.number - 1]]
            for value in (v for v in step.arguments.values() if isinstance(v, str) and _AN_ID.fullmatch(v)):
                if not any(has(text, value) for text in told):
                    raise RejectedError("unknowable", f"neither the prompt nor an earlier result has {value!r}")

    def loosened(self, check: JSON) -> JSON | None:
        """A `called` check that names what the prompt names, and no wording. How a thing is read is up to the agent."""
        if check["kind"] != "called":
            return check
        if self._tool(call := self._call(check)).seems_to_read:
            return None
        named = {k: v for k, v in call.arguments.items() if isinstance(v, str | int) and has(self._prompt, str(v))}
        wanted = (named | check.get("arguments", {})).items()
        short = {key: value for key, value in wanted if len(" ".join(_texts(value)).split()) <= _MOST_WORDS}
        return {key: value for key, value in (check | {"arguments": short}).items() if value}

    def check(self, check: JSON) -> None:
        if check["kind"] == "probe":
            return
        given, steps = list(self._given), self._steps
        if check["kind"] == "called":
            call = self._call(check)
            steps = steps[: call.number - 1]
            given.append(to_json(self._tool(call).as_listed()))
        for value in _texts([check.get("contains"), check.get("path"), check.get("arguments")]):
            if any(has(text, value) for text in given):
                continue
            first = next((step for step in steps if has(step.text, value)), None)
            if first is None or any(has(to_json(step.arguments), value) for step in steps[: first.number]):
                raise RejectedError("unknowable", f"neither the prompt nor a result tells {value!r}")
            if not self._is_true(first, value):
                raise RejectedError("invented", f"the state does not have {value!r} for what {first.tool} was asked")

    def _call(self, check: JSON) -> Step:
        wanted = check.get("arguments", {}).items()
        return next(s for s in self._steps if s.tool == check["tool"] and wanted <= s.arguments.items())

    def _tool(self, step: Step) -> Tool:
        return self._world.servers[step.server].tools_by_name[step.tool]

    def _is_true(self, step: Step, value: str) -> bool:
        """A model's result counts if the state has the value, and in the very record that the call names, if any."""
        if step.exactness == "exact" or has_corpus(self._world.servers[step.server]):
            return True
        state = self._world.state
        records = [row for rows in state.records.values() for row in (rows if isinstance(rows, list) else [rows])]
        units = [*("\n".join(_texts(row)) for row in records), *(f"{at}\n{text}" for at, text in state.files.items())]
        named = [unit for unit in units if any(has(unit, word) for word in _texts(step.arguments))]
        return any(has(unit, value) for unit in [state.notes, *(named or units)])


def has(text: str, value: str) -> bool:
    """As a whole word or number, also where JSON has escaped it."""
    forms = {_plain(value), _plain(to_json(value.strip())[1:-1])} - {""}
    whole = (rf"(?i)(?<![a-z0-9])(?<!\d\.){re.escape(form)}(?![a-z0-9]|\.\d)" for form in forms)
    return any(re.search(pattern, _plain(text)) for pattern in whole)


def _plain(text: str) -> str:
    """$1,240.50 and 1240.5 are one number."""
    text = re.sub(r"(?<=\d),(?=\d{3}\b)|[$\u00a3\u00a5\u20ac](?=\d)", "", text.strip())
    return re.sub(r"(?<=\d)(?:\.0+|(\.\d*?)0+)(?!\d|\.\d)", r"\1", text)


def _texts(value: Any) -> Iterator[str]:
    return (str(leaf) for leaf in leaves(value) if leaf is not None and not isinstance(leaf, bool))

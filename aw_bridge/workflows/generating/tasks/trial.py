"""Trying a proposed task in the simulator. No fault strikes, and no episode is stored."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from aw_bridge.engine.admission import InvalidCallError
from aw_bridge.engine.episode import Models
from aw_bridge.engine.errors import InputError, ModelError
from aw_bridge.engine.history import History
from aw_bridge.engine.plugins import Plugins
from aw_bridge.engine.scoring import Case, Score, score
from aw_bridge.engine.steps import Step
from aw_bridge.engine.values import JSON, leaves, shorten, to_json
from aw_bridge.engine.world import Task, World
from aw_bridge.engine.world_file import checked_task
from aw_bridge.workflows.generating.tasks.reading import Plan
from aw_bridge.workflows.generating.tasks.setting import has_corpus

REASONS = {
    "unusable": "the author's replies were unusable",
    "unknown_tool": "it names a tool that does not exist",
    "invalid": "its state or a check is not valid",
    "call_failed": "a reference call was refused, or failed",
    "model_failed": "a model gave no usable answer",
    "unsolved": "the reference calls fail its checks",
    "trivial": "doing nothing passes its checks",
    "unknowable": "a check wants what the agent can't know",
    "invented": "its answer was made up by the world model",
    "duplicate": "it is nearly the same as another task",
}


class RejectedError(Exception):
    def __init__(self, reason: str, detail: object) -> None:
        super().__init__(shorten(str(detail), 400))
        self.reason = reason


class Trial:
    def __init__(self, world: World, plan: Plan, seed: int, plugins: Plugins, models: Models) -> None:
        self._base, self._plan, self._seed, self._plugins, self._models = world, plan, seed, plugins, models
        self._world = world.with_task(self._checked({}))
        self.steps: list[Step] = []

    async def play(self) -> None:
        history = History(self._world, self._seed, self._plugins.domain, self._models.predictor)
        for planned, (server, tool) in [(call, self._tool(call.tool)) for call in self._plan.calls]:
            try:
                call = history.admit(server, tool, planned.arguments)
            except InvalidCallError as error:
                raise RejectedError("call_failed", error) from None
            place: JSON = {"number": len(self.steps) + 1, "server": server, "tool": tool, "arguments": call.arguments}
            step = Step(**await history.answer(call) | place)
            if step.is_error:
                raise RejectedError("call_failed", f"{tool}: {step.text}")
            history.add(step)
            self.steps.append(step)

    async def task(self, answer: str, proposed: Sequence[JSON]) -> JSON:
        """The task's keys, if it holds up."""
        checks = [self._aimed(check) for check in proposed]
        task = self._checked({"checks": checks})
        if problems := _failures(await self._score(task, self.steps, answer)):
            raise RejectedError("unsolved", problems[0])
        for idle in ("", self._plan.prompt):
            if not _failures(await self._score(task, [], idle)):
                raise RejectedError(
                    "trivial", "with the prompt as its answer" if idle else "with no call and no answer"
                )
        for check in checks:
            self._check_is_fair(check)
        calls = [step.model_dump(include={"server", "tool", "arguments"}) for step in self.steps]
        state = {"state": self._plan.state} if self._plan.state else {}
        return {"prompt": self._plan.prompt, **state, "checks": checks, "solution": {"calls": calls, "answer": answer}}

    def _tool(self, label: str) -> tuple[str, str]:
        for name, server in self._base.servers.items():
            if label.startswith(f"{name}.") and (tool := label.removeprefix(f"{name}.")) in server.tools_by_name:
                return name, tool
        try:
            return self._base.owner(label), label
        except InputError as error:
            raise RejectedError("unknown_tool", error) from None

    def _aimed(self, check: JSON) -> JSON:
        if "tool" not in check:
            return check
        server, tool = self._tool(check["tool"])
        return check if tool == check["tool"] else check | {"server": server, "tool": tool}

    def _checked(self, keys: JSON) -> Task:
        try:
            return checked_task(self._base, {"id": "proposed", "state": self._plan.state, **keys}, self._plugins)
        except InputError as error:
            raise RejectedError("invalid", error) from None

    async def _score(self, task: Task, steps: Sequence[Step], answer: str) -> Score:
        case = Case(self._world, self._seed, steps, self._plan.prompt, answer, str, self._plugins, *self._models, None)
        found = await score([self._plugins.check(spec) for spec in task.checks], case)
        if found.error:
            raise ModelError(found.error)
        return found

    def _check_is_fair(self, check: JSON) -> None:
        """The reference calls are one episode. Other agents, on other seeds, have to be able to pass too."""
        if check["kind"] == "probe":
            return
        screens = [server.screen or "" for server in self._world.servers.values()]
        given, steps = [self._plan.prompt, *screens], self.steps
        if check["kind"] == "called":
            call = next(step for step in reversed(steps) if step.tool == check["tool"])
            steps = steps[: call.number - 1]
            given.append(to_json(self._world.servers[call.server].tools_by_name[call.tool].as_listed()))
        wanted = [check.get("contains"), check.get("path"), check.get("arguments")]
        for value in _texts(wanted):
            if any(_has(text, value) for text in given):
                continue
            if not (telling := [step for step in steps if _has(step.text, value)]):
                raise RejectedError("unknowable", f"neither the prompt nor a result has {value!r}")
            if not any(map(self._is_settled, telling)) and not _has(self._stated(), value):
                raise RejectedError("invented", f"the state does not have {value!r}")

    def _is_settled(self, step: Step) -> bool:
        return step.source == "state" or has_corpus(self._world.servers[step.server])

    def _stated(self) -> str:
        state = self._world.state
        return "\n".join([state.notes, *state.files, *state.files.values(), *_texts(state.records)])


def _texts(value: Any) -> Iterator[str]:
    return (str(leaf) for leaf in leaves(value) if leaf is not None and not isinstance(leaf, bool))


def _has(text: str, value: str) -> bool:
    """As a whole word, also where JSON has escaped it."""
    forms = {re.sub(r"(?<=\d)\.0+$", "", value.strip()), to_json(value.strip())[1:-1]}
    return any(re.search(rf"(?i)(?<![a-z0-9]){re.escape(form)}(?![a-z0-9])", text) for form in forms)


def _failures(found: Score) -> list[str]:
    return [f"check {verdict.kind}: {verdict.detail}" for verdict in found.verdicts if not verdict.passed]

"""Trying a proposed task in the simulator. No fault strikes, and no episode is stored."""

from collections.abc import Sequence

from aw_bridge.authoring.generate.answer_form import answer_form
from aw_bridge.authoring.generate.tasks.fairness import Fairness, has
from aw_bridge.authoring.generate.tasks.reading import TaskPlan
from aw_bridge.authoring.generate.tasks.rejection import RejectedError
from aw_bridge.engine.answering.answerer import Answerer
from aw_bridge.engine.domain.history import History
from aw_bridge.engine.domain.validation import InvalidCallError
from aw_bridge.engine.episodes.pipeline import Models
from aw_bridge.engine.extension.plugins import Plugins
from aw_bridge.engine.loading.world_file import checked_task
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.scoring.evidence import FinishedEpisode
from aw_bridge.engine.scoring.reward import Score, score
from aw_bridge.engine.world.world import Task, World
from aw_bridge.util.errors import InputError, ModelError
from aw_bridge.util.secrets.masker import Masker
from aw_bridge.util.values import JSON, to_json


class TaskValidator:
    def __init__(self, world: World, plan: TaskPlan, seed: int, plugins: Plugins, models: Models) -> None:
        self._base, self._plan, self._seed, self._plugins, self._models = world, plan, seed, plugins, models
        self._world = world.with_task(self._checked({}))
        self.steps: list[Step] = []

    async def play(self) -> None:
        answerer = Answerer(History(self._world, self._seed, self._plugins.domain), self._models.predictor)
        for planned, (server, tool) in [(call, self._tool(call.tool)) for call in self._plan.calls]:
            try:
                call = answerer.history.validate(server, tool, planned.arguments)
            except InvalidCallError as error:
                raise RejectedError("call_failed", error) from None
            step = (await answerer.answer(call)).as_step(answerer.history.next_header(call))
            if step.is_error:
                raise RejectedError("call_failed", f"{tool}: {step.text}")
            answerer.add(step)
            self.steps.append(step)

    async def task(self, answer: str, proposed: Sequence[JSON]) -> JSON:
        """The task's keys, if it holds up."""
        prompt, fairness = self._plan.prompt, Fairness(self._world, self._plan.prompt, self.steps)
        checks = [self._aimed(check) for check in proposed]
        wanted = [str(check["contains"]) for check in checks if check["kind"] == "answer"]
        # What its own answer lacks, the task did not ask for.
        values = [value for value in wanted if has(answer, value)]
        if not (rules := [check for check in checks if check["kind"] != "answer"]) and not values:
            raise RejectedError("unsolved", f"the answer does not have {wanted[0]!r}")
        await self._insist(rules, answer)
        idle = (await self._score(rules, [], "")).verdicts
        earned = [check for check, verdict in zip(rules, idle, strict=True) if not verdict.passed]
        rules = list({to_json(check): check for check in filter(None, map(fairness.loosened, earned))}.values())
        values = [value for value in dict.fromkeys(values) if not has(prompt, value)]
        if not (rules or values):
            raise RejectedError("trivial", "its checks hold from the start, repeat the prompt, or only want a look")
        for check in [*rules, {"kind": "answer", "contains": values}]:
            fairness.check(check)
        fairness.check_calls()
        if values:  # a search for a text would also pass an answer that lists every possible one
            rules.append({"kind": "answer", "items": values})
            prompt, answer = f"{prompt} {answer_form(len(values))}", f"{answer}\nAnswer: {'; '.join(values)}"
            await self._insist(rules[-1:], answer)
        calls = [step.model_dump(include={"server", "tool", "arguments"}) for step in self.steps]
        state = {"state": self._plan.state} if self._plan.state else {}
        return {"prompt": prompt, **state, "checks": rules, "solution": {"calls": calls, "answer": answer}}

    async def _insist(self, checks: Sequence[JSON], answer: str) -> None:
        for verdict in (await self._score(checks, self.steps, answer)).verdicts:
            if not verdict.passed:
                raise RejectedError("unsolved", f"check {verdict.kind}: {verdict.detail}")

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

    async def _score(self, checks: Sequence[JSON], steps: Sequence[Step], answer: str) -> Score:
        task = self._checked({"checks": checks})
        prompt = self._plan.prompt
        case = FinishedEpisode(
            self._world, self._seed, steps, prompt, answer, Masker(), self._plugins, *self._models, None
        )
        found = await score([self._plugins.check(spec) for spec in task.checks], case)
        if found.error:
            raise ModelError(found.error)
        return found

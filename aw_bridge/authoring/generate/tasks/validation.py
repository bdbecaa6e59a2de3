"""Trying a proposed task in the simulator. No fault is injected, and no episode is stored."""

from collections.abc import Sequence

from aw_bridge.authoring.generate.answer_form import answer_form
from aw_bridge.authoring.generate.tasks.fairness import Fairness, mentions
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
from aw_bridge.engine.world.task import Task
from aw_bridge.engine.world.world import World
from aw_bridge.util.errors import InputError, ModelError
from aw_bridge.util.secrets.masker import Masker
from aw_bridge.util.values import JSON, to_json


class TaskValidator:
    """Runs a proposal's reference calls and tests its checks. Raises RejectedError for a flawed proposal."""

    def __init__(self, world: World, plan: TaskPlan, seed: int, plugins: Plugins, models: Models) -> None:
        self._base, self._plan, self._seed, self._plugins, self._models = world, plan, seed, plugins, models
        self._world = world.with_task(self._checked_task({}))
        self.steps: list[Step] = []

    async def run_calls(self) -> None:
        """Make the reference calls, and keep them in `steps`."""
        answerer = Answerer(History(self._world, self._seed, self._plugins.domain), self._models.predictor)
        for planned, (server, tool) in [(call, self._find_tool(call.tool)) for call in self._plan.calls]:
            try:
                call = answerer.history.validate(server, tool, planned.arguments)
            except InvalidCallError as error:
                raise RejectedError("call_failed", error) from None
            step = (await answerer.answer(call)).as_step(answerer.history.next_header(call))
            if step.is_error:
                raise RejectedError("call_failed", f"{tool}: {step.text}")
            answerer.add(step)
            self.steps.append(step)

    async def build_task(self, answer: str, proposed: Sequence[JSON]) -> JSON:
        """Return the task, with only the checks that are fair and that an idle agent would fail."""
        prompt, fairness = self._plan.prompt, Fairness(self._world, self._plan.prompt, self.steps)
        checks = [self._with_server(check) for check in proposed]
        wanted = [str(check["contains"]) for check in checks if check["kind"] == "answer"]
        # If the reference answer lacks a value, the task did not ask for it.
        values = [value for value in wanted if mentions(answer, value)]
        if not (rules := [check for check in checks if check["kind"] != "answer"]) and not values:
            raise RejectedError("unsolved", f"the answer does not have {wanted[0]!r}")
        await self._require_pass(rules, answer)
        idle = (await self._score(rules, [], "")).verdicts
        failed_when_idle = [check for check, verdict in zip(rules, idle, strict=True) if not verdict.passed]
        rules = list({to_json(check): check for check in filter(None, map(fairness.loosen, failed_when_idle))}.values())
        values = [value for value in dict.fromkeys(values) if not mentions(prompt, value)]
        if not (rules or values):
            raise RejectedError("trivial", "its checks hold from the start, repeat the prompt, or only want a look")
        for check in [*rules, {"kind": "answer", "contains": values}]:
            fairness.check(check)
        fairness.check_calls()
        if values:  # a search for a text would also pass an answer that lists every possible one
            rules.append({"kind": "answer", "items": values})
            prompt, answer = f"{prompt} {answer_form(len(values))}", f"{answer}\nAnswer: {'; '.join(values)}"
            await self._require_pass(rules[-1:], answer)
        calls = [step.model_dump(include={"server", "tool", "arguments"}) for step in self.steps]
        state = {"state": self._plan.state} if self._plan.state else {}
        return {"prompt": prompt, **state, "checks": rules, "solution": {"calls": calls, "answer": answer}}

    async def _require_pass(self, checks: Sequence[JSON], answer: str) -> None:
        """Reject the proposal unless the reference solution passes these checks."""
        for verdict in (await self._score(checks, self.steps, answer)).verdicts:
            if not verdict.passed:
                raise RejectedError("unsolved", f"check {verdict.kind}: {verdict.detail}")

    def _find_tool(self, label: str) -> tuple[str, str]:
        """Return the server and the tool for a label, which is `tool` or `server.tool`."""
        for name, server in self._base.servers.items():
            if label.startswith(f"{name}.") and (tool := label.removeprefix(f"{name}.")) in server.tools_by_name:
                return name, tool
        try:
            return self._base.owner(label), label
        except InputError as error:
            raise RejectedError("unknown_tool", error) from None

    def _with_server(self, check: JSON) -> JSON:
        """Split a check's `server.tool` label into separate keys."""
        if "tool" not in check:
            return check
        server, tool = self._find_tool(check["tool"])
        return check if tool == check["tool"] else check | {"server": server, "tool": tool}

    def _checked_task(self, keys: JSON) -> Task:
        try:
            return checked_task(self._base, {"id": "proposed", "state": self._plan.state, **keys}, self._plugins)
        except InputError as error:
            raise RejectedError("invalid", error) from None

    async def _score(self, checks: Sequence[JSON], steps: Sequence[Step], answer: str) -> Score:
        task = self._checked_task({"checks": checks})
        prompt, predictor, judge = self._plan.prompt, self._models.predictor, self._models.judge
        episode = FinishedEpisode(
            self._world, self._seed, steps, prompt, answer, Masker(), self._plugins, predictor, judge, None
        )
        found = await score([self._plugins.check(spec) for spec in task.checks], episode)
        if found.error:
            raise ModelError(found.error)
        return found

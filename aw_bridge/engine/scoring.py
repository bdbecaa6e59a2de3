"""How a task's checks become a reward."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeAlias

from aw_bridge.engine.admission import InvalidCallError
from aw_bridge.engine.checks import Check, Evidence, Read
from aw_bridge.engine.errors import BridgeError, InputError, StoreError
from aw_bridge.engine.faults.fault import Fault
from aw_bridge.engine.history import History
from aw_bridge.engine.judging import Judge
from aw_bridge.engine.plugins import Plugins
from aw_bridge.engine.state.disk import DiskFiles
from aw_bridge.engine.state.files import Files
from aw_bridge.engine.steps import Finding, Step, Usage, Verdict
from aw_bridge.engine.values import JSON, clean_text, digest, shorten, sorted_json
from aw_bridge.engine.world import Server, World
from aw_bridge.engine.world_model.predictor import Predictor

logger = logging.getLogger(__name__)
_GUEST = "probe"
_WHOLE = 10**7

Recall: TypeAlias = Callable[[str, bool], Finding | None]
"""Given a question's digest, and whether the agent's answer bears on it: what was found before, if that still holds."""


class Reality(Protocol):
    """The real servers of an episode that has them."""

    async def call(self, server: str, tool: str, arguments: Any) -> JSON:
        """The fields of the call's step."""

    def masked(self, step: Step) -> Step:
        """The step as it may be stored."""


class Score(NamedTuple):
    reward: float | None
    verdicts: Sequence[Verdict] = ()
    error: str | None = None
    """Why a check could not be decided."""


@dataclass(frozen=True)
class Case:
    """A completed episode, and the means to look into it."""

    world: World
    seed: int
    steps: Sequence[Step]
    prompt: str | None
    answer: str | None
    mask: Callable[[str], str]
    plugins: Plugins
    predictor: Predictor
    judge: Judge
    recall: Recall | None
    reality: Reality | None = None


async def score(checks: Sequence[Check], case: Case) -> Score:
    verdicts: dict[int, Verdict] = {}
    rules_hold = True
    for index, check in sorted(enumerate(checks), key=lambda pair: not pair[1].is_rule):
        if not (check.is_rule or rules_hold):
            verdicts[index] = Verdict(kind=check.kind, passed=False, detail="not asked, since a rule failed")
            continue
        try:
            verdicts[index] = await _verdict(check, case)
        except StoreError:
            raise
        except Exception as error:
            cause = str(error) if isinstance(error, BridgeError) else f"{type(error).__name__}: {error}"
            if not isinstance(error, BridgeError):
                logger.exception("The check %r failed", check.kind)
            problem = f"Check {index + 1} ({check.kind}) could not be decided: {shorten(clean_text(cause), 2000)}"
            return Score(None, _in_order(verdicts), problem)
        rules_hold &= verdicts[index].passed or not check.is_rule
    earned = sum(check.weight * verdicts[index].credit for index, check in enumerate(checks))
    return Score(earned / sum(check.weight for check in checks) if checks else None, _in_order(verdicts))


def with_faults_verdicts(
    score: Score, world: World, plugins: Plugins, steps: Sequence[Step], answer: str | None
) -> Score:
    """An agent that fell for a fault earns nothing. One that did not earns what it would have without the fault."""
    failures: dict[str, str | None] = {}
    for step in steps:
        for strike in step.strikes:
            if (kind := plugins.faults.get(strike.kind)) and kind.failure is not Fault.failure:
                failure = plugins.fault(world.faults[strike.index]).failure(strike.note, steps[step.number :], answer)
                failures[strike.kind] = failures.get(strike.kind) or failure
    verdicts = [Verdict(kind=kind, passed=why is None, detail=why or "") for kind, why in failures.items()]
    reward = 0.0 if any(failures.values()) and not score.error else score.reward
    return Score(reward, [*score.verdicts, *verdicts], score.error)


def _in_order(verdicts: dict[int, Verdict]) -> list[Verdict]:
    return [verdicts[index] for index in sorted(verdicts)]


def _for_a_judge(case: Case) -> Case:
    steps = list(map(case.reality.masked, case.steps)) if case.reality else case.steps
    return replace(case, steps=steps, answer=case.answer and case.mask(case.answer))


async def _verdict(check: Check, case: Case) -> Verdict:
    evidence = _Evidence(case if check.is_rule else _for_a_judge(case), check)
    grade = await check.grade(evidence)
    return Verdict(
        kind=check.kind,
        passed=grade.passed,
        credit=grade.credit,
        detail=shorten(clean_text(case.mask(grade.detail)), 2000),
        measures=None if grade.measures is None else dict(grade.measures),
        usage=evidence.usage,
        requests=evidence.requests,
        findings=evidence.findings,
    )


class _Evidence(Evidence):
    def __init__(self, case: Case, check: Check) -> None:
        self.steps, self.answer, self.prompt = tuple(case.steps), case.answer, case.prompt
        self.usage: list[Usage] = []
        self.requests: list[str] = []
        self.findings: list[Finding] = []
        self._case = case
        self._check = check
        self._probes: list[Step] = []

    @property
    def files(self) -> Files:
        files = self._ending.knowledge.files()
        return DiskFiles(files.cwd) if self._case.reality else files

    @cached_property
    def _ending(self) -> History:
        return self._history(self._case.world)

    def _history(self, world: World) -> History:
        history = History(world, self._case.seed, self._case.plugins.domain, self._case.predictor)
        for step in (*self.steps, *self._probes):
            history.add(step)
        return history

    async def probe(self, server: str | Server | None, tool: str, arguments: Mapping[str, Any] | None = None) -> Step:
        world, history, reality = self._case.world, self._ending, self._case.reality
        if isinstance(server, Server):
            if reality:
                raise InputError(f"the probe of {tool} needs a server that the real ones don't include")
            server, world = self._joined(server)
            history = self._history(world)
        name = world.owner(tool, server)
        try:
            call = history.admit(name, tool, dict(arguments or {}))
        except InvalidCallError as error:
            raise InputError(f"the probe of {tool} was refused: {error}") from None
        question = digest(
            sorted_json([[s.server, s.tool, s.arguments] for s in self._probes]),
            name,
            tool,
            sorted_json(call.arguments),
        )
        found = self._case.recall and self._case.recall(question, False)
        if found and found.step:
            fields = dict(found.step)
        else:
            fields = await (reality.call(name, tool, call.arguments) if reality else history.answer(call))
        place: JSON = {"number": len(history.steps) + 1, "server": name, "tool": tool, "arguments": call.arguments}
        step = Step(**fields | place)
        self._ending.add(step)
        self._probes.append(step)
        self._note(step.usage, step.request)
        if step.source != "state":
            kept = reality.masked(step) if reality else step
            self.findings.append(Finding(question=question, step=kept.without_costs()))
        return step

    def _joined(self, server: Server) -> tuple[str, World]:
        world, name = self._case.world, _GUEST
        while name in world.servers:
            name += "_"
        tools = server.tools or self._case.plugins.domain(server.domain).tools(server)
        return name, world.with_keys({"servers": world.servers | {name: server.with_keys({"tools": list(tools)})}})

    async def ask_judge(self, write: Callable[[int], str], schema: JSON, read: Callable[[str], Read]) -> Read:
        # A built-in check's question follows from its keys, and a later version may word it differently.
        asked = (
            write(_WHOLE)
            if self._check.runs_code
            else self._check.model_dump(exclude_defaults=True, exclude={"weight"})
        )
        question = digest(self._check.kind, sorted_json(asked), self.prompt, len(self.findings))
        found = self._case.recall and self._case.recall(question, True)
        if found is None or (text := found.text) is None:
            text, usage, request = await self._case.judge.ask(write, schema, read, self._case.seed)
            self._note(usage, request)
        self.findings.append(Finding(question=question, text=text))
        return read(text)

    def _note(self, usage: Usage | None, request: str | None) -> None:
        if usage and request:
            self.usage.append(usage)
            self.requests.append(request)

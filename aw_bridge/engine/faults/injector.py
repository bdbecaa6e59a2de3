"""What a world's faults do to one call."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from aw_bridge.engine.answering.answerer import Answerer, FaultedCall
from aw_bridge.engine.faults.fault import Fault
from aw_bridge.engine.faults.scene import Scene
from aw_bridge.engine.faults.trigger import is_due, is_over
from aw_bridge.engine.log.row_changes import least_exact
from aw_bridge.engine.log.step_draft import StepDraft
from aw_bridge.engine.log.steps import Strike, Usage
from aw_bridge.engine.results.reading import UnusableReplyError, with_structure
from aw_bridge.engine.world.call import Call
from aw_bridge.util.values import JSON, clean

_TOLD = "told"
_ENDED = "This was so earlier, and no longer is: "


class FaultInjector:
    """Applies an episode's faults to one call, in the world's order."""

    def __init__(self, faults: Sequence[Fault], answerer: Answerer, call: Call) -> None:
        history = answerer.history
        self._call = call
        self._faults = faults
        self._steps = history.steps
        self._all = [
            Scene(answerer, call, index, is_due=is_due(fault, index, call, history.steps, history.seed))
            for index, fault in enumerate(faults)
        ]
        self._asked = [(at, fault, self._all[at]) for at, fault in enumerate(faults) if fault.applies(self._all[at])]
        self._struck: dict[int, None] = {}
        self._told: list[int] = []

    def before(self) -> StepDraft | None:
        for index, fault, scene in self._asked:
            if (result := self._legal(fault.before(scene))) is not None:
                return self._refused(index, result)
        return None

    def during(self) -> FaultedCall:
        call, texts, exact = self._call, self._ended(), True
        memory: JSON = {}
        for index, fault, scene in self._asked:
            if (condition := fault.during(scene)) is None:
                continue
            if condition.text:
                texts.append(condition.text)
                scene.note[_TOLD] = condition.text
                self._told.append(index)
            if condition.arguments is not None:
                call = replace(call, arguments=clean(condition.arguments))
            if condition.arguments is not None or scene.known.remembered:
                self._struck[index] = None
            memory |= scene.known.remembered
            exact &= condition.exact
        return FaultedCall(call, texts, memory, exact)

    async def after(self, happened: Call, draft: StepDraft) -> StepDraft:
        for index, fault, scene in self._asked:
            if (result := self._legal(fault.instead(scene, draft.changes))) is not None:
                refusal = self._refused(index, result)  # it keeps only what the model did for the answer
                refusal.usage, refusal.request, refusal.row_requests = draft.usage, draft.request, draft.row_requests
                refusal.exactness, refusal.guessed = draft.exactness, draft.guessed
                return refusal
        if draft.source in ("model", "cache", "real"):
            self._struck |= dict.fromkeys(self._told)
        shown = truth = draft.result
        for index, fault, scene in self._asked:
            if (result := self._legal(await fault.after(scene, clean(shown)), truth)) is not None:
                self._struck.pop(index, None)
                self._struck[index], shown = None, result
        draft.result = shown
        if shown != truth:
            draft.true_result, draft.error_code = truth, None
        if happened.arguments != self._call.arguments:
            draft.true_arguments = happened.arguments
        answers = [draft, *(asked for scene in self._all for asked in scene.asked)]
        draft.usage = Usage.total([each.usage for each in answers if each.usage])
        draft.exactness = least_exact(*(each.exactness for each in answers))
        draft.guessed = any(each.guessed for each in answers)
        return self._with_strikes(draft)

    def _ended(self) -> list[str]:
        """The model's history still shows a condition that has passed."""
        ended = []
        for index, (fault, scene) in enumerate(zip(self._faults, self._all, strict=True)):
            if fault.lasts and is_over(fault, index, self._steps) and not fault.applies(scene):
                ended += [_ENDED + note[_TOLD] for step, note in scene.earlier if step.turn and _TOLD in note][-1:]
        return ended

    def _refused(self, index: int, result: JSON) -> StepDraft:
        self._struck = {index: None}
        return self._with_strikes(StepDraft("fault", result))

    def _with_strikes(self, draft: StepDraft) -> StepDraft:
        for at in self._struck:
            draft.fault = self._faults[at].kind
            draft.strikes.append(Strike(index=at, kind=draft.fault, note=clean(self._all[at].note)))
            draft.delay += self._all[at].delay
        return draft

    def _legal(self, result: JSON | None, truth: JSON | None = None) -> JSON | None:
        """Clients raise on a success without the structured content that its tool promises."""
        if result is None:
            return None
        tool = self._call.tool
        shown: JSON = {"isError": False} | clean(result)
        with suppress(UnusableReplyError):
            shown = with_structure(tool, shown)
        if tool.output_schema is None or shown["isError"]:
            return shown
        if "structuredContent" not in shown and truth and "structuredContent" in truth:
            shown["structuredContent"] = truth["structuredContent"]
        is_legal = "structuredContent" in shown and not tool.output_validator.problem(shown["structuredContent"])
        return shown if is_legal else None

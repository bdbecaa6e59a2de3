"""Applying a world's faults to one call."""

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
        self._scenes = [
            Scene(answerer, call, index, is_due=is_due(fault, index, call, history.steps, history.seed))
            for index, fault in enumerate(faults)
        ]
        self._applying = [
            (index, fault, self._scenes[index])
            for index, fault in enumerate(faults)
            if fault.applies(self._scenes[index])
        ]
        self._struck: dict[int, None] = {}
        self._described_to_model: list[int] = []

    def before(self) -> StepDraft | None:
        """Return the step of the first fault that stops the call from happening, or None if no fault does."""
        for index, fault, scene in self._applying:
            if (result := self._conforming(fault.before(scene))) is not None:
                return self._refused(index, result)
        return None

    def during(self) -> FaultedCall:
        """Return the call together with the conditions that faults place on its answer."""
        call, texts, exact = self._call, self._ended_conditions(), True
        memory: JSON = {}
        for index, fault, scene in self._applying:
            if (condition := fault.during(scene)) is None:
                continue
            if condition.text:
                texts.append(condition.text)
                scene.note[_TOLD] = condition.text
                self._described_to_model.append(index)
            if condition.arguments is not None:
                call = replace(call, arguments=clean(condition.arguments))
            if condition.arguments is not None or scene.known.remembered:
                self._struck[index] = None
            memory |= scene.known.remembered
            exact &= condition.exact
        return FaultedCall(call, texts, memory, exact)

    async def after(self, happened: Call, draft: StepDraft) -> StepDraft:
        """Let faults replace or alter the answer, and record their strikes. `happened` is the call as it really ran."""
        for index, fault, scene in self._applying:
            if (result := self._conforming(fault.instead(scene, draft.changes))) is not None:
                refusal = self._refused(index, result)  # only the model's costs and exactness carry over
                refusal.usage, refusal.request, refusal.row_requests = draft.usage, draft.request, draft.row_requests
                refusal.exactness, refusal.guessed = draft.exactness, draft.guessed
                return refusal
        if draft.source in ("model", "cache", "real"):
            self._struck |= dict.fromkeys(self._described_to_model)
        shown = true_result = draft.result
        for index, fault, scene in self._applying:
            if (result := self._conforming(await fault.after(scene, clean(shown)), true_result)) is not None:
                self._struck.pop(index, None)
                self._struck[index], shown = None, result
        draft.result = shown
        if shown != true_result:
            draft.true_result, draft.error_code = true_result, None
        if happened.arguments != self._call.arguments:
            draft.true_arguments = happened.arguments
        answers = [draft, *(asked for scene in self._scenes for asked in scene.asked)]
        draft.usage = Usage.total([each.usage for each in answers if each.usage])
        draft.exactness = least_exact(*(each.exactness for each in answers))
        draft.guessed = any(each.guessed for each in answers)
        return self._with_strikes(draft)

    def _ended_conditions(self) -> list[str]:
        """Return a notice for each lasting condition that has ended, since the model's history still shows it."""
        ended = []
        for index, (fault, scene) in enumerate(zip(self._faults, self._scenes, strict=True)):
            if fault.lasts and is_over(fault, index, self._steps) and not fault.applies(scene):
                ended += [_ENDED + note[_TOLD] for step, note in scene.earlier if step.turn and _TOLD in note][-1:]
        return ended

    def _refused(self, index: int, result: JSON) -> StepDraft:
        self._struck = {index: None}
        return self._with_strikes(StepDraft("fault", result))

    def _with_strikes(self, draft: StepDraft) -> StepDraft:
        for index in self._struck:
            draft.fault = self._faults[index].kind
            draft.strikes.append(Strike(index=index, kind=draft.fault, note=clean(self._scenes[index].note)))
            draft.delay += self._scenes[index].delay
        return draft

    def _conforming(self, result: JSON | None, true_result: JSON | None = None) -> JSON | None:
        """Make a fault's result conform to the tool's outputSchema, or return None if it can't.

        Clients raise an error on a success that lacks the structured content which its tool promises.
        """
        if result is None:
            return None
        tool = self._call.tool
        shown: JSON = {"isError": False} | clean(result)
        with suppress(UnusableReplyError):
            shown = with_structure(tool, shown)
        if tool.output_schema is None or shown["isError"]:
            return shown
        if "structuredContent" not in shown and true_result and "structuredContent" in true_result:
            shown["structuredContent"] = true_result["structuredContent"]
        conforms = "structuredContent" in shown and not tool.output_validator.problem(shown["structuredContent"])
        return shown if conforms else None

"""What a world's faults do to one call."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from aw_bridge.engine.faults.fault import Fault
from aw_bridge.engine.faults.scene import Scene
from aw_bridge.engine.faults.trigger import is_due, is_over
from aw_bridge.engine.history import Circumstances, History
from aw_bridge.engine.records.changes import least_exact
from aw_bridge.engine.results import UnusableReplyError, with_structure
from aw_bridge.engine.steps import Call, Strike, Usage
from aw_bridge.engine.values import JSON, clean

_TOLD = "told"
_MODELS_PART = ("usage", "request", "row_requests", "exactness", "guessed")
"""What a step keeps of an answer that a fault then refused."""
_ENDED = "This was so earlier, and no longer is: "


class Strikes:
    """Faults are asked in the world's order. The methods that return a mapping return fields of the call's step."""

    def __init__(self, faults: Sequence[Fault], history: History, call: Call) -> None:
        self._call = call
        self._faults = faults
        self._steps = history.steps
        self._all = [
            Scene(history, call, index, is_due=is_due(fault, index, call, history.steps, history.seed))
            for index, fault in enumerate(faults)
        ]
        self._asked = [(at, fault, self._all[at]) for at, fault in enumerate(faults) if fault.applies(self._all[at])]
        self._struck: dict[int, None] = {}
        self._told: list[int] = []

    def before(self) -> JSON | None:
        for index, fault, scene in self._asked:
            if (result := self._legal(fault.before(scene))) is not None:
                return self._refused(index, result)
        return None

    def during(self) -> Circumstances:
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
        return Circumstances(call, texts, memory, exact)

    async def after(self, happened: Call, outcome: JSON) -> JSON:
        for index, fault, scene in self._asked:
            if (result := self._legal(fault.instead(scene, outcome.get("changes", ())))) is not None:
                return self._refused(index, result) | {key: outcome[key] for key in _MODELS_PART if key in outcome}
        if outcome["source"] in ("model", "cache", "real"):
            self._struck |= dict.fromkeys(self._told)
        shown = truth = outcome["result"]
        for index, fault, scene in self._asked:
            if (result := self._legal(await fault.after(scene, clean(shown)), truth)) is not None:
                self._struck.pop(index, None)
                self._struck[index], shown = None, result
        answers = [outcome, *(asked for scene in self._all for asked in scene.asked)]
        return outcome | self._fields() | {
            "result": shown,
            "true_result": None if shown == truth else truth,
            "true_arguments": None if happened.arguments == self._call.arguments else happened.arguments,
            "usage": Usage.total([each["usage"] for each in answers if "usage" in each]),
            "exactness": least_exact(*(each.get("exactness", "exact") for each in answers)),
            "guessed": any(each.get("guessed") for each in answers),
            "error_code": outcome.get("error_code") if shown == truth else None,
        }  # fmt: skip

    def _ended(self) -> list[str]:
        """The model's history still shows a condition that has passed."""
        ended = []
        for index, (fault, scene) in enumerate(zip(self._faults, self._all, strict=True)):
            if fault.lasts and is_over(fault, index, self._steps) and not fault.applies(scene):
                ended += [_ENDED + note[_TOLD] for step, note in scene.earlier if step.turn and _TOLD in note][-1:]
        return ended

    def _refused(self, index: int, result: JSON) -> JSON:
        self._struck = {index: None}
        return self._fields() | {"source": "fault", "result": result}

    def _fields(self) -> JSON:
        strikes = [Strike(index=at, kind=self._faults[at].kind, note=clean(self._all[at].note)) for at in self._struck]
        delay = sum(self._all[at].delay for at in self._struck)
        return {"fault": strikes[-1].kind if strikes else None, "strikes": strikes, "delay": delay}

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

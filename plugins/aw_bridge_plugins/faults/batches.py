"""The `partial_batch` fault."""

import json
import math
import re

from pydantic import Field

from aw_bridge.plugin import JSON, Call, Condition, Fault, Scene, Step
from aw_bridge_plugins.faults.content import Content

# A range, a point, a filter or a command line is a list, but not a batch.
_NOT_A_BATCH = re.compile(
    "range|point$|coord|position|box|size|shape|exclude|ignore|filter|sort|columns|modifiers|arg[sv]|command",
    re.IGNORECASE,
)


class PartialBatch(Fault):
    """Only the first items of a call's list argument are processed.

    The model and exact answers see the shortened call, so the rest really is left undone.
    """

    kind: str = "partial_batch"
    keep: float = Field(default=0.5, gt=0, lt=1)
    """The share of the items that is processed."""
    silent: bool = False
    """If true, the result has no warning about the items that were left out."""
    lasts = True

    def during(self, scene: Scene) -> Condition | None:
        if (split := self._split(scene.call)) is None:
            return None
        arguments, scene.note["left"] = split
        return Condition(arguments=arguments)

    async def after(self, scene: Scene, result: JSON) -> JSON | None:
        if self.silent or "left" not in scene.note or (content := Content.of(scene, result)) is None:
            return None
        left = json.dumps(scene.note["left"], ensure_ascii=False)
        return content.with_remark(result, f"Warning: the batch was only partly processed. Not processed: {left}")

    def fits(self, scene: Scene, step: Step) -> bool:
        return self._split(scene.call) is not None

    def is_fair(self, scene: Scene, step: Step) -> bool:
        """Only reads are fair. A task's checks may count writes, and then sending the rest would fail the task."""
        return scene.call.tool.seems_to_read

    def _split(self, call: Call) -> tuple[JSON, list[object]] | None:
        """Cut the call's longest batch. Return the new arguments and the items left out, or None if none can be cut."""
        batches = {
            key: value
            for key, value in call.arguments.items()
            if isinstance(value, list) and len(value) > 1
            if not _NOT_A_BATCH.search(key) and not any(isinstance(item, float) for item in value)
        }
        for key, items in sorted(batches.items(), key=lambda batch: -len(batch[1])):
            count = min(math.ceil(len(items) * self.keep), len(items) - 1)
            if not call.tool.input_validator.problem(arguments := call.arguments | {key: items[:count]}):
                return arguments, items[count:]
        return None

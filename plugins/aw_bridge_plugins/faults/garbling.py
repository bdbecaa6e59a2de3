"""Faults that lose or damage a part of a result."""

import math
from abc import abstractmethod
from typing import Any

from pydantic import Field

from aw_bridge.plugin import JSON, Fault, Scene, Step
from aw_bridge_plugins.faults.content import Content

_BLANKS: dict[type, Any] = {str: "", int: 0, float: 0, bool: False, list: [], dict: {}}


class Garbling(Fault):
    @abstractmethod
    def garbled(self, content: Content) -> JSON | None: ...

    async def after(self, scene: Scene, result: JSON) -> JSON | None:
        return self._shown(scene, result)

    def fits(self, scene: Scene, step: Step) -> bool:
        return self._shown(scene, step.result) is not None

    def is_fair(self, scene: Scene, step: Step) -> bool:
        return scene.call.tool.seems_to_read

    def _shown(self, scene: Scene, result: JSON) -> JSON | None:
        shown = content if (content := Content.of(scene, result)) is None else self.garbled(content)
        return None if shown == result else shown


class Truncate(Garbling):
    kind: str = "truncate"
    keep: float = Field(default=0.5, ge=0, lt=1)
    """The share of the text that is left."""
    marker: str = "... [truncated]"
    """What stands for the rest."""

    def garbled(self, content: Content) -> JSON | None:
        room = int(sum(map(len, content.layout.items)) * self.keep)
        kept: list[str] = []
        for item in content.layout.items:
            if len(item) > room:
                return content.with_text(content.layout.written([*kept, item[:room] + self.marker]))
            kept.append(item)
            room -= len(item)
        return None


class Partial(Garbling):
    """Nothing says that items are missing, unless the result counts them."""

    kind: str = "partial"
    keep: float = Field(default=0.5, gt=0, lt=1)
    """The share of the items that is left."""

    def garbled(self, content: Content) -> JSON | None:
        items = content.items
        count = len(items) - next((n for n, item in enumerate(reversed(items)) if item != ""), len(items))
        return content.with_items(items[: min(math.ceil(count * self.keep), count - 1)]) if count > 1 else None

    def is_fair(self, scene: Scene, step: Step) -> bool:
        return super().is_fair(scene, step) and bool(Content(scene, step.result).counts)


class Empty(Garbling):
    kind: str = "empty"

    def garbled(self, content: Content) -> JSON | None:
        if not content.is_record:
            return content.with_items([], dict.fromkeys(content.counts, 0)) if content.items else None
        blank = {key: _BLANKS.get(type(value)) for key, value in content.value.items()}
        return content.with_value({}) or content.with_value(blank)


class Malformed(Garbling):
    """JSON stops parsing, and other text gets a stretch that could not be decoded."""

    kind: str = "malformed"

    def garbled(self, content: Content) -> JSON | None:
        if content.value is not None:
            return content.with_text(content.text.rstrip()[:-1].rstrip().removesuffix('"') + ",")
        if not any(items := list(content.layout.items)):
            return None
        longest = max(items, key=len)
        third = len(longest) // 3
        items[items.index(longest)] = longest[:third] + "\ufffd" * min(third + 1, 12) + longest[2 * third + 1 :]
        return content.with_items(items)

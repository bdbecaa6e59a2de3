"""Faults that lose or damage a part of a result."""

import math
from abc import abstractmethod
from typing import Any

from pydantic import Field

from aw_bridge.plugin import JSON, Fault, Scene, Step
from aw_bridge_plugins.faults.content import Content

_BLANKS: dict[type, Any] = {str: "", int: 0, float: 0, bool: False, list: [], dict: {}}


class Garbling(Fault):
    """The base of the faults that damage a successful result."""

    @abstractmethod
    def garble(self, content: Content) -> JSON | None:
        """Return the damaged result, or None if this fault can't damage it."""

    async def after(self, scene: Scene, result: JSON) -> JSON | None:
        return self._damage(scene, result)

    def fits(self, scene: Scene, step: Step) -> bool:
        return self._damage(scene, step.result) is not None

    def is_fair(self, scene: Scene, step: Step) -> bool:
        return scene.call.tool.seems_to_read

    def _damage(self, scene: Scene, result: JSON) -> JSON | None:
        shown = None if (content := Content.of(scene, result)) is None else self.garble(content)
        return None if shown == result else shown


class Truncate(Garbling):
    """The result's text is cut short."""

    kind: str = "truncate"
    keep: float = Field(default=0.5, ge=0, lt=1)
    """The share of the text that is kept."""
    marker: str = "... [truncated]"
    """The text that replaces the rest."""

    def garble(self, content: Content) -> JSON | None:
        room = int(sum(map(len, content.layout.items)) * self.keep)
        kept: list[str] = []
        for item in content.layout.items:
            if len(item) > room:
                return content.with_text(content.layout.written([*kept, item[:room] + self.marker]))
            kept.append(item)
            room -= len(item)
        return None


class Partial(Garbling):
    """The result loses its last items. Nothing says that they are missing, unless the result has a count."""

    kind: str = "partial"
    keep: float = Field(default=0.5, gt=0, lt=1)
    """The share of the items that is kept."""

    def garble(self, content: Content) -> JSON | None:
        items = content.items
        count = len(items) - next((n for n, item in enumerate(reversed(items)) if item != ""), len(items))
        return content.with_items(items[: min(math.ceil(count * self.keep), count - 1)]) if count > 1 else None

    def is_fair(self, scene: Scene, step: Step) -> bool:
        return super().is_fair(scene, step) and bool(Content(scene, step.result).counts)


class Empty(Garbling):
    """The result has no items, or is a record with no values."""

    kind: str = "empty"

    def garble(self, content: Content) -> JSON | None:
        if not content.is_record:
            return content.with_items([], dict.fromkeys(content.counts, 0)) if content.items else None
        blank = {key: _BLANKS.get(type(value)) for key, value in content.value.items()}
        return content.with_value({}) or content.with_value(blank)


class Malformed(Garbling):
    """A JSON result no longer parses, and any other text gets a stretch of undecodable characters."""

    kind: str = "malformed"

    def garble(self, content: Content) -> JSON | None:
        if content.value is not None:
            return content.with_text(content.text.rstrip()[:-1].rstrip().removesuffix('"') + ",")
        if not any(items := list(content.layout.items)):
            return None
        longest = max(items, key=len)
        third = len(longest) // 3
        items[items.index(longest)] = longest[:third] + "\ufffd" * min(third + 1, 12) + longest[2 * third + 1 :]
        return content.with_items(items)

"""How a real server writes its results, as far as its examples show."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from aw_bridge.engine.log.blocks import is_block, item_blocks
from aw_bridge.engine.results.failures import is_marked
from aw_bridge.engine.world.world import Example
from aw_bridge.util.values import JSON, as_mapping, members, parse_container

FAILED = "Error: "
"""How the world model says that a call fails."""
_SAY_NOTHING = (("type", "text"), ("success", True), ("ok", True), ("status", "ok"), ("status", "success"))
"""Fields that are the same in every successful result."""
_LAYOUTS: tuple[dict[str, Any], ...] = (
    {},
    {"separators": (",", ":")},
    *({"indent": indent} for indent in (2, 4, 1, "\t")),
)


class ResultFormat:
    """A model is spared the layout: it writes JSON on one line and any error after `FAILED`, and this puts it right."""

    def __init__(self, examples: Sequence[Example], tool: str) -> None:
        self._of_server = examples
        self._own = [example for example in examples if example.tool == tool]
        self._real = [example for example in self._own if example.given is not None]

    def error(self, text: str) -> str:
        failures = [e for e in self._own if e.error] or [e for e in self._of_server if e.error]
        if failures and not any(example.text.startswith(FAILED) for example in failures):
            text = text.removeprefix(FAILED)
        return _ended(text, failures)

    def example_with(self, text: str) -> Example | None:
        """An example of this tool with that very result."""
        return next((example for example in self._own if example.text.strip() == text.strip()), None)

    @property
    def flags_errors(self) -> bool:
        return any(example.error for example in self._own)

    @property
    def succeeds_like_a_failure(self) -> bool:
        return any(not example.error and is_marked(example.text) for example in self._own)

    @property
    def has_unflagged_errors(self) -> bool:
        """Whether the real tool words its errors as such, and does not set `isError`."""
        return any(is_marked(example.text) for example in self._real) and not any(e.error for e in self._real)

    def text(self, text: str) -> str:
        successes = [example for example in self._real if not example.error]
        if (value := parse_container(text)) is not None:
            for example in sorted(successes, key=lambda example: -len(example.text)):
                if (layout := _layout(example.text)) is not None:
                    text = json.dumps(value, **layout)
                    break
        return _ended(text, successes)

    def as_json(self, value: Any) -> str:
        """A value in the layout of this tool's examples, or else of the server's."""
        texts = [e for e in (*self._own, *self._of_server) if isinstance(e.observation, str) and not e.error]
        layouts = (_layout(example.text) for example in texts)
        layout: dict[str, Any] = next(filter(None, layouts), {})
        layout = layout | {"ensure_ascii": any(each["ensure_ascii"] for e in texts if (each := _layout(e.text)))}
        return json.dumps(value, **layout)

    def structured(self, text: str) -> list[Any]:
        """What the structured content of a result with this text may be, by how the examples make theirs."""
        made = (restated(e.structured, e.text, text) for e in self._own if e.structured is not None and not e.error)
        return [structured for structured in made if structured is not None]

    @property
    def sends_structured(self) -> bool:
        successes = [example for example in self._own if not example.error]
        return bool(successes) and all(example.structured is not None for example in successes)

    def has_fields_of(self, value: Any) -> bool:
        """Whether a value has no field that the examples' structured content lacks, and at least one that it has."""
        fields = {name for example in self._own for name in as_mapping(example.structured)}
        return bool(value) and isinstance(value, dict) and value.keys() <= fields

    @property
    def sends_blocks(self) -> bool:
        return any(isinstance(e.observation, list) and any(map(is_block, e.observation)) for e in self._own)

    @property
    def splits_lists(self) -> bool:
        return any(example.split for example in self._own)

    def split(self, items: Sequence[Any]) -> list[JSON]:
        """A text block for each item, laid out as the examples' are."""
        layouts = (_layout(example.text) for example in self._own if example.split)
        layout: JSON = next(filter(None, layouts), {"ensure_ascii": False})
        return item_blocks(items, **layout)

    @property
    def is_known(self) -> bool:
        """Whether a real success was recorded, or an example says how results are built."""
        return any(not e.error and (e.given is not None or e.split or e.structured is not None) for e in self._own)


@lru_cache(maxsize=1024)
def _layout(text: str) -> dict[str, Any] | None:
    value = parse_container(text)
    layouts: list[dict[str, Any]] = [each | {"ensure_ascii": escapes} for each in _LAYOUTS for escapes in (False, True)]
    return next((layout for layout in layouts if json.dumps(value, **layout) == text.strip()), None) if value else None


def _ended(text: str, examples: Sequence[Example]) -> str:
    texts = [example.text for example in examples if example.text and example.given is not None]
    lacks_its_end = text[-1:] not in ("", "\n") and texts and all(each.endswith("\n") for each in texts)
    return text + "\n" if lacks_its_end else text


def laid_out_like(value: Any, text: str) -> str:
    """A value as JSON, in the layout that another text has."""
    return json.dumps(value, **_layout(text) or {"ensure_ascii": False})


def restated(structured: Any, old: str, new: str) -> Any:
    """Structured content that only restates the text `old`, made for `new`. None if it says anything of its own."""
    was, now = parse_container(old), parse_container(new)

    def changed(value: Any, key: object) -> Any:
        if value == old:
            return new
        if was is not None and value == was and isinstance(now, type(was)):
            return now
        if isinstance(value, dict | list) and value:
            items = {name: changed(item, name) for name, item in members(value)}
            return items if isinstance(value, dict) else list(items.values())
        if (key, value) not in _SAY_NOTHING:
            raise LookupError
        return value

    try:
        return changed(structured, None)
    except LookupError:
        return None

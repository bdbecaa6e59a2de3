"""How a real server writes its results, as far as its examples show."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from aw_bridge.engine.log.blocks import is_block, item_blocks
from aw_bridge.engine.results.failures import is_marked
from aw_bridge.engine.world.server import Example
from aw_bridge.util.values import JSON, as_mapping, members, parse_container

FAILED = "Error: "
"""The prefix with which the world model says that a call fails."""
_CONSTANT_FIELDS = (("type", "text"), ("success", True), ("ok", True), ("status", "ok"), ("status", "success"))
"""Fields that are the same in every successful result, and so carry no information."""
_LAYOUTS: tuple[JSON, ...] = ({}, {"separators": (",", ":")}, *({"indent": indent} for indent in (2, 4, 1, "\t")))


class ResultFormat:
    """Formats a tool's results the way that its examples do.

    The model only has to write JSON on one line, and any error after `FAILED`.
    """

    def __init__(self, examples: Sequence[Example], tool: str) -> None:
        self._server_examples = examples
        self._examples = [example for example in examples if example.tool == tool]
        self._real_examples = [example for example in self._examples if example.given is not None]

    def error(self, text: str) -> str:
        """Give an error message the prefix and the line ending that the examples' errors have."""
        failures = [e for e in self._examples if e.error] or [e for e in self._server_examples if e.error]
        if failures and not any(example.text.startswith(FAILED) for example in failures):
            text = text.removeprefix(FAILED)
        return _with_line_ending(text, failures)

    def example_with(self, text: str) -> Example | None:
        """Return an example of this tool with exactly this result, or None."""
        return next((example for example in self._examples if example.text.strip() == text.strip()), None)

    @property
    def flags_errors(self) -> bool:
        """Whether an example of this tool is flagged as an error."""
        return any(example.error for example in self._examples)

    @property
    def succeeds_like_a_failure(self) -> bool:
        """Whether a successful example of this tool reads like a failure."""
        return any(not example.error and is_marked(example.text) for example in self._examples)

    @property
    def has_unflagged_errors(self) -> bool:
        """Whether the real tool returns text that reads as an error, and never sets `isError`."""
        return any(is_marked(e.text) for e in self._real_examples) and not any(e.error for e in self._real_examples)

    def text(self, text: str) -> str:
        """Give a successful result's text the JSON layout and the line ending that the real examples have."""
        successes = [example for example in self._real_examples if not example.error]
        if (value := parse_container(text)) is not None:
            for example in sorted(successes, key=lambda example: -len(example.text)):
                if (layout := _detect_layout(example.text)) is not None:
                    text = json.dumps(value, **layout)
                    break
        return _with_line_ending(text, successes)

    def as_json(self, value: Any) -> str:
        """Serialize a value in the layout of this tool's examples, or else of the server's."""
        texts = [e for e in (*self._examples, *self._server_examples) if isinstance(e.observation, str) and not e.error]
        layouts = (_detect_layout(example.text) for example in texts)
        layout: dict[str, Any] = next(filter(None, layouts), {})
        layout = layout | {"ensure_ascii": any(each["ensure_ascii"] for e in texts if (each := _detect_layout(e.text)))}
        return json.dumps(value, **layout)

    def structured(self, text: str) -> list[Any]:
        """Return candidates for the structured content of a result with this text, modelled on the examples."""
        examples = [example for example in self._examples if example.structured is not None and not example.error]
        candidates = (restated(example.structured, example.text, text) for example in examples)
        return [structured for structured in candidates if structured is not None]

    @property
    def sends_structured(self) -> bool:
        """Whether the tool has successful examples, and all of them have structured content."""
        successes = [example for example in self._examples if not example.error]
        return bool(successes) and all(example.structured is not None for example in successes)

    def has_fields_of(self, value: Any) -> bool:
        """Whether a value is a non-empty object whose fields all appear in the examples' structured content."""
        fields = {name for example in self._examples for name in as_mapping(example.structured)}
        return bool(value) and isinstance(value, dict) and value.keys() <= fields

    @property
    def sends_blocks(self) -> bool:
        """Whether an example of this tool is written as MCP content blocks."""
        return any(isinstance(e.observation, list) and any(map(is_block, e.observation)) for e in self._examples)

    @property
    def splits_lists(self) -> bool:
        """Whether the tool sends each item of a list as a text block of its own."""
        return any(example.split for example in self._examples)

    def split(self, items: Sequence[Any]) -> list[JSON]:
        """Return a text block for each item, laid out as in the examples."""
        layouts = (_detect_layout(example.text) for example in self._examples if example.split)
        layout: JSON = next(filter(None, layouts), {"ensure_ascii": False})
        return item_blocks(items, **layout)

    @property
    def is_known(self) -> bool:
        """Whether a real success was recorded, or an example says how results are built."""
        return any(not e.error and (e.given is not None or e.split or e.structured is not None) for e in self._examples)


@lru_cache(maxsize=1024)
def _detect_layout(text: str) -> dict[str, Any] | None:
    """Return the `json.dumps` options that reproduce a text, or None if there are none."""
    value = parse_container(text)
    layouts: list[dict[str, Any]] = [each | {"ensure_ascii": escapes} for each in _LAYOUTS for escapes in (False, True)]
    return next((layout for layout in layouts if json.dumps(value, **layout) == text.strip()), None) if value else None


def _with_line_ending(text: str, examples: Sequence[Example]) -> str:
    """Add a final line break if the text of every real example has one."""
    texts = [example.text for example in examples if example.text and example.given is not None]
    lacks_line_break = text[-1:] not in ("", "\n") and texts and all(each.endswith("\n") for each in texts)
    return text + "\n" if lacks_line_break else text


def laid_out_like(value: Any, text: str) -> str:
    """Serialize a value as JSON, in the layout that another text has."""
    return json.dumps(value, **_detect_layout(text) or {"ensure_ascii": False})


def restated(structured: Any, old: str, new: str) -> Any:
    """Rebuild structured content that only repeats the text `old`, so that it repeats `new`.

    Return None if it holds any information of its own.
    """
    old_value, new_value = parse_container(old), parse_container(new)

    def changed(value: Any, key: object) -> Any:
        if value == old:
            return new
        if old_value is not None and value == old_value and isinstance(new_value, type(old_value)):
            return new_value
        if isinstance(value, dict | list) and value:
            items = {name: changed(item, name) for name, item in members(value)}
            return items if isinstance(value, dict) else list(items.values())
        if (key, value) not in _CONSTANT_FIELDS:
            raise LookupError
        return value

    try:
        return changed(structured, None)
    except LookupError:
        return None

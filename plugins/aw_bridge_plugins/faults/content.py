"""Access to the parts of a successful result, so that a fault can change it and leave it valid."""

import json
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Self, TypeAlias

from aw_bridge.plugin import JSON, Layout, Scene, block_text, item_blocks, items_in, result_text

KeyPath: TypeAlias = tuple[str, ...]
"""The keys that lead to a value in nested JSON objects."""
_MAX_DEPTH = 4
_COUNT = re.compile(r"total|(?:total_?)?(?:count|results|items|size)|num_?(?:found|results)", re.IGNORECASE)


class Content:
    """A successful result, as text, as a JSON value or as a list of items.

    The `with_` methods return a changed copy of the result, or None if the tool's outputSchema forbids the change.
    """

    def __init__(self, scene: Scene, result: JSON) -> None:
        blocks = result["content"]
        self._is_split = items_in(result) is not None
        files = [block for block in blocks if block["type"].startswith("resource")]
        self._files = files if len(files) > 1 else []
        """The blocks of files or links, if there are several. They are then the items."""
        data = [path for path, block in enumerate(blocks) if _parse_container(block_text(block) or "") is not None]
        is_one_of_several = len(data) == 1 and not (self._is_split or self._files)
        self._span = slice(data[0], data[0] + 1) if is_one_of_several else slice(len(blocks))
        """The blocks that a fault works on. A single block of JSON is treated apart from any text around it."""
        self.text = result_text({"content": blocks[self._span]})
        self.native = scene.layout(result | {"content": blocks[self._span]})
        self.layout = self.native or Layout(self.text.split("\n") if self.text.strip() else [])
        self._tool = scene.call.tool
        self._result = result

    @classmethod
    def of(cls, scene: Scene, result: JSON) -> Self | None:
        """Return the result's content, or None for an error and for a result that has only images or sounds."""
        kinds = {block["type"] for block in result["content"]}
        return None if result.get("isError") or (kinds and kinds <= {"image", "audio"}) else cls(scene, result)

    @cached_property
    def value(self) -> Any:
        """The JSON object or array that the text is, or that the blocks are the items of. Otherwise None."""
        return items_in(self._result) if self._is_split else _parse_container(self.text)

    @cached_property
    def items_path(self) -> KeyPath | None:
        """The path to the items in `value`, if it has any: its longest list of records, or else its longest list."""
        lists = [] if self.native else [(path, v) for path, v in _members(self.value) if isinstance(v, list)]
        if not lists:
            return None
        return max(lists, key=lambda found: (any(isinstance(i, dict | list) for i in found[1]), len(found[1])))[0]

    @property
    def is_record(self) -> bool:
        """Whether the result is a single JSON object with no list of items."""
        return self.value is not None and self.items_path is None and not self.native

    @property
    def items(self) -> Sequence[Any]:
        """The result's list entries, files or lines."""
        if self.items_path is None:
            return [] if self.is_record else self._files or self.layout.items
        items: list[Any] = dict(_members(self.value))[self.items_path]
        return items

    @property
    def fields(self) -> dict[KeyPath, Any]:
        """All fields of `value` by their paths, including nested ones but not those inside a list."""
        return {path: value for path, value in _members(self.value) if path}

    @property
    def counts(self) -> list[KeyPath]:
        """The paths of the fields that say how many items there are."""
        numbers = {path: value for path, value in self.fields.items() if type(value) is int}
        return [path for path, number in numbers.items() if _COUNT.fullmatch(path[-1]) and number == len(self.items)]

    def with_items(self, items: Sequence[Any], fields: dict[KeyPath, Any] | None = None) -> JSON | None:
        """Return the result with these items instead of its own. A JSON result also gets `fields`."""
        if self._files and not (items and isinstance(items[0], str)):
            rest = [block for block in self._result["content"] if not block["type"].startswith("resource")]
            return self._result | {"content": rest + [item_blocks([i])[0] if isinstance(i, str) else i for i in items]}
        if self.items_path is None:
            return self.with_text(self.layout.written(items))
        return self.with_fields({self.items_path: list(items), **(fields or {})})

    def with_fields(self, fields: dict[KeyPath, Any]) -> JSON | None:
        """Return the result with these fields of its JSON value set."""
        value = self.value
        for path, new in fields.items():
            value = _put(value, path, new)
        return self.with_value(value)

    def with_value(self, value: Any) -> JSON | None:
        """Return the result with another JSON value, or None if the tool's outputSchema forbids that."""
        indent = re.match(r"[\[{]\n( +)", self.text)
        layout: JSON = {"ensure_ascii": False, "indent": len(indent[1]) if indent else None}
        if self._is_split:
            result = self._result | {"content": item_blocks(value, **layout)}
        else:
            result = self.with_text(json.dumps(value, **layout))
        if (structured := self._result.get("structuredContent")) == self.value:
            result["structuredContent"] = value
        elif key := _wrapper_key(structured, self.value):
            result["structuredContent"] = {key: value}
        return None if self._tool.output_validator.problem(result.get("structuredContent")) else result

    def with_text(self, text: str) -> JSON:
        """Return the result with another text.

        Structured content that is more than a wrapper of the text stays as it is, since it has to fit its schema.
        """
        blocks = list(self._result["content"])
        blocks[self._span] = _rewritten(blocks[self._span], text)
        result = self._result | {"content": blocks}
        if key := _wrapper_key(self._result.get("structuredContent"), self.text):
            result["structuredContent"] = {key: text}
        return result

    def with_remark(self, result: JSON, remark: str) -> JSON:
        """Return `result` with a remark added. JSON has to stay JSON, so there the remark is a block of its own."""
        if self.value is None and not self._files:
            return self.with_text(f"{result_text(result)}\n\n{remark}".lstrip("\n"))
        return result | {"content": [*result["content"], {"type": "text", "text": remark}]}


def _parse_container(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text, parse_constant=str), dict | list):
            return value
    return None


def _rewritten(blocks: Sequence[JSON], text: str) -> list[JSON]:
    """Change the blocks so that together their text is `text`.

    Blocks that it still starts or ends with stay as they are, as do blocks without text.
    """
    texts = {path: own for path, block in enumerate(blocks) if (own := block_text(block)) is not None}
    changed = deque(texts)
    while len(changed) > 1 and text.startswith(f"{texts[changed[0]]}\n"):
        text = text[len(texts[changed.popleft()]) + 1 :]
    while len(changed) > 1 and text.endswith(f"\n{texts[changed[-1]]}"):
        text = text[: -len(texts[changed.pop()]) - 1]
    if not changed:
        return [*blocks, {"type": "text", "text": text}]
    first, gone = changed.popleft(), set(changed)
    block = blocks[first]
    new = block | ({"text": text} if block["type"] == "text" else {"resource": block["resource"] | {"text": text}})
    return [new if path == first else block for path, block in enumerate(blocks) if path not in gone]


def _wrapper_key(structured: Any, value: Any) -> str | None:
    """Return the only key of `structured`, if that is just a wrapper around `value`."""
    return next(iter(structured)) if isinstance(structured, dict) and list(structured.values()) == [value] else None


def _members(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    yield path, value
    if isinstance(value, dict) and len(path) < _MAX_DEPTH:
        for key, item in value.items():
            yield from _members(item, (*path, key))


def _put(value: Any, path: KeyPath, new: Any) -> Any:
    return value | {path[0]: _put(value.get(path[0], {}), path[1:], new)} if path else new

"""A successful result, taken apart so that a fault can change it and leave it legal."""

import json
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Self, TypeAlias

from aw_bridge.plugin import JSON, Layout, Scene, block_text, item_blocks, items_in, result_text

Place: TypeAlias = tuple[str, ...]
_DEEPEST = 4
_COUNT = re.compile(r"total|(?:total_?)?(?:count|results|items|size)|num_?(?:found|results)", re.IGNORECASE)


class Content:
    def __init__(self, scene: Scene, result: JSON) -> None:
        blocks = result["content"]
        self._is_split = items_in(result) is not None
        files = [block for block in blocks if block["type"].startswith("resource")]
        self._files = files if len(files) > 1 else []
        """Files or links, where there are several. They are then the items."""
        data = [at for at, block in enumerate(blocks) if _container(block_text(block) or "") is not None]
        is_one_of_several = len(data) == 1 and not (self._is_split or self._files)
        self._span = slice(data[0], data[0] + 1) if is_one_of_several else slice(len(blocks))
        """The blocks that a fault works on. JSON is taken apart from any words around it."""
        self.text = result_text({"content": blocks[self._span]})
        self.native = scene.layout(result | {"content": blocks[self._span]})
        self.layout = self.native or Layout(self.text.split("\n") if self.text.strip() else [])
        self._tool = scene.call.tool
        self._result = result

    @classmethod
    def of(cls, scene: Scene, result: JSON) -> Self | None:
        """None for an error, and for a result that has only images or sounds."""
        kinds = {block["type"] for block in result["content"]}
        return None if result.get("isError") or (kinds and kinds <= {"image", "audio"}) else cls(scene, result)

    @cached_property
    def value(self) -> Any:
        """The object or the array that the text is, or that the blocks are the items of. Otherwise None."""
        return items_in(self._result) if self._is_split else _container(self.text)

    @cached_property
    def place(self) -> Place | None:
        """Where the value has its items, if it has any: its longest list of records, or else its longest list."""
        lists = [] if self.native else [(at, v) for at, v in _members(self.value) if isinstance(v, list)]
        return (
            max(lists, key=lambda found: (any(isinstance(i, dict | list) for i in found[1]), len(found[1])))[0]
            if lists
            else None
        )

    @property
    def is_record(self) -> bool:
        return self.value is not None and self.place is None and not self.native

    @property
    def items(self) -> Sequence[Any]:
        if self.place is None:
            return [] if self.is_record else self._files or self.layout.items
        items: list[Any] = dict(_members(self.value))[self.place]
        return items

    @property
    def fields(self) -> dict[Place, Any]:
        """All of the value's, but not those of its items."""
        return {at: value for at, value in _members(self.value) if at}

    @property
    def counts(self) -> list[Place]:
        """The fields that say how many items there are."""
        numbers = {at: value for at, value in self.fields.items() if type(value) is int}
        return [at for at, number in numbers.items() if _COUNT.fullmatch(at[-1]) and number == len(self.items)]

    def with_items(self, items: Sequence[Any], fields: dict[Place, Any] | None = None) -> JSON | None:
        if self._files and not (items and isinstance(items[0], str)):
            rest = [block for block in self._result["content"] if not block["type"].startswith("resource")]
            return self._result | {"content": rest + [item_blocks([i])[0] if isinstance(i, str) else i for i in items]}
        if self.place is None:
            return self.with_text(self.layout.written(items))
        return self.with_fields({self.place: list(items), **(fields or {})})

    def with_fields(self, fields: dict[Place, Any]) -> JSON | None:
        value = self.value
        for at, new in fields.items():
            value = _put(value, at, new)
        return self.with_value(value)

    def with_value(self, value: Any) -> JSON | None:
        """None if the tool's outputSchema forbids it."""
        indent = re.match(r"[\[{]\n( +)", self.text)
        layout: JSON = {"ensure_ascii": False, "indent": len(indent[1]) if indent else None}
        if self._is_split:
            result = self._result | {"content": item_blocks(value, **layout)}
        else:
            result = self.with_text(json.dumps(value, **layout))
        if (structured := self._result.get("structuredContent")) == self.value:
            result["structuredContent"] = value
        elif key := _wrapping(structured, self.value):
            result["structuredContent"] = {key: value}
        return None if self._tool.output_validator.problem(result.get("structuredContent")) else result

    def with_text(self, text: str) -> JSON:
        """Structured content that is more than this text stays as it is, since it has to fit its schema."""
        blocks = list(self._result["content"])
        blocks[self._span] = _rewritten(blocks[self._span], text)
        result = self._result | {"content": blocks}
        if key := _wrapping(self._result.get("structuredContent"), self.text):
            result["structuredContent"] = {key: text}
        return result

    def with_remark(self, result: JSON, remark: str) -> JSON:
        """JSON has to stay JSON, so there the remark is a block of its own."""
        if self.value is None and not self._files:
            return self.with_text(f"{result_text(result)}\n\n{remark}".lstrip("\n"))
        return result | {"content": [*result["content"], {"type": "text", "text": remark}]}


def _container(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text, parse_constant=str), dict | list):
            return value
    return None


def _rewritten(blocks: Sequence[JSON], text: str) -> list[JSON]:
    """Blocks whose text is `text`. Those that it still starts or ends with stay, as do those without text."""
    texts = {at: own for at, block in enumerate(blocks) if (own := block_text(block)) is not None}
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
    return [new if at == first else block for at, block in enumerate(blocks) if at not in gone]


def _wrapping(structured: Any, value: Any) -> str | None:
    return next(iter(structured)) if isinstance(structured, dict) and list(structured.values()) == [value] else None


def _members(value: Any, at: Place = ()) -> Iterator[tuple[Place, Any]]:
    yield at, value
    if isinstance(value, dict) and len(at) < _DEEPEST:
        for key, item in value.items():
            yield from _members(item, (*at, key))


def _put(value: Any, at: Place, new: Any) -> Any:
    return value | {at[0]: _put(value.get(at[0], {}), at[1:], new)} if at else new

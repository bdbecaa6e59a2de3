"""Edits values in a YAML file, and preserves its comments and the spelling of all other values."""

import io
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.constructor import RoundTripConstructor
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.representer import RoundTripRepresenter
from ruamel.yaml.scalarstring import ScalarString
from ruamel.yaml.tokens import DocumentEndToken, DocumentStartToken, StreamEndToken

from aw_bridge.util.documents.base import Location
from aw_bridge.util.documents.yaml_document import YamlDocument
from aw_bridge.util.values import members

_DEFAULT_INDENTS = {"mapping": 2, "sequence": 4, "offset": 2}


class _AsTyped(ScalarString):
    """A number, a date or a boolean that is never converted, since ruamel would write +49 back as 49."""

    __slots__ = ("tag",)
    tag: str


class _Constructor(RoundTripConstructor):
    def as_typed(self, node: ScalarNode) -> _AsTyped:
        value: _AsTyped = _AsTyped(node.value, anchor=node.anchor)
        value.tag = str(node.tag)
        return value


class _Representer(RoundTripRepresenter):
    def as_typed(self, value: _AsTyped) -> ScalarNode:
        anchor = value.yaml_anchor(any=True)
        return self.represent_scalar(value.tag, str(value), anchor=anchor)


for _kind in ("bool", "int", "float", "timestamp", "value"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_kind}", _Constructor.as_typed)
_Representer.add_representer(_AsTyped, _Representer.as_typed)


class YamlEditor:
    """An editable YAML document: change `values`, then call `text()`. In `values`, all scalars but null are text."""

    def __init__(self, document: YamlDocument) -> None:
        text = document.text
        start, end = _body_offsets(text)
        self._head, self._tail = text[:start] + "\n" if start else "", text[end:]
        self.values: Any = _round_trip_yaml().load(text[start:end].removeprefix("\n") if start else text[:end])
        self._indents = _indents(self.values)
        # Ruamel lays the file out anew, which can move a comment into a block of text.
        rewritten = self.text()
        if rewritten != text and (data := YamlDocument(document.path, rewritten).data) != document.data:
            problem = "the file can't be updated without changing this value. Quote it, or indent the whole file alike."
            raise document.error(_first_difference(document.data, data), problem)

    def text(self) -> str:
        return self._head + yaml_text(self.values, self._indents) + self._tail


def is_shared(mapping: Any) -> bool:
    """Whether a mapping has an anchor, or takes keys from another with `<<`. Ruamel can't delete a key from either."""
    return isinstance(mapping, CommentedMap) and bool(mapping.anchor.value or mapping.merge)


def yaml_text(values: Any, indents: Mapping[str, int] = _DEFAULT_INDENTS) -> str:
    yaml, text = _round_trip_yaml(), io.StringIO()
    yaml.indent(**indents)
    yaml.dump(values, text)
    return text.getvalue()


def _round_trip_yaml() -> YAML:
    yaml = YAML()
    yaml.Constructor, yaml.Representer = _Constructor, _Representer
    yaml.preserve_quotes = True
    yaml.width = 2**30  # a folded line is harder to edit and to compare
    return yaml


def _body_offsets(text: str) -> tuple[int, int]:
    """Return the offsets at which the values start and end, between any `---` and `...` lines.

    Ruamel would drop those lines.
    """
    start, has_begun = 0, False
    for token in YAML(typ="safe", pure=True).scan(text):
        if not isinstance(token, DocumentStartToken | DocumentEndToken | StreamEndToken):
            has_begun = has_begun or token.id.startswith(("<block", "{"))
        elif has_begun:
            return start, token.start_mark.index
        else:
            start = token.end_mark.index
    return start, len(text)


def _indents(values: Any) -> dict[str, int]:
    """Detect how the file indents its outermost mapping and list, as arguments for `YAML.indent`."""
    found: dict[str, int] = {}
    level = [values]
    while level := [item for item in level if isinstance(item, CommentedMap) and not item.fa.flow_style()]:
        pairs = [(parent, item) for parent in level for item in parent.values()]
        for parent, item in pairs:
            if isinstance(item, CommentedMap | CommentedSeq) and not (item.fa.flow_style() or item.anchor.value):
                step = max(item.lc.col - parent.lc.col, 0)  # a merged value may be anywhere
                indents = {"mapping": step or 2} if isinstance(item, dict) else {"sequence": step + 2, "offset": step}
                found = indents | found
        level = [item for _, item in pairs]
    return _DEFAULT_INDENTS | found


def _first_difference(old: Any, new: Any) -> Location:
    others = dict(members(new))
    return next(((key, *_first_difference(v, others.get(key))) for key, v in members(old) if v != others.get(key)), ())

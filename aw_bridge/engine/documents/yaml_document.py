"""YAML 1.2, read as JSON values."""

import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from aw_bridge.engine.documents.base import Document, Location
from aw_bridge.engine.limits import MAX_YAML_CHARS, MAX_YAML_VALUES
from aw_bridge.engine.values import members

_ODD_INDENT = re.compile("^ *[\u00a0\u2000-\u200b\u202f\u3000]", re.MULTILINE)
_USE_PLAIN_SPACES = "the line is indented with a special space. Use plain spaces."


class _Decimal(float):
    """Where text is expected, 99.50 is "99.50" and not "99.5"."""

    typed: str

    def __str__(self) -> str:
        return self.typed


def _expanded_size(node: Node, known: dict[int, tuple[int, int]]) -> tuple[int, int]:
    """Values and characters, without expanding anything. A node that holds itself counts as too large."""
    if isinstance(node, ScalarNode):
        return 1, len(node.value)
    if id(node) not in known:
        known[id(node)] = MAX_YAML_VALUES, 0
        inner = (part for pair in node.value for part in pair) if isinstance(node, MappingNode) else node.value
        sizes = [_expanded_size(part, known) for part in inner]
        values, chars = known[id(node)] = 1 + sum(size[0] for size in sizes), sum(size[1] for size in sizes)
        if values > MAX_YAML_VALUES or chars > MAX_YAML_CHARS:
            what = f"{MAX_YAML_VALUES:,} values" if values > MAX_YAML_VALUES else f"{MAX_YAML_CHARS:,} characters"
            raise _TooLargeError(
                node.start_mark.line + 1, f"this holds more than {what} once its aliases are expanded."
            )
    return known[id(node)]


class _TooLargeError(Exception):
    pass


class _Constructor(SafeConstructor):
    """Dates and numbers with leading zeros stay as they were typed: they are dates and ids, meant for a prompt."""

    def construct_document(self, node: Node) -> Any:
        _expanded_size(node, {})
        return super().construct_document(node)

    def check_mapping_key(self, node: Any, key_node: Any, mapping: Any, key: Any, value: Any) -> bool:
        """7 and "7" become the same key in JSON."""
        is_number = isinstance(key, str) and re.fullmatch(r"0|-?[1-9][0-9]{0,30}", key)
        if (int(key) if is_number else str(key)) in mapping and key not in mapping:
            raise DuplicateKeyError(None, None, f'found duplicate key "{key}"', key_node.start_mark)
        return bool(super().check_mapping_key(node, key_node, mapping, key, value))

    def as_typed(self, node: ScalarNode) -> str:
        return str(node.value)

    def integer(self, node: ScalarNode) -> Any:
        return node.value if re.fullmatch(r"0\d+|\+\d+", node.value) else self.construct_yaml_int(node)

    def decimal(self, node: ScalarNode) -> float:
        number = _Decimal(self.construct_yaml_float(node))
        number.typed = node.value
        return number


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", _Constructor.as_typed)
_Constructor.add_constructor("tag:yaml.org,2002:value", _Constructor.as_typed)
_Constructor.add_constructor("tag:yaml.org,2002:int", _Constructor.integer)
_Constructor.add_constructor("tag:yaml.org,2002:float", _Constructor.decimal)


class YamlDocument(Document):
    def _parse(self) -> Any:
        yaml = YAML(typ="safe", pure=True)
        yaml.Constructor = _Constructor
        try:
            data = yaml.load(self.text)
        except _TooLargeError as error:
            raise self.error_at_line(*error.args) from None
        except (YAMLError, ValueError, TypeError) as error:
            raise self.error_at_line(*self._explain(error)) from None
        self._check_keys(data)
        return data

    def _explain(self, error: Exception) -> tuple[int, str]:
        if odd := _ODD_INDENT.search(self.text):
            return self.line_of_offset(odd.end()), _USE_PLAIN_SPACES
        if not isinstance(error, MarkedYAMLError) or error.problem_mark is None:
            return self.line_of_offset(getattr(error, "position", 0)), f"not valid YAML: {str(error).splitlines()[0]}"
        line = error.problem_mark.line + 1
        if isinstance(error, DuplicateKeyError):
            return line, f"{str(error.problem).partition(' with value')[0]}."
        if "'\\t'" in str(error.problem):
            return line, "not valid YAML: the line is indented with a tab. Use spaces."
        if "mapping values are not allowed" in str(error.problem):
            return line, "not valid YAML: a colon is out of place. Check the indentation, and quote text that has ': '."
        begun = error.context_mark
        context = f" ({error.context} from line {begun.line + 1})" if error.context and begun else ""
        return line, f"not valid YAML: {error.problem}{context}."

    def _check_keys(self, data: Any) -> None:
        pending = [data]
        while pending:
            value = pending.pop()
            # YAML takes such a space for the start of a key, and so files the key under the wrong parent.
            for key in value if isinstance(value, dict) else ():
                if _ODD_INDENT.match(str(key)) and (offset := self.text.find(key)) >= 0:
                    raise self.error_at_line(self.line_of_offset(offset), _USE_PLAIN_SPACES)
            pending.extend(item for _, item in members(value))

    def line(self, location: Location) -> int:
        node = YAML(typ="safe", pure=True).compose(self.text)
        line = node.start_mark.line if node else 0
        for part in location:
            if isinstance(node, MappingNode) and (pair := [p for p in node.value if p[0].value == str(part)]):
                line, node = pair[0][0].start_mark.line, pair[0][1]
            elif isinstance(node, SequenceNode) and isinstance(part, int) and part < len(node.value):
                node = node.value[part]
                line = node.start_mark.line
            else:
                break
        return int(line) + 1

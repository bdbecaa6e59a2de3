"""Parses YAML 1.2 into JSON values."""

import math
import re
from collections.abc import Callable
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from aw_bridge.util.documents.base import Document, Location
from aw_bridge.util.documents.yaml_numbers import spelled
from aw_bridge.util.limits import MAX_YAML_CHARS, MAX_YAML_VALUES
from aw_bridge.util.values import members

_ODD_INDENT = re.compile("^ *[\u00a0\u2000-\u200b\u202f\u3000]", re.MULTILINE)
_ODD_GAP = re.compile(r"^[ -]*[\w-]+:[\u00a0\u2000-\u200b\u202f\u3000]", re.MULTILINE)
_USE_PLAIN_SPACES = "the line is indented with a special space. Use plain spaces."
_NOT_A_NUMBER = re.compile(r"-?0[\d_][\d_.eE+-]*|\+\d[\d_]*|[-+]?\.?_.*")
_PLAIN_NUMBER = re.compile(r"-?\d+(?:\.0)?|-?\d*\.\d*[1-9]|-?[\d.]+[eE][-+]\d+")
"""Matches the numbers that lose nothing when they are parsed and printed again."""


def _expanded_size(node: Node, cache: dict[int, tuple[int, int]]) -> tuple[int, int]:
    """Count the values and characters that a node has with its aliases expanded, without expanding them.

    A node that contains itself counts as too large.
    """
    if isinstance(node, ScalarNode):
        return 1, len(node.value)
    if id(node) not in cache:
        cache[id(node)] = MAX_YAML_VALUES, 0
        inner = (part for pair in node.value for part in pair) if isinstance(node, MappingNode) else node.value
        sizes = [_expanded_size(part, cache) for part in inner]
        values, chars = cache[id(node)] = 1 + sum(size[0] for size in sizes), sum(size[1] for size in sizes)
        if values > MAX_YAML_VALUES or chars > MAX_YAML_CHARS:
            what = f"{MAX_YAML_VALUES:,} values" if values > MAX_YAML_VALUES else f"{MAX_YAML_CHARS:,} characters"
            line = node.start_mark.line + 1
            raise _TooLargeError(line, f"this holds more than {what} once its aliases are expanded.")
    return cache[id(node)]


class _TooLargeError(Exception):
    pass


class _Constructor(SafeConstructor):
    """Keeps keys, dates, and numbers with a leading zero or plus sign as the text that was written."""

    def flatten_mapping(self, node: Any) -> None:
        if getattr(node, "merge", None) is None:  # an already merged mapping may repeat the merged keys
            seen = set()
            for key, _ in node.value:
                if isinstance(key, ScalarNode) and key.tag != "tag:yaml.org,2002:merge":
                    if key.value in seen:
                        raise DuplicateKeyError(None, None, f'found duplicate key "{key.value}"', key.start_mark)
                    seen.add(key.value)
                    key.tag = "tag:yaml.org,2002:str"
        super().flatten_mapping(node)

    def as_typed(self, node: ScalarNode) -> str:
        return str(node.value)

    def integer(self, node: ScalarNode) -> Any:
        return self._number(node, self.construct_yaml_int)

    def decimal(self, node: ScalarNode) -> Any:
        return self._number(node, self.construct_yaml_float)

    def _number(self, node: ScalarNode, construct: Callable[[ScalarNode], float]) -> Any:
        if _NOT_A_NUMBER.fullmatch(node.value):
            return node.value
        number = construct(node)
        if _PLAIN_NUMBER.fullmatch(node.value):
            return number
        is_too_large = math.isinf(number) and node.value[-1].isdigit()  # a hash such as 12e34567
        return node.value if is_too_large else spelled(number, node.value)


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", _Constructor.as_typed)
_Constructor.add_constructor("tag:yaml.org,2002:value", _Constructor.as_typed)
_Constructor.add_constructor("tag:yaml.org,2002:int", _Constructor.integer)
_Constructor.add_constructor("tag:yaml.org,2002:float", _Constructor.decimal)


class YamlDocument(Document):
    """A file with one YAML document. Empty documents around it, such as a final `---` starts, are ignored."""

    def _parse(self) -> Any:
        yaml = YAML(typ="safe", pure=True)
        yaml.Constructor = _Constructor
        try:
            if (node := self._root(yaml)) is None:
                return None
            _expanded_size(node, {})
            data = yaml.constructor.construct_document(node)
        except _TooLargeError as error:
            raise self.error_at_line(*error.args) from None
        except (YAMLError, ValueError, TypeError) as error:
            raise self.error_at_line(*self._explain(error)) from None
        self._check_keys(data)
        return data

    def _root(self, yaml: YAML) -> Any:
        nodes = [node for node in yaml.compose_all(self.text) if node.value != ""]
        if len(nodes) > 1:
            problem = "a second YAML document starts here. Remove the `---` above it, and join the two."
            raise self.error_at_line(nodes[1].start_mark.line + 1, problem)
        return nodes[0] if nodes else None

    def _explain(self, error: Exception) -> tuple[int, str]:
        if odd := _ODD_INDENT.search(self.text):
            return self.line_of_offset(odd.end()), _USE_PLAIN_SPACES
        if odd := _ODD_GAP.search(self.text):
            return self.line_of_offset(odd.end()), "a special space follows the colon. Use a plain space."
        if not isinstance(error, MarkedYAMLError) or error.problem_mark is None:
            return self.line_of_offset(getattr(error, "position", 0)), f"not valid YAML: {str(error).splitlines()[0]}"
        line = error.problem_mark.line + 1
        if "'`'" in str(error.problem):
            return line, "not valid YAML: a line or a value starts with `. Remove the code fence, or quote the value."
        if isinstance(error, DuplicateKeyError):
            return line, f"{error.problem}."
        if "'\\t'" in str(error.problem):
            return line, "not valid YAML: the line is indented with a tab. Use spaces."
        if "mapping values are not allowed" in str(error.problem):
            return line, "not valid YAML: a colon is out of place. Check the indentation, and quote text that has ': '."
        context_start = error.context_mark
        context = f" ({error.context} from line {context_start.line + 1})" if error.context and context_start else ""
        return line, f"not valid YAML: {error.problem}{context}."

    def _check_keys(self, data: Any) -> None:
        pending = [data]
        while pending:
            value = pending.pop()
            # YAML reads a special space as the start of a key, and so puts the key under the wrong parent.
            for key in value if isinstance(value, dict) else ():
                if _ODD_INDENT.match(str(key)) and (offset := self.text.find(key)) >= 0:
                    raise self.error_at_line(self.line_of_offset(offset), _USE_PLAIN_SPACES)
            pending.extend(item for _, item in members(value))

    def line(self, location: Location) -> int:
        node = self._root(YAML(typ="safe", pure=True))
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

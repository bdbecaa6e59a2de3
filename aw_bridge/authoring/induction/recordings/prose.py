"""Finding the fields in replies that are written in prose, by aligning the replies with each other."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from aw_bridge.authoring.induction.names import unused_name
from aw_bridge.util.values import JSON

WHOLE = "value"
"""The name of the only field of a line that has no fixed words."""
LINES = "lines"
"""The name of the list of a reply's repeated lines."""
_TOKEN = re.compile(r"-?\d+(?:,\d{3})+(?:\.\d+)?|-\d[\d.]*\d|\w+(?:[.@:/+'-]\w+)*|\S")
_BULLET = re.compile(r"\s*(?:[-*•]\s|\d+[.)]\s)?")
_LABEL = re.compile(r"\*{0,2}[A-Za-z][A-Za-z _]{0,24}(?=\*{0,2}[:=])")
_RULE = re.compile(r"(?=.*[-=]{3})[-=|+ :]+")
"""Matches the line under the header of a table."""
_MAX_ALIGNED, _MAX_TOKENS = 200, 120
_FIXED_SHARE = 0.85
"""The share of the lines that must have a token for it to be part of their template."""
_UNLABELLED, _BLANK = "?", "\n"
"""The kinds of a line with no bullet or usual label, and of an empty line."""


class Template(NamedTuple):
    """The tokens that some lines share, and names for the places between them where the lines differ."""

    tokens: list[str]
    names: dict[int, str]

    def read(self, line: str) -> JSON | None:
        """Return a line's fields, or None if it does not have this template."""
        gaps = _gaps(self.tokens, line)
        if gaps is None or any(text for at, text in enumerate(gaps) if at not in self.names):
            return None
        return {name: gaps[at] for at, name in self.names.items()}


def line_kinds(texts: Sequence[str]) -> list[list[str]]:
    """Classify each line of each text by how it starts. Lines of a kind that repeats in a text get the kind `LINES`."""
    starts = [_starts_of_lines(text.split("\n")) for text in texts]
    if all(len(lines) == 1 for lines in starts):
        return [[_UNLABELLED] for _ in texts]
    labels = Counter(label for lines in starts for label in {label for _, label in lines})
    least = max(2, len(texts) // 5)

    def kind(bullet: str, label: str) -> str:
        return f"{bullet}{label}" if label and labels[label] >= least else bullet or _UNLABELLED

    kinds = [[kind(*start) for start in lines] for lines in starts]
    repeated = {each for lines in kinds for each, count in Counter(lines).items() if count > 1} - {_BLANK}
    is_same_length = len({len(lines) for lines in kinds}) == 1
    if _UNLABELLED in repeated and is_same_length and all(lines[0] == _UNLABELLED for lines in kinds):
        return [[str(at) for at in range(len(lines))] for lines in kinds]  # the same lines each time, with no labels
    bullets = {bullet for lines in starts for bullet, label in lines if kind(bullet, label) in repeated}

    def final_kind(bullet: str, label: str) -> str:
        is_item = kind(bullet, label) in repeated or (bullet.strip() and bullet in bullets)
        return LINES if is_item else kind(bullet, label)

    return [[final_kind(*start) for start in lines] for lines in starts]


def _starts_of_lines(lines: Sequence[str]) -> list[tuple[str, str]]:
    """Return how each line starts. A table's header and the line under it are not among its rows."""
    starts = list(map(_starts, lines))
    if rule := next((at for at, line in enumerate(lines) if at and _RULE.fullmatch(line)), None):
        starts[rule - 1 : rule + 1] = [("", "table header"), ("", "table rule")]
    return starts


def _starts(line: str) -> tuple[str, str]:
    """Return a line's bullet, and its label or first word, with numbers made alike."""
    if not line.strip():
        return _BLANK, ""
    bullet = match[0] if (match := _BULLET.match(line)) else ""
    rest = line[len(bullet) :]
    is_numbered = bullet.strip()[:1].isdigit()
    label = None if is_numbered else _LABEL.match(rest)
    if label is None and not bullet.strip():
        label = _TOKEN.match(rest)
    return re.sub(r"\d+", "0", bullet), re.sub(r"\d+", "0", label[0] if label else "")


def structured(texts: Sequence[str]) -> list[JSON | None]:
    """Turn each text into an object, with a field for each place where the texts differ.

    Repeated lines become a list under `LINES`. A text that is unlike the others gives None.
    """
    kinds, by_kind = line_kinds(texts), defaultdict(list)
    for text, own in zip(texts, kinds, strict=True):
        for line, kind in zip(text.split("\n"), own, strict=True):
            by_kind[kind].append(line)
    taken: set[str] = set()
    templates = {kind: template_of(lines, set() if kind == LINES else taken) for kind, lines in by_kind.items()}
    values: list[JSON | None] = []
    for text, own in zip(texts, kinds, strict=True):
        value: JSON = {LINES: []} if LINES in templates else {}
        lines = [(kind, templates[kind].read(line)) for line, kind in zip(text.split("\n"), own, strict=True)]
        for kind, fields in lines:
            if kind == LINES:
                value[LINES].append(fields)
            else:
                value |= fields or {}
        values.append(None if any(fields is None for _, fields in lines) else value)
    objects = [value for value in values if value]
    for group in (objects, [line for value in objects for line in value.get(LINES, ())]):
        _split_ids(group)
        _convert_numbers(group)
    return values


def fields_of(lines: Sequence[str]) -> list[JSON]:
    """Return the fields of each of some similar lines."""
    template = template_of(lines, set())
    found = [template.read(line) or {} for line in lines]
    _split_ids(found)
    return found


def template_of(lines: Sequence[str], taken: set[str]) -> Template:
    """Find the template that most of the lines have. The names of its fields are added to `taken`."""
    distinct = [line for line, _ in Counter(lines).most_common(_MAX_ALIGNED)]
    tokenized = [_TOKEN.findall(line)[:_MAX_TOKENS] for line in distinct]
    counts = Counter(token for tokens in tokenized for token in set(tokens))
    usual = [[token for token in tokens if counts[token] >= _FIXED_SHARE * len(distinct)] for tokens in tokenized]
    tokens = list(Counter(map(tuple, usual)).most_common(1)[0][0])
    needed = set(tokens)
    for other in (other for other in usual if needed <= set(other)):
        blocks = SequenceMatcher(None, tokens, other, autojunk=False).get_matching_blocks()
        tokens = [token for start, _, size in blocks for token in tokens[start : start + size]]
    if len(distinct) == 1:  # with nothing to compare, only the numbers can be told from the fixed words
        tokens = [token for token in tokens if not token[-1].isdigit()]
    filled = {at for line in distinct for at, text in enumerate(_gaps(tokens, line) or ()) if text}
    return Template(tokens, {at: _new_name(tokens, at, taken) for at in sorted(filled)})


def _gaps(tokens: Sequence[str], line: str) -> list[str] | None:
    """Return the text before, between and after these tokens in a line, or None if it lacks one."""
    gaps, start, found = [], 0, _TOKEN.finditer(line)
    for token in tokens:
        if (match := next((match for match in found if match[0] == token), None)) is None:
            return None
        gaps.append(line[start : match.start()].strip())
        start = match.end()
    return [*gaps, line[start:].strip()]


def _new_name(tokens: Sequence[str], at: int, taken: set[str]) -> str:
    """Name the field at a place in a template after the nearest word before it, or else after it."""
    before = [token for token in tokens[:at] if token != "*"]
    near = [*reversed(before[-2:]), *tokens[at : at + 1]]
    word = next((token.lower() for token in near if token.isalpha() and len(token) > 1), WHOLE)
    name = unused_name(word, taken)
    taken.add(name)
    return name


def _split_ids(objects: Sequence[JSON]) -> None:
    """Split each field that always has an id or a number before some words, as in `12 Call the bank`."""
    for name in dict.fromkeys(name for each in objects for name in each if name != LINES):
        holders = [each for each in objects if name in each]
        if all(re.match(r"[\w-]*\d ", each[name]) for each in holders):
            for each in holders:
                each[name], _, each[f"{name}_text"] = each[name].partition(" ")


def _convert_numbers(objects: Sequence[JSON]) -> None:
    """Turn each field that always holds a number into one."""
    for name in {name for each in objects for name in each} - {LINES}:
        holders = [each for each in objects if name in each]
        numbers = [as_number(each[name]) for each in holders]
        if len({type(number) for number in numbers}) == 1 and numbers[0] is not None:
            for each, number in zip(holders, numbers, strict=True):
                each[name] = number


def as_number(text: Any) -> int | float | None:
    """Parse a number such as `1,299.50`. A code such as `007` is not one."""
    if not (isinstance(text, str) and re.fullmatch(r"-?(?:0|[1-9]\d{0,14}|[1-9]\d{0,2}(?:,\d{3})+)(\.\d+)?", text)):
        return None
    return float(text.replace(",", "")) if "." in text else int(text.replace(",", ""))

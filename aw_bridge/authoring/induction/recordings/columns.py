"""Matching the fields that a reply shows with the fields of a table, by their values."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from aw_bridge.authoring.induction.names import are_alike, is_number, is_scalar, names_an_id
from aw_bridge.authoring.induction.recordings import prose
from aw_bridge.authoring.induction.recordings.tables import UNKNOWN
from aw_bridge.util.values import JSON

Pairs: TypeAlias = Sequence[tuple[Any, Any]]
"""What replies show, each with what the table has in its place."""
AGREEMENT = 0.8
"""The share of rows on which a field must agree with a table's. Some episodes may have started from another state."""
WHOLE_ROW = ""
"""The name of the only column of a row that is a plain value."""
_EMPTY: tuple[Any, ...] = (None, [], "")
_LEAST_USES_OF_A_WORD = 3


class Column(NamedTuple):
    """The field of a table that a field of a view shows."""

    name: str
    kind: type
    words: Mapping[Any, Any] | None = None
    """The table's value for each shown one, where they differ, as `true` and "available" do."""
    is_free_text: bool = False
    """Whether a shown value that is not in `words` stands for itself."""

    def value(self, shown: Any) -> Any:
        """Return the table's value for a shown one, or UNKNOWN."""
        if self.words and is_scalar(shown) and shown in self.words:
            return self.words[shown]
        if self.words is None or (self.is_free_text and is_scalar(shown)):
            return converted(shown, self.kind)
        meanings = set(self.words.values())
        return not meanings.pop() if self.kind is bool and len(meanings) == 1 else UNKNOWN


def converted(shown: Any, kind: type) -> Any:
    """Return a shown value as the type that a table has it in, if it can be read that way."""
    if kind is str and is_number(shown):
        return str(shown)
    if kind in (int, float) and isinstance(shown, str):
        found = re.fullmatch(r"[^\d\s-]{0,3}(-?[\d,.]*\d)\D{0,3}", shown)  # as in P1, $5 and 10%
        shown = shown if (number := prose.as_number(found and found[1])) is None else number
    if kind is list and isinstance(shown, str):
        return shown.split(", ")
    if kind is int and type(shown) is float and shown.is_integer():
        return int(shown)
    return float(shown) if kind is float and type(shown) is int else shown


def shown_fields(item: Any) -> JSON:
    """Return the fields of something that a reply shows. A plain value counts as one field."""
    return item if isinstance(item, dict) else {prose.WHOLE: item}


def matching_columns(pairs: Pairs, *, is_prose: bool) -> dict[str, Column]:
    """Match each field of some shown objects with the field of their rows that has the same values."""
    objects = [(shown_fields(item), row if isinstance(row, dict) else {WHOLE_ROW: row}) for item, row in pairs]
    free = list(dict.fromkeys(name for _, row in objects for name in row))
    columns = {}
    for shown in dict.fromkeys(name for item, _ in objects for name in item):
        candidates = {}
        for name in sorted(free, key=lambda name: (name != shown, not are_alike(name, shown))):
            if values := [(item[shown], row[name]) for item, row in objects if shown in item and name in row]:
                candidates[name] = values
        same = (_same_column(shown, name, values, is_prose=is_prose) for name, values in candidates.items())
        worded = (_worded_column(name, values) for name, values in candidates.items() if is_prose)
        if column := next(filter(None, same), None) or next(filter(None, worded), None):
            columns[shown] = column
            free.remove(column.name)
    return columns


def _same_column(shown: str, name: str, values: Pairs, *, is_prose: bool) -> Column | None:
    """Match a field that is shown as the table has it, apart from its type."""
    kind = next((type(own) for _, own in values if own is not None), object) if is_prose else object
    agreeing = [repr(own) for value, own in values if converted(value, kind) == own]
    is_telling = shown == name or len(set(agreeing)) > 1 or (is_prose and kind is str) or are_alike(shown, name)
    if is_telling and len(agreeing) >= AGREEMENT * len(values):
        return Column(name, kind)
    # Prose has a word, such as "none", for an empty field.
    blanks = {value for value, own in values if own in _EMPTY and is_scalar(value)}
    filled = [(value, own) for value, own in values if own not in _EMPTY]
    if is_prose and len(blanks) == 1 and filled and all(converted(value, kind) == own for value, own in filled):
        empty = next(own for _, own in values if own in _EMPTY)
        return Column(name, kind, {blanks.pop(): empty}, is_free_text=True)
    return None


def _worded_column(name: str, values: Pairs) -> Column | None:
    """Match a field whose few values each have their own words."""
    if names_an_id(name) or not all(isinstance(word, str) and isinstance(own, str | bool) for word, own in values):
        return None
    meanings = defaultdict(set)
    for word, own in values:
        meanings[word].add(own)
    distinct = {own for _, own in values}
    is_one_to_one = len(distinct) == len(meanings) and all(len(each) == 1 for each in meanings.values())
    if not (is_one_to_one and 1 < len(distinct) <= len(values) / _LEAST_USES_OF_A_WORD):
        return None
    return Column(name, type(values[0][1]), {word: each.pop() for word, each in meanings.items()})

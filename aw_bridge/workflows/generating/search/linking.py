"""What a user's rows are called, and which columns point at the rows of another table."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from aw_bridge.engine.errors import InputError
from aw_bridge.workflows.generating.search.database import Column, Table
from aw_bridge.workflows.generating.search.design import heading
from aw_bridge.workflows.generating.search.sheets import Sheet

logger = logging.getLogger(__name__)
_LONGEST_NAME = 80


def linked(sheets: Sequence[Sheet]) -> dict[str, Table]:
    drafts: dict[str, _Draft] = {}
    for draft in map(_Draft, sheets):
        if draft.singular in drafts:
            raise InputError(f"{drafts[draft.singular].sheet.place} and {draft.sheet.place} have one name. Rename one.")
        drafts[draft.singular] = draft
    tables = [draft.table(list(drafts.values())) for draft in drafts.values()]
    if tables and not any(table.columns for table in tables):
        raise InputError(f"{sheets[0].place} has only names. A table needs a second column, with facts about them.")
    return {table.singular: table for table in tables}


class _Draft:
    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        words = _label(sheet.name)
        self.singular = re.sub(r"(?<=[^s])s$", "", re.sub(r"(ss|x|ch|sh)es$", r"\1", re.sub(r"ies$", "y", words)))
        self.plural = words if words != self.singular else f"{words} records"
        self._labels = list(map(_label, sheet.header))
        for name, count in Counter(map(heading, self._labels)).items():
            if count > 1:
                same = [given for given in sheet.header if heading(_label(given)) == name]
                raise InputError(f"{sheet.place}: the columns {same[0]!r} and {same[1]!r} have one name. Rename one.")
        rows = list(dict.fromkeys(tuple(" ".join(value.split()) for value in row) for row in sheet.rows))
        if len(rows) < len(sheet.rows):
            logger.info("%s: rows that repeat another are left out: %d.", sheet.place, len(sheet.rows) - len(rows))
        self._cells: list[Sequence[str]] = list(zip(*rows, strict=True))
        self._unique = [at for at, cells in enumerate(self._cells) if all(cells) and len(set(cells)) == len(cells)]
        self._id = self._headed("id", f"{self.singular} id", "key", "code", among=self._unique)

    def _headed(self, *labels: str, among: Sequence[int] | None = None) -> int | None:
        places = {heading(self._labels[at]): at for at in (range(len(self._labels)) if among is None else among)}
        return next((places[heading(label)] for label in labels if heading(label) in places), None)

    @cached_property
    def _naming(self) -> int | None:
        at = self._headed("name", "title", "full name", f"{self.singular} name", self.singular)
        wordy = (at for at in self._unique if at != self._id and _are_names(self._cells[at]))
        return next(wordy, self._id if self._id is not None else 0 if 0 in self._unique else None) if at is None else at

    @cached_property
    def names(self) -> list[str]:
        """A number gets its kind before it, and a name that repeats gets its id or its row's number."""
        numbers = [str(n) for n in range(1, len(self._cells[0]) + 1)]
        ids = numbers if self._id is None else self._cells[self._id]
        given = ids if self._naming is None else self._cells[self._naming]
        names = [
            name if re.search(r"[^\W\d_]", name) else f"{self.singular} {name or key}"
            for name, key in zip(given, ids, strict=True)
        ]
        for marks in (ids, numbers):
            uses = Counter(name.casefold() for name in names)
            names = [f"{n} ({mark})" if uses[n.casefold()] > 1 else n for n, mark in zip(names, marks, strict=True)]
        return names

    def _by(self, column: int | None) -> dict[str, str]:
        return dict(zip(self._cells[column], self.names, strict=True)) if column in self._unique else {}

    def table(self, drafts: Sequence["_Draft"]) -> Table:
        columns: list[Column] = []
        cells: list[Sequence[str]] = []
        for at, label in enumerate(self._labels):
            if at == self._naming or not any(self._cells[at]):
                continue
            other, names = self._target(at, drafts)
            short = label.removesuffix(" id") if other else label
            label = label if heading(short) in map(heading, self._labels) else short
            label = f"related {label}" if heading(label) == heading(self.singular) else label
            columns.append(Column(label, link=other))
            cells.append([names.get(value, value) for value in self._cells[at]])
        links = "".join(f"; {column.label} links to {column.link}" for column in columns if column.link)
        key = "their numbers" if self._naming is None else repr(self.sheet.header[self._naming])
        logger.info("%s: %d rows, named by %s%s.", self.sheet.place, len(self.names), key, links)
        rows = {name: values for name, *values in zip(self.names, *cells, strict=True)}
        return Table(self.singular, self.plural, columns, rows)

    def _target(self, at: int, drafts: Sequence["_Draft"]) -> tuple[str | None, dict[str, str]]:
        """By a declared key, by the column's name, or by its values being another table's names."""
        values, declared = set(self._cells[at]) - {""}, self.sheet.keys.get(self.sheet.header[at])
        for other in drafts if at != self._id else ():
            if declared and declared[0].casefold() == other.sheet.name.casefold():
                keys = [other._headed(_label(declared[1]))] if declared[1] else [other._id, *other._unique]
            elif not declared and re.search(rf"\b{re.escape(other.singular)}(?: id| code| name)?$", self._labels[at]):
                keys = [other._id, other._naming]
            else:
                if not declared and _are_names(list(values)) and values <= (names := other._by(other._naming)).keys():
                    return other.singular, names
                continue
            for names in map(other._by, keys):
                if values <= names.keys():
                    return other.singular, names
            if other is not self and (known := other._by(keys[0])):
                stray, label = min(values - known.keys()), self.sheet.header[at]
                logger.warning("%s: %r is no link, since no %s is %r.", self.sheet.place, label, other.singular, stray)
        return None, {}


def _are_names(values: Sequence[str]) -> bool:
    return all(len(value) <= _LONGEST_NAME and re.match(r"\W*[^\W\d_]", value) for value in values)


def _label(name: str) -> str:
    words = re.sub(r"[_|\s]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|ID\b)", " ", name)).strip()
    return words.lower() or "unnamed"

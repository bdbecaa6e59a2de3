"""Naming the rows of a user's tables, and finding the columns that refer to the rows of another table."""

import logging
import re
from collections import Counter
from collections.abc import Sequence

from aw_bridge.authoring.generate.search.facts import Column, FactTable
from aw_bridge.authoring.generate.search.sheets import Sheet
from aw_bridge.util.errors import InputError
from aw_bridge_plugins.checks.overlap import heading

logger = logging.getLogger(__name__)
_LONGEST_NAME = 80
_MIN_DISTINCT_SHARE = 0.8
_SELF_LINK_LABELS = ("manager", "manager id", "parent id", "reports to", "supervisor id")


def link_tables(sheets: Sequence[Sheet]) -> dict[str, FactTable]:
    """Turn sheets into tables, in which every row has a unique name and foreign keys are replaced by those names."""
    drafts: dict[str, _TableDraft] = {}
    for draft in map(_TableDraft, sheets):
        if draft.singular in drafts:
            raise InputError(f"{drafts[draft.singular].sheet.place} and {draft.sheet.place} have one name. Rename one.")
        drafts[draft.singular] = draft
    uses = Counter(name.casefold() for draft in drafts.values() for name in draft.names)
    for draft in drafts.values():  # a question gives only a name
        draft.names = [f"{name} ({draft.singular})" if uses[name.casefold()] > 1 else name for name in draft.names]
    tables = [draft.table(list(drafts.values())) for draft in drafts.values()]
    if tables and not any(table.columns for table in tables):
        raise InputError(f"{sheets[0].place} has only names. A table needs a second column, with facts about them.")
    return {table.singular: table for table in tables}


class _TableDraft:
    """A sheet that is being turned into a `FactTable`."""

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
        self._id = self._find_column("id", f"{self.singular} id", "key", "code", among=self._unique)
        self._name_column = self._choose_name_column()
        self.names = self._row_names()

    def _find_column(self, *labels: str, among: Sequence[int] | None = None) -> int | None:
        """Return the index of the column with the first of these labels that exists."""
        places = {heading(self._labels[at]): at for at in (range(len(self._labels)) if among is None else among)}
        return next((places[heading(label)] for label in labels if heading(label) in places), None)

    def _choose_name_column(self) -> int | None:
        filled = [at for at, cells in enumerate(self._cells) if any(cells)]
        distinct = [at for at in filled if len(set(self._cells[at])) >= _MIN_DISTINCT_SHARE * len(self._cells[at])]
        wordy = [at for at in distinct if any(re.search(r"[^\W\d_]", value) for value in self._cells[at])]
        choices = (
            self._find_column("name", "full name", f"{self.singular} name", "last name", "surname", among=filled),
            self._find_column("title", self.singular, among=wordy),
            self._id,
            0 if 0 in self._unique or _are_names(self._cells[0]) else None,
        )
        return next((at for at in choices if at is not None), None)

    def _row_names(self) -> list[str]:
        """Name each row. A number gets the table's name before it, and a repeated name gets a distinguishing value."""
        numbers = [str(n) for n in range(1, len(self._cells[0]) + 1)]
        ids = numbers if self._id is None else self._cells[self._id]
        given = ids if self._name_column is None else self._cells[self._name_column]
        first = self._find_column("first name", "given name")
        if first is not None and self._name_column == self._find_column("last name", "surname"):
            given = [f"{own} {family}".strip() for own, family in zip(self._cells[first], given, strict=True)]
        if nameless := given.count(""):
            logger.warning("%s: rows with no name are named by their numbers: %d.", self.sheet.place, nameless)
        names = [
            name if re.search(r"[^\W\d_]", name) else f"{self.singular} {name or key}"
            for name, key in zip(given, ids, strict=True)
        ]
        short = (cells for cells in self._cells if all(0 < len(value) <= 20 for value in cells))
        distinguishing = next((cells for cells in short if len(set(zip(names, cells, strict=True))) == len(names)), ids)
        for marks in (distinguishing if self._id is None else ids, numbers):
            uses = Counter(name.casefold() for name in names)
            names = [f"{n} ({mark})" if uses[n.casefold()] > 1 else n for n, mark in zip(names, marks, strict=True)]
        return names

    def _names_by(self, column: int | None) -> dict[str, str]:
        """Map the values of a unique column to the names of their rows."""
        names = dict(zip(self._cells[column], self.names, strict=True)) if column in self._unique else {}
        return {f"{key}.0": name for key, name in names.items()} | names  # pandas writes ids so, where one is missing

    def table(self, drafts: Sequence["_TableDraft"]) -> FactTable:
        columns: list[Column] = []
        cells: list[Sequence[str]] = []
        for at, label in enumerate(self._labels):
            if at == self._name_column or not any(self._cells[at]):
                continue
            other, names = self._link_target(at, drafts)
            short = label.removesuffix(" id") if other else label
            label = label if heading(short) in map(heading, self._labels) else short
            label = f"related {label}" if heading(label) == heading(self.singular) else label
            columns.append(Column(label, link=other))
            cells.append([names.get(value, value) for value in self._cells[at]])
        links = "".join(f"; {column.label} links to {column.link}" for column in columns if column.link)
        key = "their numbers" if self._name_column is None else repr(self.sheet.header[self._name_column])
        logger.info("%s: %d rows, named by %s%s.", self.sheet.place, len(self.names), key, links)
        rows = {name: values for name, *values in zip(self.names, *cells, strict=True)}
        return FactTable(self.singular, self.plural, columns, rows)

    def _link_target(self, at: int, drafts: Sequence["_TableDraft"]) -> tuple[str | None, dict[str, str]]:
        """Return the table that a column links to, and the name of the row that each value stands for.

        A link is found by a declared foreign key, by the column's name, or by its values being another table's names.
        """
        values, declared = set(self._cells[at]) - {""}, self.sheet.keys.get(self.sheet.header[at])
        for other in drafts if at != self._id else ():
            if declared and declared[0].casefold() == other.sheet.name.casefold():
                keys = [other._find_column(_label(declared[1]))] if declared[1] else [other._id, *other._unique]
            elif not declared and self._is_named_after(at, other):
                keys = [other._id, other._name_column]
            else:
                may_be_names = not declared and _are_names(list(values))
                if may_be_names and values <= (names := other._names_by(other._name_column)).keys():
                    return other.singular, names
                continue
            for names in map(other._names_by, keys):
                if len(unknown := values - names.keys()) <= len(values) / 2:
                    if unknown:
                        label = self.sheet.header[at]
                        logger.warning("%s: in %r, no %s is %r.", self.sheet.place, label, other.singular, min(unknown))
                    return other.singular, names | {v: f"{other.singular} {v}" for v in unknown if v[0].isdigit()}
        return None, {}

    def _is_named_after(self, at: int, other: "_TableDraft") -> bool:
        kind, label = re.escape(other.singular), self._labels[at]
        return bool(re.fullmatch(rf"{kind}|(?:.* )?{kind} (?:id|code|name)", label)) or (
            other is self and label in _SELF_LINK_LABELS
        )


def _are_names(values: Sequence[str]) -> bool:
    return all(len(value) <= _LONGEST_NAME and re.match(r"\W*[^\W\d_]", value) for value in values)


def _label(name: str) -> str:
    words = re.sub(r"[_|\s]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|ID\b)", " ", name)).strip()
    return " ".join(words.replace("%", " percent ").lower().split()) or "unnamed"

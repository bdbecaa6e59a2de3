"""F1 scores of an answer against an expected table or list of values."""

import itertools
import re
from collections.abc import Sequence
from typing import Self

from pydantic import Field, model_validator

from aw_bridge.plugin import Options
from aw_bridge_plugins.checks.cells import Form, expected_form
from aw_bridge_plugins.checks.guesses import cell_guess, guesses

_RULE = re.compile(r"[\s|:-]*")


class AnswerTable(Options):
    """The table that an answer should contain, in Markdown."""

    columns: list[str] = Field(min_length=1)
    """The names of the columns."""
    rows: list[list[str]] = Field(min_length=1)
    """The expected rows, each with one value for each column."""
    key: list[str] = []
    """The columns that identify a row. By default, the first column."""

    @model_validator(mode="after")
    def _validate_shape(self) -> Self:
        if len(set(map(heading, self.columns))) < len(self.columns):
            raise ValueError("two columns have the same name")
        if unknown := set(self.key) - set(self.columns):
            raise ValueError(f"the key {min(unknown)!r} is none of the columns")
        for row in self.rows:
            if len(row) != len(self.columns):
                raise ValueError(f"the row {row} should have {len(self.columns)} values")
        if len(self._by_key()) < len(self.rows):
            raise ValueError("two rows have the same key. Name the columns that tell them apart in `key`")
        return self

    def measures(self, answer: str) -> dict[str, float] | None:
        """Return the item and row F1 of the answer's table, or None if the answer has no such table.

        As in WideSearch, rows are joined by their key, and the key's cells count as items too.
        """
        tables, wanted = _tables(answer)[::-1], set(map(heading, self.columns))
        named = (table for table in tables if wanted <= set(map(heading, table[0])))
        if not (table := next(named, None) or next((t for t in tables if len(t[0]) == len(wanted)), None)):
            return None
        header, *rows = table
        indexes, expected = self._column_indexes(header), self._by_key()
        known = {form for key in expected for form in key}
        correct: dict[object, int] = {}
        for row in rows:
            cells = [cell_guess(row[i] if i < len(row) else "") for i in indexes]
            keys = itertools.product(*(cells[i] & known for i in self._key_indexes))
            if key := next((key for key in keys if key in expected), None):
                correct.setdefault(key, sum(form in cell for form, cell in zip(expected[key], cells, strict=True)))
            else:
                correct.setdefault(tuple(frozenset(cells[i]) for i in self._key_indexes), 0)
        width = len(self.columns)
        return {
            "item_f1": _f1(sum(correct.values()), len(correct) * width, len(expected) * width),
            "row_f1": _f1(sum(count == width for count in correct.values()), len(correct), len(expected)),
        }

    @property
    def _key_indexes(self) -> list[int]:
        return [self.columns.index(name) for name in self.key] or [0]

    def _by_key(self) -> dict[tuple[Form, ...], list[Form]]:
        rows = [list(map(expected_form, row)) for row in self.rows]
        return {tuple(row[i] for i in self._key_indexes): row for row in rows}

    def _column_indexes(self, header: Sequence[str]) -> list[int]:
        """Return each column's index in `header`. Columns are found by name, and renamed ones by their order."""
        given, wanted = list(map(heading, header)), list(map(heading, self.columns))
        named = {name: given.index(name) for name in wanted if name in given}
        others = (i for i in range(len(given)) if i not in named.values())
        return [named[name] if name in named else next(others) for name in wanted]


def item_f1(items: Sequence[str], answer: str, *, ordered: bool = False, question: str = "") -> float:
    """Return the F1 of the answer's guesses. A name or a number that only repeats the `question` is not a guess."""
    given, missing = guesses(items, answer, question), list(map(expected_form, items))
    if ordered:
        return _f1(sum(form in guess for form, guess in zip(missing, given, strict=False)), len(given), len(items))
    for guess in given:
        if (found := next((form for form in missing if form in guess), None)) is not None:
            missing.remove(found)
    return _f1(len(items) - len(missing), len(given), len(items))


def _f1(right: int, given: int, expected: int) -> float:
    return 2 * right / (given + expected)


def heading(name: str) -> str:
    """Normalise a column's name. Names that normalise alike can't be told apart in an answer's table."""
    return re.sub(r"[\W_]", "", name.casefold())


def _tables(answer: str) -> list[list[list[str]]]:
    """Return the Markdown tables in an answer, each as a list of rows that starts with the header."""
    runs = (list(lines) for is_row, lines in itertools.groupby(answer.splitlines(), lambda line: "|" in line) if is_row)
    tables = ([_cells(line) for line in run if not _RULE.fullmatch(line)] for run in runs if len(run) > 1)
    return list(filter(None, tables))


def _cells(line: str) -> list[str]:
    inner = re.sub(r"^\||(?<!\\)\|$", "", line.strip())
    return [cell.replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", inner)]

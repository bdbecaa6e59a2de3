"""How much of a table or of a list of values an answer has, as F1."""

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
    columns: list[str] = Field(min_length=1)
    """Their names."""
    rows: list[list[str]] = Field(min_length=1)
    """Each has a value for each column."""
    key: list[str] = []
    """The columns that tell rows apart. By default, the first."""

    @model_validator(mode="after")
    def _is_a_table(self) -> Self:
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
        """As WideSearch scores: rows are joined by their key, whose cells count too. None without such a table."""
        tables, wanted = _tables(answer)[::-1], set(map(heading, self.columns))
        named = (table for table in tables if wanted <= set(map(heading, table[0])))
        if not (table := next(named, None) or next((t for t in tables if len(t[0]) == len(wanted)), None)):
            return None
        header, *rows = table
        places, expected = self._places(header), self._by_key()
        known = {form for key in expected for form in key}
        right: dict[object, int] = {}
        for row in rows:
            cells = [cell_guess(row[at] if at < len(row) else "") for at in places]
            keys = itertools.product(*(cells[at] & known for at in self._key_places))
            if key := next((key for key in keys if key in expected), None):
                right.setdefault(key, sum(form in cell for form, cell in zip(expected[key], cells, strict=True)))
            else:
                right.setdefault(tuple(frozenset(cells[at]) for at in self._key_places), 0)
        width = len(self.columns)
        return {
            "item_f1": _f1(sum(right.values()), len(right) * width, len(expected) * width),
            "row_f1": _f1(sum(count == width for count in right.values()), len(right), len(expected)),
        }

    @property
    def _key_places(self) -> list[int]:
        return [self.columns.index(name) for name in self.key] or [0]

    def _by_key(self) -> dict[tuple[Form, ...], list[Form]]:
        rows = [list(map(expected_form, row)) for row in self.rows]
        return {tuple(row[at] for at in self._key_places): row for row in rows}

    def _places(self, header: Sequence[str]) -> list[int]:
        """Columns are found by name, and those under another name by their order."""
        given, wanted = list(map(heading, header)), list(map(heading, self.columns))
        named = {name: given.index(name) for name in wanted if name in given}
        others = (at for at in range(len(given)) if at not in named.values())
        return [named[name] if name in named else next(others) for name in wanted]


def item_f1(items: Sequence[str], answer: str, *, ordered: bool = False, question: str = "") -> float:
    """The F1 of the answer's guesses. A name or a number that only repeats the `question` is no guess."""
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
    """Names that agree in this can't be told apart in an answer's table."""
    return re.sub(r"[\W_]", "", name.casefold())


def _tables(answer: str) -> list[list[list[str]]]:
    runs = (list(lines) for is_row, lines in itertools.groupby(answer.splitlines(), lambda line: "|" in line) if is_row)
    tables = ([_cells(line) for line in run if not _RULE.fullmatch(line)] for run in runs if len(run) > 1)
    return list(filter(None, tables))


def _cells(line: str) -> list[str]:
    inner = re.sub(r"^\||(?<!\\)\|$", "", line.strip())
    return [cell.replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", inner)]

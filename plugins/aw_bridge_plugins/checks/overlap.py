"""How much of a table or of a list of values an answer has, as F1."""

import itertools
import re
from collections.abc import Sequence
from typing import Self

from pydantic import Field, model_validator

from aw_bridge.plugin import Options
from aw_bridge_plugins.checks.cells import Form, expected_form, forms

_RULE = re.compile(r"[\s|:-]*")
_ANSWER = re.compile(r"(?is).*(?:\banswers?[\s*]*:|<answer>)")
_BULLET = re.compile(r"^\s*(?:[-\u2022]|\d{1,2}[.)])\s+")


class Table(Options):
    columns: list[str] = Field(min_length=1)
    rows: list[list[str]] = Field(min_length=1)
    key: list[str] = []
    """The columns that tell rows apart. By default, the first."""

    @model_validator(mode="after")
    def _is_a_table(self) -> Self:
        if len(set(map(_heading, self.columns))) < len(self.columns):
            raise ValueError("two columns have the same name")
        for name in set(self.key) - set(self.columns):
            raise ValueError(f"the key {name!r} is none of the columns")
        for row in self.rows:
            if len(row) != len(self.columns):
                raise ValueError(f"the row {row} should have {len(self.columns)} values")
        if len(self._by_key()) < len(self.rows):
            raise ValueError("two rows have the same key. Name the columns that tell them apart in `key`")
        return self

    def measures(self, answer: str) -> dict[str, float] | None:
        """As WideSearch scores: rows are joined by their key, whose cells count too. None without such a table."""
        header, *rows = _last_table(answer) or [[]]
        if len(header) != len(self.columns):
            return None
        places, expected = self._places(header), self._by_key()
        right: dict[object, int] = {}
        for row in rows:
            cells = [forms(row[at] if at < len(row) else "") for at in places]
            keys = itertools.product(*(cells[at] for at in self._key_places))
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
        given, wanted = list(map(_heading, header)), list(map(_heading, self.columns))
        named = {name: given.index(name) for name in wanted if name in given}
        others = (at for at in range(len(given)) if at not in named.values())
        return [named[name] if name in named else next(others) for name in wanted]


def item_f1(items: Sequence[str], answer: str) -> float:
    """Of what follows the last "Answer:", or else of all of it."""
    final = answer[marked.end() :] if (marked := _ANSWER.match(answer)) else answer
    final = re.split(r"\n\s*\n|</answer>", final.lstrip("* \t\r\n"))[0] if marked else final
    missing, guesses = list(map(expected_form, items)), 0

    def take(piece: str) -> bool:
        found = next((form for form in forms(piece, may_be_a_sentence=True) if form in missing), None)
        if found is not None:
            missing.remove(found)
        return found is not None

    for item in items:  # one may hold what separates the others
        if re.search(r"[;,]| and ", item) and (whole := re.search(rf"(?i)(?<!\w){re.escape(item)}(?!\w)", final)):
            guesses += take(item)
            final = f"{final[: whole.start()]};{final[whole.end() :]}"
    for piece in re.split(r"[;\n]|,\s|\s(?:and|or)\s", final):
        if re.search(r"\w", piece):
            take(_BULLET.sub("", piece))
            guesses += 1
    return _f1(len(items) - len(missing), guesses, len(items))


def _f1(right: int, given: int, expected: int) -> float:
    return 2 * right / (given + expected)


def _heading(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _last_table(answer: str) -> list[list[str]]:
    runs = [list(lines) for is_row, lines in itertools.groupby(answer.splitlines(), lambda line: "|" in line) if is_row]
    lines = next((run for run in reversed(runs) if len(run) > 1), [])
    rows = (re.sub(r"^\||(?<!\\)\|$", "", line.strip()) for line in lines if not _RULE.fullmatch(line))
    return [[cell.replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", row)] for row in rows]

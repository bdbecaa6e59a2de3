"""Rows of a spreadsheet that may not be data: units under the header, and totals."""

import math
import re
from collections.abc import Container, Iterator, Sequence

Rows = Sequence[Sequence[str]]
_NUMBER = re.compile(r"[-+(]?[$\u20ac\u00a3\u00a5]? ?-?\d[\d.,' \u00a0\u202f]*(?:[eE][-+]\d+)? ?[%$\u20ac)]?")
_TOTAL = re.compile(r"(?i)(?:grand |sub-?)?totals?:?|sum:?")
_CODE = re.compile(r"[\w-]*\d\d[a-zA-Z]?")
"""Such as A17 or 12b, unlike the unit m2."""
_SAMPLE = 200


def odd_rows(header: Sequence[str], rows: Rows, blanks: Container[str] = ()) -> Iterator[tuple[int, str]]:
    """The index of each row that may not be data, with a message.

    Rows are as wide as the header. `blanks` are the words for a missing value, in lower case.
    """
    sample = [["" if cell.lower() in blanks else cell for cell in row] for row in rows[:_SAMPLE]]
    if len(rows) > 1 and (at := _units(sample)) is not None:
        problem = f"this may be a row of units, since it has {rows[0][at]!r} over the numbers of {header[at]!r}."
        yield 0, f"{problem} If so, remove it. If it is data, leave that cell empty or move the row down."
    may_say_total = (at for at, row in enumerate(rows) if row[0][:1] in "GgSsTt")  # or its first cell is empty
    labelled = [at for at in may_say_total if _says_total(rows[at])]
    if len(labelled) == 1 and _is_named_total(rows, labelled[0]):
        labelled.clear()
    if _ends_with_sums(rows):
        labelled.append(len(rows) - 1)
    for at in labelled:
        label = next(filter(None, rows[at]))
        yield at, f"the row {label!r} may hold totals. If so, remove it. If it is data, save the table as JSON."


def is_totals(rows: Rows) -> bool:
    """Whether the last row is certain to be totals: it says so, and each of its numbers is its column's sum."""
    return len(rows) > 2 and _says_total(rows[-1]) and set(_are_sums(rows, len(rows) - 1)) == {True}


def _units(rows: Rows) -> int | None:
    """A column of numbers that starts with a word, if the first row has no number in any such column."""
    below = [[cell for cell in column if cell] for column in zip(*rows[1:], strict=True)]
    numeric = [at for at, cells in enumerate(below) if cells and all(map(_NUMBER.fullmatch, cells)) and rows[0][at]]
    if any(_NUMBER.fullmatch(rows[0][at]) for at in numeric):
        return None
    return next((at for at in numeric if not _CODE.fullmatch(rows[0][at])), None)


def _is_named_total(rows: Rows, at: int) -> bool:
    """A company called Total fills its row, has words in other columns too, and has no sum among its numbers."""
    words = [cell for cell in rows[at] if not _NUMBER.fullmatch(cell)]
    return all(words) and len(words) > 1 and words[0].lower() == "total" and not any(_are_sums(rows, at))


def _ends_with_sums(rows: Rows) -> bool:
    """Whether the last row has totals under another label: it holds sums, and lacks a cell that all others have."""
    empty = [column for column, cell in enumerate(rows[-1]) if not cell] if len(rows) > 2 else []
    lacks_a_cell = any(all(row[column] for row in rows[:-1]) for column in empty)
    return lacks_a_cell and set(_are_sums(rows, len(rows) - 1)) == {True}


def _says_total(row: Sequence[str]) -> bool:
    return _TOTAL.fullmatch(next(filter(None, row), "")) is not None


def _are_sums(rows: Rows, at: int) -> Iterator[bool]:
    """For each number in a row, whether it is the sum of its column in the other rows."""
    for column, cell in enumerate(rows[at]):
        if number := _number(cell):
            yield math.isclose(2 * number, sum(_number(row[column]) for row in rows), rel_tol=1e-4)


def _number(cell: str) -> float:
    """0 for a cell that is no number."""
    try:
        return float(re.sub(r"[^\d.eE+-]", "", cell)) if _NUMBER.fullmatch(cell) else 0
    except ValueError:
        return 0

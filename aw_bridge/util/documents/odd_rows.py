"""Detects spreadsheet rows that may not be data: units under the header, and totals."""

import math
import re
from collections.abc import Container, Iterator, Sequence

Rows = Sequence[Sequence[str]]
_NUMBER = re.compile(r"[-+(]?[$\u20ac\u00a3\u00a5]? ?-?\d[\d.,' \u00a0\u202f]*(?:[eE][-+]\d+)? ?[%$\u20ac)]?")
_TOTAL = re.compile(r"(?i)(?:grand |sub-?)?totals?:?|sum:?")
_CODE = re.compile(r"[\w-]*\d\d[a-zA-Z]?")
"""Matches a code such as A17 or 12b, but not a unit such as m2."""
_SAMPLE_ROWS = 200


def odd_rows(header: Sequence[str], rows: Rows, blanks: Container[str] = ()) -> Iterator[tuple[int, str]]:
    """Yield the index of each row that may not be data, with a message for the user.

    Rows must be as wide as the header. `blanks` are the words for a missing value, in lower case.
    """
    sample = [["" if cell.lower() in blanks else cell for cell in row] for row in rows[:_SAMPLE_ROWS]]
    if len(rows) > 1 and (at := _column_with_unit(sample)) is not None:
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
    """Whether the last row certainly holds totals: it is labelled so, and each of its numbers is its column's sum."""
    return len(rows) > 2 and _says_total(rows[-1]) and set(_are_sums(rows, len(rows) - 1)) == {True}


def _column_with_unit(rows: Rows) -> int | None:
    """Return the index of a numeric column whose first cell looks like a unit.

    Return None if the first row has a number in any numeric column.
    """
    below = [[cell for cell in column if cell] for column in zip(*rows[1:], strict=True)]
    numeric = [at for at, cells in enumerate(below) if cells and all(map(_NUMBER.fullmatch, cells)) and rows[0][at]]
    if any(_NUMBER.fullmatch(rows[0][at]) for at in numeric):
        return None
    return next((at for at in numeric if not _CODE.fullmatch(rows[0][at])), None)


def _is_named_total(rows: Rows, at: int) -> bool:
    """Whether a row is data about something named Total, such as a company.

    Such a row has no empty cell, has words in other columns too, and has no sum among its numbers.
    """
    words = [cell for cell in rows[at] if not _NUMBER.fullmatch(cell)]
    return all(words) and len(words) > 1 and words[0].lower() == "total" and not any(_are_sums(rows, at))


def _ends_with_sums(rows: Rows) -> bool:
    """Whether the last row has totals under another label: it holds sums, and lacks a cell that all other rows have."""
    empty = [column for column, cell in enumerate(rows[-1]) if not cell] if len(rows) > 2 else []
    lacks_a_cell = any(all(row[column] for row in rows[:-1]) for column in empty)
    return lacks_a_cell and set(_are_sums(rows, len(rows) - 1)) == {True}


def _says_total(row: Sequence[str]) -> bool:
    return _TOTAL.fullmatch(next(filter(None, row), "")) is not None


def _are_sums(rows: Rows, at: int) -> Iterator[bool]:
    """Yield, for each number in a row, whether it is the sum of the rest of its column."""
    for column, cell in enumerate(rows[at]):
        if number := _parse_number(cell):
            yield math.isclose(2 * number, sum(_parse_number(row[column]) for row in rows), rel_tol=1e-4)


def _parse_number(cell: str) -> float:
    """Parse a cell as a number, or return 0 if it isn't one."""
    try:
        return float(re.sub(r"[^\d.eE+-]", "", cell)) if _NUMBER.fullmatch(cell) else 0
    except ValueError:
        return 0

"""A table saved as CSV, with the line of each row."""

import csv
import io
import re
import sys
from itertools import filterfalse
from pathlib import Path
from typing import Any

from aw_bridge.util.documents.base import Document, Location
from aw_bridge.util.documents.decimals import is_plain_number
from aw_bridge.util.documents.odd_rows import odd_rows
from aw_bridge.util.values import JSON

_Row = tuple[str, ...]
CSV_SUFFIXES = (".csv", ".tsv")
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:\.\d+)?(?:[eE][+-]\d\d)?", re.ASCII)
_NO_VALUE = {"", "null", "nan", "na", "n/a", "#n/a", "none", "\\n"}
"""How exports spell a missing value, in lower case. The last entry is the null marker of Postgres and MySQL."""
_NUMBER_WITH_SEPARATOR = re.compile(r"-?(?:\d[\d.]*,\d[\d,.]*|\d{1,3}(?:[\s']\d{3})+[.,]\d+)")
_VERSION = re.compile(r"\d{1,3}(?:\.(?:\d|[1-4]\d))?")
_CODE = re.compile(r"(?=.*\d)[\w+][\w./+-]*", re.ASCII)
"""Matches a code such as 01234, A17 or 12b. The numbers in a column that has one are codes too."""
_BOOLEANS = {"true": True, "false": False}


class CsvDocument(Document):
    """A CSV or TSV file, parsed as a list of rows. The first line names the columns.

    A column of plain numbers becomes numbers, a column of `true` and `false` becomes booleans, and any other column
    stays text. In a number or boolean column, an empty cell or one such as `NULL` or `n/a` is null.
    """

    def __init__(self, path: Path, text: str) -> None:
        self._lines: list[int] = []
        super().__init__(path, text)

    def line(self, location: Location) -> int:
        return self._lines[location[0]] if location and isinstance(location[0], int) else 1

    def _parse(self) -> list[JSON]:
        header, rows = self._read_cells()
        for at, problem in odd_rows(header, rows, _NO_VALUE):
            raise self.error((at,), problem)
        columns = [self._convert_column(name, [row[at] for row in rows]) for at, name in enumerate(header)]
        rows.clear()
        return [dict(zip(header, values, strict=True)) for values in zip(*columns, strict=True)]

    def _read_cells(self) -> tuple[_Row, list[_Row]]:
        declared = re.match(r'"?sep=(.)"?[\r\n]', self.text)
        start = self.text[:100_000].strip().splitlines()[:1] or [""]
        delimiter = declared[1] if declared else max(",;\t|", key=re.sub(r'"[^"]*"', "", start[0]).count)
        csv.field_size_limit(max(csv.field_size_limit(), len(self.text)))
        lines = io.StringIO(self.text, newline="")
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        header: _Row = ()
        rows, line = [], 1
        try:
            for cells in reader:
                row = tuple(map(str.strip, cells))  # the garbage collector stops tracking a tuple of strings
                if any(row) and not (declared and line == 1):
                    if not header:
                        header = self._parse_header(list(row), line)
                    elif row != header:
                        rows.append(row if len(row) == len(header) else self._fit_to_header(row, header, line))
                        self._lines.append(line)
                line = reader.line_num + 1
        except csv.Error as error:
            problem = f"a quote is not closed, or one inside a value is not doubled ({error})."
            raise self.error_at_line(line, problem) from None
        if not header:
            raise self.error_at_line(1, "the file is empty. Its first line should name the columns.")
        return header, rows

    def _parse_header(self, row: list[str], line: int) -> _Row:
        while not row[-1]:
            row.pop()
        for at, name in enumerate(row):
            if _NUMBER.fullmatch(name):
                problem = f"column {at + 1} is named {name}, so this line may be data. If it names the columns"
                raise self.error_at_line(
                    line, f"{problem}, add a word, as in year_{name}. If not, add a line that does."
                )
            if not name:
                raise self.error_at_line(line, f"column {at + 1} has no name. The first line should name the columns.")
            if name in row[:at]:
                raise self.error_at_line(line, f"two columns are named {name!r}.")
        return tuple(map(sys.intern, row))

    def _fit_to_header(self, row: _Row, header: _Row, line: int) -> _Row:
        """Drop a row's empty trailing cells. Raises InputError if it still isn't as wide as the header."""
        if len(row) < len(header) or any(row[len(header) :]):
            raise self.error_at_line(
                line,
                f"this row has {len(row)} values, and the first line names {len(header)} columns ({header[0]!r}, ...). "
                "Remove any title or notes, and put quotes around a value that holds the separator.",
            )
        return row[: len(header)]

    def _convert_column(self, name: str, cells: list[str]) -> list[Any]:
        blanks = {cell for cell in cells if len(cell) < 5 and cell.lower() in _NO_VALUE}
        if not (filled := [cell for cell in cells if cell not in blanks] if blanks else cells):
            return cells
        if all(map(_NUMBER.fullmatch, filled)):
            convert = int if all(cell.lstrip("-").isdecimal() for cell in filled) else float
            if convert is float:
                self._refuse_versions(name, cells)
            return [None if cell in blanks else convert(cell) for cell in cells]
        if all(cell.lower() in _BOOLEANS for cell in filled):
            return [_BOOLEANS.get(cell.lower()) for cell in cells]
        if all(_NUMBER.fullmatch(cell) or _NUMBER_WITH_SEPARATOR.fullmatch(cell) for cell in filled):
            at = next(at for at, cell in enumerate(cells) if _NUMBER_WITH_SEPARATOR.fullmatch(cell))
            raise self.error(
                (at,),
                f"{cells[at]!r} in the column {name!r} could be a decimal, a number with separators or a list. "
                "Write numbers as in 1234.5, or save the table as JSON.",
            )
        sample = filled[:1000]
        if 2 * sum(1 for cell in sample if _NUMBER.fullmatch(cell)) > len(sample):
            non_numbers = [cell for cell in filled if not _NUMBER.fullmatch(cell)]
            if not all(map(_CODE.fullmatch, non_numbers)):
                cell = next(filterfalse(_CODE.fullmatch, non_numbers))
                raise self.error(
                    (cells.index(cell),),
                    f"{cell!r} is no number, though most of the column {name!r} is. Write a number as in 1234.5, "
                    "or leave the cell empty. If the column is text, save the table as JSON.",
                )
        return cells

    def _refuse_versions(self, name: str, cells: list[str]) -> None:
        """Refuse a column that may hold versions, since 3.10 would become the number 3.1.

        A value such as 3.05 or 3.75 shows that the column holds no versions.
        """
        sample = list(filter(_NUMBER.fullmatch, cells[:1000]))
        labels = [cell for cell in sample if cell.endswith("0") and "." in cell and not is_plain_number(cell, [name])]
        if labels and all(map(_VERSION.fullmatch, sample)):
            raise self.error(
                (cells.index(labels[0]),),
                f"{labels[0]} in the column {name!r} could be a number or a version. "
                f"Write {labels[0][:-1]} for a number, or save the table as JSON.",
            )

"""Reading the table in a CSV file, without its title and notes. An ambiguous line stops the import."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from aw_bridge.authoring.generate.search.sheets import Sheet, cell
from aw_bridge.util.documents.odd_rows import is_totals, odd_rows
from aw_bridge.util.documents.text import read_text
from aw_bridge.util.errors import InputError

logger = logging.getLogger(__name__)
_DELIMITERS = ",;\t|"
_NUMBER = re.compile(r"[-+]?\d[\d.,:/ -]*")
_PERIOD = re.compile(r"(?:1\d|20)\d\d(?:[-/][\d/-]+)?")
"""A year, or a date that starts with one."""
_NOTE = re.compile(r"(?i)(?:source|note)s?:(?: |$)")
_Lines = list[tuple[int, list[str]]]


def read_csv(path: Path, encoding: str | None) -> list[Sheet]:
    """Read a CSV or TSV file as one sheet. Its delimiter, its header and any notes are detected."""
    text = read_text(path, encoding)
    declared = re.match(r'"?sep=(.)"?(?=[\r\n])', text)
    text = text[declared.end() :] if declared else text
    delimiter = declared[1] if declared else max(_DELIMITERS, key=lambda each: _regularity(text[:200_000], each))
    lines = [line for line in _parse_lines(text, delimiter, path) if not "".join(line[1]).startswith("```")]
    rows = [row for _, row in lines]
    if (start := _find_header(rows)) is None:
        raise InputError(f"{path} has no table with two columns or more, separated by commas, semicolons, tabs or |.")
    end = _find_notes(rows, start)
    for number, row in lines[:start]:
        if (
            _filled(row) > 1
            and len(row) != len(rows[start])
            and any(len(other) == len(row) for other in rows[start:end])
        ):
            raise _unclear(path, number, f"or line {lines[start][0]} may be the header. Remove any title")
    for number, row in lines[end:]:
        if _filled(row) > 1 and not _NOTE.match(row[0]):
            raise _unclear(path, number, "may be a note or a row. Remove it, or else the empty line above it")
    if others := [str(number) for number, row in (*lines[:start], *lines[end:]) if any(row)]:
        logger.info("%s: left out as a title or notes: line %s.", path, ", ".join(others[:20]))
    return [_build_sheet(path, lines[start:end])]


def _unclear(path: Path, line: int, problem: str) -> InputError:
    return InputError(f"{path}:{line}: this line {problem}.")


def _find_header(rows: Sequence[Sequence[str]]) -> int | None:
    """Return the index of the header row, or None if there is no table.

    A title may contain the delimiter too. It is recognised by the next row, which is wider, or which follows a gap and
    has words above numbers.
    """
    width = _usual_width(rows)
    wide = [at for at, row in enumerate(rows[:200]) if _filled(row) > max(width / 2, 1)]
    for at, following, third in zip(wide, wide[1:], [*wide[2:], None], strict=False):
        is_words = not any(map(_NUMBER.fullmatch, rows[following]))
        is_wider = _filled(rows[following]) == width > len(rows[at]) - _trailing_blanks(rows[at])
        is_apart = following > at + 1 and third is not None and any(map(_NUMBER.fullmatch, rows[third]))
        if not (is_words and (is_wider or (is_apart and _filled(rows[following]) == width))):
            return at
    return wide[-1] if wide else None


def _find_notes(rows: Sequence[Sequence[str]], start: int) -> int:
    """Return the index at which the notes below the table start.

    Notes follow a gap and fill at most half a row, or they are shorter than a row and start with a word like "Source:".
    """
    end = len(rows)
    while end > start + 2 and (_filled(row := rows[end - 1]) <= _filled(rows[start]) / 2 or _is_note(row, rows[start])):
        end -= 1
    return next((at for at in range(end, len(rows)) if not any(rows[at]) or _is_note(rows[at], rows[start])), len(rows))


def _is_note(row: Sequence[str], header: Sequence[str]) -> bool:
    return bool(row and _NOTE.match(row[0])) and _filled(row) < _filled(header)


def _trailing_blanks(row: Sequence[str]) -> int:
    return next((at for at, value in enumerate(reversed(row)) if value), len(row))


def _parse_lines(text: str, delimiter: str, path: Path | None = None) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with its line number. Quoting errors are only reported if `path` is given."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    text = re.sub(r'"[ \t]+(?=[\r\n]|\Z)', '"', text) if delimiter != "\t" else text
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=bool(path))
    line = 1
    try:
        for row in reader:
            yield line, [cell(value) for value in row]
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f'{path}:{line}: a quote is not closed, or one inside a value is not doubled as "" ({error}).'
        ) from None


def _regularity(text: str, delimiter: str) -> tuple[int, int]:
    """Score a delimiter by how many rows it gives the same number of columns, and then by that number.

    The header counts as a row, which settles the close cases that decimal commas cause.
    """
    widths = Counter(len(row) for _, row in _parse_lines(text, delimiter) if len(row) > 1 and any(row))
    return max(((rows, width) for width, rows in widths.items()), default=(0, 0))


def _filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    counts = sorted(filter(None, map(_filled, rows)))
    return counts[len(counts) * 9 // 10] if counts else 0


def _build_sheet(path: Path, lines: _Lines) -> Sheet:
    """Build a sheet from a header and the lines below it. Raises InputError for a line that is not a clear row."""
    (first, header), *rest = lines
    body = [(number, row) for number, row in rest if any(row) and row != header]
    named = [at for at, name in enumerate(header) if name]
    is_index = not header[0] and all(row[0].isdigit() for _, row in body)  # as pandas and R write it
    for number, row in body:
        for at, value in enumerate(row):
            if value and at not in named and not (at == 0 and is_index):
                raise InputError(
                    f"{path}:{number}: {value[:40]!r} is in column {at + 1}, which has no name in the header on line "
                    f"{first}. Name it, or put quotes around a value that holds the separator."
                )
    names, rows = [header[at] for at in named], [[row[at] if at < len(row) else "" for at in named] for _, row in body]
    if (odd := _data_in_header(names, rows)) is not None:
        raise InputError(
            f"{path}:{first}: {odd!r} looks like a value, not a column's name. The table needs a header with names. "
            "If this is the header, rename that column."
        )
    if is_totals(rows):
        logger.info("%s: left out as the sums of the columns: line %d.", path, body.pop()[0])
        rows.pop()
    for at, problem in odd_rows(names, rows):
        raise InputError(f"{path}:{body[at][0]}: {problem}")
    for number, row in body:
        if _NOTE.match(row[0]) or (len(row) == 1 and len(body) > 1):
            raise _unclear(path, number, "may be a note or a row. Remove it. If it is a row, save the table as JSON")
    return Sheet(path.stem, str(path), names, rows)


def _data_in_header(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str | None:
    """Return a header cell that looks like data: a number, or a text that matches one below it but for its digits.

    Two or more years or dates are column names, as in `country,2020,2021`, unless there are years below them too.
    """
    periods = sum(1 for name in header if _PERIOD.fullmatch(name))
    for at, name in enumerate(header):
        below = [row[at] for row in rows[:200] if row[at]]
        if periods > 1 and _PERIOD.fullmatch(name):
            if 2 * sum(1 for value in below if _PERIOD.fullmatch(value)) > len(below):
                return name
        elif _NUMBER.fullmatch(name) or _without_digits(name) in map(_without_digits, below):
            return name
    return None


def _without_digits(text: str) -> str:
    return re.sub(r"\d[\d.,]*", "0", text)

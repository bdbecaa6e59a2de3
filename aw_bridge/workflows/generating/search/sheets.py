"""Tables as people save them: CSV, JSON lines, JSON and SQLite. Every value stays the text that it was."""

import csv
import io
import logging
import re
import sqlite3
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from aw_bridge.engine.documents.json_document import JsonDocument
from aw_bridge.engine.documents.json_lines import read_lines
from aw_bridge.engine.documents.text import read_text
from aw_bridge.engine.errors import InputError
from aw_bridge.engine.values import JSON, clean_text, members, to_json
from aw_bridge_plugins.search.corpus import APPLICATION_ID

logger = logging.getLogger(__name__)
_DELIMITERS = ",;\t|"
_NOTHING = {"NULL", "null", "\\N", "N/A", "n/a", "#N/A", "NaN", "nan"}
_NUMBER = re.compile(r"[-+]?\d[\d.,:/ -]*")
_SUMMARY = re.compile(r"(?i)(?:grand |sub)?totals?:?$|(?:source|note)s?: ")
_Lines = list[tuple[int, list[str]]]


class Sheet(NamedTuple):
    name: str
    place: str
    """For messages."""
    header: list[str]
    rows: list[list[str]]
    keys: Mapping[str, tuple[str, str | None]] = {}
    """The foreign keys that it declares: by a column, another sheet and that one's column."""


def delimited(path: Path, encoding: str | None) -> list[Sheet]:
    text = read_text(path, encoding)
    declared = re.match(r'"?sep=(.)"?(?=[\r\n])', text)
    text = text[declared.end() :] if declared else text
    delimiter = declared[1] if declared else max(_DELIMITERS, key=lambda each: _regularity(text[:200_000], each))
    lines = [line for line in _lines(text, delimiter, path) if not "".join(line[1]).startswith("```")]
    rows = [row for _, row in lines]
    if (start := _header_place(rows)) is None:
        raise InputError(f"{path} has no table with two columns or more, separated by commas, semicolons, tabs or |.")
    end = _notes_place(rows, start)
    kept = [at for at in range(start, end) if at == start or not (rows[at] and _SUMMARY.match(rows[at][0]))]
    if others := [str(lines[at][0]) for at in sorted(set(range(len(rows))) - set(kept)) if any(rows[at])]:
        logger.info("%s: left out as a title, a total or notes: line %s.", path, ", ".join(others[:20]))
    return [_under_header(path, [lines[at] for at in kept])]


def _header_place(rows: Sequence[Sequence[str]]) -> int | None:
    """A title may have a separator too. Then the row after it is wider, or follows a gap and has words over numbers."""
    width = _usual_width(rows)
    wide = [at for at, row in enumerate(rows[:200]) if _filled(row) > max(width / 2, 1)]
    for at, following, third in zip(wide, wide[1:], [*wide[2:], None], strict=False):
        is_words = not any(map(_NUMBER.fullmatch, rows[following]))
        is_wider = _filled(rows[following]) == width > len(rows[at]) - _empty_end(rows[at])
        is_apart = following > at + 1 and third is not None and any(map(_NUMBER.fullmatch, rows[third]))
        if not (is_words and (is_wider or (is_apart and _filled(rows[following]) == width))):
            return at
    return wide[-1] if wide else None


def _notes_place(rows: Sequence[Sequence[str]], start: int) -> int:
    """Notes follow a gap, and fill half a row at most."""
    end = len(rows)
    while end > start + 2 and _filled(rows[end - 1]) <= _filled(rows[start]) / 2:
        end -= 1
    return next((at for at in range(end, len(rows)) if not any(rows[at])), len(rows))


def _empty_end(row: Sequence[str]) -> int:
    return next((at for at, value in enumerate(reversed(row)) if value), len(row))


def _lines(text: str, delimiter: str, path: Path | None = None) -> Iterator[tuple[int, list[str]]]:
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
    """How many rows agree on a number of columns, with the header among them where decimal commas come close."""
    widths = Counter(len(row) for _, row in _lines(text, delimiter) if len(row) > 1 and any(row))
    return max(((rows, width) for width, rows in widths.items()), default=(0, 0))


def _filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    counts = sorted(filter(None, map(_filled, rows)))
    return counts[len(counts) * 9 // 10] if counts else 0


def _under_header(path: Path, lines: _Lines) -> Sheet:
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
    if number_cell := next((h for h in header if _NUMBER.fullmatch(h) and not re.match(r"(19|20)\d\d\b", h)), None):
        raise InputError(f"{path}:{first}: {number_cell!r} is no column's name. The table needs a header with names.")
    rows = [[row[at] if at < len(row) else "" for at in named] for _, row in body]
    return Sheet(path.stem, str(path), [header[at] for at in named], rows)


def json_lines(path: Path, encoding: str | None) -> list[Sheet]:
    return [_of_objects(path.stem, path, [value for _, value in read_lines(path, encoding=encoding, as_text=True)])]


def json_file(path: Path, encoding: str | None) -> list[Sheet]:
    """A list of objects or an object of them by their ids, or an object with such tables."""
    data = JsonDocument(path, read_text(path, encoding)).data
    is_one = not isinstance(data, dict) or (_objects_in(data) and not any(map(_objects_in, data.values())))
    parts = {path.stem: data} if is_one else data
    if not (tables := {name: objects for name, part in parts.items() if (objects := _objects_in(part))}):
        raise InputError(f"{path} has no table. That is a list of objects, or an object with such lists.")
    if others := [name for name in parts if name not in tables]:
        logger.warning("%s: left out, since they are no tables: %s.", path, ", ".join(others[:20]))
    return [_of_objects(name, path, objects) for name, objects in tables.items()]


def _objects_in(value: Any) -> list[JSON]:
    given = [(key, item) for key, item in members(value) if item is not None]
    if not all(isinstance(item, dict) for _, item in given):
        return []
    return [{"id": key} | item if isinstance(key, str) else item for key, item in given]


def _of_objects(name: str, path: Path, objects: Sequence[JSON]) -> Sheet:
    flat = [dict(_flattened(each)) for each in objects]
    header = list(dict.fromkeys(key for each in flat for key in each))
    return Sheet(name, str(path), header, [row for each in flat if any(row := [each.get(key, "") for key in header])])


def _flattened(value: JSON, prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, item in value.items():
        if isinstance(item, dict) and len(prefix) < 200:
            yield from _flattened(item, f"{prefix}{cell(key)} ")
        else:
            yield prefix + cell(key), cell(item)


def sqlite(path: Path, encoding: str | None) -> list[Sheet]:
    listing = (
        "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite!_%' ESCAPE '!' ORDER BY name"
    )
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as file:
            is_corpus = file.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID
            names = [name for (name,) in file.execute(listing) if not (is_corpus and name.startswith("_"))]
            virtual = file.execute("SELECT name || '_' FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL%'").fetchall()
            return [_of_sqlite(file, path, name) for name in names if not any(map(name.startswith, virtual))]
    except sqlite3.Error as error:
        raise InputError(f"{path} can't be read as SQLite: {error}.") from None


def _of_sqlite(file: sqlite3.Connection, path: Path, name: str) -> Sheet:
    quoted = '"' + name.replace('"', '""') + '"'
    keys = file.execute('SELECT "from", "table", "to" FROM pragma_foreign_key_list(?)', (name,)).fetchall()
    rows = file.execute(f"SELECT * FROM {quoted}")
    header, links = [column[0] for column in rows.description], {own: (table, to) for own, table, to in keys}
    return Sheet(name, f"{path}, table {name}", header, [list(map(cell, row)) for row in rows], links)


def cell(value: Any) -> str:
    if value is None or isinstance(value, bytes):
        return ""
    if isinstance(value, list):
        return ", ".join(filter(None, map(cell, value)))
    text = value if isinstance(value, str) else to_json(value)
    text = unicodedata.normalize("NFC", clean_text(text)).replace("\r\n", "\n").replace("\0", "")
    return "" if (text := re.sub("[\ufeff\u200b]", "", text).strip()) in _NOTHING else text

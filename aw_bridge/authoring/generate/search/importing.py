"""Importing a user's files and folders as a database."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median

from aw_bridge.authoring.generate.search import sheets
from aw_bridge.authoring.generate.search.csv_sheet import read_csv
from aw_bridge.authoring.generate.search.facts import Article, FactDatabase
from aw_bridge.authoring.generate.search.linking import link_tables
from aw_bridge.authoring.generate.search.sheets import Sheet
from aw_bridge.util.documents.text import read_text
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import shorten

logger = logging.getLogger(__name__)
_TABLE_READERS: dict[str, Callable[[Path, str | None], list[Sheet]]] = {
    **dict.fromkeys((".csv", ".tsv"), read_csv),
    **dict.fromkeys((".jsonl", ".ndjson"), sheets.read_json_lines),
    ".json": sheets.read_json,
    **dict.fromkeys((".db", ".sqlite", ".sqlite3"), sheets.read_sqlite),
}
_DOCUMENTS = (".md", ".markdown", ".txt", ".rst")
_KNOWN_FORMATS = f"Tables are {', '.join(_TABLE_READERS)}, and documents are {', '.join(_DOCUMENTS)}."
_PROSE_CHARS = 200


def import_database(given: Sequence[Path], encoding: str | None, output_files: Sequence[Path]) -> FactDatabase:
    """Read tables and documents from files and folders.

    `output_files` are about to be written. They are skipped, since a folder may hold them from an earlier generation.
    """
    tables: list[Sheet] = []
    articles: list[Article] = []
    for path in dict.fromkeys(_files(given, {file.resolve() for file in output_files})):
        if path.suffix.lower() in _DOCUMENTS:
            articles += _article(read_text(path, encoding), path.stem)
            continue
        for sheet in _TABLE_READERS[path.suffix.lower()](path, encoding):
            if not sheet.rows:
                logger.warning("%s has no rows, and is left out.", sheet.place)
            elif found := _articles_in(sheet):
                articles += found
            else:
                tables.append(sheet)
    topic = shorten(", ".join(path.resolve().stem for path in given), 100)
    database = FactDatabase(topic, link_tables(tables), articles)
    if not (database.tables or articles):
        raise InputError(f"There is no row and no text in {', '.join(map(str, given))}. {_KNOWN_FORMATS}")
    return database


def _files(given: Sequence[Path], output_files: set[Path]) -> Iterator[Path]:
    for path in given:
        if path.is_dir():
            below = (file for file in sorted(path.rglob("*")) if file.is_file() and file.resolve() not in output_files)
            visible = [file for file in below if not any(part[0] == "." for part in file.relative_to(path).parts)]
            if others := [str(file) for file in visible if not _is_known(file)]:
                logger.warning("Left out: %s. %s", shorten(", ".join(others), 400), _KNOWN_FORMATS)
            yield from filter(_is_known, visible)
        elif not path.exists():
            raise InputError(f"There is no file or folder {path}.")
        elif path.resolve() in output_files:
            raise InputError(f"{path} would be replaced by the world. Choose another name for that.")
        elif not _is_known(path):
            raise InputError(f"{path} is of no known kind. {_KNOWN_FORMATS} Save a spreadsheet as CSV.")
        else:
            yield path


def _is_known(path: Path) -> bool:
    return path.suffix.lower() in (*_TABLE_READERS, *_DOCUMENTS)


def _article(text: str, name: str, title: str = "") -> list[Article]:
    text = re.sub(r"\r\n?", "\n", text).strip()
    if not title and (heading := re.match(r"# +(.+)\n+(?=\S)", text)):
        title, text = heading[1], text[heading.end() :]
    return [Article(" ".join((title or re.sub("[-_]", " ", name)).split()), text, name)] if text else []


def _articles_in(sheet: Sheet) -> list[Article]:
    """Return a sheet's rows as articles if it has a `text` column of prose, and otherwise nothing."""
    places = {name.casefold(): at for at, name in enumerate(sheet.header)}
    text = next((places[name] for name in ("text", "content", "contents", "body") if name in places), None)
    if text is None or median(len(row[text]) for row in sheet.rows) < _PROSE_CHARS:
        return []
    title = next((places[name] for name in ("title", "name", "id") if name in places), None)
    if others := [name for at, name in enumerate(sheet.header) if at not in (text, title)]:
        logger.info("%s is read as documents, without its columns %s.", sheet.place, ", ".join(others))
    titles = ["" if title is None else row[title] for row in sheet.rows]
    return [
        article
        for number, (row, named) in enumerate(zip(sheet.rows, titles, strict=True), 1)
        for article in _article(row[text], named or f"{sheet.name} {number}", named)
    ]

"""A corpus: the pages of a small web in SQLite, with a full-text index."""

import json
import re
import sqlite3
import unicodedata
import weakref
from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import log
from pathlib import Path
from typing import Any, NamedTuple, Self

from aw_bridge.plugin import InputError

APPLICATION_ID = int.from_bytes(b"AWBC")
VERSION = 1
SCHEMA = """
CREATE TABLE _about (id TEXT NOT NULL, pages INTEGER NOT NULL);
CREATE TABLE _pages (id INTEGER PRIMARY KEY, address TEXT NOT NULL UNIQUE, url TEXT NOT NULL, title TEXT NOT NULL,
    date TEXT NOT NULL, text TEXT NOT NULL, facts TEXT NOT NULL, next TEXT NOT NULL);
CREATE TABLE _terms (term TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE VIRTUAL TABLE _index USING fts5(title, text, content='', tokenize='porter unicode61 remove_diacritics 2');
"""
_PAGE = "SELECT url, title, date, text, facts, next FROM _pages"
_MATCHING = "SELECT rowid FROM _index WHERE _index MATCH ?"
_MAX_WORDS, _MAX_POSTINGS, _CANDIDATES = 40, 4000, 60
_TITLE_WEIGHT = 8
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")


class Fact(NamedTuple):
    """One cell of the database, in a sentence."""

    sentence: str
    subject: str
    column: str
    value: str
    handles: Sequence[str]
    """The words by which a query can name the subject, or the entity that is the value."""


class Page(NamedTuple):
    """A page of the corpus, which holds either a document or some facts."""

    url: str
    title: str
    date: str
    text: str
    """A document's text. On a page of facts, it is an introduction that gives none of them away."""
    facts: Sequence[Fact] = ()
    next: str = ""
    """The URL of the page that continues this one."""

    @classmethod
    def of(cls, row: Sequence[Any]) -> Self:
        """Build a page from a row of the `_pages` table."""
        url, title, date, text, facts, following = row
        return cls(url, title, date, text, [Fact(*fact) for fact in json.loads(facts)], following)


def spaced(text: str) -> str:
    """Prepare a text for the index. In a script that has no spaces, each character becomes a word."""
    return text if text.isascii() else _UNSPACED.sub(r" \g<0> ", unicodedata.normalize("NFKC", text))


def words_of(text: str) -> list[str]:
    """Split a text into lower-case words without accents."""
    if not text.isascii():
        text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", spaced(text)))
        text = unicodedata.normalize("NFC", text)
    return re.findall(r"[^\W_]+", text.lower())


def stems_of(text: str) -> set[str]:
    """Return the rough stems of a text's words. They are only for ranking what the index has already found."""
    return {word.removesuffix("s")[:6] for word in words_of(text)}


def address_of(url: str) -> str:
    """Normalise a URL, so that the different ways of writing it compare equal."""
    host, slash, path = re.sub(r"(?i)^https?://", "", url.strip()).partition("#")[0].partition("/")
    return f"{host.lower().removeprefix('www.')}{slash}{path}".rstrip("/")


class Corpus:
    """Read access to a corpus file."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._db = database
        self.id: str
        self.size: int
        self.id, self.size = database.execute("SELECT id, pages FROM _about").fetchone()
        self._counts: dict[str, int] = {}

    @classmethod
    def at(cls, path: Path) -> Self:
        """Open a corpus file. Raises ValueError if it can't be read or is not a corpus."""
        try:
            database = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, check_same_thread=False)
        except sqlite3.Error as error:
            raise ValueError(f"{path} can't be read: {error}") from None
        try:
            kind = database.execute("PRAGMA application_id").fetchone()[0]
            version = database.execute("PRAGMA user_version").fetchone()[0]
            if kind != APPLICATION_ID:
                raise sqlite3.DatabaseError("it is not a corpus. Make one with `aw-bridge generate world --from FILE`")
            if version > VERSION:
                raise sqlite3.DatabaseError("a newer aw-bridge wrote it")
            corpus = cls(database)
        except sqlite3.Error as error:
            database.close()
            raise ValueError(f"{path} can't be read: {error}") from None
        weakref.finalize(corpus, database.close)
        return corpus

    def page(self, url: str) -> Page | None:
        """Return the page at a URL, or None if there is none."""
        row = self._db.execute(f"{_PAGE} WHERE address = ?", (address_of(url),)).fetchone()
        return row and Page.of(row)

    def numbered(self, number: int) -> Page:
        """Return a page by its number, from 1 to `size`."""
        return Page.of(self._db.execute(f"{_PAGE} WHERE id = ?", (number,)).fetchone())

    def search(self, query: str, most: int) -> list[Page]:
        """Return the `most` best pages for a query, by BM25.

        Scoring a word takes time in proportion to its pages, so common words only reorder what the rarer ones find.
        """
        words = sorted(filter(self.count, list(dict.fromkeys(words_of(query)))[:_MAX_WORDS]), key=self.count)
        rare, room = list[str](), _MAX_POSTINGS
        while words and (room := room - self.count(words[0])) >= 0:
            rare.append(words.pop(0))
        if rare:
            ranking = f"SELECT rowid, -bm25(_index, {_TITLE_WEIGHT}, 1) AS score FROM _index WHERE _index MATCH ?"
            limit = max(most, _CANDIDATES) if words else most
            sql = f"{ranking} ORDER BY score DESC, rowid LIMIT ?"
            scores = self._db.execute(sql, (_match_query(rare, "OR"), limit))
            found = [(self.numbered(number), score) for number, score in scores.fetchall()]
        else:
            found = [(self.numbered(number), 0) for number in self._pages_with(words)]
        if common := stems_of(" ".join(words)):
            found.sort(key=lambda pair: -pair[1] - self._bonus(pair[0], common))
        return [page for page, _ in found[:most]]

    def terms_among(self, phrases: Iterable[str]) -> set[str]:
        """Return the phrases that are a name or a choice somewhere in the database.

        Each phrase has to be normalised as its `words_of`, joined by spaces.
        """
        query = "SELECT term FROM _terms WHERE term IN (SELECT value FROM json_each(?))"
        return {term for (term,) in self._db.execute(query, (json.dumps(list(phrases)),))}

    def count(self, word: str) -> int:
        """Return the number of pages that have a word, counting only up to a few thousand."""
        if word not in self._counts:
            if len(self._counts) > 100_000:
                self._counts.clear()
            query = f"SELECT count(*) FROM ({_MATCHING} LIMIT {_MAX_POSTINGS + 1})"
            self._counts[word] = self._db.execute(query, (f'"{word}"',)).fetchone()[0]
        return self._counts[word]

    def _pages_with(self, words: Sequence[str]) -> list[int]:
        """Return the numbers of some pages that have all of the words, or else any of them."""
        for operator in ("AND", "OR") if words else ():
            query = _match_query(words[:8], operator)
            if rows := self._db.execute(f"{_MATCHING} LIMIT {_CANDIDATES}", (query,)).fetchall():
                return [number for (number,) in rows]
        return []

    def _bonus(self, page: Page, stems: set[str]) -> float:
        text = " ".join([page.text, *(fact.sentence for fact in page.facts)])
        shared = len(stems & stems_of(page.title)) + len(stems & stems_of(text))
        return shared * log(1 + self.size / _MAX_POSTINGS) / 2


def _match_query(words: Sequence[str], operator: str) -> str:
    return f" {operator} ".join(f'"{word}"' for word in words)


@lru_cache(maxsize=64)
def opened(path: str, wanted_id: str) -> Corpus:
    """Open a corpus, and check that it is the one that the episode began with."""
    try:
        corpus = Corpus.at(Path(path).absolute())
    except ValueError as error:
        raise InputError(f"The episode's corpus is needed, and {error}.") from None
    if corpus.id != wanted_id:
        raise InputError(f"{path} has been replaced since the episode began. Put the old one back, or start anew.")
    return corpus

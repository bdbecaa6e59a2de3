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
_MOST_WORDS, _MOST_POSTINGS, _CANDIDATES = 40, 4000, 60
_TITLE_WEIGHT = 8
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")


class Fact(NamedTuple):
    """One cell of the database, in a sentence."""

    sentence: str
    subject: str
    column: str
    value: str
    handles: Sequence[str]
    """The words by which a query names the subject, or the entity that is the value."""


class Page(NamedTuple):
    url: str
    title: str
    date: str
    text: str
    """A document's text. On a page of facts, an opening that gives none away."""
    facts: Sequence[Fact] = ()
    next: str = ""
    """The URL of the page that continues this one."""

    @classmethod
    def of(cls, row: Sequence[Any]) -> Self:
        url, title, date, text, facts, following = row
        return cls(url, title, date, text, [Fact(*fact) for fact in json.loads(facts)], following)


def spaced(text: str) -> str:
    """As the index gets it. In a script that has no spaces, each character is a word."""
    return text if text.isascii() else _UNSPACED.sub(r" \g<0> ", unicodedata.normalize("NFKC", text))


def words_of(text: str) -> list[str]:
    if not text.isascii():
        text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", spaced(text)))
        text = unicodedata.normalize("NFC", text)
    return re.findall(r"[^\W_]+", text.lower())


def stems_of(text: str) -> set[str]:
    """Rougher than the index's, and only for choosing among what that has found."""
    return {word.removesuffix("s")[:6] for word in words_of(text)}


def address_of(url: str) -> str:
    """The same for the ways of writing one URL."""
    host, slash, path = re.sub(r"(?i)^https?://", "", url.strip()).partition("#")[0].partition("/")
    return f"{host.lower().removeprefix('www.')}{slash}{path}".rstrip("/")


class Corpus:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._db = database
        self.id: str
        self.size: int
        self.id, self.size = database.execute("SELECT id, pages FROM _about").fetchone()
        self._counts: dict[str, int] = {}

    @classmethod
    def at(cls, path: Path) -> Self:
        """Raises ValueError."""
        try:
            database = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, check_same_thread=False)
        except sqlite3.Error as error:
            raise ValueError(f"{path} can't be read: {error}") from None
        try:
            kind, version = (
                database.execute(f"PRAGMA {key}").fetchone()[0] for key in ("application_id", "user_version")
            )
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
        row = self._db.execute(f"{_PAGE} WHERE address = ?", (address_of(url),)).fetchone()
        return row and Page.of(row)

    def numbered(self, number: int) -> Page:
        """From 1 to `size`."""
        return Page.of(self._db.execute(f"{_PAGE} WHERE id = ?", (number,)).fetchone())

    def search(self, query: str, most: int) -> list[Page]:
        """By BM25. Scoring a word takes as long as it has pages, so common ones only order what the others find."""
        words = sorted(filter(self.count, list(dict.fromkeys(words_of(query)))[:_MOST_WORDS]), key=self.count)
        rare, room = list[str](), _MOST_POSTINGS
        while words and (room := room - self.count(words[0])) >= 0:
            rare.append(words.pop(0))
        if rare:
            ranking = f"SELECT rowid, -bm25(_index, {_TITLE_WEIGHT}, 1) AS score FROM _index WHERE _index MATCH ?"
            limit = max(most, _CANDIDATES) if words else most
            scores = self._db.execute(f"{ranking} ORDER BY score DESC, rowid LIMIT ?", (_joined(rare, "OR"), limit))
            found = [(self.numbered(number), score) for number, score in scores.fetchall()]
        else:
            found = [(self.numbered(number), 0) for number in self._having(words)]
        if common := stems_of(" ".join(words)):
            found.sort(key=lambda pair: -pair[1] - self._bonus(pair[0], common))
        return [page for page, _ in found[:most]]

    def terms_among(self, phrases: Iterable[str]) -> set[str]:
        """Those that are a name or a choice somewhere in the database. Each is `words_of` it, joined by spaces."""
        query = "SELECT term FROM _terms WHERE term IN (SELECT value FROM json_each(?))"
        return {term for (term,) in self._db.execute(query, (json.dumps(list(phrases)),))}

    def count(self, word: str) -> int:
        """Of the pages that have it, up to a few thousand."""
        if word not in self._counts:
            if len(self._counts) > 100_000:
                self._counts.clear()
            query = f"SELECT count(*) FROM ({_MATCHING} LIMIT {_MOST_POSTINGS + 1})"
            self._counts[word] = self._db.execute(query, (f'"{word}"',)).fetchone()[0]
        return self._counts[word]

    def _having(self, words: Sequence[str]) -> list[int]:
        for joint in ("AND", "OR") if words else ():
            if rows := self._db.execute(f"{_MATCHING} LIMIT {_CANDIDATES}", (_joined(words[:8], joint),)).fetchall():
                return [number for (number,) in rows]
        return []

    def _bonus(self, page: Page, stems: set[str]) -> float:
        text = " ".join([page.text, *(fact.sentence for fact in page.facts)])
        shared = len(stems & stems_of(page.title)) + len(stems & stems_of(text))
        return shared * log(1 + self.size / _MOST_POSTINGS) / 2


def _joined(words: Sequence[str], joint: str) -> str:
    return f" {joint} ".join(f'"{word}"' for word in words)


@lru_cache(maxsize=64)
def opened(path: str, wanted_id: str) -> Corpus:
    """The corpus as it was when an episode began."""
    try:
        corpus = Corpus.at(Path(path).absolute())
    except ValueError as error:
        raise InputError(f"The episode's corpus is needed, and {error}.") from None
    if corpus.id != wanted_id:
        raise InputError(f"{path} has been replaced since the episode began. Put the old one back, or start anew.")
    return corpus

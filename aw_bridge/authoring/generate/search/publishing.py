"""Turning a database into web pages. An entity's facts are spread over several sites, so that no page has them all."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from aw_bridge.authoring.generate.search.facts import PLAIN_SENTENCE, Article, FactDatabase, FactTable
from aw_bridge.authoring.generate.search.filling import invented_words, pick
from aw_bridge_plugins.domains.search.corpus import Fact, Page, words_of

LIST_SIZES = range(2, 41)
"""How many entities a list may have."""
_FACTS_PER_PAGE, _ENTITIES_PER_PAGE = 3, 8
_ARTICLE_CHARS = 6000
_SITES = "Almanac Archive Bulletin Chronicle Digest Gazette Guide Journal Ledger Register Review Wiki".split()
_OPENINGS = (
    "What we have on record about the {kind} {name}: its {labels}.",
    "A short entry on {name}, the {kind}, with its {labels}.",
    "Readers have asked about the {kind} {name}. Here we give its {labels}.",
    "Notes on the {labels} of the {kind} {name}.",
)
_DAYS = [date.fromordinal(date(2019, 1, 1).toordinal() + n).isoformat() for n in range(7 * 365)]


class Site(NamedTuple):
    """An invented website."""

    host: str
    name: str


class Listing(NamedTuple):
    """The entities that have one value in a column, and the pages that list them."""

    members: Sequence[str]
    urls: Sequence[str]
    is_ambiguous: bool
    """Whether other entities have this value in another letter case, which a question could not distinguish."""


class Web:
    """All the pages of a search world, and where each fact can be found."""

    def __init__(self, database: FactDatabase, rng: random.Random) -> None:
        self.pages: list[Page] = []
        self.fact_urls: dict[tuple[str, str, int], str] = {}
        """The URL of the entity's page that states a fact, by table, entity and column."""
        self.lists: dict[tuple[str, int, str], Listing] = {}
        """The lists of entities, by table, column and value."""
        self._rng, self._urls = rng, Counter[str]()
        names = [name for table in database.tables.values() for name in table.rows]
        uses = Counter(word for name in names for word in words_of(name))
        self.handles = {name: min(words_of(name) or [name], key=lambda w: (uses[w], -len(w))) for name in names}
        """The rarest word in each entity's name."""
        words = invented_words(rng, set(uses))
        self._sites = [Site(f"{(word := next(words))}-{kind}.example".lower(), f"{word} {kind}") for kind in _SITES]
        for table in database.tables.values():
            for name in table.rows:
                self._add_entity_pages(table, name)
            for at in listed_columns(table):
                groups = table.groups(at)
                spellings = Counter(map(str.casefold, groups))
                for value, members in groups.items():
                    if len(members) in LIST_SIZES:
                        members.sort()
                        urls = self._add_list_pages(table, at, value, members)
                        self.lists[table.singular, at, value] = Listing(members, urls, spellings[value.casefold()] > 1)
        for article in database.articles:
            self._add_article_pages(article)

    def _add_entity_pages(self, table: FactTable, name: str) -> None:
        known = [at for at, value in enumerate(table.rows[name]) if value]
        self._rng.shuffle(known)
        count = max(min(len(known), 2), -(-len(known) // _FACTS_PER_PAGE))
        sites = self._rng.sample(self._sites, min(count, len(self._sites)))
        for number in range(count):
            site, columns = sites[number % len(sites)], known[number::count]
            labels = _join_with_and([table.columns[at].label for at in columns])
            url = self._new_url(site, table.plural, name)
            opening = pick(self._rng, _OPENINGS).format(kind=table.singular, name=name, labels=labels)
            facts = [self._fact(table, name, at) for at in columns]
            self.pages.append(Page(url, f"{name}: {labels} - {site.name}", pick(self._rng, _DAYS), opening, facts))
            for at in columns:
                self.fact_urls[table.singular, name, at] = url

    def _add_list_pages(self, table: FactTable, at: int, value: str, members: Sequence[str]) -> list[str]:
        site, label = pick(self._rng, self._sites), table.columns[at].label
        parts = [members[start : start + _ENTITIES_PER_PAGE] for start in range(0, len(members), _ENTITIES_PER_PAGE)]
        urls = [self._new_url(site, f"{table.plural} by {label}", value) for _ in parts]
        day = pick(self._rng, _DAYS)
        for number, part in enumerate(parts, 1):
            paging = f", page {number} of {len(parts)}" if len(parts) > 1 else ""
            title = f"List of {table.plural} by {label}: {value}{paging} - {site.name}"
            opening = f"Every {table.singular} whose {label} is {value}."
            facts = [self._fact(table, name, at) for name in part]
            self.pages.append(Page(urls[number - 1], title, day, opening, facts, "".join(urls[number : number + 1])))
        return urls

    def _add_article_pages(self, article: Article) -> None:
        site, parts = pick(self._rng, self._sites), list(_split_pages(article.text))
        urls = [self._new_url(site, "articles", article.name) for _ in parts]
        for number, part in enumerate(parts, 1):
            title = f"{article.title}, page {number} of {len(parts)}" if len(parts) > 1 else article.title
            self.pages.append(Page(urls[number - 1], title, "", part, (), "".join(urls[number : number + 1])))

    def _fact(self, table: FactTable, name: str, at: int) -> Fact:
        column, value = table.columns[at], table.rows[name][at]
        handles = [self.handles[name]]
        if column.link and value in self.handles:
            handles.append(self.handles[value])
        pattern = pick(self._rng, column.sentences or [PLAIN_SENTENCE])
        return Fact(pattern.format(it=name, value=value, label=column.label), name, column.label, value, handles)

    def _new_url(self, site: Site, section: str, name: str) -> str:
        url = f"https://{site.host}/{_slug(section)}/{_slug(name)}"
        self._urls[url] += 1
        return url if self._urls[url] == 1 else f"{url}/{self._urls[url]}"


def listed_columns(table: FactTable) -> list[int]:
    """Return the columns that get list pages: the links, or else those whose words repeat, such as a country."""
    if links := [at for at, column in enumerate(table.columns) if column.link]:
        return links
    repeating = ((at, table.groups(at)) for at in range(len(table.columns)))
    return [
        at
        for at, groups in repeating
        if len(groups) * 2 <= len(table.rows) and all(len(value) <= 40 and value[0].isalpha() for value in groups)
    ]


@lru_cache(maxsize=4096)
def _slug(text: str) -> str:
    return "-".join(words_of(text))[:80] or "-"


def _join_with_and(labels: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(labels[:-1]), labels[-1]]))


def _split_pages(text: str) -> Iterator[str]:
    """Split a long text into pages, preferably between paragraphs."""
    while len(text) > _ARTICLE_CHARS:
        ends = (text.rfind(gap, _ARTICLE_CHARS // 2, _ARTICLE_CHARS) for gap in ("\n\n", "\n", " "))
        end = next((end for end in ends if end > 0), _ARTICLE_CHARS)
        yield text[:end].rstrip()
        text = text[end:].lstrip("\n")
    yield text

"""What a call shows of a corpus: which pages, and which of their facts."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from aw_bridge_plugins.domains.search import hits
from aw_bridge_plugins.domains.search.corpus import Corpus, Fact, Page, stems_of, words_of

_SNIPPET_CHARS = 300


class Shown(NamedTuple):
    page: Page
    facts: Sequence[Fact]
    text: str
    """In the corpus's own words, or once it is reworded in the model's."""


class Section(NamedTuple):
    """What one query or one URL gets."""

    asked: str
    shown: Sequence[Shown]


def searched(corpus: Corpus, query: str, most: int) -> Section:
    """A search tells one fact at most of each entity, and only of one that the query names."""
    pages, words, stems = corpus.search(query, most), set(words_of(query)), stems_of(query)
    bearing = [(at, fact) for at, page in enumerate(pages) for fact in page.facts if words.intersection(fact.handles)]
    told: dict[int, Fact] = {}
    for at, fact in sorted(bearing, key=lambda pair: _nearness(pair[1], stems), reverse=True):
        if at not in told and all(other.subject != fact.subject for other in told.values()):
            told[at] = fact
    shown = [
        Shown(page, [told[at]], told[at].sentence) if at in told else Shown(page, (), _passage(page.text, stems))
        for at, page in enumerate(pages)
    ]
    return Section(query, shown)


def fetched(corpus: Corpus, url: str) -> Section:
    if (page := corpus.page(url)) is None:
        return Section(url, [])
    text = " ".join(fact.sentence for fact in page.facts) or page.text
    return Section(url, [Shown(page, page.facts, text)])


def as_hits(sections: Sequence[Section]) -> str:
    lists = [
        hits.written(
            [{"url": page.url, "title": page.title, "snippet": text} | _dated(page) for page, _, text in shown]
        )
        for _, shown in sections
    ]
    if len(sections) == 1:
        return lists[0]
    headings = (f'Results for "{" ".join(section.asked.split())}":' for section in sections)
    return "\n\n".join(f"{heading}\n{found}" for heading, found in zip(headings, lists, strict=True))


def as_pages(sections: Sequence[Section]) -> str:
    pages = [_markdown(shown[0]) if shown else f"Error: 404 Not Found: {url}" for url, shown in sections]
    if len(sections) == 1:
        return pages[0]
    return "\n\n---\n\n".join(f"URL: {section.asked}\n\n{page}" for section, page in zip(sections, pages, strict=True))


def _dated(page: Page) -> dict[str, str]:
    return {"date": page.date} if page.date else {}


def _markdown(shown: Shown) -> str:
    page = shown.page
    parts = [f"# {page.title}", page.date and f"Published {page.date}", page.text * bool(page.facts), shown.text]
    return "\n\n".join(filter(None, [*parts, page.next and f"[Next page]({page.next})"]))


def _nearness(fact: Fact, stems: set[str]) -> tuple[bool, float, int]:
    column = stems_of(fact.column)
    is_named = bool(stems & stems_of(fact.handles[0]))
    return is_named, len(stems & column) / max(len(column), 1), len(stems & stems_of(fact.sentence))


def _passage(text: str, stems: set[str]) -> str:
    """From the sentence that has the most of the query."""
    if len(text) <= _SNIPPET_CHARS:
        return text
    sentences = [each for each in re.split(r"(?<=[.!?])\s+|(?<=\u3002)|\n\s*\n", text) if each.strip()]
    best = max(range(len(sentences)), key=lambda at: sum(map(len, stems & stems_of(sentences[at]))))
    passage = " ".join(" ".join(sentences[best : best + 5]).split())
    return passage if len(passage) <= _SNIPPET_CHARS else f"{passage[:_SNIPPET_CHARS].rsplit(' ', 1)[0]} ..."

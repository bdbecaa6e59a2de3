"""Selection and formatting of the pages and the facts that a call shows of a corpus."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from aw_bridge_plugins.domains.search import hits
from aw_bridge_plugins.domains.search.corpus import Corpus, Fact, Page, stems_of, words_of

_SNIPPET_CHARS = 300


class Shown(NamedTuple):
    """A page as one call shows it, with the facts that the call reveals."""

    page: Page
    facts: Sequence[Fact]
    text: str
    """The text to show, in the corpus's own words or, after rewording, in the model's."""


class Section(NamedTuple):
    """The pages that are shown for one query or one URL."""

    asked: str
    shown: Sequence[Shown]


def searched(corpus: Corpus, query: str, most: int) -> Section:
    """Search the corpus. A search reveals at most one fact of each entity, and only of one that the query names."""
    pages, words, stems = corpus.search(query, most), set(words_of(query)), stems_of(query)
    relevant = [(i, fact) for i, page in enumerate(pages) for fact in page.facts if words.intersection(fact.handles)]
    chosen: dict[int, Fact] = {}
    for i, fact in sorted(relevant, key=lambda pair: _relevance(pair[1], stems), reverse=True):
        if i not in chosen and all(other.subject != fact.subject for other in chosen.values()):
            chosen[i] = fact
    shown = [
        Shown(page, [chosen[i]], chosen[i].sentence) if i in chosen else Shown(page, (), _passage(page.text, stems))
        for i, page in enumerate(pages)
    ]
    return Section(query, shown)


def fetched(corpus: Corpus, url: str) -> Section:
    """Fetch the page at a URL, with all of its facts. The section is empty if there is no such page."""
    if (page := corpus.page(url)) is None:
        return Section(url, [])
    text = " ".join(fact.sentence for fact in page.facts) or page.text
    return Section(url, [Shown(page, page.facts, text)])


def as_hits(sections: Sequence[Section]) -> str:
    """Format the sections as the result of `web_search`."""
    lists = [hits.format_hits([_as_hit(shown) for shown in section.shown]) for section in sections]
    if len(sections) == 1:
        return lists[0]
    headings = (f'Results for "{" ".join(section.asked.split())}":' for section in sections)
    return "\n\n".join(f"{heading}\n{found}" for heading, found in zip(headings, lists, strict=True))


def as_pages(sections: Sequence[Section]) -> str:
    """Format the sections as the result of `web_extractor`."""
    pages = [_markdown(shown[0]) if shown else f"Error: 404 Not Found: {url}" for url, shown in sections]
    if len(sections) == 1:
        return pages[0]
    return "\n\n---\n\n".join(f"URL: {section.asked}\n\n{page}" for section, page in zip(sections, pages, strict=True))


def _as_hit(shown: Shown) -> dict[str, str]:
    page = shown.page
    return {"url": page.url, "title": page.title, "snippet": shown.text} | ({"date": page.date} if page.date else {})


def _markdown(shown: Shown) -> str:
    page = shown.page
    parts = [f"# {page.title}", page.date and f"Published {page.date}", page.text if page.facts else "", shown.text]
    return "\n\n".join(filter(None, [*parts, page.next and f"[Next page]({page.next})"]))


def _relevance(fact: Fact, stems: set[str]) -> tuple[bool, float, int]:
    column = stems_of(fact.column)
    is_named = bool(stems & stems_of(fact.handles[0]))
    return is_named, len(stems & column) / max(len(column), 1), len(stems & stems_of(fact.sentence))


def _passage(text: str, stems: set[str]) -> str:
    """Return a snippet that starts at the sentence which best matches the query."""
    if len(text) <= _SNIPPET_CHARS:
        return text
    sentences = [each for each in re.split(r"(?<=[.!?])\s+|(?<=\u3002)|\n\s*\n", text) if each.strip()]
    best = max(range(len(sentences)), key=lambda index: sum(map(len, stems & stems_of(sentences[index]))))
    passage = " ".join(" ".join(sentences[best : best + 5]).split())
    return passage if len(passage) <= _SNIPPET_CHARS else f"{passage[:_SNIPPET_CHARS].rsplit(' ', 1)[0]} ..."

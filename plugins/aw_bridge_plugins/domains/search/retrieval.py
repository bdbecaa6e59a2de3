"""A call to a server that has a corpus. The corpus picks the pages and the facts, and the model only words them."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Literal

from pydantic import Field

from aw_bridge.plugin import JSON, Answer, Call, Known, Needs, Server, UnusableReplyError, error_result, text_result
from aw_bridge_plugins.domains.common.domain import FileOptions
from aw_bridge_plugins.domains.search import rewording, views
from aw_bridge_plugins.domains.search.corpus import Corpus, opened
from aw_bridge_plugins.domains.search.fact_check import contradiction
from aw_bridge_plugins.domains.search.tools import asked
from aw_bridge_plugins.domains.search.views import Section, Shown

_MOST_AT_ONCE = 20
HITS = 10


class SearchOptions(FileOptions):
    corpus: str | None = None
    """The file of pages that `generate world` wrote."""
    corpus_id: str | None = None
    """Set when the world is loaded, so that an episode never goes on with another corpus."""
    pages: Literal["model", "exact"] = "model"
    """Who words the corpus's facts."""
    hits: int = Field(default=HITS, ge=1, le=50)
    """For each query."""


def located(server: Server, find_file: Callable[[str], Path]) -> JSON:
    if (name := SearchOptions.model_validate(server.options).corpus) is None:
        return {}
    path = find_file(name)
    return {"corpus": str(path), "corpus_id": Corpus.at(path).id}


class Retrieval:
    def __init__(self, call: Call, known: Known) -> None:
        self._options = options = SearchOptions.model_validate(known.server.options)
        self._corpus = opened(str(options.corpus), str(options.corpus_id))
        self._known, self._is_search = known, call.tool.name == "web_search"
        texts = list(dict.fromkeys(asked(call.arguments)))
        self._is_too_much = len(texts) > _MOST_AT_ONCE
        self._sections = [
            _searched(self._corpus, text, options.hits) if self._is_search else views.fetched(self._corpus, text)
            for text in (() if self._is_too_much else texts)
        ]
        with_facts = (shown for section in self._sections for shown in section.shown if shown.facts)
        new = {_key(shown): shown for shown in with_facts if known.recall(_key(shown)) is None}
        self._wanted = list(new.values()) if options.pages == "model" else []

    @staticmethod
    def serves(call: Call, known: Known) -> bool:
        has_corpus = bool(known.server.options.get("corpus"))
        return has_corpus and call.tool.name != "dict_memory" and bool(asked(call.arguments))

    def answer(self) -> JSON | None:
        return None if self._wanted else self._result()

    def needs(self) -> Needs:
        if self._wanted:
            return rewording.needs(self._wanted, is_search=self._is_search)
        return Needs(screen=f"Unless the call fails, its result is:\n{self._text()}")

    def schema(self) -> JSON | None:
        return rewording.schema(self._wanted) if self._wanted else None

    def read(self, reply: str) -> Answer:
        for n, (shown, text) in enumerate(zip(self._wanted, rewording.texts_in(reply, self._wanted), strict=True), 1):
            if problem := contradiction(text, shown, self._corpus):
                raise UnusableReplyError(f"[{n}] contradicts the database: {problem}")
            self._known.remember(_key(shown), text)
        return Answer(self._result(), self._text())

    def _result(self) -> JSON:
        found = self._is_search or any(section.shown for section in self._sections)
        return (text_result if found and not self._is_too_much else error_result)(self._text())

    def _text(self) -> str:
        if self._is_too_much:
            return f"Error: one call takes at most {_MOST_AT_ONCE} {'queries' if self._is_search else 'URLs'}."
        sections = [
            Section(text, [shown._replace(text=self._known.recall(_key(shown), shown.text)) for shown in found])
            for text, found in self._sections
        ]
        return views.as_hits(sections) if self._is_search else views.as_pages(sections)


_searched = lru_cache(maxsize=256)(views.searched)
"""A call that goes to the model is looked at several times."""


def _key(shown: Shown) -> str:
    """What was said once of some facts is said of them for the rest of the episode."""
    places = (str(shown.page.facts.index(fact)) for fact in shown.facts)
    return f"page {shown.page.url} {','.join(places)}"

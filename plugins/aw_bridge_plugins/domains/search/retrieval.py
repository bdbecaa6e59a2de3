"""Calls to a server that has a corpus. The corpus picks the pages and the facts, and the model only words them."""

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
from aw_bridge_plugins.domains.search.tools import queries_or_urls
from aw_bridge_plugins.domains.search.views import Section, Shown

_MAX_AT_ONCE = 20
HITS = 10


class SearchOptions(FileOptions):
    """The options of a server in the `search` domain."""

    corpus: str | None = None
    """The corpus file that `generate world` wrote."""
    corpus_id: str | None = None
    """The corpus's id. It is set when the world is loaded, so that an episode never continues with another corpus."""
    pages: Literal["model", "exact"] = "model"
    """Whether the world model rewords the corpus's facts (`model`), or they are shown as they are (`exact`)."""
    hits: int = Field(default=HITS, ge=1, le=50)
    """The number of hits for each query."""


def located(server: Server, find_file: Callable[[str], Path]) -> JSON:
    """Return the options `corpus`, as a full path, and `corpus_id`, if the server has a corpus."""
    if (name := SearchOptions.model_validate(server.options).corpus) is None:
        return {}
    path = find_file(name)
    return {"corpus": str(path), "corpus_id": Corpus.at(path).id}


class Retrieval:
    """One search or fetch on a corpus. The model is needed only for facts that it has not yet reworded."""

    def __init__(self, call: Call, known: Known) -> None:
        self._options = options = SearchOptions.model_validate(known.server.options)
        self._corpus = opened(str(options.corpus), str(options.corpus_id))
        self._known, self._is_search = known, call.tool.name == "web_search"
        texts = list(dict.fromkeys(queries_or_urls(call.arguments)))
        self._is_over_limit = len(texts) > _MAX_AT_ONCE
        self._sections = [
            _cached_search(self._corpus, text, options.hits) if self._is_search else views.fetched(self._corpus, text)
            for text in (() if self._is_over_limit else texts)
        ]
        with_facts = (shown for section in self._sections for shown in section.shown if shown.facts)
        new = {_memory_key(shown): shown for shown in with_facts if known.recall(_memory_key(shown)) is None}
        self._to_reword = list(new.values()) if options.pages == "model" else []

    @staticmethod
    def serves(call: Call, known: Known) -> bool:
        """Whether a call is one that a corpus answers."""
        has_corpus = bool(known.server.options.get("corpus"))
        return has_corpus and call.tool.name != "dict_memory" and bool(queries_or_urls(call.arguments))

    def answer(self) -> JSON | None:
        """Return the result, or None if the model has to reword some facts first."""
        return None if self._to_reword else self._result()

    def needs(self) -> Needs:
        """Return what the model is shown: the facts to reword, or else the finished result."""
        if self._to_reword:
            return rewording.needs(self._to_reword, is_search=self._is_search)
        return Needs(screen=f"Unless the call fails, its result is:\n{self._text()}")

    def schema(self) -> JSON | None:
        """Return the schema for the model's second attempt at rewording."""
        return rewording.schema(self._to_reword) if self._to_reword else None

    def read(self, reply: str) -> Answer:
        """Check and remember the model's rewordings, and return the result that has them."""
        texts = rewording.texts_in(reply, self._to_reword)
        for n, (shown, text) in enumerate(zip(self._to_reword, texts, strict=True), 1):
            if problem := contradiction(text, shown, self._corpus):
                raise UnusableReplyError(f"[{n}] contradicts the database: {problem}")
            self._known.remember(_memory_key(shown), text)
        return Answer(self._result(), self._text())

    def _result(self) -> JSON:
        found = self._is_search or any(section.shown for section in self._sections)
        return (text_result if found and not self._is_over_limit else error_result)(self._text())

    def _text(self) -> str:
        if self._is_over_limit:
            return f"Error: one call takes at most {_MAX_AT_ONCE} {'queries' if self._is_search else 'URLs'}."
        sections = [
            Section(text, [shown._replace(text=self._known.recall(_memory_key(shown), shown.text)) for shown in found])
            for text, found in self._sections
        ]
        return views.as_hits(sections) if self._is_search else views.as_pages(sections)


_cached_search = lru_cache(maxsize=256)(views.searched)
"""The cache helps because a call that goes to the model is looked at several times."""


def _memory_key(shown: Shown) -> str:
    """Return the memory key for a rewording, which is reused for the same facts for the rest of the episode."""
    indexes = (str(shown.page.facts.index(fact)) for fact in shown.facts)
    return f"page {shown.page.url} {','.join(indexes)}"

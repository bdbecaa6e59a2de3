"""Finding near-duplicate prompts: those that share most of their words, apart from ids and numbers."""

import itertools
import re
from collections.abc import Iterable

from aw_bridge.authoring.generate.answer_form import without_form
from aw_bridge_plugins.domains.search.corpus import words_of

_MIN_SIMILARITY = 0.8


def word_set(prompt: str) -> frozenset[str]:
    """Return a prompt's set of words, in which all words with a digit count as the same word."""
    return frozenset("0" if re.search(r"\d", word) else word for word in words_of(without_form(prompt)))


class PromptIndex:
    """An index of prompts that can be searched for near-duplicates."""

    def __init__(self, prompts: Iterable[str]) -> None:
        self._by_size: dict[int, dict[frozenset[str], str]] = {}
        for prompt in prompts:
            self.add(prompt)

    def add(self, prompt: str) -> None:
        words = word_set(prompt)
        self._by_size.setdefault(len(words), {}).setdefault(words, prompt)

    def find_similar(self, prompt: str) -> str | None:
        """Return a prompt in the index that is nearly the same as this one, or None."""
        words = word_set(prompt)
        sizes = range(int(len(words) * _MIN_SIMILARITY), int(len(words) / _MIN_SIMILARITY) + 2)
        for other, text in itertools.chain.from_iterable(self._by_size.get(size, {}).items() for size in sizes):
            if (shared := len(words & other)) >= _MIN_SIMILARITY * (len(words) + len(other) - shared):
                return text
        return None

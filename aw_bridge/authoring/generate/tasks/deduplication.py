"""Which prompts are nearly the same: those that share most of their words, once ids and numbers are set aside."""

import itertools
import re
from collections.abc import Iterable

from aw_bridge.authoring.generate.answer_form import without_form
from aw_bridge_plugins.domains.search.corpus import words_of

_ALIKE = 0.8


def gist(prompt: str) -> frozenset[str]:
    return frozenset("0" if re.search(r"\d", word) else word for word in words_of(without_form(prompt)))


class Prompts:
    def __init__(self, prompts: Iterable[str]) -> None:
        self._by_size: dict[int, dict[frozenset[str], str]] = {}
        for prompt in prompts:
            self.add(prompt)

    def add(self, prompt: str) -> None:
        words = gist(prompt)
        self._by_size.setdefault(len(words), {}).setdefault(words, prompt)

    def like(self, prompt: str) -> str | None:
        words = gist(prompt)
        sizes = range(int(len(words) * _ALIKE), int(len(words) / _ALIKE) + 2)
        for other, text in itertools.chain.from_iterable(self._by_size.get(size, {}).items() for size in sizes):
            if (shared := len(words & other)) >= _ALIKE * (len(words) + len(other) - shared):
                return text
        return None

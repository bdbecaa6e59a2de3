"""A check that a model's rewording of some facts still says what the database says."""

import re
from collections.abc import Iterator, Sequence

from aw_bridge_plugins.domains.search.corpus import Corpus, Fact, stems_of, words_of
from aw_bridge_plugins.domains.search.views import Shown

_LONGEST_TERM = 5
_NUMBER = re.compile(r"(?:(?<!\w)-)?\d+(?:\.\d+)?")
_NAME = re.compile(r"(?<=\b[a-z] )[A-Z]\w+|(?<=[a-z]{2} )[A-Z]\w+")
"""Matches a capitalised word in the middle of a sentence."""
_DENIAL = re.compile(r"(?i)\b(?:not|never|no longer|neither|nor|unknown|formerly)\b|n['\u2019]t\b")
_CLAUSES = re.compile(r"(?<=[.!?;])\s|\n|,\s|\s(?:and|while|but|with)\s")
_FILLERS = stems_of("a an the it its is was are were has have had of in on at to by for from with and as")


def contradiction(text: str, shown: Shown, corpus: Corpus) -> str | None:
    """Return how `text` contradicts the facts that it rewords, or None.

    It has to give every value, add no number or name, deny nothing, and keep each value with its own fact.
    """
    page, text = shown.page, _without_separators(text)
    source = _without_separators(" ".join([page.title, page.text, *(f"{f.column} {f.sentence}" for f in shown.facts)]))
    is_a_list = len({fact.subject for fact in shown.facts}) > 1
    for fact in shown.facts:
        needs_subject = is_a_list or fact.subject not in page.title
        for needed in (fact.value, fact.subject) if needs_subject else (fact.value,):
            if not _has(text, needed):
                return f"it leaves out {needed!r}"
    for number in _NUMBER.findall(text.replace(page.date, "") if page.date else text):
        if number not in _NUMBER.findall(source):
            return f"the number {number} is not among its facts"
    known = set(words_of(f"{source} {page.url}"))
    unknown = [name for name in _NAME.findall(text) if not known.issuperset(words_of(name))]
    unknown += sorted(term for term in corpus.terms_among(_phrases(text)) if not known.issuperset(term.split()))
    if unknown:
        return f"{unknown[0]!r} is not among its facts"
    if len(_DENIAL.findall(text)) > len(_DENIAL.findall(source)):
        return "it denies something"
    return None if is_a_list else _swapped(text, shown.facts)


def _swapped(text: str, facts: Sequence[Fact]) -> str | None:
    """Describe a clause that has one fact's value but only another fact's words, or return None."""
    cues = [stems_of(f"{f.column} {f.sentence}") - stems_of(f"{f.subject} {f.value}") - _FILLERS for f in facts]
    for clause in _CLAUSES.split(text):
        held = [i for i, fact in enumerate(facts) if _has(clause, fact.value)]
        own = set().union(*(cues[i] for i in held))
        stems = stems_of(clause)
        for other, theirs in zip(facts, cues, strict=True):
            if held and stems & (theirs - own) and not stems & (own - theirs):
                return f"it gives {facts[held[0]].value!r} as the {other.column}"
    return None


def _has(text: str, value: str) -> bool:
    value = _without_separators(value)
    if _NUMBER.fullmatch(value):
        return value in _NUMBER.findall(text)
    return f" {' '.join(words_of(value))} " in f" {' '.join(words_of(text))} " or value in text.split()


def _without_separators(text: str) -> str:
    return re.sub(r"(?<=\d),(?=\d{3}\b)", "", text)


def _phrases(text: str) -> Iterator[str]:
    words = words_of(text)
    return (" ".join(words[i : i + size]) for i in range(len(words)) for size in range(1, _LONGEST_TERM + 1))

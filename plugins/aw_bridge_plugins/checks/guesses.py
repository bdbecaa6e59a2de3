"""Extraction of the values that an answer gives, which are called its guesses.

A clause gives at most one number and one text. They are chosen by their position in the clause and not by whether they
are right, so an answer that names more candidates always has more guesses.
"""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from aw_bridge_plugins.checks import words
from aw_bridge_plugins.checks.amounts import Amount, matching_amounts
from aw_bridge_plugins.checks.cells import Form, expected_form, strip_markup, text_form
from aw_bridge_plugins.checks.words import Clause, sentences

Guess: TypeAlias = set[Form]
"""The expected values that a guess would match. The set is empty for a guess that is given with doubt."""

_ANSWER = re.compile(r"(?is).*(?:\banswers?[\s*]*:|<answer>)")
_SOURCES = ("according to", "based on", "source :", "sources :")
_HEADING = re.compile(r"(?m)^#{1,6} .*\n(?=\s*\S)")
_LEADS = words.COPULAS | words.PREPOSITIONS
_WITHIN_A_NAME: list[list[str]] = [[], ["of"], ["/"], ["|"], ["&"]]
_YEAR = re.compile(r"(?:1[5-9]|20)\d\d")
_SEARCHED = re.compile(r"(?i)(?:search|look|check|quer|tr)(?:i?ed|ing)")
_OPENING = re.compile(r"[A-Z][a-z]+(?:ing|ed|ly)")


class _Value(NamedTuple):
    """A run of words in a clause."""

    start: int
    end: int
    text: str


def guesses(items: Sequence[str], answer: str, question: str) -> list[Guess]:
    """Return the guesses in the line or the list that follows the last "Answer:", or else in the whole answer."""
    if marked := _ANSWER.match(answer):
        rest = answer[marked.end() :].lstrip("* \t")
        is_below = rest[:1] in "\r\n"
        answer = re.split(r"\n\s*\n|</answer>" if is_below else r"\n(?![-*\u2022] )|</answer>", rest.lstrip())[0]
    return _GuessFinder(items, question).read(strip_markup(re.sub(r"(?m)^[ \t]*\* ", "- ", _HEADING.sub("", answer))))


def cell_guess(cell: str) -> Guess:
    """Return a table cell as a single guess, which matches the cell's whole text or its only number."""
    text = strip_markup(cell)
    found = _NUMBER_FINDER.read(text)
    numbers = [form for form in found[0] if isinstance(form, Amount)] if len(found) == 1 else []
    return {text_form(text), *numbers}


class _GuessFinder:
    """Finds the guesses in an answer. It looks only for the kinds of value that the expected `items` have."""

    def __init__(self, items: Sequence[str], question: str) -> None:
        forms = {strip_markup(item): expected_form(item) for item in items}
        self._texts = [item for item, form in forms.items() if isinstance(form, str)]
        self._wants_numbers = len(self._texts) < len(forms)
        self._wants_years = any(map(_YEAR.fullmatch, forms))
        kinds = [{word.kind for word in self._words_of(text)} for text in self._texts]
        self._wants_names = any("name" in each for each in kinds)
        self._wants_words = any("name" not in each for each in kinds)
        asked = self._words_of(strip_markup(question))
        # A multiple-choice question also names wrong values, so there an echo of the question counts as a guess.
        offers = any(not _forms(word.text).isdisjoint(forms.values()) for word in asked)
        stems = {_stem(word.text) for word in asked}
        self._question_stems = set() if offers or not stems.isdisjoint(map(_stem, self._texts)) else stems
        self._question_denials = {_denial_key(asked, i) for i, word in enumerate(asked) if word.role in words.DENIALS}

    def read(self, text: str) -> list[Guess]:
        """Return the guesses in `text`. A value that the text denies anywhere matches nothing."""
        parsed = list(sentences(text, self._texts))
        has_names = self._wants_names and any(self._names(clause) for clauses in parsed for clause in clauses)
        given: list[Guess] = []
        denied: Guess = set()
        for clauses in parsed:
            denials = _clauses_in_scope(clauses, self._is_denial)
            doubts = _clauses_in_scope(clauses, lambda clause, index: clause[index].role in words.DOUBTS)
            for clause, is_denied, is_doubted in zip(clauses, denials, doubts, strict=True):
                found = self._guesses(clause, reads_words=self._wants_words or (self._wants_names and not has_names))
                if is_denied and len(clause) > 1:
                    denied.update(*found)
                else:
                    given += [set() if is_denied or is_doubted else guess for guess in found]
        return [guess - denied for guess in given]

    def _is_denial(self, clause: Clause, index: int) -> bool:
        """Whether a word denies something.

        If the question asks which order was not paid, "B7 was not paid" does not.
        """
        if clause[index].role not in words.DENIALS:
            return False
        is_about_itself = any(word.role in ("i", "i'm", "we") for word in clause[max(index - 2, 0) : index])
        return is_about_itself or _denial_key(clause, index) not in self._question_denials

    def _words_of(self, text: str) -> Clause:
        return [word for clauses in sentences(text, self._texts) for clause in clauses for word in clause]

    def _guesses(self, clause: Clause, *, reads_words: bool) -> list[Guess]:
        whole = _span(clause, 0, len(clause))
        tells_of_a_search = len(clause) > 2 and clause[0].role in ("i", "we") and _SEARCHED.fullmatch(clause[1].text)
        if tells_of_a_search and not any(word.role in words.COPULAS for word in clause):
            return []
        if _span(clause, 0, 2).text.lower() in _SOURCES or all(word.role in words.FILLERS for word in clause):
            return []
        values = [*self._number(clause), *self._text(clause, reads_words=reads_words)]
        if len(clause) == 1 or not (values or any(word.role for word in clause) or clause[0].kind != clause[-1].kind):
            values = [whole]  # a member of a list, whatever its kind
        return [set() if _is_bound(clause, value) else _forms(value.text) for value in sorted(values)]

    def _number(self, clause: Clause) -> list[_Value]:
        """Return the clause's number, if it has one.

        Several numbers count as one wrong guess, unless the clause ends in the manner of "... is 5".
        """
        indexes = [i for i, word in enumerate(clause) if word.kind == "number" and not self._in_question([word])]
        if not (indexes and self._wants_numbers):
            return []
        # Ignore a date, as in "in 1998", and a sum in brackets, if the clause has another number.
        indexes = [i for i in indexes if not self._is_an_aside(clause, i)] or indexes
        if len(indexes) > 1 and not (indexes[-1] == len(clause) - 1 and clause[-2].role in words.COPULAS):
            return [_Value(indexes[0], indexes[-1] + 1, "")]
        return [_span(clause, indexes[-1], indexes[-1] + 1)]

    def _is_an_aside(self, clause: Clause, index: int) -> bool:
        is_a_date = not self._wants_years and _YEAR.fullmatch(clause[index].text) and clause[index - 1].role == "in"
        return bool(is_a_date) or any(word.role == "(" for word in clause[:index])

    def _text(self, clause: Clause, *, reads_words: bool) -> list[_Value]:
        """Return the clause's name or phrase, if it has one.

        Of several names, choose the one beside "is", or else the first after a preposition. Of other phrases, choose
        the last.
        """

        def rank(value: _Value) -> int:
            before, after = _word_before(clause, value), [word.role for word in clause[value.end : value.end + 2]]
            is_subject = after[1:] == ["the"] and after[0] in words.COPULAS
            if is_subject or before in words.COPULAS:
                return 0
            if before in words.PREPOSITIONS:
                return 1
            return 3 if value.end == 1 or before == "(" else 2  # any first word is capitalised

        if self._wants_names and (names := self._names(clause)):
            return [min(names, key=rank)]
        phrases = list(self._phrases(clause)) if reads_words else []
        bare = [value for value in phrases if not value.start or clause[value.start - 1].role not in words.ARTICLES]
        return ([value for value in bare if value.text.islower()] or bare or phrases)[-1:]

    def _names(self, clause: Clause) -> list[_Value]:
        """Return the names in a clause.

        Adjacent names are one name, as are "Bank of Osk", "Holm/Osk" and "Apollo 11".
        """
        spans: list[list[int]] = []
        for i, word in enumerate(clause):
            gap = [word.role for word in clause[spans[-1][1] : i]] if spans and i - spans[-1][1] < 2 else None
            if (word.kind == "name" and gap in _WITHIN_A_NAME) or (word.kind == "number" and gap == []):
                spans[-1][1] = i + 1
            elif word.kind == "name" and not (i == 0 and self._is_mere_opener(clause)):
                spans.append([i, i + 1])
        return [_span(clause, start, end) for start, end in spans if not self._in_question(clause[start:end])]

    def _is_mere_opener(self, clause: Clause) -> bool:
        """Whether the first word is capitalised only for being first, as in "Port: Osk" and "Searching shows"."""
        if len(clause) == 1 or clause[1].kind == "name" or clause[1].role in words.COPULAS - {":"}:
            return False
        return clause[1].role == ":" or _OPENING.fullmatch(clause[0].text) is not None

    def _phrases(self, clause: Clause) -> Iterator[_Value]:
        """Yield the runs of words that start the clause, or follow "is", a preposition or a word of the question."""
        places = range(len(clause))
        for is_new, run in itertools.groupby(places, lambda i: not (clause[i].role or self._in_question([clause[i]]))):
            indexes = list(run)
            start, end = indexes[0], indexes[-1] + 1
            value = _span(clause, start, end)
            is_led = not start or not clause[start - 1].role or _word_before(clause, value) in _LEADS
            if is_new and is_led and any(word.kind != "number" for word in clause[start:end]):
                yield value

    def _in_question(self, run: Clause) -> bool:
        return all(_stem(word.text) in self._question_stems for word in run)


def _denial_key(clause: Clause, index: int) -> str:
    """Return the stem of a denying word. For a negation such as "not", include the word that it negates."""
    if clause[index].role not in words.NEGATIONS:
        return _stem(clause[index].text)
    return "not " + next((_stem(word.text) for word in clause[index : index + 4] if not word.role), "")


def _clauses_in_scope(clauses: Sequence[Clause], is_mark: Callable[[Clause, int], bool]) -> list[bool]:
    """Return, for each clause of a sentence, whether a word such as "not" or "maybe" applies to it.

    Such a word applies to the rest of the sentence. It also applies to earlier clauses that have no "is" of their own,
    as in "Osk and Holm are not listed", unless it starts a contrast, as in "Osk, not Holm".
    """
    marked = (n for n, clause in enumerate(clauses) if any(is_mark(clause, i) for i in range(len(clause))))
    first = next(marked, None)
    if first is None:
        return [False] * len(clauses)
    is_contrast = is_mark(clauses[first], 0) and not clauses[first][-1].role
    has_verb = [any(word.role in words.COPULAS for word in clause) for clause in clauses]
    return [i >= first or not (is_contrast or has_verb[i]) for i in range(len(clauses))]


def _word_before(clause: Clause, value: _Value) -> str:
    """Return the small word before a value, not counting an article."""
    roles = [word.role for word in clause[max(value.start - 2, 0) : value.start] if word.role not in words.ARTICLES]
    return roles[-1] if roles else ""


def _is_bound(clause: Clause, value: _Value) -> bool:
    """Whether the value is only a point of comparison, as in "over 1200", "up to 5" and "north of Osk"."""
    before = clause[max(value.start - 3, 0) : value.start]
    roles = [word.role for word in before if word.role not in ("the", "of", "to")]
    return bool(roles) and roles[-1] in words.BOUNDS


def _span(clause: Clause, start: int, end: int) -> _Value:
    return _Value(start, end, " ".join(word.text for word in clause[start:end]))


def _forms(text: str) -> Guess:
    return {*matching_amounts(text), *filter(None, [text_form(text), text_form(text.removesuffix("'s"))])}


def _stem(text: str) -> str:
    """Strip a word's ending, so that "plays" and "played" in an answer match "play" in its question."""
    return re.sub("(?<=...)(?:'s|e?s|ed|e)$", "", text.casefold())


_NUMBER_FINDER = _GuessFinder(["0"], "")

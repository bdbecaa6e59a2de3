"""When a value in an answer is the expected one. Each piece of an answer is one guess."""

import re
import unicodedata
from decimal import Decimal
from typing import TypeAlias

Form: TypeAlias = str | Decimal
_DIGITS = r"(?:\d{1,3}(?:[, ]\d{3})+(?!\d)|\d+)(?:\.\d+)?"
_NUMBER = re.compile(rf"(?<![\w.])-?{_DIGITS}")
_AMOUNT = re.compile(rf"[$\u00a3\u00a5\u20ac]?(-?(?!0\d){_DIGITS})(?: ?[%\u20ac]| (?![bm]illion)[a-z/]{{1,12}})?")
_NOT_JUST_THAT = re.compile(r"\b(?:not|before|after|over|under|than|thousand|[bm]illion)\b|[<>]")
_LINK = re.compile(r"\[([^][]+)\]\([^()\s]*\)")
_MARKUP = re.compile("[*`]")
_CITATION = re.compile(r"(?<=\S) ?\[\d{1,3}\](?:\([^()\s]*\))?")
_LEAD_IN = re.compile(r"(?s).*(?::|\b(?:is|was|are|were|by|in|of|at|to))\s")


def expected_form(value: str) -> Form:
    text = _plain(value)
    return _number(amount[1]) if (amount := _AMOUNT.fullmatch(value.strip().replace("\u2212", "-"))) else _tight(text)


def forms(given: str, *, may_be_a_sentence: bool = False) -> set[Form]:
    """What it may stand for: its text, or its one number."""
    text = _plain(given)
    found: set[Form] = {_tight(text)}
    if len(numbers := _NUMBER.findall(text)) == 1 and not _NOT_JUST_THAT.search(text):
        found.add(_number(numbers[0]))
    if may_be_a_sentence and (lead_in := _LEAD_IN.match(text)):
        found.add(_tight(text[lead_in.end() :]))
    return found


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold().replace("\u2212", "-").replace("\u2019", "'")
    return _MARKUP.sub("", _LINK.sub(r"\1", _CITATION.sub("", text))).strip()


def _tight(text: str) -> str:
    return "".join(text.strip(" .\"'_\u201c\u201d").removeprefix("the ").split())


def _number(text: str) -> Decimal:
    return Decimal(re.sub("[, ]", "", text))

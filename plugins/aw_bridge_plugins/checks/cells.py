"""When a value in an answer is the expected one. Each of its pieces is one guess, so listing many gains nothing."""

import re
import unicodedata
from decimal import Decimal
from typing import TypeAlias

Form: TypeAlias = str | Decimal
_DIGITS = r"(?:\d{1,3}(?:[, ]\d{3})+(?!\d)|\d+)(?:\.\d+)?"
_NUMBER = re.compile(rf"(?<![\w.])-?{_DIGITS}")
_PLAIN_NUMBER = re.compile(rf"-?(?!0\d){_DIGITS}")
_LINK = re.compile(r"\[([^][]+)\]\([^()\s]*\)")
_MARKUP = re.compile(r"[*`]|\[\d{1,3}\]")
_LEAD_IN = re.compile(r"(?s).*(?::|\b(?:is|was|are|were|by|in|of|at|to))\s")


def expected_form(value: str) -> Form:
    text = _plain(value)
    return _number(text) if _PLAIN_NUMBER.fullmatch(text) else _tight(text)


def forms(given: str, *, may_be_a_sentence: bool = False) -> set[Form]:
    """What it may stand for: its text, or its one number."""
    text = _plain(given)
    found: set[Form] = {_tight(text)}
    if len(numbers := _NUMBER.findall(text)) == 1:
        found.add(_number(numbers[0]))
    if may_be_a_sentence and (lead_in := _LEAD_IN.match(text)):
        found.add(_tight(text[lead_in.end() :]))
    return found


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold().replace("\u2212", "-").replace("\u2019", "'")
    return _MARKUP.sub("", _LINK.sub(r"\1", text)).strip()


def _tight(text: str) -> str:
    return "".join(text.strip(" .\"'_\u201c\u201d").removeprefix("the ").split())


def _number(text: str) -> Decimal:
    return Decimal(re.sub("[, ]", "", text))

"""Comparing the names of tools, arguments, tables and fields by their words."""

import re
from collections.abc import Container
from functools import lru_cache
from itertools import count
from typing import Any

from aw_bridge.util.tool_names import words_of

_ID_WORDS = {"id", "uuid", "key", "sku", "code", "number", "no", "ref", "isbn", "slug"}
_STATE_WORDS = {"status", "state", "stage", "phase"}
_LIMIT = re.compile("max|limit|cap|quota|seats|slots|size|copies", re.IGNORECASE)
_DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d:\d\d(?::\d\d)?")
_FILLERS = {"id", "the", "a", "is", "of", "to", "by", "get", "at", "be", "for", "in", "or"}


def singular(word: str) -> str:
    if word.endswith("ies"):
        return word[:-3] + "y"
    if re.search(r"(?:ss|sh|ch|x)es$", word):
        return word[:-2]
    return word[:-1] if word.endswith("s") and not word.endswith(("ss", "us")) else word


def plural(word: str) -> str:
    if re.search(r"[^aeiou]y$", word):
        return word[:-1] + "ies"
    if word.endswith(("ss", "sh", "ch", "x")):
        return word + "es"
    return word if word.endswith("s") else word + "s"


@lru_cache(maxsize=8192)
def stems(text: str) -> frozenset[str]:
    """Return the words of a name or a message that carry meaning, in the singular."""
    return frozenset(map(singular, words_of(text))) - _FILLERS


def are_alike(first: str, second: str) -> bool:
    """Whether two names are the same, or share a word."""
    return bool(first) and (first == second or not stems(first).isdisjoint(stems(second)))


@lru_cache(maxsize=8192)
def names_an_id(name: str) -> bool:
    """Whether a name ends with a word such as `id` or `code`."""
    return any(singular(word) in _ID_WORDS for word in words_of(name)[-1:])


def names_a_state(name: str) -> bool:
    """Whether a name ends with a word such as `status`."""
    return any(word in _STATE_WORDS for word in words_of(name)[-1:])


def names_a_limit(name: str) -> bool:
    """Whether a name has a word such as `max` or `capacity`."""
    return _LIMIT.search(name) is not None


def prefix_of(key: str) -> str | None:
    """Return the part of a key that says what kind of thing it names, such as `INV-` or `user:`."""
    return match[0] if (match := re.match(r"#?[A-Za-z]+[-:]|#[A-Za-z]*", key)) else None


def trailing_number(key: str) -> int | None:
    """Return the number that a key ends with, such as 7 for `INV-007`."""
    return int(match[0]) if (match := re.search(r"\d{1,15}$", key)) else None


def unused_name(name: str, taken: Container[str]) -> str:
    """Return a name as it is, or with the lowest suffix, from `_2` up, that makes it new."""
    return next(new for n in count(2) if (new := f"{name}_{n}") not in taken) if name in taken else name


def is_date_text(value: Any) -> bool:
    """Whether a value is a date or a time of day, written so that texts sort as the times do."""
    return isinstance(value, str) and _DATE.fullmatch(value) is not None


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def is_scalar(value: Any) -> bool:
    return value is None or type(value) in (str, int, float, bool)

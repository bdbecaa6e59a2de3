"""Normalisation of values, so that an expected value can be compared with one in an answer."""

import re
import unicodedata
from typing import TypeAlias

from aw_bridge_plugins.checks.amounts import Amount, expected_amount

Form: TypeAlias = str | Amount
"""A normalised value."""
_LINK = re.compile(r"\[([^][]+)\]\([^()\s]*\)")
_MARKUP = re.compile("[*`]")
_CITATION = re.compile(r"(?<=\S) ?\[\d{1,3}\](?:\([^()\s]*\))?")
_STRUCK_OUT = re.compile(r"~~[^~]*~~")
_EDGES = " .\"'_\u201c\u201d"


def expected_form(value: str) -> Form:
    """Normalise an expected value, as an amount if it is one and otherwise as text."""
    return expected_amount(strip_markup(value)) or text_form(strip_markup(value))


def strip_markup(text: str) -> str:
    """Return the text without Markdown and citations."""
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").replace("\u2019", "'")
    return _MARKUP.sub("", _LINK.sub(r"\1", _CITATION.sub("", _STRUCK_OUT.sub("", text)))).strip()


def trimmed(text: str) -> str:
    """Return the text without quotes, a final full stop or a leading "the"."""
    return re.sub(r"(?i)^the ", "", text.strip(_EDGES))


def text_form(text: str) -> str:
    """Normalise a text so that case, white space and surrounding quotes don't matter."""
    return "".join(trimmed(text).casefold().split())

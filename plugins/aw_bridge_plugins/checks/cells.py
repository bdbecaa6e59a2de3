"""The form in which an expected value and a given one are compared."""

import re
import unicodedata
from typing import TypeAlias

from aw_bridge_plugins.checks.amounts import Amount, expected_amount

Form: TypeAlias = str | Amount
_LINK = re.compile(r"\[([^][]+)\]\([^()\s]*\)")
_MARKUP = re.compile("[*`]")
_CITATION = re.compile(r"(?<=\S) ?\[\d{1,3}\](?:\([^()\s]*\))?")
_STRUCK_OUT = re.compile(r"~~[^~]*~~")
_EDGES = " .\"'_\u201c\u201d"


def expected_form(value: str) -> Form:
    return expected_amount(plain(value)) or text_form(plain(value))


def plain(text: str) -> str:
    """The text without Markdown and citations."""
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").replace("\u2019", "'")
    return _MARKUP.sub("", _LINK.sub(r"\1", _CITATION.sub("", _STRUCK_OUT.sub("", text)))).strip()


def trimmed(text: str) -> str:
    """The text without quotes, a final full stop or a leading "the"."""
    return re.sub(r"(?i)^the ", "", text.strip(_EDGES))


def text_form(text: str) -> str:
    return "".join(trimmed(text).casefold().split())

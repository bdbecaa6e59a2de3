"""Telling a number such as the price 9.50 from a label such as the version 3.10, whose last zero matters."""

import re
from collections.abc import Iterable

from aw_bridge.util.tool_names import words_of

_AMOUNTS = {
    *"""amount balance budget cost credit debit discount distance duration eur fare fee gbp height hour lat latitude
    length limit lon longitude paid percent price qty quantity rate rating refund salary score subtotal sum tax
    temperature total usd vat weight width""".split()
}
_LABEL = re.compile(r"\d{1,3}\.[1-4]0")
"""No version or section is likely to have 50 parts, or a part 00."""
_DECIMAL = re.compile(r"-?\d+\.\d+")


def is_plain_number(typed: str, names: Iterable[str]) -> bool:
    """Whether a decimal is the same without the zeros at its end. `names` are those of its field."""
    words = {word.removesuffix("s") for name in names for word in words_of(name)}
    return bool(_DECIMAL.fullmatch(typed)) and not (_LABEL.fullmatch(typed) and words.isdisjoint(_AMOUNTS))

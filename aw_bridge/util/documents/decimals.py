"""Tells a number such as the price 9.50 from a label such as the version 3.10, whose last zero matters."""

import re
from collections.abc import Iterable

from aw_bridge.util.tool_names import words_of

_AMOUNTS = {
    *"""amount balance budget cost credit debit discount distance duration eur fare fee gbp height hour lat latitude
    length limit lon longitude paid percent price qty quantity rate rating refund salary score subtotal sum tax
    temperature total usd vat weight width""".split()
}
_LABEL = re.compile(r"\d{1,3}\.[1-4]0")
"""Matches a decimal that may be a version or a section number. One that ends in .00, or in .50 or above, rarely is."""
_DECIMAL = re.compile(r"-?\d+\.\d+")


def is_plain_number(typed: str, names: Iterable[str]) -> bool:
    """Whether a decimal means the same without its trailing zeros. `names` are the names of its field."""
    words = {word.removesuffix("s") for name in names for word in words_of(name)}
    return bool(_DECIMAL.fullmatch(typed)) and not (_LABEL.fullmatch(typed) and words.isdisjoint(_AMOUNTS))

"""Parsing of a number with its currency, its scale (`k`, `million`) and its unit."""

import re
from decimal import Decimal
from typing import NamedTuple

_SCALES = {"hundred": 2, "k": 3, "thousand": 3, "mn": 6, "million": 6, "bn": 9, "billion": 9, "trillion": 12}
_CAPITAL_SCALES = {"M": 6, "B": 9}
_SPELLINGS = [
    *("$ usd dollar", "\u20ac eur euro", "\u00a3 gbp pound", "\u00a5 jpy yen", "cent", "% percent"),
    *("mg milligram", "g gram", "kg kilo kilogram", "t ton tonne", "lb pound", "oz ounce"),
    *("mm millimetre millimeter", "cm centimetre centimeter", "m metre meter", "km kilometre kilometer"),
    *("inch inches", "ft foot feet", "mi mile", "ml millilitre milliliter", "l litre liter", "km/h kph", "mph", "knot"),
    *("ms millisecond", "sec second", "min minute", "h hr hour", "day", "week", "month", "yr year"),
    *("byte", "kb kilobyte", "mb megabyte", "gb gigabyte", "tb terabyte", "\u00b0c celsius", "\u00b0f fahrenheit"),
    *("w watt", "kw kilowatt", "mw megawatt"),
]
_UNITS = [spellings.split() for spellings in _SPELLINGS]
_SYMBOL = "[$\u00a3\u00a5\u20ac]"
_SUFFIXES = "|".join(sorted({*_SCALES, *(word for unit in _UNITS for word in unit if word[0].isalpha() or word[1:])}))

PATTERN = (
    rf"(?P<sign>-?)(?P<currency>{_SYMBOL}?)(?P<digits>-?(?:\d{{1,3}}(?:[, ]\d{{3}}){{1,9}}(?!\d)|\d+)(?:\.\d+)?)"
    rf"(?P<scale> ?(?:(?i:{'|'.join(_SCALES)})s?|[MB])\b)?"
    rf"(?P<unit> ?(?:%|{_SYMBOL}(?!\d))| ?(?i:{_SUFFIXES})(?![\w/])| ?(?i:{_SUFFIXES})s\b)?"
)
_AMOUNT = re.compile(PATTERN)


class Amount(NamedTuple):
    """A number and the canonical spelling of its unit, if it has one."""

    number: Decimal
    unit: str | None


def expected_amount(text: str) -> Amount | None:
    """Parse an expected value such as `$41.50` or `12 ships`. Return None for other text, or a code such as `01234`."""
    match = _AMOUNT.match(text)
    if not match or re.match(r"-?0\d", match["digits"]) or not re.fullmatch("(?: [a-z/]{1,12})?", text[match.end() :]):
        return None
    number, units = _number_and_units(match)
    return Amount(number, min(units, default=None))


def matching_amounts(text: str) -> set[Amount]:
    """Return every expected amount that `text` would match. Units have to agree only if both sides have one."""
    if not (match := _AMOUNT.fullmatch(text)):
        return set()
    number, units = _number_and_units(match)
    agreeing = {Amount(number, unit) for unit in units or (unit[0] for unit in _UNITS)}
    is_ambiguous = match["unit"] == "m" and not match["currency"]  # 5m may be five metres or five million
    return agreeing if is_ambiguous else agreeing | {Amount(number, None)}


def _number_and_units(match: re.Match[str]) -> tuple[Decimal, set[str]]:
    """Return the matched number, and each unit that the words around it may name."""
    scale, word = (match["scale"] or "").strip(), (match["unit"] or "").strip().lower()
    power = _CAPITAL_SCALES.get(scale) or _SCALES.get(scale.lower().removesuffix("s"), 0)
    if match["currency"] and word == "m":
        power = 6
    word = match["currency"] or word
    exact = {unit[0] for unit in _UNITS if word in unit}
    number = Decimal(f"{re.sub('[, ]', '', match['digits'])}e{power}")
    units = exact or {unit[0] for unit in _UNITS if word.removesuffix("s") in unit}
    return number.copy_negate() if match["sign"] else number, units

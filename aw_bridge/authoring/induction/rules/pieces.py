"""The ways in which a value may be written inside a text."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from aw_bridge.authoring.induction.names import are_alike, is_scalar, plural
from aw_bridge.authoring.induction.recordings.tables import UNKNOWN, Missing
from aw_bridge.authoring.induction.rules.conditions import is_category
from aw_bridge.authoring.induction.rules.numbers import explain_number
from aw_bridge.authoring.induction.rules.source import f_string, literal
from aw_bridge.authoring.induction.rules.terms import Explain, Scope, Target, Term

_FORMS = {
    str: ("{0}", "{0}.lower()", "{0}.upper()", "{0}.title()", "{0}.capitalize()"),
    list: ('", ".join({0})', '", ".join(sorted({0}))', '",".join({0})', "str({0})", "json.dumps({0})"),
    dict: ("json.dumps({0})", "json.dumps({0}, indent=2)", "str({0})"),
    bool: ("{0}",),
}
_NUMBER_FORMATS = ("", ".2f", ",.2f", ",", ".1f", "g", ".0f", "02d", "03d", "04d", "05d", "06d", "+", "+.2f")
_CURRENCIES = tuple("$€£¥")
_MAX_COST, _MAX_WORDING_CHARS, _LEAST_FOR_A_CODE = 7, 24, 3


class Piece(NamedTuple):
    """A term, and the format in which it is written."""

    term: Term
    format: str = ""

    def text(self, at: int) -> Any:
        """Return how it reads in one example: a text, UNKNOWN, or None if it can't be written."""
        if (value := self.term.values[at]) is UNKNOWN:
            return value
        try:
            return format(value, self.format) if is_scalar(value) else None
        except (ValueError, TypeError):
            return None


def pieces_of(term: Term) -> Iterator[Piece]:
    if term.cost > _MAX_COST:
        return
    if term.holds(int, float):
        yield from (Piece(term, each) for each in _NUMBER_FORMATS)
        yield Piece(term.scope.term(f"float({term.source})", term, cost=0.1))
    for form in next((forms for kind, forms in _FORMS.items() if term.holds(kind)), ()):
        cost = 2 if form.endswith(("title()", "capitalize()")) else 0.5
        written = term.scope.term(form.format(term), term, cost=cost, name=term.name).but(whole=term)
        yield Piece(term if form == "{0}" else written)


def or_else(piece: Piece, words: str) -> Piece:
    """Return a piece that reads as some fixed words, such as "none", where its value is null or empty."""
    value = piece.term.whole if piece.term.whole and piece.term.whole.holds(list) else piece.term
    written = piece.term.source if piece.term.holds(str) else f_string([(piece.term.source, piece.format)])
    test = f"{value} is not None" if value.holds(int, float) else f"{value}"
    return Piece(value.scope.term(f"{written} if {test} else {literal(words)}", piece.term))


def is_blank(piece: Piece, at: int) -> bool:
    value = (
        piece.term.whole if piece.term.whole and piece.term.whole.holds(list) and not piece.term.is_size else piece.term
    )
    return value.values[at] in (None, [], "")


def words_for_a_category(scope: Scope, texts: Mapping[int, str], name: str) -> Piece | None:
    """Explain a few different wordings, such as "done" and "open" or a plural's "s", by a flag, a status or a count."""
    wordings = set(texts.values())
    if not 1 < len(wordings) <= max(2, len(texts) / 3) or max(map(len, wordings)) > _MAX_WORDING_CHARS:
        return None
    is_a_plural = wordings <= {"", "s", "es", "y", "ies"} or wordings == {(one := min(wordings, key=len)), plural(one)}
    counts = [term for term in scope.terms if is_a_plural and term.holds(int) and term.cost < 5]
    terms = [*(scope.term(f"{term} == 1", term) for term in counts), *filter(is_category, scope.terms)]
    fitting = []
    for term in sorted(terms, key=lambda term: term.cost - 2 * are_alike(term.name, f"{name} {' '.join(wordings)}")):
        table: dict[Any, str] = {}
        known = {at: value for at in texts if (value := term.values[at]) is not UNKNOWN}
        if all(is_scalar(value) and table.setdefault(value, texts[at]) == texts[at] for at, value in known.items()):
            is_proven = len(table) <= max(2, scope.evidence(known) / 3) and not _may_be_data(table, term, scope, known)
            fitting += [(term, table)] if len(table) > 1 and is_proven else []
    if not fitting:
        return None
    term, table = fitting[0]
    if term.kinds == {bool}:
        found = scope.term(f"{literal(table[True])} if {term.source} else {literal(table[False])}", term)
    else:
        found = scope.term(f"{literal(table)}[{term.source}]", term)
    rivals = [(rival, own) for rival, own in fitting if rival.name != term.name]
    if rivals and not counts and len(texts) < 20:
        rival, own = rivals[0]
        found = found.unless(f"{found} != {literal(own)}[{rival.source}]", found, rival)
    return Piece(found)


def _may_be_data(words: Mapping[Any, str], term: Term, scope: Scope, examples: Collection[int]) -> bool:
    """Whether the words for a category's values are numbers or codes that too few calls tie to it."""
    counts = Counter(value for value, _ in {(term.values[at], scope.calls[at].identity) for at in examples})
    return any(re.search(r"\d", text) and counts[value] < _LEAST_FOR_A_CODE for value, text in words.items())


def new_number(scope: Scope, texts: Mapping[int, str], name: str, explain: Explain) -> Piece | None:
    """Explain printed numbers by arithmetic."""
    printed = list(texts.values())
    values = {
        at: float(text.replace(",", "")) if "." in text else int(text.replace(",", "")) for at, text in texts.items()
    }
    comma = "," if any("," in text for text in printed) else ""
    decimals = {len(text.partition(".")[2]) for text in printed}
    if len(decimals) == 1 and (places := decimals.pop()) and (places > 1 or comma):
        term = explain_number(scope, values, name, places=places)
        term = term or (explain(scope, values, name) if len({*values.values()}) <= len(values) / 3 else None)
        return Piece(term, f"{comma}.{places}f") if term else None
    if term := explain(scope, values, name):
        return Piece(term, f"0{len(printed[0])}d" if any(re.match(r"0\d", text) for text in printed) else comma)
    term = explain_number(scope, values, name, places=1) if all("." in text for text in printed) else None
    return Piece(term, ".1f") if term else None


def joined(scope: Scope, parts: Sequence[str | Piece], target: Target) -> Term:
    """Return the text that some fixed words and pieces make, with checks for what the recordings leave open."""
    parts = [part if isinstance(part, str) else _checked_against_a_twin(part, target) for part in parts]
    if len(parts) == 1 and isinstance(parts[0], Piece) and parts[0].term.holds(str):
        return parts[0].term
    parts = [_as_decimal(part, before, target) for before, part in zip(["", *parts], parts, strict=False)]
    terms = [part.term for part in parts if isinstance(part, Piece)]
    found = scope.term(
        f_string([part if isinstance(part, str) else (part.term.source, part.format) for part in parts]), *terms
    )
    for term in (term for term in terms if not term.is_given):
        seen = {repr(value): value for at in target if (value := term.values[at]) is not UNKNOWN}
        if len(seen) == 1 and _may_be_a_fixed_word(value := seen.popitem()[1], term):
            found = found.unless(f"{term} != {literal(value)}", term)
    return found


def _checked_against_a_twin(piece: Piece, target: Target) -> Piece:
    """Add a check if another term had a piece's value in all these examples, and not in all the others."""
    term = piece.term
    own = {at: value for at in target if (value := term.values[at]) is not UNKNOWN}
    for other in term.scope.terms:
        if other.cost < term.cost + 1.6 and other.name == term.name and other.kinds == term.kinds and other.fits(own):
            pairs = zip(term.values, other.values, strict=True)
            is_new = any(need.is_written_row for need in (*term.needs, *other.needs))
            if not is_new and any(a != b for a, b in pairs if Missing not in (type(a), type(b))):
                return piece._replace(term=term.unless(f"{term} != {other}", term, other))
    return piece


def _may_be_a_fixed_word(value: Any, term: Term) -> bool:
    """Whether a value that never varied may only look like the term's. A name such as "Amara Okafor" would not."""
    if any(need.is_next_number for need in term.needs):  # every episode's first new row has the same id
        return False
    return not isinstance(value, str) or is_category(term) or value.islower()


def _as_decimal(part: str | Piece, before: str | Piece, target: Target) -> str | Piece:
    """Settle how a decimal is printed where no recording shows a last zero, or a thousand."""
    if isinstance(part, str) or float not in part.term.kinds or part.format not in ("", ".2f"):
        return part
    term, numbers = part.term, [value for at in target if isinstance(value := part.term.values[at], float | int)]
    is_money = isinstance(before, str) and before.endswith(_CURRENCIES)
    if all(f"{number:.2f}" == str(round(number, 2) if part.format else number) for number in numbers):
        part = (
            Piece(term, ".2f") if is_money else part._replace(term=term.unless(f"round({term} * 100) % 10 == 0", term))
        )
    if is_money and max(map(abs, numbers), default=0) < 1000:
        part = part._replace(term=part.term.unless(f"abs({term.source}) >= 1000", term))
    return part

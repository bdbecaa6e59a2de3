"""Explaining texts as fixed words with values between them, or as lines made from a list."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any, NamedTuple, TypeAlias

from aw_bridge.authoring.induction.names import are_alike
from aw_bridge.authoring.induction.recordings import prose
from aw_bridge.authoring.induction.recordings.tables import UNKNOWN
from aw_bridge.authoring.induction.rules.numbers import explain_number
from aw_bridge.authoring.induction.rules.source import f_string, literal
from aw_bridge.authoring.induction.rules.terms import Explain, Scope, Target, Term
from aw_bridge.util.secrets.files import MASK

_TOKEN = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+|.", re.DOTALL)
_NUMBER = re.compile(r"-?\d+(?:,\d{3})*(?:\.\d+)?(?!\d)")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_FORMS = {
    str: ("{0}", "{0}.lower()", "{0}.upper()", "{0}.title()", "{0}.capitalize()"),
    list: ('", ".join({0})', '", ".join(sorted({0}))', '",".join({0})', "str({0})", "json.dumps({0})"),
    dict: ("json.dumps({0})", "json.dumps({0}, indent=2)", "str({0})"),
}
_NUMBER_FORMATS = ("", ".2f", ",.2f", ",", ".1f", "g", ".0f", "03d", "04d", "05d", "06d", "+", "+.2f")
_MAX_PIECES, _MAX_SEARCHES, _MAX_STEPS, _MAX_CHARS = 150, 25, 3000, 4000
_SEPARATORS = (", ", "; ", ",")

Offsets: TypeAlias = dict[int, int]
"""How much of each example's text is explained so far."""


class _Piece(NamedTuple):
    term: Term
    format: str = ""

    def text(self, at: int) -> Any:
        value = self.term.values[at]
        try:
            return value if value is UNKNOWN else format(value, self.format) if isinstance(value, str | int | float | None) else None
        except (ValueError, TypeError):
            return None


def explain_text(scope: Scope, target: Target, name: str, explain: Explain) -> Term | None:
    if any(MASK in text for text in target.values()):
        return None
    kinds = prose.line_kinds(list(target.values()))
    if any(prose.LINES in own for own in kinds) and (found := _lines(scope, target, kinds, explain)):
        return found
    if max(map(len, target.values())) > _MAX_CHARS:
        return None
    parts = _Search(scope, target, name, explain).rest(dict.fromkeys(target, 0), 0)
    return None if parts is None else _joined(scope, parts, target)


def _lines(scope: Scope, target: Target, kinds: Sequence[list[str]], explain: Explain) -> Term | None:
    """Explain texts as some first lines, a line for each item of a list, and some last lines."""
    listing = next(own for own in kinds if prose.LINES in own)
    first, last = listing.index(prose.LINES), listing[::-1].index(prose.LINES)
    split = {at: text.split("\n") if text else [] for at, text in target.items()}
    if min(map(len, split.values())) < first + last:
        return None
    middle = {at: lines[first : len(lines) - last] for at, lines in split.items()}
    if any(prose.LINES not in own and lines for own, lines in zip(kinds, middle.values(), strict=True)) or (items := explain(scope, middle, "lines")) is None:
        return None
    around = [explain(scope, {at: lines[place] for at, lines in split.items()}, "") for place in (*range(first), *range(-last, 0))]
    if len(found := [line for line in around if line]) < len(around):
        return None
    listed = ", ".join([*(line.source for line in found[:first]), f"*{items}", *(line.source for line in found[first:])])
    return scope.term(f'"\\n".join([{listed}])' if found else f'"\\n".join({items.source})', items, *found)


def _joined(scope: Scope, parts: Sequence[str | _Piece], target: Target) -> Term:
    terms = [part.term for part in parts if isinstance(part, _Piece)]
    if len(parts) == len(terms) == 1 and terms[0].holds(str):
        return terms[0]
    parts = [_as_money(part, before, target) for before, part in zip(["", *parts], parts, strict=False)]
    terms = [part.term for part in parts if isinstance(part, _Piece)]
    found = scope.term(f_string([p if isinstance(p, str) else (p.term.source, p.format) for p in parts]), *terms)
    for term in terms:  # a value that never varied may be a fixed word
        if len(seen := {repr(value): value for at in target if (value := term.values[at]) is not UNKNOWN}) == 1 and not term.is_given:
            found = found.unless(f"{term} != {literal(seen.popitem()[1])}", term)
    return found


def _as_money(part: str | _Piece, before: str | _Piece, target: Target) -> str | _Piece:
    """Settle how a decimal is printed where no recording shows a last zero, or a thousand."""
    if isinstance(part, str) or float not in part.term.kinds or part.format not in ("", ".2f"):
        return part
    term, numbers = part.term, [value for at in target if isinstance(value := part.term.values[at], float | int)]
    is_money = isinstance(before, str) and before.endswith(tuple("$€£¥"))
    if all(f"{number:.2f}" == str(round(number, 2) if part.format else number) for number in numbers):
        part = _Piece(term if is_money else term.unless(f"round({term} * 100) % 10 == 0", term), ".2f" if is_money else part.format)
    if is_money and max(map(abs, numbers)) < 1000:
        part = part._replace(term=part.term.unless(f"abs({term.source}) >= 1000", term))
    return part


class _Search:
    """Goes through all the texts in step, and takes a fixed word or a value that fits each of them."""

    def __init__(self, scope: Scope, target: Target, name: str, explain: Explain) -> None:
        self._scope, self._texts, self._name, self._explain = scope, target, name, explain
        self._pieces = self._pieces_of(scope.terms)
        self._dead_ends: set[tuple[tuple[int, int], ...]] = set()
        self._searches = self._steps = 0

    def _pieces_of(self, terms: Sequence[Term]) -> list[_Piece]:
        """Return the ways of writing the terms that appear in every text."""
        found = []
        for term in terms:
            if term.holds(int, float):
                written = [_Piece(term, each) for each in _NUMBER_FORMATS]
                written.append(_Piece(self._scope.term(f"float({term.source})", term, cost=0.1)))
            else:
                forms = next((forms for kind, forms in _FORMS.items() if term.holds(kind)), ("{0}",) if term.holds(bool) else ())
                written = [_Piece(term if form == "{0}" else self._scope.term(form.format(term), term, cost=0.5)) for form in forms]
            seen = set()
            for piece in written:
                if self._appears(piece) and (texts := tuple(piece.text(at) for at in self._texts)) not in seen:
                    seen.add(texts)
                    found.append(piece)
        return found

    def _appears(self, piece: _Piece) -> bool:
        hits = 0
        for at, text in self._texts.items():
            if (value := piece.term.at(at)) is UNKNOWN:
                continue
            if not isinstance(value, str | int | float | None) or (own := piece.text(at)) is None or own not in text:
                return False
            hits += bool(own)
        return hits >= max(len(self._texts) / 4, 1)

    def rest(self, offsets: Offsets, count: int) -> list[str | _Piece] | None:
        """Return the parts that explain the texts from these offsets on."""
        words, trail = "", []
        while not all(offset == len(self._texts[at]) for at, offset in offsets.items()):
            self._steps += 1
            if (place := tuple(offsets.items())) in self._dead_ends or count > _MAX_PIECES or self._steps > _MAX_STEPS:
                break
            self._dead_ends.add(place)
            for piece, after in self._known_values(offsets):
                if (parts := self.rest(after, count + 1)) is not None:
                    return [*filter(None, [words]), piece, *parts]
            trail.append((words, offsets))
            if (token := self._fixed_token(offsets)) is None:
                break
            words, offsets = words + token, {at: offset + len(token) for at, offset in offsets.items()}
        else:
            return [words] if words else []
        for words, offsets in trail[:-4:-1]:  # a value may start like a fixed word, as a date or a negative number does
            for piece, after in self._new_values(offsets, words, is_last=offsets is trail[-1][1]):
                if (parts := self.rest(after, count + 1)) is not None:
                    return [*filter(None, [words]), piece, *parts]
        return None

    def _fixed_token(self, offsets: Offsets) -> str | None:
        tokens = {match and match[0] for at, offset in offsets.items() for match in [_TOKEN.match(self._texts[at], offset)]}
        token = tokens.pop() if len(tokens) == 1 else None
        is_unproven = token and token[0].isdigit() and self._scope.evidence(offsets) < 2
        return None if is_unproven else token

    def _after(self, piece: _Piece, offsets: Offsets) -> Offsets | None:
        after = {}
        for at, offset in offsets.items():
            if (own := piece.text(at)) is not UNKNOWN:
                text, end = self._texts[at], offset + len(own or "")
                if own is None or not text.startswith(own, offset) or re.fullmatch(r"\d\d|[^\W\d_]{2}|\d[.,]\d", text[end - 1 : end + 1 + (text[end : end + 1] in ".,")] if own else ""):
                    return None
                after[at] = end
        is_enough = len(after) >= max(len(self._texts) / 4, 1) and any(after[at] > offsets[at] for at in after)
        return after if is_enough else None

    def _known_values(self, offsets: Offsets) -> list[tuple[_Piece, Offsets]]:
        found = []
        for piece in self._pieces:
            if after := self._after(piece, offsets):
                texts = {piece.text(at) for at in after}
                # A short value that never varies is more likely a fixed word.
                if len(texts) > 1 or (piece.term.is_given or (piece.term.cost < 4 and len(texts.pop()) > 2)):
                    found.append((piece, after))
        first = next(iter(offsets))
        before = self._texts[first][max(offsets[first] - 20, 0) : offsets[first] + 30]
        return sorted(found, key=lambda pair: (-len(pair[1]), -sum(pair[1].values()), pair[0].term.cost - are_alike(pair[0].term.name, before) / 2))[:3]

    def _new_values(self, offsets: Offsets, before: str, *, is_last: bool) -> Iterator[tuple[_Piece, Offsets]]:
        """Yield the values that no term has yet: a number, a date, a list or a choice of words."""
        name = "".join(re.findall(r"[A-Za-z]{4,}", before)[-1:]).lower() or self._name
        rests = {at: self._texts[at][offset:] for at, offset in offsets.items()}
        for piece in self._searched(rests, name, is_last=is_last):
            if piece and (after := self._after(piece, offsets)):
                self._pieces += self._pieces_of([t for t in self._scope.terms[-8:] if all(t is not p.term for p in self._pieces)])
                yield piece, after

    def _searched(self, rests: dict[int, str], name: str, *, is_last: bool) -> Iterator[_Piece | None]:
        self._searches += 1
        if self._searches > _MAX_SEARCHES:
            return
        if len(dates := {at: match[0] for at, rest in rests.items() if (match := _DATE.match(rest))}) == len(rests):
            yield _later_date(self._scope, dates)
        numbers = {at: match[0] for at, rest in rests.items() if (match := _NUMBER.match(rest))}
        if len(numbers) == len(rests) and len(set(numbers.values())) > 1:
            yield self._number(numbers, name)
        if not is_last:
            return
        for parts in _up_to_a_fixed_word(rests):
            if parts != self._texts or "" in parts.values() or len(set(parts.values())) < 2:
                yield (term := self._explain(self._scope, parts, name)) and _Piece(term) if parts != self._texts else None
            for separator in (each for each in _SEPARATORS if any(each in part for part in parts.values())):
                items = self._explain(self._scope, {at: part.split(separator) if part else [] for at, part in parts.items()}, name)
                yield items and _Piece(self._scope.term(f"{literal(separator)}.join({items.source})", items))
                break

    def _number(self, numbers: dict[int, str], name: str) -> _Piece | None:
        texts = list(numbers.values())
        decimals = {len(text.partition(".")[2]) for text in texts}
        values = {at: float(text.replace(",", "")) if "." in text else int(text.replace(",", "")) for at, text in numbers.items()}
        comma = "," if any("," in text for text in texts) else ""
        if len(decimals) == 1 and (places := decimals.pop()) and (places > 1 or comma):
            term = explain_number(self._scope, values, name, places=places)
            return term and _Piece(term, f"{comma}.{places}f")
        width = f"0{len(texts[0])}d" if any(re.match(r"0\d", text) for text in texts) else comma
        if term := explain_number(self._scope, values, name):
            return _Piece(term, width)
        term = explain_number(self._scope, values, name, places=1) if all("." in text for text in texts) else None
        return term and _Piece(term, ".1f")


def _up_to_a_fixed_word(rests: dict[int, str]) -> Iterator[dict[int, str]]:
    """Yield ways to cut the texts at something that they all have."""
    first = min(rests.values(), key=len)
    marks = dict.fromkeys(re.findall(r" ?[^\w\s]| [^\W\d]+", first))
    shared = [mark for mark in marks if all(mark in rest for rest in rests.values())]
    cuts = [{at: rest[: rest.index(mark)] for at, rest in rests.items()} for mark in shared[:3]]
    cuts += [{at: rest[: rest.rindex(mark)] for at, rest in rests.items()} for mark in shared[-1:]]
    seen = []
    for cut in (*cuts, rests):
        if any(cut.values()) and cut not in seen:
            seen.append(cut)
            yield cut


def _later_date(scope: Scope, target: Target) -> _Piece | None:
    """Explain dates as some days after a known date."""
    amounts = [term for term in scope.terms if term.holds(int) and term.cost < 4]
    for start in (t for t in scope.terms if t.holds(str) and t.cost < 5):
        try:
            days = {at: (date.fromisoformat(text) - date.fromisoformat(start.values[at])).days for at, text in target.items() if start.values[at] is not UNKNOWN}
        except (ValueError, TypeError):
            continue
        is_fixed = len(set(days.values())) == 1 < len(set(target.values()))
        if step := scope.constant(next(iter(days.values()))) if is_fixed else next((t for t in amounts if days and t.fits(days)), None):
            source = f"(datetime.date.fromisoformat({start.source}) + datetime.timedelta(days={step.source})).isoformat()"
            scope.terms.append(term := scope.bound(scope.term(source, start, step, cost=0, name=start.name), "date"))
            return _Piece(term)
    return None

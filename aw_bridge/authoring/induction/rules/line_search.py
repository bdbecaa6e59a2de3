"""Explaining one-line texts as fixed words with values between them."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple, TypeAlias

from aw_bridge.authoring.induction.names import are_alike, names_a_state
from aw_bridge.authoring.induction.recordings.tables import UNKNOWN
from aw_bridge.authoring.induction.rules import pieces
from aw_bridge.authoring.induction.rules.conditions import is_category
from aw_bridge.authoring.induction.rules.dates import later_date
from aw_bridge.authoring.induction.rules.pieces import Piece
from aw_bridge.authoring.induction.rules.source import literal
from aw_bridge.authoring.induction.rules.terms import PROSE, Explain, Scope, Target, Term

_TOKEN = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+|.", re.DOTALL)
_NUMBER = re.compile(r"-?\d+(?:,\d{3})*(?:\.\d+)?(?!\d)")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_INSIDE_A_TOKEN = re.compile(r"\d\d|[^\W\d_]{2}|\d[.,]\d")
_SEPARATORS = ("; ", ", ", ",")
_MAX_PIECES, _MAX_GAPS, _MAX_STEPS = 150, 8, 3000
_MAX_BLANK_CHARS = 20

Offsets: TypeAlias = dict[int, int]
"""How much of each example's text is explained so far."""


class _Progress(NamedTuple):
    """The parts that explain the start of each text."""

    parts: tuple[str | Piece, ...]
    offsets: Offsets

    @property
    def last_words(self) -> str:
        """The fixed words at its end, if it ends with some."""
        return self.parts[-1] if self.parts and isinstance(self.parts[-1], str) else ""

    def then(self, part: str | Piece, offsets: Offsets) -> "_Progress":
        if isinstance(part, str) and self.parts and isinstance(last := self.parts[-1], str):
            return _Progress((*self.parts[:-1], last + part), offsets)
        return _Progress((*self.parts, part), offsets)


class LineSearch:
    """Goes through some one-line texts in step, and takes a fixed word or a value that fits each of them.

    Known values are cheap to try, so the search backtracks over them. It looks for a new value only where it got
    furthest.
    """

    def __init__(self, scope: Scope, target: Target, name: str, explain: Explain) -> None:
        self._scope, self._texts, self._name, self._explain = scope, target, name, explain
        self._pieces: list[Piece] = []
        self._terms = self._steps = 0
        self._furthest: list[_Progress] = []

    def parts(self) -> Sequence[str | Piece] | None:
        progress = _Progress((), dict.fromkeys(self._texts, 0))
        for _ in range(_MAX_GAPS):
            self._pieces += (piece for term in self._scope.terms[self._terms :] for piece in self._appearing(term))
            self._terms, self._furthest = len(self._scope.terms), []
            if done := self._advance([progress], set()):
                return done.parts
            if (filled := next(self._new_values(self._furthest), None)) is None:
                break
            progress = filled
        return None

    def _appearing(self, term: Term) -> Iterator[Piece]:
        """Yield the different ways of writing a term that appear in every text."""
        seen, first = set(), next(iter(self._texts))
        for piece in pieces.pieces_of(term):
            sample = piece.text(first)
            if not (sample is UNKNOWN or pieces.is_blank(piece, first) or str(sample) in self._texts[first]):
                continue
            filled = (at for at in self._texts if not pieces.is_blank(piece, at))
            own = {at: text for at in filled if (text := piece.text(at)) is not UNKNOWN}
            appears = all(text is not None and text in self._texts[at] for at, text in own.items())
            if own and appears and repr(own) not in seen:
                seen.add(repr(own))
                yield piece

    def _advance(self, trail: list[_Progress], visited: set[tuple[tuple[int, int], ...]]) -> _Progress | None:
        """Explain the rest of the texts with known values. `trail` has the progress at each token so far."""
        while True:
            here, self._steps = trail[-1], self._steps + 1
            if all(offset == len(self._texts[at]) for at, offset in here.offsets.items()):
                return here
            place = tuple(here.offsets.items())
            if place in visited or len(here.parts) > _MAX_PIECES or self._steps > _MAX_STEPS:
                return None
            visited.add(place)
            if not self._furthest or sum(here.offsets.values()) > sum(self._furthest[-1].offsets.values()):
                self._furthest = trail
            for piece, after in self._known_values(here.offsets):
                if done := self._advance([*trail, here.then(piece, after)], visited):
                    return done
            if (token := self._fixed_token(here.offsets)) is None:
                return None
            trail = [*trail, here.then(token, {at: offset + len(token) for at, offset in here.offsets.items()})]

    def _fixed_token(self, offsets: Offsets) -> str | None:
        """Return the word, the number or the mark that comes next in every text."""
        matches = (_TOKEN.match(self._texts[at], offset) for at, offset in offsets.items())
        tokens = {match[0] if match else None for match in matches}
        token = tokens.pop() if len(tokens) == 1 else None
        # A number that only one call showed may be data, unless it is a status such as 404.
        is_unproven = (
            token and token[0].isdigit() and not re.fullmatch(r"4\d\d", token) and self._scope.evidence(offsets) < 2
        )
        return None if is_unproven else token

    def _after(self, piece: Piece, offsets: Offsets) -> Offsets | None:
        """Return the offsets after a piece, if it is next in each text. Examples in which it is unknown drop out."""
        after = {}
        for at, offset in offsets.items():
            if (own := piece.text(at)) is UNKNOWN:
                continue
            text, after[at] = self._texts[at], offset + len(own or "")
            if own is None or not text.startswith(own, offset) or (own and _INSIDE_A_TOKEN.match(text, after[at] - 1)):
                return None
        return (
            after if len(after) >= max(len(offsets) / 4, 1) and any(after[at] > offsets[at] for at in after) else None
        )

    def _or_blank(self, piece: Piece, offsets: Offsets) -> Piece | None:
        """Return the piece with the words that stand for its empty values, if those are the same in each text."""
        filled = {at: offset for at, offset in offsets.items() if not pieces.is_blank(piece, at)}
        if len(filled) == len(offsets) or (after := self._after(piece, filled)) is None:
            return None
        following = _common_start([self._texts[at][end:] for at, end in after.items()])[:2]
        rests = (self._texts[at][offset:] for at, offset in offsets.items() if at not in filled)
        words = {rest.partition(following)[0] if following else rest for rest in rests}
        return pieces.or_else(piece, min(words)) if len(words) == 1 and len(min(words)) <= _MAX_BLANK_CHARS else None

    def _known_values(self, offsets: Offsets) -> list[tuple[Piece, Offsets]]:
        """Return the best few pieces that come next in every text, each with the offsets after it."""
        found, first = [], next(iter(offsets))
        for own in self._pieces:
            piece = own if self._after(own, offsets) else self._or_blank(own, offsets)
            if piece and (after := self._after(piece, offsets)):
                texts = {piece.text(at) for at in after}
                # A short value that never varies is more likely a fixed word.
                is_counted = any(need.is_next_number for need in piece.term.needs)
                if (
                    len(texts) > 1
                    or piece.term.is_given
                    or is_counted
                    or texts == {self._texts[first]}
                    or (piece.term.cost < 4 and _may_be_data(piece.term, texts.pop()))
                ):
                    found.append((piece, after))
        around = self._texts[first][max(offsets[first] - 20, 0) : offsets[first] + 30]

        def rank(piece: Piece, after: Offsets) -> tuple[int, int, float]:
            return -len(after), -sum(after.values()), piece.term.cost - are_alike(piece.term.name, around) / 2

        return sorted(found, key=lambda each: rank(*each))[:3]

    def _new_values(self, trail: Sequence[_Progress]) -> Iterator[_Progress]:
        """Yield ways past the end of a trail. A value may have begun earlier, with what looked like fixed words."""
        openings = [each for each in trail[-12:-1] if each.last_words.endswith(": ")]
        for here, find in (
            *((each, self._number_or_date) for each in trail[:-6:-1]),
            *((each, self._words) for each in trail[:-3:-1]),
            *((each, self._list) for each in (*openings[-1:], trail[-1])),
            (trail[-1], self._choice),
        ):
            rests = {at: self._texts[at][offset:] for at, offset in here.offsets.items()}
            name = "".join(re.findall(r"[A-Za-z]{4,}", here.last_words)[-1:]).lower() or self._name
            for piece in filter(None, find(rests, name)):
                after = self._after(piece, here.offsets)
                if after and sum(after.values()) > sum(trail[-1].offsets.get(at, 0) for at in after):
                    yield here.then(piece, after)

    def _number_or_date(self, rests: dict[int, str], name: str) -> Iterator[Piece | None]:
        for pattern in (_DATE, _NUMBER):
            found = {at: match[0] for at, rest in rests.items() if (match := pattern.match(rest))}
            if len(found) == len(rests) and len(set(found.values())) > 1:
                if pattern is _NUMBER:
                    yield pieces.new_number(self._scope, found, name, self._explain)
                elif date := later_date(self._scope, found):
                    yield Piece(date)

    def _words(self, rests: dict[int, str], name: str) -> Iterator[Piece | None]:
        return (pieces.words_for_a_category(self._scope, part, name) for part in _up_to_a_fixed_word(rests))

    def _list(self, rests: dict[int, str], _: str) -> Iterator[Piece | None]:
        ending = _common_start([rest[::-1] for rest in rests.values()])[::-1]
        cuts = [
            {at: rest.removesuffix(end) for at, rest in rests.items()}
            for end in dict.fromkeys([ending[-1:], ending, ""])
        ]
        separator = next((each for each in _SEPARATORS if sum(each in rest for rest in rests.values()) > 1), None)
        for cut in (*cuts, *_up_to_a_fixed_word(rests))[:4] if separator else ():
            items = self._explain(
                self._scope, {at: part.split(separator) if part else [] for at, part in cut.items()}, PROSE
            )
            if items:
                items = items.unless(f"not {items}", items) if all(cut.values()) else items
                yield Piece(self._scope.term(f"{literal(separator)}.join({items.source})", items))

    def _choice(self, rests: dict[int, str], name: str) -> Iterator[Piece | None]:
        """Explain a part as one of two wordings. Only the last words can be told apart from what follows them."""
        cuts = [cut for cut in _up_to_a_fixed_word(rests) if any(cut[at] != self._texts[at] for at in cut)]
        for cut in (cut for cut in cuts[-2:] if len(set(cut.values())) < len(cut)):
            if term := self._explain(self._scope, cut, name):
                yield Piece(term)


def _common_start(texts: Sequence[str]) -> str:
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    return "".join(letters[0] for letters in shared)


def _may_be_data(term: Term, text: str) -> bool:
    """Whether a word that a term always had as its value may be that value, and not a fixed word."""
    if term.holds(int):
        return (term.origin is not None or term.name == "total count") and text not in ("0", "1")
    if is_category(term):
        return term.origin is not None and term.holds(str) and not names_a_state(term.name)
    return len(text) > 2


def _up_to_a_fixed_word(rests: dict[int, str]) -> list[dict[int, str]]:
    """Return ways to cut the texts at something that they all have, the shortest first."""
    marks = dict.fromkeys(re.findall(r" ?[^\w\s]| [^\W\d]+", min(rests.values(), key=len)))
    shared = [mark for mark in marks if all(mark in rest for rest in rests.values())]
    cuts = [{at: rest[: rest.index(mark)] for at, rest in rests.items()} for mark in shared[:3]]
    cuts += [{at: rest[: rest.rindex(mark)] for at, rest in rests.items()} for mark in shared[-1:]]
    return list({repr(cut): cut for cut in (*cuts, rests) if any(cut.values())}.values())

"""Marking where a text differs from another, and folding the rest so that the marks are in sight.

`difflib` can take minutes on a long result. This aligns the lines, and then the words, that each text has only once.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from aw_bridge.reporting.viewer.texts import MAX_CHARS, cut

_WORD = re.compile(r"\w+|\s+|.", re.DOTALL)
_CONTEXT_LINES, _CONTEXT_CHARS = 3, 160
_MIN_FOLDED_LINES, _MIN_FOLDED_CHARS = 4, 240
_MAX_MARKS = 100


class Piece(NamedTuple):
    """A stretch of a text, as a page shows it."""

    text: str
    is_marked: bool = False
    """Whether the other text lacks it. An empty marked piece is a place where only the other text has something."""
    folded: str = ""
    """How long the piece is, in words, if it is hidden until the reader opens it."""


class _Change(NamedTuple):
    start: int
    end: int
    other_start: int = 0
    other_end: int = 0


def marked(text: str, other: str) -> list[Piece] | None:
    """Split a text into what `other` shares with it and what it doesn't.

    Returns None if the two are equal, or have so little in common that marks would not help.
    """
    changes = [
        _Change(lines.start + words.start, lines.start + words.end)
        for lines in _changes(text.splitlines(keepends=True), other.splitlines(keepends=True))
        for words in _changed_words(text[lines.start : lines.end], other[lines.other_start : lines.other_end])
    ]
    if not changes or not _is_alike(text, other, changes):
        return None
    if len(changes) > _MAX_MARKS:
        changes[_MAX_MARKS - 1 :] = [changes[_MAX_MARKS - 1]._replace(end=changes[-1].end)]
    pieces, at = [], 0
    for change in changes:
        pieces += _folded(Piece(text[at : change.start]), keeps_start=at > 0)
        pieces += _folded(Piece(text[change.start : change.end], is_marked=True))
        at = change.end
    pieces += _folded(Piece(text[at:]), keeps_end=False)
    room = MAX_CHARS // (sum(bool(piece.folded) for piece in pieces) or 1) if len(text) > MAX_CHARS else MAX_CHARS
    return [
        piece._replace(text=cut(piece.text, room)) if piece.folded else piece
        for piece in pieces
        if piece.text or piece.is_marked
    ]


def _changed_words(text: str, other: str) -> list[_Change]:
    changes = list(_changes(_WORD.findall(text), _WORD.findall(other))) if text and other else []
    return changes if changes and _is_alike(text, other, changes) else [_Change(0, len(text))]


def _is_alike(text: str, other: str, changes: Sequence[_Change]) -> bool:
    shared = len(text) - sum(change.end - change.start for change in changes)
    return shared > 0 and 3 * shared >= min(len(text), len(other))


def _changes(own: Sequence[str], others: Sequence[str]) -> Iterator[_Change]:
    """Yield the stretches in which two lists of tokens differ, as offsets of characters."""
    own_at, others_at = (list(accumulate(map(len, tokens), initial=0)) for tokens in (own, others))
    start = other_start = 0
    for anchor, other_anchor in (*_anchors(own, others), (len(own), len(others))):
        end, other_end = anchor, other_anchor
        while start < end and other_start < other_end and own[start] == others[other_start]:
            start, other_start = start + 1, other_start + 1
        while start < end and other_start < other_end and own[end - 1] == others[other_end - 1]:
            end, other_end = end - 1, other_end - 1
        if start < end or other_start < other_end:
            yield _Change(own_at[start], own_at[end], others_at[other_start], others_at[other_end])
        start, other_start = anchor + 1, other_anchor + 1


def _anchors(own: Sequence[str], others: Sequence[str]) -> list[tuple[int, int]]:
    """Return the positions of the most tokens that both lists have exactly once, and in the same order."""
    own_counts, other_counts = Counter(own), Counter(others)
    places = {token: at for at, token in enumerate(others) if own_counts[token] == other_counts[token] == 1}
    pairs = [(at, places[token]) for at, token in enumerate(own) if token in places]
    ends: list[tuple[int, int]] = []  # the last pair of the best chain of each length
    previous: dict[tuple[int, int], tuple[int, int] | None] = {}
    for pair in pairs:
        length = bisect_left(ends, pair[1], key=lambda end: end[1])
        previous[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    chain = ends[-1:]
    while chain and (earlier := previous[chain[-1]]):
        chain.append(earlier)
    return chain[::-1]


def _folded(piece: Piece, *, keeps_start: bool = True, keeps_end: bool = True) -> list[Piece]:
    """Fold a long piece, apart from a little context at the ends that are kept."""
    text = piece.text
    start = len("".join(text[:_CONTEXT_CHARS].splitlines(keepends=True)[:_CONTEXT_LINES])) if keeps_start else 0
    tail = len("".join(text[-_CONTEXT_CHARS:].splitlines(keepends=True)[-_CONTEXT_LINES:])) if keeps_end else 0
    middle = text[start : len(text) - tail]
    lines = middle.count("\n")
    if lines < _MIN_FOLDED_LINES and len(middle) < _MIN_FOLDED_CHARS:
        return [piece]
    size = f"{lines:,} lines" if lines >= _MIN_FOLDED_LINES else f"{len(middle):,} characters"
    parts = ((text[:start], ""), (middle, size), (text[len(text) - tail :], ""))
    return [Piece(part, piece.is_marked, folded) for part, folded in parts if part]

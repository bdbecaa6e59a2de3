"""Explaining texts as fixed words with values between them, or as lines made from a list."""

from collections.abc import Sequence

from aw_bridge.authoring.induction.recordings import prose
from aw_bridge.authoring.induction.rules import pieces
from aw_bridge.authoring.induction.rules.line_search import LineSearch
from aw_bridge.authoring.induction.rules.terms import PROSE, Explain, Scope, Target, Term
from aw_bridge.util.secrets.files import MASK

_MAX_CHARS, _MAX_LINES = 4000, 40


def explain_text(scope: Scope, target: Target, name: str, explain: Explain) -> Term | None:
    if any(MASK in text for text in target.values()):
        return None
    kinds = prose.line_kinds(list(target.values()))
    if any(prose.LINES in own for own in kinds):
        found = _list_of_lines(scope, target, kinds, explain)
        if found or max(own.count(prose.LINES) for own in kinds) > 2:  # line by line, a list would only be recited
            return found
    if (breaks := {text.count("\n") for text in target.values()}) != {0}:
        count = breaks.pop() + 1
        lines = [] if breaks or count > _MAX_LINES else _lines_at(scope, target, range(count), explain)
        return _joined_lines(scope, [line.source for line in lines], lines) if lines else None
    parts = LineSearch(scope, target, name, explain).parts() if max(map(len, target.values())) <= _MAX_CHARS else None
    return None if parts is None else pieces.joined(scope, parts, target)


def _lines_at(scope: Scope, target: Target, places: Sequence[int], explain: Explain) -> list[Term]:
    """Explain the lines at some places of each text. The list is empty unless all are explained."""
    found = []
    for place in places:
        if (line := explain(scope, {at: text.split("\n")[place] for at, text in target.items()}, "")) is None:
            return []
        found.append(line)
    return found


def _list_of_lines(scope: Scope, target: Target, kinds: Sequence[list[str]], explain: Explain) -> Term | None:
    """Explain texts as some first lines, a line for each item of a list, and some last lines."""
    listing = next(own for own in kinds if prose.LINES in own)
    first, last = listing.index(prose.LINES), listing[::-1].index(prose.LINES)
    split: dict[int, list[str]] = {at: text.split("\n") if text else [] for at, text in target.items()}
    middle = {at: lines[first : len(lines) - last] for at, lines in split.items()}
    has_other_lines = any(prose.LINES not in own and lines for own, lines in zip(kinds, middle.values(), strict=True))
    is_numbered = all(
        line.startswith(f"{number}. ") for lines in middle.values() for number, line in enumerate(lines, 1)
    )
    if is_numbered:
        middle = {at: [line.partition(" ")[2] for line in lines] for at, lines in middle.items()}
    if has_other_lines or min(map(len, split.values())) < first + last or not (items := explain(scope, middle, PROSE)):
        return None
    if all(middle.values()):  # an empty list usually has words of its own
        items = items.unless(f"not {items}", items)
    if is_numbered:
        items = scope.term(f'[f"{{key}}. {{text}}" for key, text in enumerate({items.source}, 1)]', items)
    if not first + last:
        return scope.term(f'"\\n".join({items.source})', items)
    around = _lines_at(scope, target, [*range(first), *range(-last, 0)], explain)
    sources = [line.source for line in around]
    return _joined_lines(scope, [*sources[:first], f"*{items}", *sources[first:]], [items, *around]) if around else None


def _joined_lines(scope: Scope, sources: Sequence[str], uses: Sequence[Term]) -> Term:
    return scope.term('"\\n".join([' + ", ".join(sources) + "])", *uses)

"""Conditions on the terms of a call, and the sorts of terms that they can be about."""

import re
from itertools import permutations
from typing import Literal, NamedTuple, TypeAlias

from aw_bridge.authoring.induction.names import are_alike, is_date_text, names_a_limit, names_a_state, names_an_id
from aw_bridge.authoring.induction.recordings.tables import Missing
from aw_bridge.authoring.induction.rules.terms import Term

Kind: TypeAlias = Literal[
    "null", "empty", "category", "sign", "bound", "order", "equal", "member", "repeats", "format", "some"
]
_ABOUT_TIME = re.compile("past|future|early|late|expir|overdue|started|ended|passed|deadline|today", re.IGNORECASE)
_MAX_CATEGORIES = 8


class Condition(NamedTuple):
    """A test that is true for certain examples, and is as narrow as they allow."""

    kind: Kind
    test: Term
    opposite: str
    subjects: tuple[Term, ...]
    sign: str = ""
    """For an invariant, how its test compares the subject, such as "<=", "is not", "in" or "matches"."""

    @property
    def feature(self) -> tuple[str, ...]:
        """A key that is equal for the conditions which test the same thing."""
        return self.kind, *(subject.source for subject in self.subjects)

    @property
    def is_usual(self) -> bool:
        """Whether it is one of the usual causes of a refusal: a row that is missing, or is in the wrong status."""
        term = self.subjects[0]
        if self.kind == "null":
            return term.key is not None and self.sign == "is"
        if self.kind == "order":  # asking for more than there is
            given, other = sorted(self.subjects, key=lambda subject: not subject.is_given)
            is_more = self.sign in ((">", ">=") if given is term else ("<", "<="))
            return given.is_given and other.origin is not None and other.cost <= 3 and is_more
        if self.kind == "category":
            return names_a_state(term.name) and term.cost <= 3 and not term.is_given
        return self.kind == "format"

    @property
    def is_far_fetched(self) -> bool:
        """Whether many tests of its kind fit a few calls by chance, and servers seldom make one."""
        first, last = self.subjects[0], self.subjects[-1]
        if self.kind == "category":
            return first.holds(str) and not names_a_state(first.name) and " in " in self.test.source
        if self.kind != "order":
            return False
        is_part = any(
            a.is_given and not b.is_given and {*a.needs} <= {*b.needs} for a, b in permutations(self.subjects)
        )
        is_a_stray_count = first.is_size != last.is_size and not names_a_limit(f"{first.name} {last.name}")
        return self.sign == "!=" or is_part or is_a_stray_count

    def is_named_in(self, wording: str) -> bool:
        """Whether a message speaks of what is tested: its subjects, its fixed texts, or time if it tests a date."""
        if self.kind == "bound" and self.subjects[0].holds(str):
            return _ABOUT_TIME.search(wording) is not None
        texts = re.findall(r'== "[^"]*"|"[^"]*"[,)]', self.test.source)
        return are_alike(" ".join([*(subject.name for subject in self.subjects), *texts]), wording)


def is_category(term: Term) -> bool:
    """Whether a term has one of a few fixed values."""
    if not term.holds(str, bool) or is_date(term):
        return False
    if term.origin:
        is_key = any(row.key.source == term.source and len(row.table.rows) > _MAX_CATEGORIES for row in term.scope.rows)
        return not is_key and term.origin[0].is_category(term.origin[1])
    if term.kinds == {bool} or any(row.key.source == term.source and row.hops < 2 for row in term.scope.rows):
        return term.kinds == {bool}
    values = [value for value in term.values if type(value) is not Missing and value is not None]
    is_status = names_a_state(term.name) and all(str(value).islower() for value in values)
    most = min(_MAX_CATEGORIES, len(values) / (1 if is_status else 4))
    return term.is_given and len(set(values)) <= most and not any(" " in str(value).strip() for value in values)


def is_quantity(term: Term) -> bool:
    """Whether a term is an amount or a size, and not a number that names something."""
    is_key = any(row.key.source == term.source and row.hops < 2 for row in term.scope.rows)
    is_key |= term.origin is not None and term.origin[0].is_counters
    return term.is_size or (term.holds(int, float) and not is_key and not names_an_id(term.name))


def is_date(term: Term) -> bool:
    """Whether a term is a date or a time. A caller may have sent a malformed one."""
    texts = [value for value in term.values if isinstance(value, str)] if term.holds(str) else []
    return bool(texts) and sum(map(is_date_text, texts)) >= len(texts) * (0.8 if term.is_given else 1)


def is_looked_up_by(field: Term, key: Term) -> bool:
    """Whether a field repeats the key by which its row or its entry was found."""
    if field.whole is None or field.whole.key is None or field.whole.key.source != key.source:
        return False
    pairs = zip(field.values, key.values, strict=True)
    return all(str(a) == str(b) for a, b in pairs if type(a) is not Missing)

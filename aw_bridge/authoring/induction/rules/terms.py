"""Expressions, each with its value in every recorded call of a tool. All searching is done on these."""

import builtins
import datetime
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from aw_bridge.authoring.induction.recordings.calls import RecordedCall
from aw_bridge.authoring.induction.recordings.tables import UNKNOWN, LearntTable, Missing, Path, Snapshot
from aw_bridge.authoring.induction.recordings.timeline import is_same
from aw_bridge.authoring.induction.rules.source import MARK, calculate, is_operand, literal
from aw_bridge.util.errors import UnknownError

if TYPE_CHECKING:
    from aw_bridge.authoring.induction.rules.conditions import Condition
    from aw_bridge.authoring.induction.rules.loops import Loop

UNDEFINED = Missing("UNDEFINED")
"""The expression raises, so a function that uses it would hand the call to the model."""
PROSE = "lines"
"""The name under which the parts of a text are explained as a list."""
ROWS: Path = ("..",)
"""The path in the origin of a list that holds whole rows of a table."""
NEXT_NUMBER, NEW = "number", "new_"
"""The hint of a variable that holds a counter's next value, and how the hint of a written row starts."""
Target: TypeAlias = Mapping[int, Any]
"""The values that an expression should have, by the number of the example."""
_BUILTINS = "abs all any bool dict enumerate float format int iter len list max min next round set sorted str sum zip"
NAMES = {name: getattr(builtins, name) for name in _BUILTINS.split()}
NAMES |= {"json": json, "re": re, "datetime": datetime, "eval": calculate}
ERRORS = LookupError, TypeError, ValueError, AttributeError, ArithmeticError, NameError, SyntaxError, RecursionError
"""What an expression may raise on data that it does not suit."""
_MAX_TERMS_TRIED = 8000
_numbers = itertools.count()


@dataclass(eq=False)
class Statement:
    """Some lines of a function, which may set a variable."""

    scope: "Scope"
    name: str = field(default_factory=lambda: f"{MARK}{next(_numbers)}{MARK}")
    hint: str = ""
    """What the variable should be called in the end."""
    lines: Sequence[str] = ()
    needs: Sequence["Statement"] = ()
    values: Sequence[Any] = ()
    inner: Sequence["Statement"] = ()
    """For a loop, the statements in its body."""

    def __post_init__(self) -> None:
        self.scope.statements[self.name] = self

    @property
    def is_next_number(self) -> bool:
        return self.hint == NEXT_NUMBER

    @property
    def is_written_row(self) -> bool:
        return self.hint.startswith(NEW)


@dataclass(eq=False)
class Term:
    """An expression. Formatting it gives its source, in parentheses if it needs them."""

    scope: "Scope"
    source: str
    needs: tuple[Statement, ...]
    cost: float
    """How unlikely the expression is. Of two that fit, the cheaper is chosen."""
    name: str = ""
    """The name of the argument or the field that it reads."""
    origin: tuple[LearntTable, Path] | None = None
    """The table and the path, if it reads a part of a row."""
    is_given: bool = False
    """Whether it is a part of the call's arguments."""
    whole: "Term | None" = None
    """The term that it is a field, an entry or the size of."""
    key: "Term | None" = None
    """For a row or an entry, the term by which it was looked up."""
    is_size: bool = False

    def __format__(self, _: str) -> str:
        return self._operand

    @cached_property
    def _operand(self) -> str:
        return self.source if is_operand(self.source) else f"({self.source})"

    @cached_property
    def values(self) -> Sequence[Any]:
        if (key := (self.source, self.needs)) not in self.scope.evaluated:
            self.scope.evaluated[key] = [self._at(index) for index in range(self.scope.size)]
        return self.scope.evaluated[key]

    @cached_property
    def kinds(self) -> frozenset[type]:
        """The types of its values."""
        return frozenset(map(type, self.values)) - {Missing}

    @property
    def rows_from(self) -> LearntTable | None:
        """The table, if this is a list of its rows."""
        return self.origin[0] if self.origin and self.origin[1] == ROWS else None

    def holds(self, *kinds: type) -> bool:
        """Whether it has values of these types, and no others but None."""
        return bool(own := self.kinds - {type(None)}) and own <= set(kinds)

    @cached_property
    def _at(self) -> Callable[[int], Any]:
        self.scope.effort.terms += 1
        # The source is ours, and holds recorded text only as literals.
        function = eval(f"lambda db, {', '.join(need.name for need in self.needs)}: {self.source}", self.scope.names)
        columns, states = [self.scope.column(need) for need in self.needs], self.scope.states

        def at(index: int) -> Any:
            given = [column[index] for column in columns]
            for value in given:
                if type(value) is Missing:
                    return value
            try:
                return function(states[index], *given)
            except UnknownError:
                return UNKNOWN
            except ERRORS:
                return UNDEFINED

        return at

    def at(self, index: int) -> Any:
        """Return its value in one example, without working out the others."""
        is_evaluated = "values" in vars(self) or (self.source, self.needs) in self.scope.evaluated
        return self.values[index] if is_evaluated else self._at(index)

    def fits(self, target: Target) -> bool:
        """Whether it has the target's values wherever it is known, and is known for enough of them."""
        hits = 0
        for index, wanted in target.items():
            if (value := self.at(index)) is not UNKNOWN:
                if not is_same(value, wanted):
                    return False
                hits += 1
        return hits >= max(len(target) / 4, min(len(target), 2))

    def but(self, **changes: Any) -> "Term":
        """Return a copy with some attributes changed."""
        other = replace(self, **changes)
        if "values" in vars(self) and not changes.keys() & {"scope", "source", "needs"}:
            vars(other)["values"] = self.values
        return other

    def unless(self, doubt: str, *uses: "Term") -> "Term":
        """Return this term, with a check before it that hands the call to the model if `doubt` is true."""
        test = self.scope.term(doubt, *uses)
        values = [value if type(value) is Missing else UNKNOWN if value else None for value in test.values]
        check = Statement(self.scope, lines=hand_on_if(doubt), needs=test.needs, values=values)
        return self.but(needs=(*self.needs, check))


def hand_on_if(doubt: str) -> list[str]:
    return [f"if {doubt}:", "    predict()"]


class Row(NamedTuple):
    """A row that a call reaches by its key."""

    table: LearntTable
    key: Term
    term: Term
    hops: int
    """0 if the call names the row, 1 if such a row refers to it, and more for a guess."""


class Found(NamedTuple):
    """The rows of a table that have certain values."""

    table: LearntTable
    term: Term
    """The rows by key."""
    where: Mapping[str, Term]


@dataclass
class Effort:
    """Counts the expressions that were tried, so that a search ends soon, and at the same point on every machine."""

    terms: int = 0

    @property
    def is_spent(self) -> bool:
        return self.terms > _MAX_TERMS_TRIED


@dataclass
class Cache:
    """What has been worked out for a scope so far. None means that nobody has asked yet."""

    main_rows: list[Row] | None = None
    whole_tables: list[Found] | None = None
    referring_rows: list[Found] | None = None
    narrowed: dict[Term, list[Found]] = field(default_factory=dict)
    loops: dict[tuple[str, tuple[Statement, ...]], "Loop"] = field(default_factory=dict)
    zipped: "Loop | None" = None
    totals: list[Term] | None = None
    sums: list[Term] | None = None
    table_words: set[str] | None = None
    invariants: dict[tuple[object, ...], list["Condition"]] = field(default_factory=dict)


class Scope:
    """The examples of a tool, or of one loop in its function, and the terms that can be used there."""

    def __init__(self, calls: Sequence[RecordedCall], states: Sequence[Snapshot], *, is_write: bool) -> None:
        self.calls, self.states, self.size, self.is_write = calls, states, len(calls), is_write
        self.names: dict[str, Any] = {"__builtins__": dict(NAMES)}
        self.terms: list[Term] = []
        self.rows: list[Row] = []
        self.found: list[Found] = []
        self.listed_keys: dict[LearntTable, Term] = {}
        """By table, the keys of the rows that the reply lists."""
        self.unexplained_field: str | None = None
        """The first field of an object that no rule was found for."""
        self.cache = Cache()
        self.statements: dict[str, Statement] = {}
        self.evaluated: dict[tuple[str, tuple[Statement, ...]], Sequence[Any]] = {}
        self.effort = Effort()
        self.each = "each"
        """The variable of a comprehension."""

    @property
    def tables(self) -> Mapping[str, LearntTable]:
        return self.states[0].tables if self.states else {}

    def column(self, statement: Statement) -> Sequence[Any]:
        """Return a variable's value in each example of this scope."""
        return statement.values

    def term(self, source: str, *uses: Term, cost: float = 1, name: str = "") -> Term:
        """Return an expression that is built from other terms, and costs as much as they do plus `cost`."""
        needs = tuple(dict.fromkeys(need for term in uses for need in term.needs))
        return Term(self, source, needs, cost + sum(term.cost for term in uses), name)

    def constant(self, value: Any) -> Term:
        return self.term(literal(value))

    def variable(self, statement: Statement, cost: float, name: str = "") -> Term:
        return Term(self, statement.name, (statement,), cost, name or statement.hint)

    def object_of(self, fields: Mapping[str, Term]) -> Term:
        source = ", ".join(f"{literal(name)}: {term.source}" for name, term in fields.items())
        return self.term(f"{{{source}}}", *fields.values())

    def bound(self, term: Term, hint: str) -> Term:
        """Return a variable that is set to a term."""
        statement = Statement(self, hint=hint, needs=term.needs, values=term.values)
        statement.lines = [f"{statement.name} = {term.source}"]
        return term.but(source=statement.name, needs=(statement,), name=term.name or hint)

    def evidence(self, examples: Iterable[int]) -> int:
        """Return how many of some examples differ in their arguments or their rows. Calls without any all count."""
        return len({self._situation(at) for at in examples})

    def variety(self, examples: Iterable[int], *terms: Term) -> int:
        """Return how many of some examples differ in the arguments and the rows that some terms read."""
        columns = [self.column(need) for term in terms for need in term.needs]
        return len({repr([column[at] for column in columns])[:1000] for at in examples})

    def _situation(self, at: int) -> object:
        if not self.calls[at].arguments:
            return at
        return self.calls[at].identity, *(repr(row.term.values[at])[:200] for row in self.rows if row.hops == 0)


def lines_for(needs: Iterable[Statement], done: dict[Statement, None], scope: Scope) -> Iterator[str]:
    """Yield the lines of a scope's statements that are needed and not `done` yet, each after those that it needs."""
    for statement in needs:
        if statement not in done:
            done[statement] = None
            if statement.scope is scope:
                yield from lines_for(statement.needs, done, scope)
                yield from statement.lines


def all_needs(needs: Iterable[Statement]) -> set[Statement]:
    """Return some statements with all that they need, including the bodies of loops."""
    found, waiting = set(), list(needs)
    while waiting:
        if (statement := waiting.pop()) not in found:
            found.add(statement)
            waiting += [*statement.needs, *statement.inner]
    return found


Explain: TypeAlias = Callable[[Scope, Target, str], Term | None]
"""Finds a term that has a target's values. The text is the name of the field that the values are in."""

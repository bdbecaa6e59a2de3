"""Expressions, each with its value in every recorded call of a tool. All searching is done on these."""

import builtins
import datetime
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from aw_bridge.authoring.induction.recordings.calls import RecordedCall
from aw_bridge.authoring.induction.recordings.tables import UNKNOWN, LearntTable, Missing, Path, Snapshot
from aw_bridge.authoring.induction.recordings.timeline import is_same
from aw_bridge.authoring.induction.rules.source import MARK, calculate, indented, is_operand, literal
from aw_bridge.util.errors import UnknownError

UNDEFINED = Missing("UNDEFINED")
"""The expression raises, so a function that uses it would hand the call to the model."""
PROSE = "lines"
"""The name under which the parts of a text are explained as a list."""
Target: TypeAlias = Mapping[int, Any]
"""The values that an expression should have, by the number of the example."""
_BUILTINS = "abs all any bool dict enumerate float format int iter len list max min next round set sorted str sum zip"
NAMES = {name: getattr(builtins, name) for name in _BUILTINS.split()}
NAMES |= {"json": json, "re": re, "datetime": datetime, "eval": calculate}
ERRORS = LookupError, TypeError, ValueError, AttributeError, ArithmeticError, NameError, SyntaxError, RecursionError
"""What an expression may raise on data that it does not suit."""
_MAX_INHERITED_COST, _MAX_TERMS_TRIED = 5, 8000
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
    """Counts the expressions that were tried for a tool, so that the search ends soon, and the same on every machine."""

    terms: int = 0

    @property
    def is_spent(self) -> bool:
        return self.terms > _MAX_TERMS_TRIED


class Scope:
    """The examples of a tool, or of one loop in its function, and the terms that can be used there."""

    def __init__(self, calls: Sequence[RecordedCall], states: Sequence[Snapshot], *, is_write: bool) -> None:
        self.calls, self.states, self.size, self.is_write = calls, states, len(calls), is_write
        self.names: dict[str, Any] = {"__builtins__": dict(NAMES)}
        self.terms: list[Term] = []
        self.rows: list[Row] = []
        self.found: list[Found] = []
        self.cache: dict[object, Any] = {}
        self.statements: dict[str, Statement] = {}
        self.evaluated: dict[tuple[str, tuple[Statement, ...]], Sequence[Any]] = {}
        self.effort = Effort()
        self.each = "each"
        """The variable of a comprehension."""

    @property
    def tables(self) -> Mapping[str, LearntTable]:
        return self.states[0].tables if self.states else {}

    def column(self, statement: Statement) -> Sequence[Any]:
        return statement.values

    def term(self, source: str, *uses: Term, cost: float = 1, name: str = "") -> Term:
        needs = tuple(dict.fromkeys(need for term in uses for need in term.needs))
        return Term(self, source, needs, cost + sum(term.cost for term in uses), name)

    def constant(self, value: Any) -> Term:
        return self.term(literal(value))

    def variable(self, statement: Statement, cost: float, name: str = "") -> Term:
        return Term(self, statement.name, (statement,), cost, name or statement.hint)

    def bound(self, term: Term, hint: str) -> Term:
        """Return a variable that is set to a term."""
        statement = Statement(self, hint=hint, needs=term.needs, values=term.values)
        statement.lines = [f"{statement.name} = {term.source}"]
        return term.but(source=statement.name, needs=(statement,), name=term.name or hint)

    def evidence(self, examples: Iterable[int]) -> int:
        """Return how many of some examples differ in their arguments or their rows. Calls with no arguments all count."""
        return len({self._situation(at) for at in examples})

    def _situation(self, at: int) -> object:
        if not self.calls[at].arguments:
            return at
        return self.calls[at].identity, *(repr(row.term.values[at])[:200] for row in self.rows if row.hops == 0)


class Loop(Scope):
    """The body of a loop. It has an example for each item in each example of the scope around it."""

    def __init__(self, outer: Scope, items: Term, hints: Sequence[str], values: Sequence[Any] | None = None) -> None:
        self.outer, self.items = outer, items
        self.lists = items.values if values is None else values
        pairs = [(at, item) for at, each in enumerate(self.lists) if isinstance(each, list) for item in each]
        self.parents = [at for at, _ in pairs]
        calls, states = [outer.calls[at] for at in self.parents], [outer.states[at] for at in self.parents]
        super().__init__(calls, states, is_write=outer.is_write)
        self.names, self.each, self.statements, self.effort = outer.names, outer.each, outer.statements, outer.effort
        columns = (
            [[item for _, item in pairs]]
            if len(hints) == 1
            else [[item[n] for _, item in pairs] for n in range(len(hints))]
        )
        self.variables = [
            self.variable(Statement(self, hint=hint, values=column), 1)
            for hint, column in zip(hints, columns, strict=True)
        ]
        self.header = f"for {', '.join(variable.source for variable in self.variables)} in {items.source}"
        self.terms = [
            term.but(scope=self, cost=term.cost + 0.5) for term in outer.terms if term.cost <= _MAX_INHERITED_COST
        ]
        self.inherited = len(self.terms)

    def column(self, statement: Statement) -> Sequence[Any]:
        if statement.scope is self:
            return statement.values
        if statement not in self.cache:
            outer = self.outer.column(statement)
            self.cache[statement] = [outer[at] for at in self.parents]
        return self.cache[statement]  # type: ignore[no-any-return]

    def within(self, examples: Iterable[int]) -> list[int]:
        """Return the loop's examples that belong to some examples of the scope around it."""
        chosen = set(examples)
        return [index for index, at in enumerate(self.parents) if at in chosen]

    def block(self, needs: Iterable[Statement], lines: Sequence[str]) -> Statement:
        """Return the loop as a statement of the scope around it, with these lines as its body."""
        done: dict[Statement, None] = {}
        body = [*lines_for(needs, done, self), *lines]
        outside = [*self.items.needs, *(statement for statement in done if statement.scope is not self)]
        inner = [statement for statement in done if statement.scope is self]
        return Statement(
            self.outer, lines=[f"{self.header}:", *indented(body)], needs=list(dict.fromkeys(outside)), inner=inner
        )

    def collected(self, term: Term, hint: str) -> Term:
        """Return the list of a term's values over the loop."""
        if term.source == self.variables[0].source and len(self.variables) == len(term.needs) == 1:
            return self.items
        statement = self.block(term.needs, [])
        if len(statement.lines) == 1:
            whole = Term(
                self.outer, f"[{term.source} {self.header}]", tuple(statement.needs), self.items.cost + term.cost
            )
            return whole if len(whole.source) < 70 else self.outer.bound(whole, hint)
        return self._accumulated(term, hint, "[]", f".append({term.source})", list)

    def summed(self, term: Term, hint: str) -> Term:
        # `sum` rounds differently from one version of Python to another, and a plain loop does not.
        return self._accumulated(
            term, hint, "0", f" += {term.source}", lambda values: [0, *itertools.accumulate(values)][-1]
        )

    def checked(self, doubts: Sequence[Term]) -> Term:
        """Return a term that is true once the loop has handed on any call with a doubtful item."""
        done: dict[Statement, None] = {}
        body = [line for doubt in doubts for line in (*lines_for(doubt.needs, done, self), *hand_on_if(doubt.source))]
        statement = self.block([each for each in done if each.scope is not self], body)
        doubtful = {at for doubt in doubts for at, value in zip(self.parents, doubt.values, strict=True) if value}
        statement.values = [
            UNKNOWN if at in doubtful or not isinstance(items, list) else None for at, items in enumerate(self.lists)
        ]
        return Term(self.outer, "True", (statement,), 0)

    def _accumulated(self, term: Term, hint: str, start: str, step: str, fold: Callable[[list[Any]], Any]) -> Term:
        statement = self.block(term.needs, [])
        statement.lines = [f"{statement.name} = {start}", *statement.lines, f"    {statement.name}{step}"]
        statement.hint, statement.values = hint, list(self._folded(term, fold))
        return self.outer.variable(statement, self.items.cost + term.cost)

    def _folded(self, term: Term, fold: Callable[[list[Any]], Any]) -> Iterator[Any]:
        values = iter(term.values)
        for items in self.lists:
            own = (
                list(itertools.islice(values, len(items)))
                if isinstance(items, list)
                else [items if type(items) is Missing else UNDEFINED]
            )
            missing = next((value for value in own if type(value) is Missing), None)
            yield missing or (UNDEFINED if None in own and fold is not list else fold(own))


def lines_for(needs: Iterable[Statement], done: dict[Statement, None], scope: Scope) -> Iterator[str]:
    """Yield the lines of a scope's statements that are needed and not `done` yet, each after those that it needs."""
    for statement in needs:
        if statement not in done:
            done[statement] = None
            if statement.scope is scope:
                yield from lines_for(statement.needs, done, scope)
                yield from statement.lines


def all_needs(needs: Iterable[Statement]) -> set[Statement]:
    found, waiting = set(), list(needs)
    while waiting:
        if (statement := waiting.pop()) not in found:
            found.add(statement)
            waiting += [*statement.needs, *statement.inner]
    return found


Explain: TypeAlias = Callable[[Scope, Target, str], Term | None]
"""Finds a term that has a target's values. The text is the name of the field that the values are in."""

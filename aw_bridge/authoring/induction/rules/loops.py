"""Loops over the lists that a call gives or reaches, and the terms that their items lead to."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any

from aw_bridge.authoring.induction.names import singular
from aw_bridge.authoring.induction.recordings.tables import ANY, UNKNOWN, Missing
from aw_bridge.authoring.induction.rules.source import indented
from aw_bridge.authoring.induction.rules.terms import ROWS, UNDEFINED, Scope, Statement, Term, hand_on_if, lines_for
from aw_bridge.authoring.induction.rules.vocabulary import add, add_members

_MAX_INHERITED_COST, _MAX_LOOPS = 5, 8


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
        """How many of its terms come from the scope around it."""
        self._outer_columns: dict[Statement, Sequence[Any]] = {}

    def column(self, statement: Statement) -> Sequence[Any]:
        if statement.scope is self:
            return statement.values
        if statement not in self._outer_columns:
            outer = self.outer.column(statement)
            self._outer_columns[statement] = [outer[at] for at in self.parents]
        return self._outer_columns[statement]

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
        """Return a variable that is set to `start` before the loop, and takes `step` on each pass."""
        statement = self.block(term.needs, [])
        statement.lines = [f"{statement.name} = {start}", *statement.lines, f"    {statement.name}{step}"]
        statement.hint, statement.values = hint, list(self._folded(term, fold))
        return self.outer.variable(statement, self.items.cost + term.cost)

    def _folded(self, term: Term, fold: Callable[[list[Any]], Any]) -> Iterator[Any]:
        values = iter(term.values)
        for items in self.lists:
            if not isinstance(items, list):
                yield items if type(items) is Missing else UNDEFINED
                continue
            own = list(itertools.islice(values, len(items)))
            missing = next((value for value in own if type(value) is Missing), None)
            yield missing or (UNDEFINED if None in own and fold is not list else fold(own))


def loop_over(items: Term) -> Loop:
    """Return a loop over a list, with the terms that its items lead to."""
    known, key = items.scope.cache.loops, (items.source, items.needs)
    if key not in known:
        loop = Loop(items.scope, items, [singular(items.name.split(" ")[0]) or "item"])
        table, path = items.origin or (None, ())
        origin = table and (table, () if path == ROWS else (*path, ANY))
        item = loop.variables[0].but(origin=origin, is_given=items.is_given, name=singular(items.name))
        add(loop, item, 0 if items.is_given or path == ROWS else 1)
        add_members(loop, loop.inherited)
        known[key] = loop
    return known[key]


def loops(scope: Scope) -> list[Loop]:
    """Return the loops over the lists in a scope. Arguments that always have the same length go in step."""
    own = scope.terms[scope.inherited :] if isinstance(scope, Loop) else scope.terms
    lists = [term for term in own if _is_worth_a_loop(term)]
    given = [term for term in lists if term.is_given]
    pair = next((pair for pair in combinations(given, 2) if _are_in_step(*pair)), ())
    zipped = []
    if pair:
        scope.cache.zipped = scope.cache.zipped or _zipped(*pair)
        zipped = [scope.cache.zipped]
    return [*zipped, *(loop_over(term) for term in lists[-_MAX_LOOPS:] if term not in pair)]


def _is_worth_a_loop(term: Term) -> bool:
    if not term.holds(list) or term.cost > 4:
        return False
    sizes = {len(value) for value in term.values if isinstance(value, list)}
    return any(sizes) and not (term.is_given and sizes == {1})


def _are_in_step(first: Term, second: Term) -> bool:
    pairs = [
        (a, b) for a, b in zip(first.values, second.values, strict=True) if isinstance(a, list) and isinstance(b, list)
    ]
    return sum(len(a) == len(b) for a, b in pairs) > 0.8 * len(pairs)


def _zipped(first: Term, second: Term) -> Loop:
    scope = first.scope
    items = scope.term(f"zip({first.source}, {second.source}, strict=True)", first, second, cost=-1).but(is_given=True)
    values = scope.term(f"list({items.source})", items).values
    loop = Loop(scope, items, [singular(first.name), singular(second.name)], values)
    for variable in loop.variables:
        add(loop, variable.but(is_given=True), 0)
    add_members(loop, loop.inherited)
    return loop

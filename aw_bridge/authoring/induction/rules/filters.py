"""The clauses that a list's filter may have. Each is true for every row that the list showed."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from operator import itemgetter
from typing import Any, NamedTuple

from aw_bridge.authoring.induction.names import are_alike, is_number, is_scalar, names_an_id
from aw_bridge.authoring.induction.recordings.tables import ANY, Missing
from aw_bridge.authoring.induction.rules.conditions import is_category
from aw_bridge.authoring.induction.rules.source import literal
from aw_bridge.authoring.induction.rules.terms import ROWS, UNDEFINED, Target, Term
from aw_bridge.util.values import as_mapping

_MAX_FIELDS_SEARCHED = 4
_WILDCARDS = ("all", "any", "", "*", 0)


class Clause(NamedTuple):
    """One test in a filter, as source that is about the variable of the comprehension."""

    source: str
    uses: tuple[Term, ...]
    cost: float
    is_plain: bool = True
    """Whether it is unlikely to hold by chance."""
    rivals: tuple[str, ...] = ()
    """Other readings of the same recordings."""
    equals: tuple[str, Term] | None = None
    """The field and the value, if the clause is one that `db.find` takes."""


class _Field(NamedTuple):
    source: str
    name: str
    read: Callable[[Any], Any]


class _Operator(NamedTuple):
    form: str
    test: Callable[[Any, Any], bool]
    cost: float
    rivals: tuple[str, ...] = ()


def _is_ordered(a: Any, b: Any) -> bool:
    return (is_number(a) and is_number(b)) or (
        isinstance(a, str) and isinstance(b, str) and a[:1].isdigit() and b[:1].isdigit()
    )


def _contains(text: Any, part: Any) -> bool:
    return isinstance(text, str) and isinstance(part, str) and part.lower() in text.lower()


_EQUAL = _Operator("{0} == {1}", lambda a, b: is_scalar(b) and a == b, 1)
_SEARCH = _Operator("{1}.lower() in {0}.lower()", _contains, 2, ("{1} in {0}",))
_SEARCH_ITEMS = _Operator(
    "any([{1}.lower() in text.lower() for text in {0}])",
    lambda a, b: isinstance(a, list) and any(_contains(t, b) for t in a),
    2,
)
_AMONG = _Operator("{0} in {1}", lambda a, b: isinstance(b, list) and a in b, 1)
_OPERATORS = (
    _EQUAL,
    _AMONG,
    _Operator("{1} in {0}", lambda a, b: isinstance(a, list) and b in a, 1.5),
    _Operator("{0}.lower() == {1}.lower()", lambda a, b: _contains(a, b) and len(a) == len(b), 1.8),
    _Operator(
        "{0}.startswith({1})",
        lambda a, b: isinstance(a, str) and isinstance(b, str) and a.startswith(b),
        2.5,
        ("{1} in {0}",),
    ),
    _Operator("{0} >= {1}", lambda a, b: _is_ordered(a, b) and a >= b, 3, ("{0} > {1}",)),
    _Operator("{0} <= {1}", lambda a, b: _is_ordered(a, b) and a <= b, 3, ("{0} < {1}",)),
    _Operator("{0} > {1}", lambda a, b: _is_ordered(a, b) and a > b, 3.2),
    _Operator("{0} < {1}", lambda a, b: _is_ordered(a, b) and a < b, 3.2),
    _Operator("{0} != {1}", lambda a, b: type(a) is type(b) and a != b, 4),
    _Operator("{0} not in {1}", lambda a, b: isinstance(b, list) and a not in b, 4),
)


def filtered(rows: Term, clauses: Sequence[Clause]) -> Term:
    """Return the rows for which all the clauses hold."""
    scope, uses = rows.scope, [term for clause in clauses for term in clause.uses]
    source, table = rows, rows.rows_from
    is_whole_table = table is not None and any(f.term.needs == rows.needs and not f.where for f in scope.found)
    if table and is_whole_table and rows.source.startswith("[*"):
        where = {clause.equals[0]: clause for clause in clauses if clause.equals}
        fields = ", ".join(
            f"{literal(name)}: {clause.equals[1].source}" for name, clause in where.items() if clause.equals
        )
        found = f"db.find({literal(table.name)}, {{{fields}}})" if where else f"db.find({literal(table.name)})"
        clauses = [clause for clause in clauses if clause not in where.values()]
        source = scope.term(f"{found}.values()" if clauses else f"[*{found}.values()]", *uses)
    tests = " and ".join(f"({c.source})" if " or " in c.source and len(clauses) > 1 else c.source for c in clauses)
    text = f"[{scope.each} for {scope.each} in {source} if {tests}]" if clauses else source.source
    return scope.term(text, source, *uses, name=rows.name).but(origin=rows.origin)


def clauses_for(rows: Term, picked: Target) -> list[Clause]:
    """Return the clauses that hold for all the rows that were picked from a list, the cheapest first."""
    scope = rows.scope
    shown = [(at, row) for at, value in picked.items() for row in value]
    fields = list(_fields(scope.each, [row for _, row in shown]))
    values = [term for term in scope.terms if term.is_given or (_may_link_rows(term) and term.source != rows.source)]
    values = [term for term in values if not any(term.values[at] is UNDEFINED for at in picked)]
    keys = [term for table, term in scope.listed_keys.items() if not rows.origin or table is not rows.origin[0]]
    found = [clause for term in [*values, *keys] for clause in _with_value(term, fields, shown)]
    found += _fixed(rows, fields, [row for _, row in shown])
    for term in (term for term in values if term.is_given and is_category(term)):
        groups = defaultdict(list)
        for at, row in shown:
            groups[term.values[at]].append(row)
        for value, own in groups.items():
            test = (
                f"{term} is not {value}" if value is None or isinstance(value, bool) else f"{term} != {literal(value)}"
            )
            for clause in _fixed(rows, fields, own):
                is_named = are_alike(clause.source, f"{term.name} {value}")
                found.append(Clause(f"{test} or {clause.source}", (term,), clause.cost + 3 - is_named, is_plain=False))
    return sorted(found, key=lambda clause: clause.cost)


def _may_link_rows(term: Term) -> bool:
    """Whether a term is a near field that other rows may have too, such as an id or a name."""
    is_near = term.cost < 3.1 and term.origin is not None
    return is_near and term.holds(str, int, list) and (names_an_id(term.name) or term.holds(str))


def _fields(each: str, rows: Sequence[Any]) -> Iterator[_Field]:
    yield _Field(each, "", lambda row: row)
    for name in as_mapping(rows[0]):
        if all(name in as_mapping(row) for row in rows):
            yield _Field(f"{each}[{literal(name)}]", name, itemgetter(name))


def _with_value(term: Term, fields: Sequence[_Field], shown: Sequence[tuple[int, Any]]) -> Iterator[Clause]:
    """Yield the clauses that compare fields with a term. A filter may be off when its argument is null, or is "all"."""
    pairs = [(term.values[at], row) for at, row in shown if type(term.values[at]) is not Missing]
    is_optional = term.is_given and type(None) in term.kinds
    pairs = [(value, row) for value, row in pairs if value is not None or not is_optional]
    if not pairs:
        return
    for field in fields:
        for operator in _OPERATORS:
            failing = {repr(value): value for value, row in pairs if not operator.test(field.read(row), value)}
            is_alike = are_alike(field.name, term.name)
            is_a_wildcard = len(failing) == 1 and next(iter(failing.values())) in _WILDCARDS
            if failing and not (is_a_wildcard and len({repr(value) for value, _ in pairs}) > 1):
                continue
            if operator.cost >= 4 and not term.scope.is_write and not is_alike:
                continue
            off = [*([None] if is_optional else []), *failing.values()]
            prefix = _switched_off(term, off)
            source, *rivals = (prefix + form.format(field.source, term) for form in (operator.form, *operator.rivals))
            is_findable = operator is _EQUAL and not off and field.name and "." not in field.name
            equals = (field.name, term) if is_findable else None
            cost = operator.cost + term.cost - is_alike
            yield Clause(source, (term,), cost, operator.cost < 2 or is_alike, tuple(rivals), equals)
    prefix = f"{term} is None or " if is_optional else ""
    for operators in ((_SEARCH, _SEARCH_ITEMS), (_EQUAL,), (_AMONG,)):
        yield from _in_some_field(term, operators, fields, pairs, prefix)


def _switched_off(term: Term, values: list[Any]) -> str:
    """Return the start of a clause that lets every row pass when a term has one of some values."""
    if not values:
        return ""
    return f"{term} is None or " if values == [None] else f"{term} in {literal(tuple(values))} or "


def _in_some_field(
    term: Term, operators: Sequence[_Operator], fields: Sequence[_Field], pairs: Sequence[tuple[Any, Any]], prefix: str
) -> Iterator[Clause]:
    """Yield a clause with the fewest fields of which at least one always matches."""
    is_search, tests, searched = _SEARCH in operators, {}, []
    is_of_one_field = any(field.name == term.name for field in fields)
    for field in fields:
        values = [field.read(row) for _, row in pairs]
        has_texts = all(isinstance(v, list) and all(isinstance(t, str) for t in v) for v in values)
        operator = operators[-1] if has_texts else operators[0]
        if (has_texts and is_search) or all(isinstance(v, str) or (type(v) is int and not is_search) for v in values):
            hits = frozenset(at for at, (given, _) in enumerate(pairs) if operator.test(values[at], given))
            tests[source := operator.form.format(field.source, term)] = hits
            searched += [] if is_of_one_field else [source]
    useful = [source for source, hits in tests.items() if hits]
    for size in range(1 if is_search else 2, _MAX_FIELDS_SEARCHED + 1):
        for chosen in combinations(useful[:10], size):
            if len(frozenset().union(*(tests[source] for source in chosen))) == len(pairs):
                source = prefix + " or ".join(chosen)
                others = [other for other in (searched if is_search else useful) if other not in chosen]
                rivals = [" or ".join([source, *others])] if others else []
                exact = source.replace(".lower()", "")
                yield Clause(
                    source, (term,), term.cost + 1 + size / 4, True, (*rivals, *([exact] if is_search else []))
                )
                return
        if not is_search and any(len(hits) == len(pairs) for hits in tests.values()):
            return


def _fixed(rows: Term, fields: Sequence[_Field], shown: Sequence[Any]) -> Iterator[Clause]:
    """Yield the clauses that need nothing from the call, such as one that leaves out closed tickets."""
    table, path = rows.origin or (None, ())
    numbers = [
        field for field in fields if not names_an_id(field.name) and all(is_number(field.read(row)) for row in shown)
    ]
    for field in (field for field in fields if field.name):
        values, own = [field.read(row) for row in shown], (field.name,) if path == ROWS else (*path, ANY, field.name)
        domain = table.domain(own) if table else {}
        if table and table.is_category(own) and len(seen := set(values)) < len(domain):
            unseen = sorted(domain.keys() - seen, key=str)
            if len(seen) == 1:
                constant = rows.scope.constant(values[0])
                rivals = tuple(f"{field.source} in {literal((values[0], other))}" for other in unseen)
                yield Clause(f"{field.source} == {constant}", (), 3, rivals=rivals, equals=(field.name, constant))
            else:
                listed = tuple(sorted(seen, key=str))
                rivals = tuple(f"{field.source} in {literal((*listed, other))}" for other in unseen)
                yield Clause(f"{field.source} in {literal(listed)}", (), 3.5, rivals=rivals)
        elif None in domain and len(domain) > 1 and len(nulls := {value is None for value in values}) == 1:
            yield Clause(f"{field.source} is {'' if nulls.pop() else 'not '}None", (), 3)
        elif (
            field in numbers
            and any(is_number(v) and v <= 0 for v in domain)
            and len(signs := {value > 0 for value in values}) == 1
        ):
            yield Clause(f"{field.source} {'>' if signs.pop() else '<='} 0", (), 3.5)
    for a, b in combinations(numbers[:5], 2):
        for first, second in ((a, b), (b, a)):
            if all(first.read(row) <= second.read(row) for row in shown):
                sign, other = ("<=", "<") if any(first.read(row) == second.read(row) for row in shown) else ("<", "<=")
                yield Clause(
                    f"{first.source} {sign} {second.source}", (), 5, rivals=(f"{first.source} {other} {second.source}",)
                )

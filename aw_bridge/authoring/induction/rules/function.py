"""Learning one tool's function: sort its calls into cases, put those in order, and write them as Python."""

from collections.abc import Sequence
from typing import NamedTuple

from aw_bridge.authoring.induction.recordings.calls import RecordedCall
from aw_bridge.authoring.induction.recordings.observations import HIGH_RISK
from aw_bridge.authoring.induction.recordings.tables import UNKNOWN, Snapshot
from aw_bridge.authoring.induction.recordings.timeline import Timeline
from aw_bridge.authoring.induction.rules.body import body_of
from aw_bridge.authoring.induction.rules.branches import branches_of
from aw_bridge.authoring.induction.rules.cases import cases_of
from aw_bridge.authoring.induction.rules.definition import definition
from aw_bridge.authoring.induction.rules.guards import main_rows
from aw_bridge.authoring.induction.rules.loops import loops
from aw_bridge.authoring.induction.rules.searches import add_searches
from aw_bridge.authoring.induction.rules.terms import Scope, Statement
from aw_bridge.authoring.induction.rules.vocabulary import add, add_members, add_row
from aw_bridge.engine.world.program_outline import python_name

_MAX_FIXED_ROWS = 12


class Induced(NamedTuple):
    """What was learnt of one tool."""

    source: str | None
    gaps: list[str]
    """What the recordings leave open, in words."""
    share: float = 0
    """The share of the calls that belong to a case which the function answers."""

    @property
    def is_complete(self) -> bool:
        """Whether the function gives the tool's usual reply, and not just some refusals."""
        return self.source is not None and not self.source.endswith("\n    predict()\n")


def induce_function(calls: Sequence[RecordedCall], timeline: Timeline, *, is_write: bool) -> Induced:
    arguments = dict.fromkeys(name for call in calls for name in call.arguments)
    names = [python_name(name) for name in (calls[0].tool.name, *arguments)]
    is_clash = bool({"db", "fail", "predict"} & {*names}) or len({*names[1:]}) < len(arguments)
    if is_clash or not all(name.isascii() for name in names):
        return Induced(None, ["its names can't be used in a program"])
    scope = _scope_of(calls, [timeline.before[call] for call in calls], is_write=is_write)
    named = main_rows(scope)
    examples = [at for at in range(scope.size) if not any(row.term.values[at] is UNKNOWN for row in named)]
    if not examples:
        return Induced(None, ["no episode reads its rows before it"])
    if _is_erratic(scope, examples):
        return Induced(None, ["it has answered the same call in the same state in different ways"])
    gaps: list[str] = []
    unsure = {at for at in examples if timeline.risk.get(calls[at]) == HIGH_RISK}
    branches = branches_of(scope, cases_of(scope, examples, timeline), unsure, gaps)
    lines = body_of(scope, branches, gaps) if branches else []
    share = sum(len(branch.case.examples) for branch in branches) / len(examples)
    return Induced(definition(scope, lines) if lines else None, list(dict.fromkeys(gaps)), share)


def _scope_of(calls: Sequence[RecordedCall], states: Sequence[Snapshot], *, is_write: bool) -> Scope:
    """Return the scope of some calls, with their arguments and all that those lead to."""
    scope = Scope(calls, states, is_write=is_write)
    names = list(dict.fromkeys(name for call in calls for name in call.arguments))
    while scope.each in map(python_name, names):
        scope.each += "_"
    for name in names:
        scope.names["__builtins__"].pop(python_name(name), None)
        _add_argument(scope, name)
    for table in scope.tables.values():
        has_fixed_keys = table.kind == "given" and len(table.rows) <= _MAX_FIXED_ROWS and not table.fields
        keys = list(table.rows) if table.kind == "values" or has_fixed_keys else []
        for key in (key for key in keys if is_write or table.kind == "given" or key == calls[0].tool.name):
            add_row(scope, table, scope.constant(key).but(name=key), 1, key)
    add_searches(scope)
    add_members(scope, 0)
    loops(scope)  # before any case adds terms of its own, which the loops would inherit
    return scope


def _add_argument(scope: Scope, name: str) -> None:
    """Add an argument. If the server ignores its case, rows are looked up by the server's spelling."""
    statement = Statement(scope, python_name(name), values=[call.sent.get(name) for call in scope.calls])
    sent = scope.variable(statement, 1, name).but(is_given=True)
    if method := next((call.folded[name] for call in scope.calls if name in call.folded), None):
        source = f"{sent} and {sent}.{method}()" if None in sent.values else f"{sent}.{method}()"
        add(scope, scope.term(source, sent, cost=0, name=name).but(is_given=True), 0)
        scope.terms.append(sent.but(is_given=False, cost=1.2))
    else:
        add(scope, sent, 0)


def _is_erratic(scope: Scope, examples: Sequence[int]) -> bool:
    """Whether the same call both failed and succeeded with nothing written before it."""
    outcomes: dict[str, bool] = {}
    fresh = [scope.calls[at] for at in examples if not scope.states[at].changed and not scope.states[at].lost]
    return any(outcomes.setdefault(call.identity, call.is_error) != call.is_error for call in fresh)

"""Values that a server makes up when it writes: random ids, and the time."""

import re
from datetime import UTC, datetime

from aw_bridge.authoring.induction.names import names_an_id
from aw_bridge.authoring.induction.recordings.tables import UNKNOWN
from aw_bridge.authoring.induction.rules.source import f_string, literal
from aw_bridge.authoring.induction.rules.terms import Scope, Statement, Target, Term

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_HEX_ID = re.compile(r"([A-Za-z]{1,10}[-_])?([0-9a-f]{8,64})")
_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(\.\d{3}|\.\d{6})?(Z|\+00:00)?")
_RANDOM_UUID = (
    'f"{random.getrandbits(32):08x}-{random.getrandbits(16):04x}-4{random.getrandbits(12):03x}'
    '-a{random.getrandbits(12):03x}-{random.getrandbits(48):012x}"'
)
_LEAST_CALLS = 3
_MAX_CLOCK_ERROR = 120


def explain_made_up(scope: Scope, target: Target, name: str) -> Term | None:
    """Return a variable for a value that is new in every call. In the examples it has the recorded values."""
    if not scope.is_write or len(target) < _LEAST_CALLS or not all(isinstance(value, str) for value in target.values()):
        return None
    if (source := _random_id(scope, target) if names_an_id(name) else _clock(scope, target)) is None:
        return None
    statement = Statement(
        scope, hint=name if names_an_id(name) else "now", values=[target.get(at, UNKNOWN) for at in range(scope.size)]
    )
    statement.lines = [f"{statement.name} = {source}"]
    scope.terms.append(term := scope.variable(statement, 1, name))
    return term


def _random_id(scope: Scope, target: Target) -> str | None:
    """Return the source of a random id of the same form, if all the ids are new and look random."""
    ids = list(target.values())
    is_old = any(
        value in table.rows or value in scope.calls[at].named
        for at, value in target.items()
        for table in scope.tables.values()
    )
    if len(set(ids)) < len(ids) or is_old:
        return None
    if all(map(_UUID.fullmatch, ids)):
        return _RANDOM_UUID
    shapes = {match and (match[1] or "", len(match[2])) for match in map(_HEX_ID.fullmatch, ids)}
    shape = shapes.pop() if len(shapes) == 1 else None
    if not shape or not any(re.search(r"[a-f]", value[len(shape[0]) :]) for value in ids):
        return None
    return f_string([shape[0], (f"random.getrandbits({4 * shape[1]})", f"0{shape[1]}x")])


def _clock(scope: Scope, target: Target) -> str | None:
    """Return the source of the current time in the same form, if each value is the time of its call."""
    shapes = {match and match.groups("") for match in map(_TIME.fullmatch, target.values())}
    if None in shapes or len({(shape[0], len(shape[1]), shape[2]) for shape in shapes if shape}) > 1:
        return None
    for at, value in target.items():
        try:
            time = datetime.fromisoformat(value).replace(tzinfo=UTC)
        except ValueError:
            return None
        if abs(time.timestamp() - scope.calls[at].time) > _MAX_CLOCK_ERROR:
            return None
    separator, fraction, zone = next(filter(None, shapes))
    precision = {0: "seconds", 4: "milliseconds", 7: "microseconds"}[len(fraction)]
    now = f"datetime.datetime.now().isoformat({literal(separator)}, {literal(precision)})"
    return f"{now} + {literal(zone)}" if zone else now

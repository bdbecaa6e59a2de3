"""Answering a call with no model: from known files and screens, from the tool's program, or from a recording."""

from collections.abc import Callable
from typing import NamedTuple

from aw_bridge.engine.domain.domain import Domain
from aw_bridge.engine.domain.outcome import Outcome, from_state
from aw_bridge.engine.log.steps import Source, result_text
from aw_bridge.engine.records.doubt import learn_from_result
from aw_bridge.engine.records.records import RowsNeededError
from aw_bridge.engine.results.failures import is_plain_refusal
from aw_bridge.engine.results.reading import as_observation
from aw_bridge.engine.state.known import Known
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.server import Server
from aw_bridge.util.errors import UnknownError
from aw_bridge.util.values import clean


class ExactAnswer(NamedTuple):
    """An answer that code gave, and where it came from."""

    source: Source
    outcome: Outcome


def exact_answer(
    domain: Domain, call: Call, new_draft: Callable[[], Known], *, is_untouched: bool
) -> ExactAnswer | None:
    """Answer from known state, a program or a recording, in that order, or return None.

    A recording is used only while the episode `is_untouched`, since a write may have changed the result. Raises
    RowsNeededError if code could answer once the model has supplied some rows.
    """
    if not (known := new_draft()).exact:
        return None
    if outcome := from_state(domain, call, known):
        return ExactAnswer("state", outcome)
    may_repeat = is_untouched and not known.server.changes.get(call.tool.name)
    recorded = known.server.recorded(call.tool.name, call.arguments) if may_repeat else None
    try:
        if outcome := _from_program(call, known, new_draft):
            return ExactAnswer("program", outcome)
    except RowsNeededError:
        if not recorded:  # a true result is better than one from an invented row
            raise
    if recorded:
        result, known = clean(recorded) | {"isError": bool(recorded.get("isError"))}, new_draft()
        learn_from_result(known.records, call, result, "exact")
        return ExactAnswer("recording", Outcome(result, as_observation(result), known))
    return None


def may_be_slow(domain: Domain, call: Call, server: Server) -> bool:
    """Return whether `exact_answer` may run a program or SQL, which would hold up other episodes."""
    return (server.program is not None and server.program.answers(call.tool.name)) or domain.uses_sql(server)


def _from_program(call: Call, known: Known, new_draft: Callable[[], Known]) -> Outcome | None:
    if (program := known.server.program) is None or not program.answers(call.tool.name):
        return None
    from aw_bridge.engine.programs import calling  # a world with no program need not load the sandbox

    try:
        result, known = calling.answer(call, program, new_draft)
    except RowsNeededError:
        raise
    except UnknownError:
        return None
    # A program that imitates a server which never sets isError returns its errors as ordinary results.
    if is_plain_refusal(result_text(result), call):
        wrote = any(change.kind == "put" or change.is_doubt for change in known.records.changes)
        known.failed = not (wrote or known.records.statements)
    return Outcome(result, as_observation(result), known)

"""Updating the known state from a result that came from the world model or a real server, and not from code."""

from collections.abc import Callable
from contextlib import suppress

from aw_bridge.engine.domain.domain import Domain
from aw_bridge.engine.domain.outcome import Outcome
from aw_bridge.engine.log.row_changes import Exactness, RowChange
from aw_bridge.engine.log.steps import result_text
from aw_bridge.engine.records.doubt import correct_row, doubt_write, learn_from_result, shown_rows
from aw_bridge.engine.records.retrieval import is_mentioned
from aw_bridge.engine.results import reading
from aw_bridge.engine.results.comparing import compare, shown
from aw_bridge.engine.results.failures import is_plain_refusal
from aw_bridge.engine.sql import tables as sql_tables
from aw_bridge.engine.state.known import Known
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.server import Server
from aw_bridge.engine.world.world import World
from aw_bridge.util.values import JSON


def real_outcome(
    domain: Domain, call: Call, result: JSON, exact: Outcome | None, new_draft: Callable[[], Known]
) -> Outcome:
    """Turn a real result into an outcome, as if the simulator had given it.

    `exact` is what code would have answered.
    """
    observation = reading.as_observation(result)
    if exact and compare(result, exact.result, call.arguments).masked:
        return Outcome(result, observation, exact.known)
    known = new_draft()
    if exact:  # code gave a different answer, so the state that it used is wrong
        for path in _named_paths(domain, call, known):
            known.files.forget(path)
        _doubt_written_rows(exact, known, is_error=bool(result.get("isError")))
    domain.forget(call, known)
    known.failed = failed = bool(result.get("isError")) or is_plain_refusal(result_text(result), call)
    with suppress(Exception):  # a real result is true, whatever the domain makes of it
        text = reading.with_error_mark(shown(result), bool(result.get("isError")))
        domain.read(call, text, known.scratch())
        domain.read(call, text, known)
    known.failed = failed
    return Outcome(result, observation, known)


def update_records(
    world: World,
    domains: Callable[[str], Domain],
    call: Call,
    outcome: Outcome,
    exactness: Exactness,
    *,
    may_add_rows: bool = True,
) -> None:
    """Put in doubt the rows that the call may have changed, and learn the rows that its result shows."""
    if not (world.state.records or world.state.sql):
        return
    records, server = outcome.known.records, world.servers[call.server]
    changes = server.changes.get(call.tool.name)
    if (changes or not call.tool.seems_to_read) and not outcome.result.get("isError"):
        tables = _tables_of(world, domains, server)
        doubt_write(records, call, outcome.result, tables, may_add_rows=may_add_rows, changes=changes)
    learn_from_result(records, call, outcome.result, exactness)


def correct_records(call: Call, outcome: Outcome, *, is_untouched: bool) -> None:
    """Correct the known rows that a real read shows differently from the records."""
    records = outcome.known.records
    for table, key, row in shown_rows(records, call.arguments, outcome.result) if call.tool.seems_to_read else ():
        if records.last_known(table, key) is not None:
            correct_row(records, table, key, row, is_at_start=is_untouched)


def _tables_of(world: World, domains: Callable[[str], Domain], server: Server) -> list[str | None]:
    """Return the tables that a call to this server may change. None in the list stands for the SQL database.

    These are the tables that its tools or its program mention, and those that no server mentions.
    """

    def mentions(candidate: Server, table: str | None) -> bool:
        if table is not None:
            return is_mentioned(table, candidate.tools_as_text) or bool(
                candidate.program and table in candidate.program.outline.texts
            )
        assert world.state.database is not None
        if domains(candidate.domain).uses_sql(candidate) or (candidate.program and candidate.program.outline.uses_sql):
            return True
        return any(is_mentioned(name, candidate.tools_as_text) for name in sql_tables.definitions(world.state.database))

    tables = [*world.state.records, *([None] if world.state.sql else [])]
    others = world.servers.values()
    return [
        name for name in tables if mentions(server, name) or not any(mentions(candidate, name) for candidate in others)
    ]


def _doubt_written_rows(exact: Outcome, known: Known, *, is_error: bool) -> None:
    """Put in doubt what a program wrote or forgot in a call that it answered wrongly, unless the real call failed."""
    if is_error:
        return
    for change in exact.known.records.changes:
        if change.kind == "put":
            kind = "doubt_new" if change.before is None else "doubt"
            known.records.record(RowChange.model_validate({"kind": kind, "table": change.table, "key": change.key}))
        elif change.is_doubt:
            known.records.record(change)


def _named_paths(domain: Domain, call: Call, known: Known) -> list[str]:
    """Return the paths that a call names, including those at which no file was known."""
    texts = [value for value in call.arguments.values() if isinstance(value, str)]
    return list(dict.fromkeys([*domain.needs(call, known.scratch()).files, *(t for t in texts if t.startswith("/"))]))

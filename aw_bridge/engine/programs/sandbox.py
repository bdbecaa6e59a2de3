"""Running a program in Monty, a Python interpreter that has no files, sockets or processes.

Each run gets a fresh session in a worker process, so a program keeps nothing between calls but what it puts in `db`.
"""

import atexit
import sys
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any, NoReturn

from pydantic_monty import ClassInstance, Monty, MontyError, MontyRuntimeError, MontySession, MontySyntaxError

from aw_bridge.engine.log.row_changes import Moment
from aw_bridge.engine.records.records import Records, RowsNeededError
from aw_bridge.engine.sql.connection import SqlLimitError, SqlRefusedError
from aw_bridge.engine.world.program_outline import LINE, with_line_tracking
from aw_bridge.engine.world.server import Program
from aw_bridge.util.errors import SimulationError, UnknownError
from aw_bridge.util.limits import MAX_DB_CALLS, MAX_EXACT_CHARS, MAX_PROGRAM_BYTES, PROGRAM_SECONDS, SQL_SECONDS
from aw_bridge.util.values import JSON, clean_text, shorten, to_json

_SOURCE = "<python-input-0>"
"""Monty's name for the first code that a session is fed."""
_UNSUPPORTED = "NotImplementedError: The monty syntax parser"
_DB_SECONDS = 2 * SQL_SECONDS
_pool_lock = threading.Lock()
_pools: list[Monty] = []


class ProgramError(SimulationError):
    """A program raised, or ran out of time or memory."""

    def __init__(self, program: Program, line: int, problem: str) -> None:
        super().__init__(f"{program.file}:{line}: {shorten(clean_text(problem), 1000)}")


class CallFailedError(Exception):
    """The program called `fail`. The message is what the agent is told."""


class _Stop(BaseException):
    """Ends a program. `except Exception` does not catch it."""


class _Host:
    """The objects that a program can reach: `db`, `fail` and `predict`.

    The reason for stopping a program is kept here, so that no `except` in the program can undo it.
    """

    def __init__(self, records: Records) -> None:
        self.ending: Exception | None = None
        self.limit: str | None = None
        self._records = records
        self._deadline = time.thread_time() + _DB_SECONDS
        self._chars_left = MAX_EXACT_CHARS

    def get(self, table: str, key: str | int) -> Any:
        return self._guarded(self._records.get, table, key)

    def find(self, table: str, where: JSON | None = None) -> Any:
        return self._guarded(self._records.find, table, where)

    def put(self, table: str, key: str | int, row: Any) -> None:
        self._guarded(self._records.put, table, key, row)
        self._chars_left -= len(to_json(row))
        if self._chars_left < 0:
            self._stop_at_limit(f"it wrote over {MAX_EXACT_CHARS:,} characters, which is the limit")

    def delete(self, table: str, key: str | int) -> None:
        self._guarded(self._records.delete, table, key)

    def forget(self, table: str, key: str | int | None = None) -> None:
        self._guarded(self._records.forget, table, key)

    def sql(self, query: str, parameters: Any = ()) -> Any:
        return self._guarded(self._records.sql, query, parameters)

    def fail(self, text: object) -> NoReturn:
        self._end(CallFailedError(text if isinstance(text, str) else to_json(text)))

    def predict(self) -> NoReturn:
        self._end(UnknownError("the program hands this call to the model"))

    def _guarded(self, method: Callable[..., Any], *arguments: Any) -> Any:
        if self.ending or self.limit:
            raise _Stop
        if arguments[0] == "<deeply nested>":  # what Monty passes on once its stack is full
            self._stop_at_limit("RecursionError: maximum recursion depth exceeded")
        if time.thread_time() > self._deadline:
            self._stop_at_limit(f"its calls to db took over {_DB_SECONDS:g} s, which is the limit")
        try:
            return method(*arguments)
        except RowsNeededError as needed:
            # The model can say what earlier calls did to a row, but not what this call is doing to it.
            is_forgotten = any(change.is_doubt and change.table == needed.table for change in self._records.changes)
            self._end(UnknownError("the program reads a table that it has forgotten") if is_forgotten else needed)
        except (UnknownError, SimulationError) as error:
            self._end(error)
        except SqlRefusedError as error:
            self._end(CallFailedError(f"Error: {error}"))
        except SqlLimitError as error:
            self._stop_at_limit(str(error))

    def _end(self, ending: Exception) -> NoReturn:
        self.ending = self.ending or ending
        raise _Stop

    def _stop_at_limit(self, limit: str) -> NoReturn:
        self.limit = limit
        raise _Stop


def run(program: Program, function: str | None, arguments: JSON, new_draft: Callable[[], Records]) -> Any:
    """Call one of a program's functions on a draft of the records, and return its value.

    With no function, only the program's top level is run. Raises CallFailedError if the program calls `fail`,
    UnknownError if the model is needed, and ProgramError if the program crashes or exceeds a limit.
    """
    records = new_draft()
    host = _Host(records)
    line = program.outline.functions[function].line if function else 1
    try:
        with _session(records.moment) as session:
            value = _feed(session, program.runnable, function, arguments, host)
    except (MontyError, RecursionError) as error:
        if not host.ending:
            frames = error.traceback() if isinstance(error, MontyRuntimeError | MontySyntaxError) else []
            lines = [frame.line for frame in frames if frame.filename == _SOURCE]
            if not lines and _is_timeout(error):
                lines = _line_at_timeout(program, function, arguments, new_draft())
            raise ProgramError(program, lines[-1] if lines else line, host.limit or _describe_error(error)) from None
    if host.ending:
        raise host.ending
    if host.limit:
        raise ProgramError(program, line, host.limit)
    if records.in_transaction:
        raise ProgramError(program, line, f"{function or 'it'} left a SQL transaction open. End it with COMMIT")
    return value


def _feed(session: MontySession, source: str, function: str | None, arguments: JSON, host: _Host) -> Any:
    names = {"db": ClassInstance(host, allowed_methods={"get", "find", "put", "delete", "forget", "sql"}), LINE: [0]}
    options: JSON = {"external_lookup": {"fail": host.fail, "predict": host.predict}, "print_callback": _print}
    session.feed_run(source, inputs=names, **options)
    return function and session.feed_run(f"{function}(**_arguments)", inputs={"_arguments": arguments}, **options)


def _print(stream: str, text: str) -> None:
    """Send a program's output to stderr, since stdout may carry MCP messages."""
    with suppress(OSError, ValueError):
        sys.stderr.write(shorten(clean_text(text), 10_000).replace("\x1b", "\\x1b"))


def _is_timeout(error: Exception) -> bool:
    return isinstance(error, MontyRuntimeError) and isinstance(error.exception(), TimeoutError)


def _describe_error(error: Exception) -> str:
    if _is_timeout(error) and "limit exceeded" in str(error):
        return f"it ran for over {PROGRAM_SECONDS:g} s, which is the limit"
    if isinstance(error, MontyRuntimeError) and isinstance(error.exception(), MemoryError):
        return f"it needs over {MAX_PROGRAM_BYTES >> 20} MiB of memory, which is the limit"
    if "suspension limit" in str(error):
        return f"it called db over {MAX_DB_CALLS:,} times, which is the limit"
    if isinstance(error, MontyRuntimeError | MontySyntaxError):
        return error.display("type-msg").replace(_UNSUPPORTED, "the sandbox").replace(_Host.__name__, "db")
    return f"the sandbox failed: {error}"


def _line_at_timeout(program: Program, function: str | None, arguments: JSON, records: Records) -> list[int]:
    """Find the line at which a program runs out of time.

    Monty gives no traceback for a timeout, so the program is run again with line tracking.
    """
    with suppress(MontyError), _session(records.moment) as session:
        with suppress(MontyRuntimeError):
            _feed(session, with_line_tracking(program.runnable), function, arguments, _Host(records))
        return [session.feed_run(f"{LINE}[0]")]
    return []


def _session(moment: Moment) -> AbstractContextManager[MontySession]:
    return _pool().checkout(
        limits={
            "max_feed_duration_secs": PROGRAM_SECONDS,
            "max_memory": MAX_PROGRAM_BYTES,
            "max_suspensions": MAX_DB_CALLS,
        },
        os_policy={"datetime": moment.time, "sleep": "zero", "random_start": {"seed": moment.seed}},
    )


def _pool() -> Monty:
    with _pool_lock:
        if not _pools:
            # With a CPU clock, a busy machine can't make a correct program time out. Only Linux supports it.
            pool = Monty(execution_clock="cpu" if sys.platform == "linux" else "wall", request_timeout=60)
            _pools.append(pool.__enter__())
            atexit.register(pool.__exit__, None, None, None)
        return _pools[0]

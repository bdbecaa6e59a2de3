"""A connection to an in-memory SQLite that is safe for an agent's SQL, and gives the same results each time."""

import random
import re
import sqlite3
import time
import weakref
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from aw_bridge.engine.log.row_changes import Moment
from aw_bridge.util.limits import MAX_DATABASE_BYTES, MAX_EXACT_CHARS, SQL_SECONDS
from aw_bridge.util.values import JSON, derive_seed

_READ_ACTIONS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_UNSAFE_FUNCTIONS = {"load_extension", "fts3_tokenizer"}
# These pragmas name a folder, affect the whole process, or lift one of our limits.
_UNSAFE_SETTINGS = {"temp_store_directory", "data_store_directory", "hard_heap_limit", "soft_heap_limit"}
_UNSAFE_SETTINGS |= {"max_page_count", "threads"}
_TIME_ARGUMENTS = dict.fromkeys(("date", "time", "datetime", "julianday", "unixepoch"), (0,))
_TIME_ARGUMENTS |= {"strftime": (1,)}
_NOW_FORMATS = {"current_date": "%Y-%m-%d", "current_time": "%H:%M:%S", "current_timestamp": "%Y-%m-%d %H:%M:%S"}
_GAP = r"(?:\s|--[^\n]*|/\*.*?(?:\*/|\Z))*+"
_FIRST_WORD = re.compile(rf"{_GAP}([a-z]*)", re.IGNORECASE | re.DOTALL)


class SqlRefusedError(sqlite3.DatabaseError):
    """The statement would reach outside its database."""


class SqlLimitError(sqlite3.DatabaseError):
    """The statement took too long, or made too much data."""


class SqlResult(NamedTuple):
    """The result of one SQL statement."""

    rows: list[JSON]
    changed: int
    """How many rows an INSERT, UPDATE or DELETE changed. It is -1 for other statements."""


def first_word(query: str) -> str:
    """Return the keyword that a statement starts with, after any comments, in upper case."""
    found = _FIRST_WORD.match(query)
    return found[1].upper() if found else ""


class Connection:
    """A guarded connection to a private copy of the serialized database `image`."""

    def __init__(self, image: bytes) -> None:
        self._guard = guard = _Guard()
        self._sqlite = sqlite = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        self._close = weakref.finalize(self, _close, sqlite, guard)
        if image:
            sqlite.deserialize(image)
        [(page_bytes,)] = sqlite.execute("PRAGMA page_size")
        sqlite.execute(f"PRAGMA max_page_count = {MAX_DATABASE_BYTES // page_bytes}")
        sqlite.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_EXACT_CHARS)
        sqlite.row_factory = sqlite3.Row
        guard.install(sqlite)

    @property
    def has_only_read(self) -> bool:
        """Whether every statement so far has been a plain read."""
        return self._guard.has_only_read

    def begin(self, moment: Moment, patience: float = 1) -> None:
        """Start a call. All its statements share one time limit, which `patience` multiplies."""
        self._guard.moment, self._guard.query_counts = moment, Counter()
        self._seconds = self._seconds_left = SQL_SECONDS * patience

    def execute(self, query: str, parameters: Sequence[Any] | JSON = ()) -> SqlResult:
        """Run one statement. Raises SqlRefusedError, SqlLimitError or another sqlite3.Error."""
        guard = self._guard
        guard.start(query, self._seconds_left)
        cursor = self._sqlite.cursor()
        try:
            rows, size = [], 0
            for row in cursor.execute(query, parameters):
                size += sum(len(value) + 8 if isinstance(value, str | bytes) else 8 for value in row)
                if size > MAX_EXACT_CHARS:
                    raise SqlLimitError(f"the result has over {MAX_EXACT_CHARS:,} characters, which is the limit")
                rows.append(dict(row))
            return SqlResult(rows, cursor.rowcount)
        except sqlite3.Error as error:
            if guard.refused:
                raise SqlRefusedError(f"{guard.refused} is not allowed") from None
            code = getattr(error, "sqlite_errorcode", None)
            if code == sqlite3.SQLITE_INTERRUPT:
                raise SqlLimitError(f"the query ran for over {self._seconds:g} s, which is the limit") from None
            if code == sqlite3.SQLITE_FULL:
                raise SqlLimitError(f"the database would grow past {MAX_DATABASE_BYTES >> 20} MiB") from None
            raise
        finally:
            cursor.close()
            self._seconds_left = guard.deadline - time.thread_time()

    @property
    def in_transaction(self) -> bool:
        return self._sqlite.in_transaction

    def finish(self) -> bytes:
        """Close the connection, and return the database as it was last committed."""
        self._sqlite.set_progress_handler(None, 0)
        self._sqlite.set_authorizer(None)
        self._sqlite.rollback()
        [(pages,)] = self._sqlite.execute("PRAGMA page_count")
        image = self._sqlite.serialize() if pages else b""
        self._close()
        return image


def _close(sqlite: sqlite3.Connection, guard: "_Guard") -> None:
    sqlite.close()
    if guard.plain_sqlite:
        guard.plain_sqlite.close()


class _Guard:
    """The callbacks through which SQLite asks for permission, checks the time limit, and gets time and randomness."""

    moment: Moment
    query_counts: Counter[str]

    def __init__(self) -> None:
        self.has_only_read = True
        self.refused: str | None = None
        self.deadline = 0.0
        self.plain_sqlite: sqlite3.Connection | None = None
        self._query = ""
        self._random: random.Random | None = None

    def install(self, sqlite: sqlite3.Connection) -> None:
        sqlite.create_function("random", 0, lambda: self._rng().getrandbits(64) - 2**63)
        sqlite.create_function("randomblob", 1, self._random_bytes)
        for name, positions in (_TIME_ARGUMENTS | {"timediff": (0, 1)}).items():
            sqlite.create_function(name, -1, partial(self._call_time_function, name, positions), deterministic=True)
        for name, form in _NOW_FORMATS.items():
            sqlite.create_function(name, 0, partial(self._now, form))
        sqlite.set_authorizer(self._authorize)
        sqlite.set_progress_handler(lambda: time.thread_time() > self.deadline, 1000)

    def start(self, query: str, seconds: float) -> None:
        self.query_counts[query] += 1
        self.refused, self._query, self._random = None, query, None
        self.deadline = time.thread_time() + seconds

    def _authorize(self, action: int, first: str | None, second: str | None, *_: object) -> int:
        self.has_only_read &= action in _READ_ACTIONS
        if action == sqlite3.SQLITE_ATTACH:
            # A plain VACUUM attaches a temporary database, which has no name.
            if first_word(self._query) != "VACUUM":
                self.refused = "ATTACH"
            elif first != "":
                self.refused = "VACUUM INTO"
        elif action == sqlite3.SQLITE_FUNCTION and str(second).lower() in _UNSAFE_FUNCTIONS:
            self.refused = f"{second}()"
        elif action == sqlite3.SQLITE_PRAGMA and str(first).lower() in _UNSAFE_SETTINGS and second is not None:
            self.refused = f"PRAGMA {first}"
        elif action != sqlite3.SQLITE_READ and first == "sqlite_dbpage":
            self.refused = "writing to sqlite_dbpage"
        return sqlite3.SQLITE_DENY if self.refused else sqlite3.SQLITE_OK

    def _rng(self) -> random.Random:
        """Return the current statement's random generator.

        Each statement has its own, since reads are not logged and so must not affect what later writes get.
        """
        if self._random is None:
            self._random = random.Random(derive_seed(self.moment.seed, self._query, self.query_counts[self._query]))
        return self._random

    def _random_bytes(self, count: Any) -> bytes:
        if (size := int(self._evaluate("SELECT max(ifnull(CAST(? AS INTEGER), 1), 1)", count))) > MAX_EXACT_CHARS:
            raise OverflowError
        return self._rng().randbytes(size)

    def _now(self, form: str = _NOW_FORMATS["current_timestamp"]) -> str:
        return self.moment.time.strftime(form)

    def _call_time_function(self, name: str, positions: Sequence[int], *given: Any) -> Any:
        """Call SQLite's own time function, with the episode's time for `now` and with UTC as the local zone."""
        arguments = list(given)
        for position in positions:
            word = str(arguments[position]).lower() if position < len(arguments) else ""
            if word == "now":
                arguments[position] = self._now()
            elif position == len(arguments) or word in ("subsec", "subsecond"):
                arguments.insert(position, self._now())
        arguments[positions[-1] + 1 :] = [a for a in arguments[positions[-1] + 1 :] if a not in ("localtime", "utc")]
        return self._evaluate(f"SELECT {name}({', '.join('?' * len(arguments))})", *arguments)

    def _evaluate(self, query: str, *arguments: Any) -> Any:
        """Evaluate an expression on a separate connection, which still has SQLite's own functions."""
        self.plain_sqlite = self.plain_sqlite or sqlite3.connect(":memory:", check_same_thread=False)
        return self.plain_sqlite.execute(query, arguments).fetchone()[0]

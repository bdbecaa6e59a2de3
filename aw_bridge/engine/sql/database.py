"""An episode's SQL database as an immutable value: a call works on a copy, and a change gives a new value.

Episodes therefore share the database until they write, and a call that fails leaves nothing to undo.
"""

import sqlite3
from collections.abc import Sequence
from typing import Any

from aw_bridge.engine.log.row_changes import Moment, Statement
from aw_bridge.engine.sql.connection import Connection, SqlResult
from aw_bridge.util.errors import SimulationError

_RERUN_TIME_FACTOR = 10
"""The factor on the time limit when a statement that once finished in time is run again."""


class Database:
    """One state of a SQL database."""

    def __init__(self, image: bytes) -> None:
        self._image = image
        self._source: tuple[Database, Sequence[Statement], Moment] | None = None
        self._spare: list[Connection] = []
        self._latest: tuple[Sequence[Statement], Moment, bytes] | None = None
        """The last call's statements and the image that they produced. That call's step is likely to be added next."""

    def after(self, statements: Sequence[Statement], moment: Moment) -> "Database":
        """Return the database after a step. The step's statements are run only when something reads the result."""
        latest = self._latest
        if latest and latest[:2] == (statements, moment):
            return Database(latest[2])
        later = Database(b"")
        later._source = self, statements, moment
        return later

    @property
    def image(self) -> bytes:
        """The database serialized as the bytes of a SQLite file."""
        steps, start = [], self
        while source := start._source:
            start = source[0]
            steps.append(source[1:])
        image = start._image
        for statements, moment in reversed(steps):
            image = _rerun(image, statements, moment)
        self._image, self._source = image, None
        return image

    def open(self, moment: Moment) -> "Session":
        """Open a session on a private copy of the database."""
        try:
            connection = self._spare.pop()
        except IndexError:
            connection = Connection(self.image)
        connection.begin(moment)
        return Session(self, connection, moment)

    def _release(self, connection: Connection, statements: Sequence[Statement], moment: Moment) -> bool:
        """Take a connection back from a closed session, and return whether its statements changed anything."""
        if connection.has_only_read:
            self._spare[:] = [connection]  # so that the next read does not have to copy the database
            return False
        if (image := connection.finish()) == self.image:
            return False
        self._latest = list(statements), moment, image
        return True


class Session:
    """One call's connection, which collects the statements that must be logged."""

    def __init__(self, database: Database, connection: Connection, moment: Moment) -> None:
        self._database = database
        self._connection = connection
        self._moment = moment
        self._statements: list[Statement] = []

    def execute(self, query: str, parameters: list[Any] | dict[str, Any]) -> SqlResult:
        failed = True
        try:
            result = self._connection.execute(query, parameters)
            failed = False
            return result
        finally:
            if not self._connection.has_only_read:
                self._statements.append(Statement(query=query, parameters=parameters, failed=failed))

    @property
    def in_transaction(self) -> bool:
        return self._connection.in_transaction

    def close(self) -> list[Statement]:
        """Close the session, and return the statements to log, or none if the database is unchanged.

        An open transaction is rolled back.
        """
        return self._statements if self._database._release(self._connection, self._statements, self._moment) else []


def _rerun(image: bytes, statements: Sequence[Statement], moment: Moment) -> bytes:
    connection = Connection(image)
    connection.begin(moment, patience=_RERUN_TIME_FACTOR)
    for statement in statements:
        try:
            connection.execute(statement.query, statement.parameters)
            problem = "it failed then, and does not now" if statement.failed else None
        except (sqlite3.Error, OverflowError) as error:
            problem = None if statement.failed else str(error)
        if problem:
            raise SimulationError(f"the episode's SQL can't be run again ({problem}): {statement.query[:200]}")
    return connection.finish()

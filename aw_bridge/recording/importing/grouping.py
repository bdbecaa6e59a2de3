"""Sorting fragments into conversations on disk, however they are scattered over the files.

Each fragment joins a thread: its trace, or else the run of requests that it continues. Threads that share a session,
a response or a call are then joined into one conversation.
"""

import pickle
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from aw_bridge.engine.extension.importers import Fragment, TraceCall, TraceTurn
from aw_bridge.recording.importing.identity import chained, event_key, is_unique_id, short_digest
from aw_bridge.util.values import JSON

_TABLES = """
    -- A thread's number is its place in the files. `tip` is the digest of an unnamed thread's longest history,
    -- and `joined` is the first thread of its conversation.
    CREATE TABLE threads (
        number INTEGER PRIMARY KEY, trace TEXT UNIQUE, file INTEGER, joined INTEGER, tip TEXT, last_id TEXT, has_calls
    );
    CREATE INDEX by_tip ON threads (tip) WHERE tip NOT NULL;
    CREATE INDEX by_joined ON threads (joined) WHERE joined NOT NULL;
    CREATE TABLE fragments (thread INTEGER, kind TEXT, started REAL, body BLOB);
    CREATE TABLE seen (record TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE prefixes (digest TEXT PRIMARY KEY, thread INTEGER) WITHOUT ROWID;
    -- A thread that uses a name, and does not define it, belongs with a thread that does.
    CREATE TABLE definitions (name TEXT, thread INTEGER, PRIMARY KEY (name, thread)) WITHOUT ROWID;
    CREATE TABLE uses (thread INTEGER, name TEXT, PRIMARY KEY (thread, name)) WITHOUT ROWID;
"""
_LINKS = """
    SELECT thread, coalesce(
        (SELECT max(thread) FROM definitions WHERE name = uses.name AND thread <= uses.thread),
        (SELECT min(thread) FROM definitions WHERE name = uses.name)
    ) FROM uses
    UNION ALL
    SELECT number, thread FROM threads JOIN prefixes ON digest = tip WHERE has_calls
"""


class Group:
    """The fragments of one conversation. They stay on disk, since requests repeat the conversation many times."""

    def __init__(self, database: sqlite3.Connection, number: int, file: Path) -> None:
        self.file = file
        """The file in which the conversation first appears."""
        self._db, self._number = database, number

    def fragments(self, kind: str) -> Iterator[Fragment]:
        """Yield the fragments of one kind, by time if they all have one, and otherwise in the order of the files."""
        rows = self._db.execute(
            "SELECT started, rowid FROM fragments WHERE kind = ?2 AND thread IN "
            "(SELECT ?1 UNION ALL SELECT number FROM threads WHERE joined = ?1) ORDER BY rowid",
            (self._number, kind),
        ).fetchall()
        for _, row in rows if any(started is None for started, _ in rows) else sorted(rows):
            [(body,)] = self._db.execute("SELECT body FROM fragments WHERE rowid = ?", (row,))
            yield pickle.loads(body)


class Grouper:
    """Takes all the fragments of an import, and then gives them back by conversation."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.repeats = 0
        """How many records had no id, and were skipped as exact copies of earlier ones."""
        self._db = database
        self._files: dict[Path, int] = {}
        database.executescript(_TABLES)

    def add(self, fragment: Fragment, record: JSON, file: Path) -> None:
        """Keep a fragment, unless it has been added before."""
        file_number = self._files.setdefault(file, len(self._files))
        content = (fragment.history, fragment.events)
        if fragment.trace is None and not any(content):
            return
        is_span = fragment.trace is not None and fragment.id is not None
        identity = short_digest(fragment.trace, fragment.id, fragment.kind, content if is_span else [record, content])
        if not self._db.execute("INSERT OR IGNORE INTO seen VALUES (?)", (identity,)).rowcount:
            self.repeats += fragment.id is None and fragment.scope is None and fragment.kind != "summary"
            return
        if fragment.trace is None:
            thread = self._continued_thread(fragment, file_number)
        else:
            thread = self._named_thread(short_digest("trace", fragment.trace), file_number)
        self._add_links(fragment, thread)
        # Merging only asks whether the model had tools, and their definitions are often most of a request.
        body = pickle.dumps(fragment._replace(tools=fragment.tools[:1]))
        self._db.execute("INSERT INTO fragments VALUES (?, ?, ?, ?)", (thread, fragment.kind, fragment.started, body))

    def groups(self) -> Iterator[Group]:
        """Yield the conversations, in the order in which they first appear."""
        self._db.execute("CREATE INDEX by_thread ON fragments (thread, kind, started)")
        self._db.execute(f"CREATE TABLE links AS {_LINKS}")
        for thread, other in self._db.execute("SELECT * FROM links"):
            if other is not None and other != thread:
                self._join(thread, other)
        files = list(self._files)
        for number, file in self._db.execute("SELECT number, file FROM threads WHERE joined IS NULL ORDER BY number"):
            yield Group(self._db, number, files[file])

    def _named_thread(self, name: str, file: int) -> int:
        for (number,) in self._db.execute("SELECT number FROM threads WHERE trace = ?", (name,)):
            return int(number)
        return self._db.execute("INSERT INTO threads (trace, file) VALUES (?, ?)", (name, file)).lastrowid or 0

    def _continued_thread(self, fragment: Fragment, file: int) -> int:
        """Return the thread whose history this fragment extends, or a new one."""
        events = [*fragment.history, *fragment.events]
        *prefixes, tip = chained([fragment.scope, fragment.parent], map(event_key, events))
        last, record_id = events[-1], short_digest(fragment.id)
        # An equal request is a retry. An equal conversation that the model has answered is another episode.
        is_request = not fragment.events and not (isinstance(last, TraceTurn) and last.role == "assistant")
        thread, known = self._thread_at(tip, record_id) if is_request else None, len(prefixes)
        while thread is None and known:
            known -= 1
            thread = self._thread_at(prefixes[known])
        if thread is None:
            thread = self._db.execute("INSERT INTO threads (file) VALUES (?)", (file,)).lastrowid or 0
        has_calls = any(isinstance(event, TraceCall) for event in events)
        sql = "UPDATE threads SET tip = ?, last_id = ?, has_calls = ? WHERE number = ?"
        self._db.execute(sql, (tip, record_id, has_calls, thread))
        self._db.executemany("INSERT OR IGNORE INTO prefixes VALUES (?, ?)", ((p, thread) for p in prefixes[known:]))
        return thread

    def _thread_at(self, tip: str, last_id: str | None = None) -> int | None:
        sql = "SELECT number, last_id FROM threads WHERE tip = ? ORDER BY number DESC LIMIT 1"
        return next((number for number, found in self._db.execute(sql, (tip,)) if last_id in (None, found)), None)

    def _add_links(self, fragment: Fragment, thread: int) -> None:
        defined, used = (
            [event_key(event) for event in events if isinstance(event, TraceCall) and is_unique_id(event.id)]
            for events in (fragment.events, fragment.history)
        )
        if fragment.trace is None:
            defined += [short_digest("response", fragment.id)] if fragment.id else []
            used += [short_digest("response", fragment.parent)] if fragment.parent else []
        if fragment.session:
            used.append(session := short_digest("session", fragment.session))
            if not self._db.execute("SELECT 1 FROM definitions WHERE name = ?", (session,)).fetchone():
                defined.append(session)
        self._db.executemany("INSERT OR IGNORE INTO definitions VALUES (?, ?)", ((name, thread) for name in defined))
        self._db.executemany("INSERT OR IGNORE INTO uses VALUES (?, ?)", ((thread, name) for name in used))

    def _join(self, *threads: int) -> None:
        """Make two threads one conversation, which has the number of its earliest thread."""
        sql = "SELECT coalesce(joined, number) FROM threads WHERE number = ?"
        first, second = sorted(self._db.execute(sql, (thread,)).fetchone()[0] for thread in threads)
        if first != second:
            self._db.execute("UPDATE threads SET joined = ?1 WHERE number = ?2 OR joined = ?2", (first, second))

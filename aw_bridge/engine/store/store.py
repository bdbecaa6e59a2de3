"""Episodes, steps and shared replies in SQLite. Every method is one short transaction."""

import json
import re
import secrets
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from aw_bridge.engine.log.steps import Status, Step, Summary, Verdict
from aw_bridge.engine.store.agent_log import AgentLog
from aw_bridge.engine.store.catalogue import Catalogue
from aw_bridge.engine.store.connection import StoreConnection
from aw_bridge.engine.store.dialogue import Dialogue
from aw_bridge.engine.store.imports import Imports
from aw_bridge.engine.store.media import media_in, with_media, without_media
from aw_bridge.engine.store.pending import PendingCall
from aw_bridge.engine.store.runs import Runs
from aw_bridge.engine.world.task import Task
from aw_bridge.engine.world.world import World
from aw_bridge.util.errors import InputError, StoreError
from aw_bridge.util.locks import Locks
from aw_bridge.util.secrets.masker import Masker
from aw_bridge.util.values import JSON, digest, shorten, to_json

CURRENT = "current"
"""The reserved name of a world's open episode."""
MAX_SEED = 2**63 - 1

_PAGE_SIZE = 256
_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")
_STEP_COUNT = "(SELECT coalesce(max(number), 0) FROM steps WHERE episode = key)"
_EPISODES = f"SELECT *, {_STEP_COUNT} AS step_count FROM episodes"
_OWN_TASK = '{"base": '
_DELETED = "The episode has been deleted."
_REQUESTS = (
    "SELECT episode, request FROM steps UNION ALL SELECT episode, request FROM user_requests UNION ALL "
    "SELECT episode, atom FROM steps, json_each(body, '$.row_requests') UNION ALL "
    "SELECT episodes.key, atom FROM episodes, json_tree(checks) WHERE path LIKE '%.requests'"
)


def is_episode_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def check_episode_id(text: str) -> None:
    if not is_episode_id(text):
        hint = " It looks like a variable that was not expanded." if re.search("[$%{]", text) else ""
        raise InputError(
            f"{shorten(text, 150)!r} is not an episode id. An id has up to 128 letters, digits, dots, underscores "
            f"and hyphens, and starts with a letter or a digit.{hint}"
        )


def check_new_episode(episode_id: str | None, seed: int | None) -> None:
    """Raise InputError if a new episode can't have this id or this seed."""
    if episode_id == CURRENT:
        raise InputError(f"{CURRENT!r} is a reserved name, not an id. Choose another.")
    if episode_id is not None:
        check_episode_id(episode_id)
    if seed is not None and not 0 <= seed <= MAX_SEED:
        raise InputError(f"A seed is a whole number from 0 to {MAX_SEED}, not {seed}.")


class Entry(NamedTuple):
    """An episode's row in the store."""

    key: int
    world_hash: str
    summary: Summary


class Progress(NamedTuple):
    """The part of an episode's row that each call has to look at."""

    step_count: int
    is_finished: bool


class Store:
    """The episode store. Most methods identify an episode by the integer `key` of its row."""

    def __init__(self, path: Path, *, may_be_read_only: bool = False) -> None:
        self.path = path
        self._db = StoreConnection(path, may_be_read_only=may_be_read_only)
        self._real_path = path.resolve()
        self.locks = Locks(Path(f"{self._real_path}-locks"))
        self.agents = AgentLog(self._db)
        self.dialogue = Dialogue(self._db)
        self.imports = Imports(self._db)
        self.runs = Runs(self._db)
        self.catalogue = Catalogue(self._db)
        self.listeners: list[Callable[[Step | Summary], object]] = []
        """Callbacks that get each step that this object adds, and the summary of each episode that it finishes."""

    @cached_property
    def masker(self) -> Masker:
        """The masker for the secrets that every episode of this process keeps out of the store."""
        return Masker.of_environment()

    def pending_call(self, entry: Entry) -> PendingCall:
        return PendingCall(self._real_path, entry.key, entry.summary.started)

    def close(self) -> None:
        self._db.close()

    def create(
        self,
        world: World,
        origin: str,
        *,
        episode_id: str | None = None,
        holder: str | None = None,
        task: str | None = None,
        seed: int | None = None,
        run: str | None = None,
        kept: Sequence[str] = (),
        faults: Sequence[JSON] | None = None,
        real: bool = False,
        group: str | None = None,
        max_steps: int | None = None,
        own_task: Task | None = None,
    ) -> Entry | None:
        """Add an episode. Return None if the id is taken, or the holder already has an open episode of this world.

        `own_task` takes the place of the world's tasks. It is stored apart, since the world may be large.
        """
        self._check_file_exists()
        with self._db.transaction():
            if (episode_id and self.find(episode_id)) or (holder and self.held_by(holder, origin)):
                return None
            self._save_world(world)
            world_hash = world.hash
            if own_task:
                text = f'{_OWN_TASK}{to_json(world.hash)}, "task": {own_task.model_dump_json(exclude_none=True)}}}'
                self._db.query("INSERT OR IGNORE INTO texts VALUES (?, ?)", world_hash := digest(text), text)
            [(key,)] = self._db.query(
                "INSERT INTO episodes "
                '(id, world, world_hash, task, seed, holder, started, run, kept, faults, real, "group", max_steps) '
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING key",
                *(episode_id or new_episode_id(), origin, world_hash, task),
                *(secrets.randbits(31) if seed is None else seed, holder, time.time(), run),
                *(to_json(kept), to_json(faults), real, group, max_steps),
            )
            return self.entry(key)

    def find(self, episode_id: str) -> Entry | None:
        return next(iter(self._entries("WHERE id = ?", episode_id)), None)

    def key_of(self, episode_id: str) -> int | None:
        return next((key for (key,) in self._db.query("SELECT key FROM episodes WHERE id = ?", episode_id)), None)

    def entry(self, key: int) -> Entry:
        if not (entries := self._entries("WHERE key = ?", key)):
            raise InputError(_DELETED)
        return entries[0]

    def progress(self, key: int) -> Progress:
        for count, finished in self._db.query(f"SELECT {_STEP_COUNT}, finished FROM episodes WHERE key = ?", key):
            return Progress(count, finished is not None)
        raise InputError(_DELETED)

    def held_by(self, holder: str, origin: str | None = None) -> list[Entry]:
        """Return the holder's open episodes. There is at most one for each world."""
        where = "WHERE holder = ? AND finished IS NULL"
        if origin is None:
            return self._entries(where, holder)
        return self._entries(f"{where} AND world = ?", holder, origin)

    def of_run(self, run: str) -> list[Entry]:
        """Return a run's episodes, oldest first."""
        return self._entries("WHERE run = ? ORDER BY key", run)

    def entries(self, *, last: int | None = None, **filters: str | bool | None) -> Iterator[Entry]:
        """Yield the matching episodes oldest first, or only the `last` few. They are read a page at a time.

        `filters` are columns, such as `status`, and a value of None matches every episode. `run` is an id or a name.
        """
        given = {column: value for column, value in filters.items() if value is not None}
        if "run" in given and (run := self.catalogue.run_by_id_or_name(str(given["run"]))):
            given["run"] = run.id
        where = "".join(f'"{column}" = ? AND ' for column in given)
        [(after, newest)] = self._db.query(
            f"SELECT coalesce((SELECT key FROM episodes WHERE {where}? ORDER BY key DESC LIMIT 1 OFFSET ?), 0), "
            "(SELECT max(key) FROM episodes)",
            *(*given.values(), last is not None, last or 0),
        )
        page = f"WHERE {where}key > ? AND key <= ? ORDER BY key LIMIT {_PAGE_SIZE}"
        while found := self._entries(page, *given.values(), after, newest):
            yield from found
            after = found[-1].key

    def check(self) -> None:
        """Raise StoreError if the store has failed and still can't be written."""
        self._db.check()

    def _check_file_exists(self) -> None:
        """Raise StoreError if the file is gone. SQLite goes on writing to a deleted file, and all of that is lost."""
        if not self._real_path.exists():
            raise StoreError(f"The store {self.path} was deleted or moved while it was in use.")

    def transaction(self) -> AbstractContextManager[None]:
        """Return a context manager that joins several method calls into one transaction."""
        return self._db.transaction()

    def set_world(self, key: int, world: World) -> None:
        """Replace an episode's world.

        A recorded episode needs this, since it discovers its servers and tools as it goes.
        """
        with self._db.transaction():
            self._save_world(world)
            self._db.query("UPDATE episodes SET world_hash = ? WHERE key = ?", world.hash, key)

    def _save_world(self, world: World) -> None:
        # Check first, since passing SQLite a large text takes time even if the insert is then ignored.
        if not self._db.query("SELECT 1 FROM texts WHERE hash = ?", world.hash):
            self._db.query("INSERT INTO texts VALUES (?, ?)", world.hash, world.stored)

    def set_reason(self, key: int, reason: str) -> None:
        self._db.query("UPDATE episodes SET reason = ? WHERE key = ?", reason, key)

    def world(self, world_hash: str, loaded: World | None = None) -> World:
        """Return a stored world. If it is `loaded`, or that with a task of its own, that is not read again."""
        if loaded and loaded.hash == world_hash:
            return loaded
        [(text,)] = self._db.query("SELECT text FROM texts WHERE hash = ?", world_hash)
        if not text.startswith(_OWN_TASK):
            return World.model_validate_json(text)
        own = json.loads(text)
        return self.world(own["base"], loaded).with_keys({"tasks": [Task.model_validate(own["task"])]})

    def step_with_id(self, key: int, call_id: str) -> Step | None:
        """Return the step that a call with this id made, or None."""
        rows = self._db.query("SELECT number FROM steps WHERE episode = ? AND call_id = ?", key, call_id)
        return self.steps(key, after=rows[0][0] - 1, most=1)[0] if rows else None

    def steps(self, key: int, after: int = 0, most: int = -1) -> list[Step]:
        rows = self._db.query(
            "SELECT body, media, request, text FROM steps LEFT JOIN texts ON hash = opening_hash "
            "WHERE episode = ? AND number > ? ORDER BY number LIMIT ?",
            *(key, after, most),
        )
        return [
            Step(**json.loads(self._restore_media(body, media)), request=request, opening=json.loads(opening or "null"))
            for body, media, request, opening in rows
        ]

    def _restore_media(self, body: str, media: str | None) -> str:
        if media is None:
            return body
        rows = self._db.query("SELECT hash, text FROM texts WHERE hash IN (SELECT value FROM json_each(?))", media)
        return with_media(body, {row["hash"]: row["text"] for row in rows})

    def append(self, key: int, step: Step, call_id: str | None = None) -> None:
        opening = to_json(step.opening) if step.opening else None
        opening_hash = opening and digest(opening)
        media = media_in(step)
        body = without_media(step.model_dump_json(exclude={"opening", "request"}, exclude_defaults=True), media)
        texts = media | ({opening_hash: opening} if opening_hash else {})
        is_one_row = not (texts or step.strikes or step.source == "simulator_error")
        with nullcontext() if is_one_row else self._db.transaction():
            for name, text in texts.items():
                self._db.query("INSERT OR IGNORE INTO texts VALUES (?, ?)", name, text)
            self._db.query(
                "INSERT INTO steps VALUES (?, ?, ?, ?, ?, ?, ?)",
                *(key, step.number, opening_hash, step.request, body, to_json(list(media)) if media else None, call_id),
            )
            self._update_episode(key, step)
        for listener in self.listeners:
            listener(step)

    def _update_episode(self, key: int, step: Step) -> None:
        """Update the episode's own rows with a step's faults and any simulator error."""
        for strike in step.strikes:
            self._db.query("INSERT OR IGNORE INTO strikes VALUES (?, ?)", key, strike.kind)
        if step.source == "simulator_error":
            self.mark_failed(key, step.text)

    def mark_failed(self, key: int, reason: str) -> None:
        """Mark a running episode as having had a simulator error."""
        sql = "UPDATE episodes SET status = 'simulator_error', error = ? WHERE key = ? AND status = 'running'"
        self._db.query(sql, reason, key)

    def finish(
        self,
        key: int,
        status: Status,
        reward: float | None,
        checks: Sequence[Verdict],
        answer: str | None,
        reason: str | None,
        *,
        exact: bool = False,
        guessed: Sequence[str] = (),
    ) -> None:
        """Store an episode's outcome and close it. An episode that is no longer running keeps its status."""
        self._check_file_exists()
        verdicts = to_json([verdict.model_dump(exclude_none=True) for verdict in checks])
        with self._db.transaction():
            # A call that gave up in the queue marks the episode without its lock, so the status is looked at again.
            self._db.query(
                "UPDATE episodes SET status = ?, reward = ?, passed = ? WHERE key = ? AND status = 'running'",
                *(status, reward, status == "completed" and all(verdict.passed for verdict in checks), key),
            )
            self._db.query(
                "UPDATE episodes SET checks = ?, answer = ?, reason = coalesce(?, reason), finished = ?, "
                "exact = ? AND status != 'simulator_error', guessed = ? WHERE key = ?",
                *(verdicts, answer, reason, time.time(), exact, to_json(guessed), key),
            )
        for listener in self.listeners:
            listener(self.entry(key).summary)

    def fork(self, key: int, at: int, episode_id: str | None, seed: int | None, group: str | None = None) -> Entry:
        """Copy an episode with its first `at` steps, and return the copy."""
        with self._db.transaction():
            if episode_id and self.find(episode_id):
                raise InputError(f"There is already an episode {episode_id!r}. Choose another id.")
            [(new_key,)] = self._db.query(
                "INSERT INTO episodes "
                '(id, world, world_hash, task, seed, forked_from, started, faults, max_steps, "group") '
                "SELECT ?, world, world_hash, task, coalesce(?, seed), id, ?, faults, max_steps, ? "
                "FROM episodes WHERE key = ? RETURNING key",
                *(episode_id or new_episode_id(), seed, time.time(), group, key),
            )
            self._db.query(
                "INSERT INTO steps SELECT ?, number, opening_hash, request, body, media, call_id FROM steps "
                "WHERE episode = ? AND number <= ?",
                *(new_key, key, at),
            )
            self.dialogue.copy(key, new_key, at)
            for step in self.steps(new_key):
                self._update_episode(new_key, step)
            return self.entry(new_key)

    def delete(self, entries: Sequence[Entry]) -> None:
        """Delete episodes, and the runs, worlds, prompts, images and replies that only they used."""
        chosen = to_json([entry.key for entry in entries])
        with self._db.transaction():
            self._db.query(
                f"WITH used AS ({_REQUESTS}) DELETE FROM replies WHERE request IN ("
                "SELECT request FROM used WHERE episode IN (SELECT value FROM json_each(?)) "
                "EXCEPT SELECT request FROM used WHERE episode NOT IN (SELECT value FROM json_each(?)))",
                *(chosen, chosen),
            )
            for episode_id in {entry.summary.id for entry in entries}:
                self.revoke(episode_id)
            self._db.query("DELETE FROM episodes WHERE key IN (SELECT value FROM json_each(?))", chosen)
            self.runs.forget([entry.summary for entry in entries])
            self._db.query(
                "DELETE FROM texts WHERE hash IN (SELECT hash FROM texts "
                "EXCEPT SELECT world_hash FROM episodes EXCEPT SELECT opening_hash FROM steps "
                "EXCEPT SELECT value FROM steps, json_each(media) EXCEPT SELECT hash FROM side_calls "
                "EXCEPT SELECT json_extract(text, '$.base') FROM texts "
                "WHERE hash IN (SELECT world_hash FROM episodes) AND substr(text, 1, length(?1)) = ?1)",
                _OWN_TASK,
            )
        for entry in entries:
            self.pending_call(entry).clear()

    def deletions(self, episode_id: str) -> int:
        """Return how often an episode with this id has been deleted."""
        return next((count for (count,) in self._db.query("SELECT count FROM deletions WHERE id = ?", episode_id)), 0)

    def revoke(self, episode_id: str) -> None:
        """Count a deletion of this id, which changes the key in its URLs."""
        self._db.query("INSERT INTO deletions VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1", episode_id)

    def discard(self, entry: Entry, *, revoke: bool = False) -> None:
        """Delete an episode, and keep its world and cached replies. Unlike `delete`, it reads no other episode."""
        with self._db.transaction():
            self._db.query("DELETE FROM episodes WHERE key = ?", entry.key)
            if revoke:
                self.revoke(entry.summary.id)

    def reply(self, request: str) -> str | None:
        """Return the cached model reply for a request key, or None."""
        return next((body for (body,) in self._db.query("SELECT body FROM replies WHERE request = ?", request)), None)

    def keep_reply(self, request: str, body: str) -> None:
        """Cache a model reply under its request key."""
        self._db.query("INSERT OR REPLACE INTO replies VALUES (?, ?)", request, body)

    def _entries(self, where: str, *parameters: object) -> list[Entry]:
        return [_entry(row) for row in self._db.query(f"{_EPISODES} {where}", *parameters)]


def _entry(row: sqlite3.Row) -> Entry:
    parsed = {name: json.loads(row[name]) for name in ("checks", "kept", "faults", "guessed")}
    summary = Summary.model_validate({**row, **parsed})
    return Entry(row["key"], row["world_hash"], summary)


def new_episode_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(4)}"

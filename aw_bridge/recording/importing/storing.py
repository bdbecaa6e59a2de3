"""Storing drafts as real episodes. A conversation that is already in the store is skipped, or brought up to date."""

import pickle
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence

from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.log.utterances import Utterance
from aw_bridge.engine.store.store import Entry, Store
from aw_bridge.engine.world.world import World
from aw_bridge.recording.importing.drafting import Draft
from aw_bridge.recording.importing.identity import short_digest
from aw_bridge.recording.importing.toolbox import merged_world
from aw_bridge.util.values import clean_text

_BATCH_BYTES = 1 << 20


class DraftQueue:
    """Keeps drafts on disk until every call has been seen, and the tools are known."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.count = 0
        self._db = database
        database.execute("CREATE TABLE drafts (body BLOB)")
        database.execute("CREATE TABLE endings (mark TEXT PRIMARY KEY, count INTEGER) WITHOUT ROWID")

    def add(self, draft: Draft) -> None:
        """Keep a draft. If it has the same content as an earlier one, it gets marks of its own."""
        sql = "INSERT INTO endings VALUES (?, 0) ON CONFLICT DO UPDATE SET count = count + 1 RETURNING count"
        [(repeats,)] = self._db.execute(sql, (draft.marks[-1],))
        if repeats:
            draft = draft._replace(items=[(item, mark and short_digest(mark, repeats)) for item, mark in draft.items])
        self._db.execute("INSERT INTO drafts VALUES (?)", (pickle.dumps(draft),))
        self.count += 1

    def batches(self) -> Iterator[list[Draft]]:
        """Yield the drafts in order, a few at a time, so that no transaction keeps other writers waiting."""
        batch, size = [], 0
        for (body,) in self._db.execute("SELECT body FROM drafts ORDER BY rowid"):
            batch.append(pickle.loads(body))
            if (size := size + len(body)) > _BATCH_BYTES:
                yield batch
                batch, size = [], 0
        yield batch


class EpisodeSaver:
    """Writes drafts to a store, and counts the episodes that were `added`, `updated` or `known`, and new `steps`."""

    def __init__(self, store: Store, world: World) -> None:
        self.counts: Counter[str] = Counter()
        self._store, self._world = store, world
        self._known_worlds: set[str] = set()

    def save(self, draft: Draft) -> None:
        store, marks = self._store, set(draft.marks)
        stored = {key: store.imports.marks(key) for key in store.imports.overlapping(draft.marks)}
        for key, known in stored.items():
            if marks <= known and not (marks == known and self._has_more_turns(draft, key)):
                self.counts["known"] += 1
                self._known_worlds.add(store.entry(key).world_hash)
                return
        self.counts["updated" if stored else "added"] += 1
        items = draft.items
        if not stored:
            entry = self._create(draft)
        elif parts := [store.entry(key) for key, known in stored.items() if known <= marks]:
            self.counts["steps"] -= sum(part.summary.step_count for part in parts)
            for part in parts[1:]:
                store.discard(part)
            store.imports.clear(parts[0].key)
            entry = store.entry(parts[0].key)
        else:  # the store has the conversation's beginning, and this file does not
            entry = store.entry(key := min(stored))
            items = _after_known(draft, stored[key])
            if draft.times:
                draft = draft._replace(times=(min(entry.summary.started, draft.times[0]), draft.times[1]))
        if stored:
            store.set_world(entry.key, merged_world(store.world(entry.world_hash), self._world))
        self._append(entry, draft, [item for item, _ in items])

    def known_servers(self) -> set[str]:
        """Return the servers of the episodes that the store already had."""
        return {name for world_hash in self._known_worlds for name in self._store.world(world_hash).servers}

    def _has_more_turns(self, draft: Draft, key: int) -> bool:
        turns = sum(isinstance(item, Utterance) for item, _ in draft.items)
        return turns > len(self._store.dialogue.utterances(key))

    def _create(self, draft: Draft) -> Entry:
        origin = clean_text(str(draft.file.absolute()))
        names = [*filter(None, [draft.name]), f"import-{draft.marks[-1][:12]}", None]
        created = (self._store.create(self._world, origin, episode_id=name, seed=0, real=True) for name in names)
        return next(entry for entry in created if entry is not None)

    def _append(self, entry: Entry, draft: Draft, items: Sequence[Step | Utterance]) -> None:
        store, count, answer = self._store, entry.summary.step_count, None
        for item in items:
            if isinstance(item, Step):
                count += 1
                self.counts["steps"] += 1
                store.append(entry.key, item.model_copy(update={"number": count}))
            else:
                store.dialogue.add(entry.key, item.model_copy(update={"after_step": count}))
                answer = item.text if item.role == "assistant" else answer
        store.imports.add_marks(entry.key, draft.marks)
        store.finish(entry.key, "completed", None, [], answer, draft.reason)
        if draft.times:
            store.imports.set_times(entry.key, *draft.times)


def _after_known(draft: Draft, known: set[str]) -> list[tuple[Step | Utterance, str | None]]:
    """Return the draft's steps that are not known, and its turns since the last known step."""
    last = max(index for index, (_, mark) in enumerate(draft.items) if mark in known)
    return [(item, mark) for at, (item, mark) in enumerate(draft.items) if at > last or (mark and mark not in known)]

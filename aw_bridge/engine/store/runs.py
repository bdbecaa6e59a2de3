"""The table of runs, each of which groups the episodes that one command asked for."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import BaseModel

from aw_bridge.engine.log.steps import Summary
from aw_bridge.engine.store.connection import StoreConnection
from aw_bridge.util.values import to_json


class Run(NamedTuple):
    id: str
    world: str
    world_hash: str
    agent: str
    """A digest of the agent's command and settings. They may hold keys, so they are not kept themselves."""
    seed: int
    repeats: int


class Runs:
    def __init__(self, database: StoreConnection) -> None:
        self._db = database

    def save(self, run: Run) -> None:
        self._db.query(
            "INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, NULL) "
            "ON CONFLICT (id) DO UPDATE SET repeats = excluded.repeats",
            *(*run, time.time()),
        )

    def keep_report(self, run: str, report: BaseModel) -> None:
        """For what the run's episodes alone don't tell."""
        self._db.query("UPDATE runs SET report = ? WHERE id = ?", report.model_dump_json(), run)

    def report(self, run: str) -> str | None:
        return next((text for (text,) in self._db.query("SELECT report FROM runs WHERE id = ?", run)), None)

    def forget(self, deleted: Sequence[Summary]) -> None:
        """A run goes with its last episode. One that plays none goes with any `episode` that its report quotes."""
        self._db.query(
            "DELETE FROM runs WHERE NOT EXISTS (SELECT 1 FROM episodes WHERE run = runs.id) AND ("
            "id IN (SELECT value FROM json_each(?)) OR EXISTS ("
            "SELECT 1 FROM json_tree(report) WHERE key = 'episode' AND atom IN (SELECT value FROM json_each(?))))",
            to_json(list({summary.run for summary in deleted})),
            to_json([summary.id for summary in deleted]),
        )

    def latest(self, world: str, agent: str) -> Run | None:
        rows = self._db.query(
            f"SELECT {', '.join(Run._fields)} FROM runs WHERE world = ? AND agent = ? ORDER BY rowid DESC LIMIT 1",
            *(world, agent),
        )
        return Run(*rows[0]) if rows else None

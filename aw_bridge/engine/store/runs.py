"""The table of runs, each of which groups the episodes that one command asked for."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import BaseModel

from aw_bridge.engine.log.steps import Summary
from aw_bridge.engine.store.connection import StoreConnection
from aw_bridge.util.values import to_json


class Run(NamedTuple):
    """The identity and the settings of a run."""

    id: str
    world: str
    world_hash: str
    agent: str
    """A digest of the agent's command and settings. They may hold secrets, so they are not stored themselves."""
    seed: int
    repeats: int


class Runs:
    """Reads and writes the table of runs."""

    def __init__(self, database: StoreConnection) -> None:
        self._db = database

    def save(self, run: Run) -> None:
        """Add a run. If it exists already, update only its `repeats`."""
        self._db.query(
            "INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, NULL) "
            "ON CONFLICT (id) DO UPDATE SET repeats = excluded.repeats",
            *(*run, time.time()),
        )

    def keep_report(self, run: str, report: BaseModel) -> None:
        """Store a run's report, which holds what its episodes alone don't tell."""
        self._db.query("UPDATE runs SET report = ? WHERE id = ?", report.model_dump_json(), run)

    def report(self, run: str) -> str | None:
        """Return a run's stored report as JSON, or None."""
        return next((text for (text,) in self._db.query("SELECT report FROM runs WHERE id = ?", run)), None)

    def forget(self, deleted: Sequence[Summary]) -> None:
        """Delete the runs whose last episode was just deleted.

        A run with no episodes of its own is deleted with any `episode` that its report quotes.
        """
        self._db.query(
            "DELETE FROM runs WHERE NOT EXISTS (SELECT 1 FROM episodes WHERE run = runs.id) AND ("
            "id IN (SELECT value FROM json_each(?)) OR EXISTS ("
            "SELECT 1 FROM json_tree(report) WHERE key = 'episode' AND atom IN (SELECT value FROM json_each(?))))",
            to_json(list({summary.run for summary in deleted})),
            to_json([summary.id for summary in deleted]),
        )

    def latest(self, world: str, agent: str) -> Run | None:
        """Return the most recent run of this agent in this world, or None."""
        sql = f"SELECT {', '.join(Run._fields)} FROM runs WHERE world = ? AND agent = ? ORDER BY rowid DESC LIMIT 1"
        rows = self._db.query(sql, world, agent)
        return Run(*rows[0]) if rows else None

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
    name: str | None = None
    """The label from `--name`. Several runs may have the same one."""
    planned: int | None = None
    """The number of episodes that the run was asked for, if that is known at its start."""


def run_lock(run: str) -> str:
    """Return the name of the lock that a run's process holds for as long as the run goes on."""
    return f"run {run}"


class Runs:
    """Reads and writes the table of runs."""

    def __init__(self, database: StoreConnection) -> None:
        self._db = database

    def save(self, run: Run) -> None:
        """Add a run, or note that an earlier one goes on."""
        self._db.query(
            f"INSERT INTO runs ({', '.join(Run._fields)}, started) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) "
            "ON CONFLICT (id) DO UPDATE SET repeats = excluded.repeats, name = coalesce(excluded.name, name), "
            "planned = excluded.planned, stopped = NULL, has_ended = 0",
            *(*run, time.time()),
        )

    def end(self, run: str, stopped: str | None = None) -> None:
        """Note that a run is over. `stopped` says why, if it ended early. A killed run never gets here."""
        self._db.query("UPDATE runs SET has_ended = 1, stopped = ? WHERE id = ?", stopped, run)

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

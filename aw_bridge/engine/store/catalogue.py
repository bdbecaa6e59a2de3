"""Finding runs and episodes in a large store. Nothing here reads a step."""

from typing import Any, NamedTuple

from aw_bridge.engine.store.connection import StoreConnection

_MAX_CHOICES = 300
_STRUCK = "SELECT 1 FROM strikes WHERE episode = key"


class Filter(NamedTuple):
    """Conditions on episodes. A field that is None matches every episode."""

    run: str | None = None
    task: str | None = None
    status: str | None = None
    passed: bool | None = None
    min_reward: float | None = None
    max_reward: float | None = None
    fault: str | None = None
    """The kind of a fault that struck the episode."""


_CONDITIONS = Filter._make(
    (
        "run = ?",
        "task = ?",
        "status = ?",
        "passed = ?",
        "reward >= ?",
        "reward <= ?",
        f"EXISTS ({_STRUCK} AND kind = ?)",
    )
)


class RunRow(NamedTuple):
    """A run, with counts of its episodes."""

    key: int
    id: str
    world: str
    seed: int
    started: float
    name: str | None
    planned: int | None
    stopped: str | None
    """Why the run ended early, if it did."""
    has_ended: bool
    """It is false while the run goes on, and stays so if its process is killed."""
    episodes: int
    running: int
    scored: int
    passed: int
    mean_reward: float | None
    exact: int

    @property
    def command(self) -> str:
        """The command that started the run, such as `run` or `stress`."""
        return self.id.partition("-")[0]


class Catalogue:
    """Queries that list runs and episodes.

    Pages are newest first. For the next page, pass the last key of this one as `before`.
    """

    def __init__(self, database: StoreConnection) -> None:
        self._db = database

    def version(self) -> int:
        """Return a number that changes whenever another connection has written to the store."""
        return int(self._db.query("PRAGMA data_version")[0][0])

    def runs(self, most: int, before: int | None = None) -> list[RunRow]:
        return self._runs(f"WHERE rowid < coalesce(?, 1e19) ORDER BY rowid DESC LIMIT {most}", before)

    def run(self, run: str) -> RunRow | None:
        return next(iter(self._runs("WHERE id = ?", run)), None)

    def run_named(self, name: str) -> RunRow | None:
        """Return the newest run that has this label."""
        return next(iter(self._runs("WHERE name = ? ORDER BY rowid DESC LIMIT 1", name)), None)

    def _runs(self, where: str, parameter: object) -> list[RunRow]:
        tally = (
            "SELECT count(*), count(*) FILTER (WHERE status = 'running'), "
            "count(*) FILTER (WHERE status NOT IN ('running', 'simulator_error')), count(*) FILTER (WHERE passed), "
            "avg(reward), count(*) FILTER (WHERE exact) FROM episodes WHERE run = ?"
        )
        columns = "rowid, id, world, seed, started, name, planned, stopped, has_ended"
        rows = self._db.query(f"SELECT {columns} FROM runs {where}", parameter)
        return [RunRow(*row, *self._db.query(tally, row["id"])[0]) for row in rows]

    def episodes(self, matching: Filter, most: int, before: int | None = None) -> list[int]:
        """Return the keys of up to `most` matching episodes."""
        where, values = _where(matching)
        query = f"SELECT key FROM episodes WHERE {where} AND key < coalesce(?, 1e19) ORDER BY key DESC LIMIT {most}"
        return self._column(query, *values, before)

    def count(self, matching: Filter) -> int:
        where, values = _where(matching)
        return int(self._db.query(f"SELECT count(*) FROM episodes WHERE {where}", *values)[0][0])

    def struck(self, key: int) -> list[str]:
        """Return the kinds of the faults that struck an episode."""
        return self._column("SELECT kind FROM strikes WHERE episode = ?", key)

    def tasks(self) -> list[str]:
        return self._column(f"SELECT DISTINCT task FROM episodes WHERE task NOT NULL ORDER BY 1 LIMIT {_MAX_CHOICES}")

    def fault_kinds(self) -> list[str]:
        return self._column("SELECT DISTINCT kind FROM strikes ORDER BY 1")

    def rewards(self, run: str) -> list[float]:
        """Return the rewards of a run's episodes, oldest first."""
        return self._column("SELECT reward FROM episodes WHERE run = ? AND reward NOT NULL ORDER BY key", run)

    def control(self, key: int) -> int | None:
        """Return the key of an episode to compare this one with, or None.

        It has the same run, world and task, and no fault struck it. It also has the same seed, or else it passed.
        """
        found = self._column(
            "WITH own(own_run, own_world, own_task, own_seed) AS "
            "(SELECT run, world_hash, task, seed FROM episodes WHERE key = ?1) "
            "SELECT key FROM own, episodes WHERE run IS own_run AND world_hash = own_world AND task IS own_task "
            "AND key != ?1 AND status NOT IN ('running', 'simulator_error') AND (passed OR seed = own_seed) "
            f"AND NOT EXISTS ({_STRUCK}) ORDER BY seed = own_seed DESC, faults = '[]' DESC, passed DESC, key LIMIT 1",
            key,
        )
        return next(iter(found), None)

    def _column(self, query: str, *parameters: object) -> list[Any]:
        return [row[0] for row in self._db.query(query, *parameters)]


def _where(matching: Filter) -> tuple[str, list[object]]:
    given = {str(condition): value for condition, value in zip(_CONDITIONS, matching, strict=True) if value is not None}
    return " AND ".join(given) or "true", list(given.values())

"""Finding runs and episodes in a large store. Nothing here reads a step."""

from collections.abc import Collection
from typing import Any, NamedTuple

from aw_bridge.engine.store.connection import StoreConnection
from aw_bridge.util.values import to_json

KILLED = "killed"
"""The status of an episode that is stored as `running`, although its run's process is gone."""

_MAX_CHOICES = 300
_STRUCK = "SELECT 1 FROM strikes WHERE episode = key"
_SCORED = "status NOT IN ('running', 'simulator_error')"
_TALLY = (
    f"count(*), count(*) FILTER (WHERE status = 'running'), count(*) FILTER (WHERE {_SCORED}), "
    "count(*) FILTER (WHERE passed), avg(reward)"
)


class Filter(NamedTuple):
    """Conditions on episodes. A field that is None matches every episode."""

    run: str | None = None
    task: str | None = None
    status: str | None = None
    passed: bool | None = None
    """False matches every failure, crashes included, but no episode that is open or had a simulator error."""
    min_reward: float | None = None
    max_reward: float | None = None
    fault: str | None = None
    """The kind of a fault that struck the episode."""
    is_struck: bool | None = None
    """Whether any fault struck the episode."""
    is_control: bool | None = None
    """Whether the episode was run with all faults turned off, as the controls of a stress test are."""
    dead_runs: Collection[str] = ()
    """The runs whose process is gone. Their open episodes match the status `KILLED`, and not `running`."""


_CONDITIONS = {
    "run": "run = ?",
    "task": "task = ?",
    "status": "status = ?",
    "passed": f"passed = ? AND {_SCORED}",
    "min_reward": "reward >= ?",
    "max_reward": "reward <= ?",
    "fault": f"EXISTS ({_STRUCK} AND kind = ?)",
    "is_struck": f"EXISTS ({_STRUCK}) = ?",
    "is_control": "(faults = '[]') = ?",
}


class TaskRow(NamedTuple):
    """A task, with counts of its episodes."""

    id: str | None
    episodes: int
    running: int
    scored: int
    passed: int
    mean_reward: float | None
    failure: str | None
    """The id of an episode that failed."""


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
    repeats: int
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

    def runs(self, most: int, before: int | None = None) -> list[RunRow]:
        return self._runs(f"WHERE rowid < coalesce(?, 1e19) ORDER BY rowid DESC LIMIT {most}", before)

    def newer_runs(self, most: int, before: int) -> list[int]:
        """Return the keys of up to `most` runs that `before` leaves out, oldest first."""
        return self._column(f"SELECT rowid FROM runs WHERE rowid >= ? ORDER BY rowid LIMIT {most}", before)

    def open_runs(self) -> list[str]:
        """Return the ids of the runs that have not ended, or that have an open episode."""
        return self._column(
            "SELECT id FROM runs WHERE NOT has_ended UNION "
            "SELECT run FROM episodes INDEXED BY by_status WHERE status = 'running' AND run NOT NULL"
        )

    def name_of(self, run: str) -> str | None:
        """Return a run's label. This is quicker than `run`, which counts the episodes."""
        return next(iter(self._column("SELECT name FROM runs WHERE id = ?", run)), None)

    def run(self, run: str) -> RunRow | None:
        return next(iter(self._runs("WHERE id = ?", run)), None)

    def run_by_id_or_name(self, word: str) -> RunRow | None:
        """Return the run with this id, or else the newest that has this name."""
        return self.run(word) or next(iter(self._runs("WHERE name = ? ORDER BY rowid DESC LIMIT 1", word)), None)

    def _runs(self, where: str, parameter: object) -> list[RunRow]:
        tally = f"SELECT {_TALLY}, count(*) FILTER (WHERE exact) FROM episodes WHERE run = ?"
        columns = "rowid, id, world, seed, started, name, planned, stopped, has_ended, repeats"
        rows = self._db.query(f"SELECT {columns} FROM runs {where}", parameter)
        return [RunRow(*row, *self._db.query(tally, row["id"])[0]) for row in rows]

    def episodes(self, matching: Filter, most: int, before: int | None = None) -> list[int]:
        """Return the keys of up to `most` matching episodes."""
        where, values = _where(matching)
        query = f"SELECT key FROM episodes WHERE {where} AND key < coalesce(?, 1e19) ORDER BY key DESC LIMIT {most}"
        return self._column(query, *values, before)

    def newer_episodes(self, matching: Filter, most: int, before: int) -> list[int]:
        """Return the keys of up to `most` matching episodes that `before` leaves out, oldest first."""
        where, values = _where(matching)
        query = f"SELECT key FROM episodes WHERE {where} AND key >= ? ORDER BY key LIMIT {most}"
        return self._column(query, *values, before)

    def by_task(self, matching: Filter) -> list[TaskRow]:
        """Count the matching episodes of each task. The lowest pass rate comes first, and tasks with no score last."""
        where, values = _where(matching)
        query = (
            f"SELECT task, {_TALLY}, min(id) FILTER (WHERE NOT passed AND {_SCORED}) FROM episodes WHERE {where} "
            f"GROUP BY task ORDER BY avg(passed) FILTER (WHERE {_SCORED}) NULLS LAST, min(key)"
        )
        return [TaskRow(*row) for row in self._db.query(query, *values)]

    def count(self, matching: Filter) -> int:
        where, values = _where(matching)
        return int(self._db.query(f"SELECT count(*) FROM episodes WHERE {where}", *values)[0][0])

    def idle_episodes(self, world: str, prefix: str, since: float) -> list[int]:
        """Return the keys of a world's open episodes whose ids have this prefix, and in which nothing is newer."""
        return self._column(
            "SELECT key FROM episodes WHERE status IN ('running', 'simulator_error') AND finished IS NULL "
            "AND world = ?1 AND substr(id, 1, length(?2)) = ?2 AND started < ?3 AND coalesce(("
            "SELECT json_extract(body, '$.started') + coalesce(json_extract(body, '$.seconds'), 0) FROM steps "
            "WHERE episode = key ORDER BY number DESC LIMIT 1), 0) < ?3 "
            "AND NOT EXISTS (SELECT 1 FROM utterances WHERE episode = key AND utterances.started >= ?3)",
            *(world, prefix, since),
        )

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
            f"AND key != ?1 AND {_SCORED} AND (passed OR seed = own_seed) "
            f"AND NOT EXISTS ({_STRUCK}) ORDER BY seed = own_seed DESC, faults = '[]' DESC, passed DESC, key LIMIT 1",
            key,
        )
        return next(iter(found), None)

    def _column(self, query: str, *parameters: object) -> list[Any]:
        return [row[0] for row in self._db.query(query, *parameters)]


def _where(matching: Filter) -> tuple[str, list[object]]:
    fields = matching._asdict()
    given: dict[str, object] = {}
    if matching.status in ("running", KILLED):
        fields["status"] = "running"
        is_dead = "coalesce(run, '') IN (SELECT value FROM json_each(?))"
        given[is_dead if matching.status == KILLED else f"NOT {is_dead}"] = to_json(list(matching.dead_runs))
    given |= {condition: fields[name] for name, condition in _CONDITIONS.items() if fields[name] is not None}
    return " AND ".join(given) or "true", list(given.values())

"""The table that tells which parts of a trace have been imported, and into which episode."""

from collections.abc import Sequence

from aw_bridge.engine.store.connection import StoreConnection
from aw_bridge.util.values import to_json


class Imports:
    """Stores the marks of imported episodes. A mark is a digest that identifies a call or a turn of a trace."""

    def __init__(self, database: StoreConnection) -> None:
        self._db = database

    def overlapping(self, marks: Sequence[str]) -> list[int]:
        """Return the keys of episodes that end at one of these marks, and of one that has the last of them."""
        rows = self._db.query(
            "SELECT episode FROM import_marks WHERE is_last = 1 AND mark IN (SELECT value FROM json_each(?)) "
            "UNION SELECT * FROM (SELECT episode FROM import_marks WHERE mark = ? LIMIT 1) ORDER BY 1",
            *(to_json(marks), marks[-1]),
        )
        return [key for (key,) in rows]

    def marks(self, key: int) -> set[str]:
        return {mark for (mark,) in self._db.query("SELECT mark FROM import_marks WHERE episode = ?", key)}

    def add_marks(self, key: int, marks: Sequence[str]) -> None:
        """Add marks to an episode, which then ends at the last of them."""
        self._db.query("UPDATE import_marks SET is_last = 0 WHERE episode = ?", key)
        self._db.query(
            "INSERT OR REPLACE INTO import_marks SELECT ?, value, value = ? FROM json_each(?)",
            *(key, marks[-1], to_json(marks)),
        )

    def clear(self, key: int) -> None:
        """Empty an episode so that a fuller version can take its place."""
        for table in ("steps", "utterances", "import_marks"):
            self._db.query(f"DELETE FROM {table} WHERE episode = ?", key)
        self._db.query("UPDATE episodes SET reason = NULL WHERE key = ?", key)

    def set_times(self, key: int, started: float, finished: float) -> None:
        """Give an episode the times that its trace has."""
        self._db.query("UPDATE episodes SET started = ?, finished = ? WHERE key = ?", started, finished, key)

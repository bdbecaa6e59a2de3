"""The tables of what the user and the agent said to each other, and of what the user's model cost."""

from aw_bridge.engine.log.steps import Usage
from aw_bridge.engine.log.utterances import Utterance
from aw_bridge.engine.store.connection import StoreConnection


class Dialogue:
    """Stores the utterances of each episode, by the episode's key."""

    def __init__(self, database: StoreConnection) -> None:
        self._db = database

    def add(self, key: int, said: Utterance) -> None:
        """Append an utterance to an episode's conversation."""
        self._db.query(
            "INSERT INTO utterances "
            "SELECT ?1, coalesce(max(number), 0) + 1, ?2, ?3, ?4, ?5 FROM utterances WHERE episode = ?1",
            *(key, said.after_step, said.role, said.text, said.started),
        )

    def utterances(self, key: int) -> list[Utterance]:
        """Return an episode's conversation, in order."""
        sql = "SELECT after_step, role, text, started FROM utterances WHERE episode = ? ORDER BY number"
        return [Utterance(**row) for row in self._db.query(sql, key)]

    def add_user_request(self, key: int, request: str, usage: Usage) -> None:
        """Note a question to the model that plays an episode's user. `request` is the key of its cached reply."""
        self._db.query("INSERT INTO user_requests VALUES (?, ?, ?)", key, request, usage.model_dump_json())

    def user_usage(self, key: int) -> list[Usage]:
        """Return the cost of each question to the model that played an episode's user."""
        rows = self._db.query("SELECT usage FROM user_requests WHERE episode = ?", key)
        return [Usage.model_validate_json(usage) for (usage,) in rows]

    def copy(self, key: int, to: int, at: int) -> None:
        """Copy the conversation up to step `at` to the episode `to`, without a last reply that got no answer."""
        self._db.query(
            "INSERT INTO utterances SELECT ?1, number, after_step, role, text, started FROM utterances "
            "WHERE episode = ?2 AND (after_step < ?3 OR number <= ("
            "SELECT max(number) FROM utterances WHERE episode = ?2 AND after_step = ?3 AND role = 'user'))",
            *(to, key, at),
        )

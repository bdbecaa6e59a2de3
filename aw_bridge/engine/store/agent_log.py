"""The tables that hold an agent's own model calls, its output and how it was started."""

import json
from collections.abc import Sequence
from typing import Any

from aw_bridge.engine.log.agent_start import AgentStart, SideCall
from aw_bridge.engine.log.model_calls import ModelCall, Output
from aw_bridge.engine.store.connection import StoreConnection
from aw_bridge.util.values import digest, to_json

_HASH_CHARS = 16
_BLOCK_SIZE = 128


class AgentLog:
    """Stores the model calls and the output of each episode's agent, by the episode's key.

    Each request repeats the conversation so far, so the items of its lists are stored only once for each episode. So
    are the blocks of its prompt's token ids.
    """

    def __init__(self, database: StoreConnection) -> None:
        self._db = database

    def add_call(self, key: int, call: ModelCall) -> None:
        parts: dict[str, str] = {}

        def reference(item: Any) -> str:
            text = to_json(item)
            parts[name := digest(text)[:_HASH_CHARS]] = text
            return name

        request = {name: list(map(reference, v)) if isinstance(v, list) else v for name, v in call.request.items()}
        body = call.model_dump(exclude_defaults=True) | {"request": request}
        if call.tokens:
            ids = call.tokens.prompt
            body["tokens"]["prompt"] = [reference(ids[at : at + _BLOCK_SIZE]) for at in range(0, len(ids), _BLOCK_SIZE)]
        with self._db.transaction():
            self._db.query(
                "INSERT OR IGNORE INTO request_parts SELECT ?, key, value FROM json_each(?)", key, to_json(parts)
            )
            self._db.query(
                "INSERT INTO model_calls "
                "SELECT ?1, coalesce(max(number), 0) + 1, ?2 FROM model_calls WHERE episode = ?1",
                *(key, to_json(body)),
            )

    def calls(self, key: int) -> list[ModelCall]:
        """Return an episode's model calls, in the order in which they ended."""
        rows = self._db.query("SELECT body FROM model_calls WHERE episode = ? ORDER BY number", key)
        stored = self._db.query("SELECT hash, text FROM request_parts WHERE episode = ?", key)
        parts = {name: json.loads(text) for name, text in stored}
        calls = []
        for (body,) in rows:
            fields = json.loads(body)
            for name, value in fields["request"].items():
                if isinstance(value, list):
                    fields["request"][name] = [parts[reference] for reference in value]
            if tokens := fields.get("tokens"):
                tokens["prompt"] = [token for reference in tokens["prompt"] for token in parts[reference]]
            calls.append(ModelCall(**fields))
        return calls

    def keep_output(self, key: int, output: Output) -> None:
        self._db.query("INSERT OR REPLACE INTO outputs VALUES (?, ?, ?)", key, output.stdout, output.stderr)

    def output(self, key: int) -> Output:
        rows = self._db.query("SELECT stdout, stderr FROM outputs WHERE episode = ?", key)
        return Output(**rows[0]) if rows else Output()

    def keep_start(self, key: int, start: AgentStart, side_calls: Sequence[SideCall]) -> None:
        """Store how an agent was started. Each side call is kept once, since episodes embed the same documents."""
        with self._db.transaction():
            self._db.query("INSERT OR REPLACE INTO starts VALUES (?, ?)", key, start.model_dump_json())
            for text in (call.model_dump_json() for call in side_calls):
                self._db.query("INSERT OR IGNORE INTO texts VALUES (?, ?)", name := digest(text), text)
                self._db.query("INSERT INTO side_calls VALUES (?, ?)", key, name)

    def start(self, key: int) -> AgentStart | None:
        """Return how an episode's agent was started, or None if aw-bridge did not start it."""
        rows = self._db.query("SELECT body FROM starts WHERE episode = ?", key)
        return AgentStart.model_validate_json(rows[0][0]) if rows else None

    def side_calls(self, key: int) -> list[SideCall]:
        query = "SELECT text FROM side_calls JOIN texts USING (hash) WHERE episode = ? ORDER BY side_calls.rowid"
        return [SideCall.model_validate_json(text) for (text,) in self._db.query(query, key)]

"""The store's format. Version N is what the first N migrations make: add to this list, and never edit an entry."""

from typing import NamedTuple

APPLICATION_ID = int.from_bytes(b"AWBR")


class Migration(NamedTuple):
    name: str
    statements: tuple[str, ...]


MIGRATIONS = [
    Migration(
        "episodes, steps and shared replies",
        (
            # Worlds and the openings of prompts are large and much repeated, so each is kept once.
            "CREATE TABLE texts (hash TEXT PRIMARY KEY, text TEXT NOT NULL)",
            # `key` is never reused, so a process that holds a deleted episode can't write into its namesake.
            # `holder` names whose open episode this is: `current`, or an agent process.
            """CREATE TABLE episodes (
                key INTEGER PRIMARY KEY AUTOINCREMENT,
                id TEXT NOT NULL UNIQUE,
                world TEXT NOT NULL,
                world_hash TEXT NOT NULL REFERENCES texts,
                task TEXT,
                seed INTEGER NOT NULL,
                holder TEXT,
                status TEXT NOT NULL DEFAULT 'running',
                reward REAL,
                answer TEXT,
                checks TEXT NOT NULL DEFAULT '[]',
                error TEXT,
                forked_from TEXT,
                started REAL NOT NULL,
                finished REAL
            )""",
            "CREATE UNIQUE INDEX held ON episodes (holder, world) WHERE holder IS NOT NULL AND finished IS NULL",
            """CREATE TABLE steps (
                episode INTEGER NOT NULL REFERENCES episodes ON DELETE CASCADE,
                number INTEGER NOT NULL,
                opening_hash TEXT REFERENCES texts,
                request TEXT,
                body TEXT NOT NULL,
                PRIMARY KEY (episode, number)
            )""",
            "CREATE TABLE replies (request TEXT PRIMARY KEY, body TEXT NOT NULL)",
        ),
    ),
    Migration(
        "runs, and the agent's own model calls and output",
        (
            """CREATE TABLE runs (
                id TEXT PRIMARY KEY,
                world TEXT NOT NULL,
                world_hash TEXT NOT NULL,
                agent TEXT NOT NULL,
                seed INTEGER NOT NULL,
                repeats INTEGER NOT NULL,
                started REAL NOT NULL
            )""",
            "ALTER TABLE episodes ADD COLUMN run TEXT",
            "ALTER TABLE episodes ADD COLUMN kept TEXT NOT NULL DEFAULT '[]'",
            "ALTER TABLE episodes ADD COLUMN reason TEXT",
            "CREATE INDEX of_run ON episodes (run) WHERE run IS NOT NULL",
            """CREATE TABLE model_calls (
                episode INTEGER NOT NULL REFERENCES episodes ON DELETE CASCADE,
                number INTEGER NOT NULL,
                body TEXT NOT NULL,
                PRIMARY KEY (episode, number)
            )""",
            """CREATE TABLE request_parts (
                episode INTEGER NOT NULL REFERENCES episodes ON DELETE CASCADE,
                hash TEXT NOT NULL,
                text TEXT NOT NULL,
                PRIMARY KEY (episode, hash)
            )""",
            """CREATE TABLE outputs (
                episode INTEGER PRIMARY KEY REFERENCES episodes ON DELETE CASCADE,
                stdout TEXT NOT NULL,
                stderr TEXT NOT NULL
            )""",
        ),
    ),
    # Apart from the world, which may be large and is the same for all of a stress test.
    Migration("an episode's own faults", ("ALTER TABLE episodes ADD COLUMN faults TEXT NOT NULL DEFAULT 'null'",)),
    Migration("episodes on real servers", ("ALTER TABLE episodes ADD COLUMN real INTEGER NOT NULL DEFAULT 0",)),
    Migration("groups of rollouts", ('ALTER TABLE episodes ADD COLUMN "group" TEXT',)),
    Migration(
        "indexes for listing",
        tuple(f"CREATE INDEX by_{column} ON episodes ({column})" for column in ("status", "task", "real")),
    ),
    Migration(
        "what the viewer looks up",
        (
            "ALTER TABLE runs ADD COLUMN report TEXT",
            "ALTER TABLE episodes ADD COLUMN passed INTEGER NOT NULL DEFAULT 0",
            """UPDATE episodes SET passed = status = 'completed' AND NOT EXISTS (
                SELECT 1 FROM json_each(checks) WHERE NOT json_extract(value, '$.passed')
            )""",
            "CREATE INDEX tallies ON episodes (run, status, passed, reward) WHERE run IS NOT NULL",
            """CREATE TABLE strikes (
                episode INTEGER NOT NULL REFERENCES episodes ON DELETE CASCADE,
                kind TEXT NOT NULL,
                PRIMARY KEY (episode, kind)
            ) WITHOUT ROWID""",
            "CREATE INDEX by_kind ON strikes (kind)",
            """INSERT OR IGNORE INTO strikes
                SELECT episode, json_extract(value, '$.kind') FROM steps, json_each(body, '$.strikes')""",
        ),
    ),
    Migration(
        "how far an episode rests on the world model",
        (
            "ALTER TABLE episodes ADD COLUMN exact INTEGER NOT NULL DEFAULT 0",
            "ALTER TABLE episodes ADD COLUMN guessed TEXT NOT NULL DEFAULT '[]'",
            """UPDATE episodes SET exact = finished IS NOT NULL AND status != 'simulator_error' AND NOT EXISTS (
                SELECT 1 FROM steps WHERE episode = episodes.key AND (
                    json_extract(body, '$.source') IN ('model', 'cache') OR json_extract(body, '$.usage') IS NOT NULL
                )
            ) AND NOT EXISTS (SELECT 1 FROM json_tree(checks) WHERE key = 'source' AND atom IN ('model', 'cache'))""",
        ),
    ),
    Migration(
        "deleted episodes, whose keyed URLs must stay dead",
        ("CREATE TABLE deletions (id TEXT PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID",),
    ),
    # A list of hashes in `texts`. The step's body has a mark in place of each.
    Migration("images and audio, kept once", ("ALTER TABLE steps ADD COLUMN media TEXT",)),
]

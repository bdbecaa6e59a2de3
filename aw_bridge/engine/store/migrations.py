"""The store's format. Add a version to `MIGRATIONS` to change it, and never edit one that is there."""

APPLICATION_ID = int.from_bytes(b"AWBR")

_SCHEMA = (
    # Worlds and the openings of prompts are large and much repeated, so each is kept once.
    "CREATE TABLE texts (hash TEXT PRIMARY KEY, text TEXT NOT NULL)",
    # `key` is never reused, so a process that holds a deleted episode can't write into a new one of that id.
    # `holder` names whose open episode this is: `current`, or an agent process.
    # `faults` are kept apart from the world, which may be large and is the same for all of a stress test.
    """CREATE TABLE episodes (
        key INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE,
        world TEXT NOT NULL, world_hash TEXT NOT NULL REFERENCES texts, task TEXT, seed INTEGER NOT NULL, holder TEXT,
        status TEXT NOT NULL DEFAULT 'running', reward REAL, answer TEXT, checks TEXT NOT NULL DEFAULT '[]', error TEXT,
        forked_from TEXT, started REAL NOT NULL, finished REAL,
        run TEXT, kept TEXT NOT NULL DEFAULT '[]', reason TEXT, faults TEXT NOT NULL DEFAULT 'null',
        real INTEGER NOT NULL DEFAULT 0, "group" TEXT, passed INTEGER NOT NULL DEFAULT 0
    )""",
    "CREATE UNIQUE INDEX held ON episodes (holder, world) WHERE holder IS NOT NULL AND finished IS NULL",
    "CREATE INDEX of_run ON episodes (run) WHERE run IS NOT NULL",
    "CREATE INDEX tallies ON episodes (run, status, passed, reward) WHERE run IS NOT NULL",
    *(f"CREATE INDEX by_{column} ON episodes ({column})" for column in ("status", "task", "real")),
    """CREATE TABLE steps (
        episode INTEGER NOT NULL REFERENCES episodes ON DELETE CASCADE, number INTEGER NOT NULL,
        opening_hash TEXT REFERENCES texts, request TEXT, body TEXT NOT NULL, PRIMARY KEY (episode, number)
    )""",
    "CREATE TABLE replies (request TEXT PRIMARY KEY, body TEXT NOT NULL)",
    """CREATE TABLE runs (
        id TEXT PRIMARY KEY, world TEXT NOT NULL, world_hash TEXT NOT NULL, agent TEXT NOT NULL,
        seed INTEGER NOT NULL, repeats INTEGER NOT NULL, started REAL NOT NULL, report TEXT
    )""",
    """CREATE TABLE model_calls (
        episode INTEGER NOT NULL REFERENCES episodes ON DELETE CASCADE, number INTEGER NOT NULL,
        body TEXT NOT NULL, PRIMARY KEY (episode, number)
    )""",
    """CREATE TABLE request_parts (
        episode INTEGER NOT NULL REFERENCES episodes ON DELETE CASCADE, hash TEXT NOT NULL,
        text TEXT NOT NULL, PRIMARY KEY (episode, hash)
    )""",
    """CREATE TABLE outputs (
        episode INTEGER PRIMARY KEY REFERENCES episodes ON DELETE CASCADE, stdout TEXT NOT NULL, stderr TEXT NOT NULL
    )""",
    """CREATE TABLE strikes (
        episode INTEGER NOT NULL REFERENCES episodes ON DELETE CASCADE, kind TEXT NOT NULL, PRIMARY KEY (episode, kind)
    ) WITHOUT ROWID""",
    "CREATE INDEX by_kind ON strikes (kind)",
)

MIGRATIONS: dict[int, tuple[str, ...]] = {
    7: _SCHEMA,
    # How far an episode depends on the world model.
    8: (
        "ALTER TABLE episodes ADD COLUMN exact INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE episodes ADD COLUMN guessed TEXT NOT NULL DEFAULT '[]'",
        """UPDATE episodes SET exact = finished IS NOT NULL AND status != 'simulator_error' AND NOT EXISTS (
            SELECT 1 FROM steps WHERE episode = episodes.key AND (
                json_extract(body, '$.source') IN ('model', 'cache') OR json_extract(body, '$.usage') IS NOT NULL
            )
        ) AND NOT EXISTS (SELECT 1 FROM json_tree(checks) WHERE key = 'source' AND atom IN ('model', 'cache'))""",
    ),
    # Deleted episodes, whose keyed URLs must stay dead.
    9: ("CREATE TABLE deletions (id TEXT PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID",),
    # Images and audio are kept once: this is a list of hashes in `texts`, and the step's body has a mark for each.
    10: ("ALTER TABLE steps ADD COLUMN media TEXT",),
    # What the user and the agent said, and the marks by which `import` knows what it has stored before.
    11: (
        """CREATE TABLE utterances (
            episode INTEGER NOT NULL REFERENCES episodes ON DELETE CASCADE, number INTEGER NOT NULL,
            after_step INTEGER NOT NULL, role TEXT NOT NULL, text TEXT NOT NULL, started REAL NOT NULL,
            PRIMARY KEY (episode, number)
        )""",
        """CREATE TABLE import_marks (
            episode INTEGER NOT NULL REFERENCES episodes ON DELETE CASCADE, mark TEXT NOT NULL,
            is_last INTEGER NOT NULL, PRIMARY KEY (episode, mark)
        ) WITHOUT ROWID""",
        "CREATE INDEX by_mark ON import_marks (mark, is_last)",
    ),
    # The questions to the model that plays the user: the key of each reply in `replies`, and what it cost.
    12: (
        """CREATE TABLE user_requests (
            episode INTEGER NOT NULL REFERENCES episodes ON DELETE CASCADE, request TEXT NOT NULL, usage TEXT NOT NULL
        )""",
        "CREATE INDEX of_episode ON user_requests (episode)",
    ),
    # A run's label and how far it got, and what else a replay file needs to know of an episode's agent.
    13: (
        "ALTER TABLE runs ADD COLUMN name TEXT",
        "ALTER TABLE runs ADD COLUMN planned INTEGER",
        "ALTER TABLE runs ADD COLUMN stopped TEXT",
        "ALTER TABLE runs ADD COLUMN has_ended INTEGER NOT NULL DEFAULT 0",
        "UPDATE runs SET has_ended = NOT EXISTS (SELECT 1 FROM episodes WHERE run = runs.id AND finished IS NULL)",
        """UPDATE runs SET stopped = coalesce(json_extract(report, '$.stopped'), (
            SELECT error FROM episodes WHERE run = runs.id AND error = 'The run stopped before this episode ended.'
            AND NOT EXISTS (
                SELECT 1 FROM episodes AS later WHERE later.run = runs.id AND later.key > episodes.key
                AND later.task IS episodes.task AND later.seed = episodes.seed
            )
        ))""",
        "CREATE TABLE starts (episode INTEGER PRIMARY KEY REFERENCES episodes ON DELETE CASCADE, body TEXT NOT NULL)",
        """CREATE TABLE side_calls (
            episode INTEGER NOT NULL REFERENCES episodes ON DELETE CASCADE, hash TEXT NOT NULL REFERENCES texts
        )""",
        "CREATE INDEX side_calls_of_episode ON side_calls (episode)",
        "CREATE INDEX side_calls_by_hash ON side_calls (hash)",
    ),
    # For trainers: an episode's step limit, and the ids that make calls safe to repeat. From here on, an episode's
    # `world_hash` may name a text that has only a `base` world's hash and one `task`.
    14: (
        "ALTER TABLE episodes ADD COLUMN max_steps INTEGER",
        "ALTER TABLE steps ADD COLUMN call_id TEXT",
        "CREATE UNIQUE INDEX by_call_id ON steps (episode, call_id) WHERE call_id IS NOT NULL",
    ),
}
"""The statements that bring a store to each version. The first release wrote version 7."""

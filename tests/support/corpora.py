"""Looking into a generated search world from outside, as its user can."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path


def tasks_of(name="w", suffix="tasks"):
    return [json.loads(line) for line in Path(f"{name}.{suffix}.jsonl").read_text().splitlines()]


def tables_of(name="w"):
    """By a table and an entity, its values by column."""
    with closing(sqlite3.connect(f"{name}.corpus.db")) as file:
        file.row_factory = sqlite3.Row
        names = [row[0] for row in file.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return {
            table: {row[0]: dict(list(dict(row).items())[1:]) for row in file.execute(f'SELECT * FROM "{table}"')}
            for table in names
            if table[0] != "_"
        }

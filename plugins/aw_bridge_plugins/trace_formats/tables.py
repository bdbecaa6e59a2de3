"""Streaming of rows to a file: parquet if the path ends in `.parquet`, and otherwise JSON lines."""

import json
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from aw_bridge.plugin import JSON, Exported, InputError, require_extra

ABOUT = {"episode": "text", "task": "text", "group": "text", "seed": "int", "status": "text", "reward": "float"}
"""The type of each column that `about` returns."""
_ROWS_AT_ONCE = 256


def about(episode: Exported) -> JSON:
    """Return the columns that identify an episode and give its outcome."""
    summary = episode.summary
    return {"episode": summary.id, "group": episode.group} | summary.model_dump(include=set(ABOUT) - {"group"})


def write_rows(rows: Iterable[JSON], path: Path, columns: Mapping[str, str] | None) -> int:
    """Write the rows and return their number. Parquet needs `columns`, since the first rows may not show each type."""
    if path.suffix.lower() != ".parquet":
        return _write_lines(rows, path)
    if columns is None:
        raise InputError("This format is written as JSON lines. Only `chat` and `tokens` can be parquet.")
    return _write_parquet(rows, path, columns)


def _write_lines(rows: Iterable[JSON], path: Path) -> int:
    count = 0
    with path.open("w", encoding="ascii", newline="\n") as lines:  # so that no reader splits a line at U+2028
        for row in rows:
            lines.write(json.dumps(row) + "\n")
            count += 1
    return count


def _write_parquet(rows: Iterable[JSON], path: Path, columns: Mapping[str, str]) -> int:
    require_extra("parquet", "pyarrow")
    import pyarrow as pa
    import pyarrow.parquet as pq

    types = {"text": pa.string(), "int": pa.int64(), "float": pa.float64()}
    types |= {"ints": pa.list_(pa.int32()), "floats": pa.list_(pa.float32()), "objects": pa.list_(pa.string())}
    # As a struct, every call would get the arguments of all others, as nulls.
    schema = pa.schema({name: pa.list_(pa.json_()) if k == "objects" else types[k] for name, k in columns.items()})

    def column(name: str, batch: list[JSON]) -> Any:
        values = [list(map(json.dumps, row[name])) if columns[name] == "objects" else row[name] for row in batch]
        return pa.array(values, types[columns[name]]).cast(schema.field(name).type)

    count, remaining = 0, iter(rows)
    with pq.ParquetWriter(path, schema) as writer:
        while batch := list(islice(remaining, _ROWS_AT_ONCE)):
            writer.write_table(pa.table([column(name, batch) for name in columns], schema=schema))
            count += len(batch)
    return count

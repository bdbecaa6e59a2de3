"""Writing rows as they come: JSON lines, or parquet where the path ends so."""

import json
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from aw_bridge.plugin import JSON, Exported, InputError, require_extra

ABOUT = {"episode": "text", "task": "text", "group": "text", "seed": "int", "status": "text", "reward": "float"}
_ROWS_AT_ONCE = 256


def about(episode: Exported) -> JSON:
    summary = episode.summary
    return {"episode": summary.id, "group": episode.group} | summary.model_dump(include=set(ABOUT) - {"group"})


def write_rows(rows: Iterable[JSON], path: Path, columns: Mapping[str, str] | None) -> int:
    """Returns their number. Parquet needs `columns`, each key's type, since the first rows may not show it."""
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

    plain = {"text": pa.string(), "int": pa.int64(), "float": pa.float64()}
    plain |= {"ints": pa.list_(pa.int32()), "floats": pa.list_(pa.float32()), "objects": pa.list_(pa.string())}
    # As a struct, every call would get the arguments of all others, as nulls.
    schema = pa.schema({name: pa.list_(pa.json_()) if k == "objects" else plain[k] for name, k in columns.items()})

    def column(name: str, batch: list[JSON]) -> Any:
        values = [list(map(json.dumps, row[name])) if columns[name] == "objects" else row[name] for row in batch]
        return pa.array(values, plain[columns[name]]).cast(schema.field(name).type)

    count, waiting = 0, iter(rows)
    with pq.ParquetWriter(path, schema) as writer:
        while batch := list(islice(waiting, _ROWS_AT_ONCE)):
            writer.write_table(pa.table([column(name, batch) for name in columns], schema=schema))
            count += len(batch)
    return count

"""One search world's files, from a design or a database. They appear together or not at all."""

import json
import random
import sqlite3
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from aw_bridge.authoring.generate.search.corpus_file import write_corpus
from aw_bridge.authoring.generate.search.design import Design
from aw_bridge.authoring.generate.search.facts import FactDatabase
from aw_bridge.authoring.generate.search.filling import filled
from aw_bridge.authoring.generate.search.publishing import Web
from aw_bridge.authoring.generate.search.questions import SERVER, Examiner
from aw_bridge.engine.loading.world_parts import JSON_SUFFIXES
from aw_bridge.engine.log.steps import Record
from aw_bridge.engine.world.world import WORLD_VERSION
from aw_bridge.util.documents.json_lines import as_line
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON, to_json
from aw_bridge_plugins.domains.search.corpus import Corpus

_WORLD = """\
version: {version}
made_by: {made_by}
servers:
  {server}:
    domain: search
    options:
      corpus: {corpus}
      pages: {pages}  # `model` has the world model word the facts, and `exact` needs no model
tasks: {tasks}
"""


class GeneratedWorld(Record):
    path: str
    topic: str
    seed: int
    made_by: str
    rows: int
    pages: int
    tasks: int
    test_tasks: int


@dataclass(frozen=True)
class Order:
    path: Path
    source: Design | FactDatabase
    seed: int
    rows: int | None
    questions: int
    test_share: float
    exact: bool


def files_of(world: Path) -> tuple[Path, Path, Path]:
    """Its corpus, its tasks, and itself."""
    return world.with_name(f"{world.stem}.corpus.db"), world.with_name(f"{world.stem}.tasks.jsonl"), world


def build(order: Order) -> GeneratedWorld:
    dice, source = random.Random(order.seed), order.source
    database = filled(source, order.rows, dice) if isinstance(source, Design) else source
    made_by = (source.made_by if isinstance(source, Design) else None) or "aw-bridge"
    web, files = Web(database, dice), files_of(order.path)
    try:
        order.path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{order.path.stem[:40]}.", dir=order.path.parent) as drafts:
            corpus, listed, world = (Path(drafts, file.name) for file in files)
            with closing(sqlite3.connect(corpus)) as file:
                write_corpus(file, database, web.pages)
                tasks = Examiner(database, web, Corpus(file), dice).tasks(order.questions, made_by, order.test_share)
            listed.write_bytes("".join(map(as_line, tasks)).encode())
            world.write_bytes(_world_text(order, made_by).encode())
            for final in files:
                Path(drafts, final.name).replace(final)
    except (OSError, sqlite3.OperationalError) as error:
        raise InputError(f"{order.path}: can't write it: {getattr(error, 'strerror', error)}.") from None
    return GeneratedWorld(
        path=str(order.path),
        topic=database.topic,
        seed=order.seed,
        made_by=made_by,
        rows=database.row_count,
        pages=len(web.pages),
        tasks=len(tasks),
        test_tasks=sum(task["split"] == "test" for task in tasks),
    )


def _world_text(order: Order, made_by: str) -> str:
    corpus, tasks, _ = (file.name for file in files_of(order.path))
    pages = "exact" if order.exact else "model"
    if order.path.suffix.lower() in JSON_SUFFIXES:
        server: JSON = {"domain": "search", "options": {"corpus": corpus, "pages": pages}}
        world = {"version": WORLD_VERSION, "made_by": made_by, "servers": {SERVER: server}, "tasks": tasks}
        return json.dumps(world, indent=2) + "\n"
    quoted = {"made_by": to_json(made_by), "corpus": to_json(corpus), "tasks": to_json(tasks)}
    return _WORLD.format(version=WORLD_VERSION, server=SERVER, pages=pages, **quoted)

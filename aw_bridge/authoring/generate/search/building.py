"""Building one search world's files from a design or a database."""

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
from aw_bridge.authoring.generate.search.filling import invent_database
from aw_bridge.authoring.generate.search.publishing import Web
from aw_bridge.authoring.generate.search.questions import SERVER, QuestionWriter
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
    """A summary of one generated world."""

    path: str
    topic: str
    seed: int
    made_by: str
    rows: int
    pages: int
    tasks: int
    test_tasks: int


@dataclass(frozen=True)
class WorldSpec:
    """Everything that is needed to build one world. It can be sent to another process."""

    path: Path
    source: Design | FactDatabase
    seed: int
    rows: int | None
    questions: int
    test_share: float
    exact: bool


def files_of(world: Path) -> tuple[Path, Path, Path]:
    """Return the paths of a world's corpus, its tasks and the world file itself."""
    return world.with_name(f"{world.stem}.corpus.db"), world.with_name(f"{world.stem}.tasks.jsonl"), world


def build_world(spec: WorldSpec) -> GeneratedWorld:
    """Write a world's files. They are built in a temporary folder, so that they appear together or not at all."""
    rng, source = random.Random(spec.seed), spec.source
    database = invent_database(source, spec.rows, rng) if isinstance(source, Design) else source
    made_by = (source.made_by if isinstance(source, Design) else None) or "aw-bridge"
    web, files = Web(database, rng), files_of(spec.path)
    try:
        spec.path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{spec.path.stem[:40]}.", dir=spec.path.parent) as drafts:
            corpus, tasks_file, world = (Path(drafts, file.name) for file in files)
            with closing(sqlite3.connect(corpus)) as file:
                write_corpus(file, database, web.pages)
                tasks = QuestionWriter(database, web, Corpus(file), rng).tasks(spec.questions, made_by, spec.test_share)
            tasks_file.write_bytes("".join(map(as_line, tasks)).encode())
            world.write_bytes(_world_text(spec, made_by).encode())
            for final in files:
                Path(drafts, final.name).replace(final)
    except (OSError, sqlite3.OperationalError) as error:
        raise InputError(f"{spec.path}: can't write it: {getattr(error, 'strerror', error)}.") from None
    return GeneratedWorld(
        path=str(spec.path),
        topic=database.topic,
        seed=spec.seed,
        made_by=made_by,
        rows=database.row_count,
        pages=len(web.pages),
        tasks=len(tasks),
        test_tasks=sum(task["split"] == "test" for task in tasks),
    )


def _world_text(spec: WorldSpec, made_by: str) -> str:
    corpus, tasks, _ = (file.name for file in files_of(spec.path))
    pages = "exact" if spec.exact else "model"
    if spec.path.suffix.lower() in JSON_SUFFIXES:
        server: JSON = {"domain": "search", "options": {"corpus": corpus, "pages": pages}}
        world = {"version": WORLD_VERSION, "made_by": made_by, "servers": {SERVER: server}, "tasks": tasks}
        return json.dumps(world, indent=2) + "\n"
    quoted = {"made_by": to_json(made_by), "corpus": to_json(corpus), "tasks": to_json(tasks)}
    return _WORLD.format(version=WORLD_VERSION, server=SERVER, pages=pages, **quoted)

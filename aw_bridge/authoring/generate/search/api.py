"""`generate_world`."""

import os
import random
import secrets
from collections.abc import Callable, Sequence
from pathlib import Path

import anyio.to_process

from aw_bridge.authoring.generate.author import Author
from aw_bridge.authoring.generate.defaults import TEST_SHARE, USUAL_QUESTIONS
from aw_bridge.authoring.generate.search.building import GeneratedWorld, Order, build, files_of
from aw_bridge.authoring.generate.search.design import Design, built_in, built_in_names, find_design
from aw_bridge.authoring.generate.search.designing import Designer
from aw_bridge.authoring.generate.search.facts import FactDatabase
from aw_bridge.authoring.generate.search.filling import check_rows
from aw_bridge.authoring.generate.search.importing import imported
from aw_bridge.authoring.generate.splits import check_share
from aw_bridge.authoring.generate.tasks.output import task_files_of
from aw_bridge.authoring.world_writer import check_can_write_world
from aw_bridge.engine.log.steps import Record
from aw_bridge.engine.store.store import check_new_episode
from aw_bridge.models.model import Model
from aw_bridge.util.documents.text import EncodingError, refuse_overwrite, write_text
from aw_bridge.util.errors import InputError
from aw_bridge.wiring.concurrency import each, is_milestone
from aw_bridge.wiring.models import ChosenModels
from aw_bridge.wiring.opening import StrPath


class WorldGenerationReport(Record):
    worlds: list[GeneratedWorld]
    design: str | None = None
    """The file with the design that a model made."""
    replies: int = 0
    unusable: int = 0
    """Of the model's replies, those that were thrown away."""


async def generate_world(
    output: StrPath,
    *,
    domain: str = "search",
    topic: str | None = None,
    design: StrPath | None = None,
    sources: StrPath | Sequence[StrPath] = (),
    encoding: str | None = None,
    rows: int | None = None,
    questions: int = USUAL_QUESTIONS,
    test_share: float = TEST_SHARE,
    exact: bool = False,
    count: int | None = None,
    jobs: int = 1,
    seed: int | None = None,
    force: bool = False,
    model: str | Model | None = None,
    base_url: str | None = None,
    api_key_file: str | None = None,
    model_timeout: str | None = None,
    on_progress: Callable[[str], object] | None = None,
) -> WorldGenerationReport:
    """Like `aw-bridge generate world`, whose `--from` is `sources`. Each of several `jobs` is a process."""
    files = [Path(name) for name in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    _check(domain, topic, design, files, rows, questions, count, jobs)
    check_share(test_share)
    check_new_episode(None, seed)
    first = secrets.randbelow(10**6) if seed is None else seed
    path, tell = Path(output), on_progress or (lambda _: None)
    paths = [path] if count is None else [path / f"world-{first + n}.yaml" for n in range(count)]
    kept = path.with_name(f"{path.stem}.design.json") if count is None and path.name else path / "design.json"
    own = [file for world in paths for file in (*files_of(world), *task_files_of(world))]
    for file in [*own, kept] if topic else own:
        refuse_overwrite(file, force)
    for world in paths:
        check_can_write_world(world, force)

    source: Design | FactDatabase | None = None
    report = WorldGenerationReport(worlds=[])
    if files:
        try:
            source = imported(files, encoding, own)
        except EncodingError as error:
            raise InputError(f"{error} Or name its encoding, such as --encoding cp1252 for Excel's.") from None
    elif design:
        source = find_design(os.fspath(design))
    elif topic:
        flags = {"base_url": base_url, "api_key_file": api_key_file, "model_timeout": model_timeout}
        backends = ChosenModels.without_world(model=model, **flags)
        author = Author(backends.world_model, backends.settings)
        try:
            source = await Designer(author, " ".join(topic.split()), first, tell).design()
        finally:
            await backends.aclose()
        write_text(kept, source.model_dump_json(indent=2, exclude_defaults=True) + "\n")
        report = WorldGenerationReport(worlds=[], design=str(kept), replies=author.replies, unusable=author.unusable)

    made: dict[int, GeneratedWorld] = {}
    processes = anyio.CapacityLimiter(jobs)

    async def make(n: int) -> None:
        chosen = source or built_in(random.Random(f"design {first + n}").choice(built_in_names()))
        order = Order(paths[n], chosen, first + n, rows, questions, test_share, exact)
        if min(jobs, len(paths)) > 1:
            made[n] = await anyio.to_process.run_sync(build, order, limiter=processes)
        else:
            made[n] = await anyio.to_thread.run_sync(build, order)
        for stale in filter(Path.exists, task_files_of(paths[n])):
            stale.unlink()
            tell(f"Removed {stale}, which belonged to the world that was replaced.")
        if len(paths) > 1 and is_milestone(len(made), len(paths), 10):
            tell(f"{len(made)}/{len(paths)} worlds")

    await each(range(len(paths)), make, jobs)
    return report.model_copy(update={"worlds": [made[n] for n in sorted(made)]})


def _check(
    domain: str,
    topic: str | None,
    design: StrPath | None,
    files: Sequence[Path],
    rows: int | None,
    questions: int,
    count: int | None,
    jobs: int,
) -> None:
    if domain != "search":
        raise InputError(f"Only search worlds are generated. For {domain}, use `aw-bridge generate tasks {domain}`.")
    given = [flag for flag, value in {"--topic": topic, "--design": design, "--from": files}.items() if value]
    if len(given) > 1:
        raise InputError(f"{given[0]} and {given[1]} each say what the world is about. Give one of them.")
    if topic is not None and not topic.strip():
        raise InputError("--topic is empty. Name a subject, or leave it out for a built-in one.")
    if files and rows is not None:
        raise InputError("--rows is for invented worlds. With --from, every row is taken.")
    if rows is not None:
        check_rows(rows)
    if questions < 0 or jobs < 1 or (count is not None and count < 1):
        raise InputError("`questions` can't be below 0, and `count` and `jobs` must be above it.")

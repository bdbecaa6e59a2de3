"""The public function `generate_world`, and its report."""

import os
import random
import secrets
from collections.abc import Callable, Sequence
from pathlib import Path

import anyio.to_process

from aw_bridge.authoring.generate.author import Author
from aw_bridge.authoring.generate.defaults import TEST_SHARE, USUAL_QUESTIONS
from aw_bridge.authoring.generate.search.building import GeneratedWorld, WorldSpec, build_world, files_of
from aw_bridge.authoring.generate.search.design import Design, built_in, built_in_names, find_design
from aw_bridge.authoring.generate.search.designing import Designer
from aw_bridge.authoring.generate.search.facts import FactDatabase
from aw_bridge.authoring.generate.search.filling import check_rows
from aw_bridge.authoring.generate.search.importing import import_database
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
    """The outcome of `generate_world`."""

    worlds: list[GeneratedWorld]
    """The path, topic, seed and size of each world that was written."""
    design: str | None = None
    """The file that holds the design, if a model wrote one for a `topic`."""
    replies: int = 0
    """How many replies the model gave while it wrote the design."""
    unusable: int = 0
    """How many of those replies were thrown away."""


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
    """Make a world for search agents: a database, web pages that state its facts, and questions about them.

    Give at most one of `topic`, `design` and `sources`. With none of them, the seed picks a built-in design.

    Args:
        output: The world file to write. With `count`, it is a folder.
        domain: The kind of world. Only `search` is supported.
        topic: A subject for the model to write a design for.
        design: The name of a built-in design, or the path of your own.
        sources: Files or folders with your own tables or documents. The command calls this `--from`.
        encoding: The encoding of the `sources`, such as `cp1252`. The default is UTF-8.
        rows: How many rows to invent. The default is from 300 to 500.
        questions: How many questions each world gets.
        test_share: The share of the tasks that get `split: test`.
        exact: Make a world that serves its pages as they are, with no model.
        count: Make this many worlds, from `seed` and the seeds after it.
        jobs: How many worlds to build at a time. With more than one, each is built in a separate process.
        seed: The seed of the first world. The default is random.
        force: Replace files that exist.
        model: The model that writes the design for a `topic`, as a name or a `Model`.
        base_url: The URL of the model's OpenAI-compatible server.
        api_key_file: A file that holds that server's key.
        model_timeout: How many seconds to wait for the model.
        on_progress: Called with each line of progress.

    Examples:
        >>> report = await aw_bridge.generate_world("world.yaml", exact=True, seed=1)
        >>> print(report.worlds[0].tasks)
    """
    files = [Path(name) for name in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    _check_arguments(domain, topic, design, files, rows, questions, count, jobs)
    check_share(test_share)
    check_new_episode(None, seed)
    first_seed = secrets.randbelow(10**6) if seed is None else seed
    path, notify = Path(output), on_progress or (lambda _: None)
    paths = [path] if count is None else [path / f"world-{first_seed + n}.yaml" for n in range(count)]
    design_path = path.with_name(f"{path.stem}.design.json") if count is None and path.name else path / "design.json"
    output_files = [file for world in paths for file in (*files_of(world), *task_files_of(world))]
    for file in [*output_files, design_path] if topic else output_files:
        refuse_overwrite(file, force)
    for world in paths:
        check_can_write_world(world, force)

    source: Design | FactDatabase | None = None
    report = WorldGenerationReport(worlds=[])
    if files:
        try:
            source = import_database(files, encoding, output_files)
        except EncodingError as error:
            raise InputError(f"{error} Or name its encoding, such as --encoding cp1252 for Excel's.") from None
    elif design:
        source = find_design(os.fspath(design))
    elif topic:
        flags = {"base_url": base_url, "api_key_file": api_key_file, "model_timeout": model_timeout}
        models = ChosenModels.without_world(model=model, **flags)
        author = Author(models.world_model, models.settings)
        try:
            source = await Designer(author, " ".join(topic.split()), first_seed, notify).design()
        finally:
            await models.aclose()
        write_text(design_path, source.model_dump_json(indent=2, exclude_defaults=True) + "\n")
        report = WorldGenerationReport(
            worlds=[], design=str(design_path), replies=author.replies, unusable=author.unusable
        )

    made: dict[int, GeneratedWorld] = {}
    processes = anyio.CapacityLimiter(jobs)

    async def make(n: int) -> None:
        chosen = source or built_in(random.Random(f"design {first_seed + n}").choice(built_in_names()))
        spec = WorldSpec(paths[n], chosen, first_seed + n, rows, questions, test_share, exact)
        if min(jobs, len(paths)) > 1:
            made[n] = await anyio.to_process.run_sync(build_world, spec, limiter=processes)
        else:
            made[n] = await anyio.to_thread.run_sync(build_world, spec)
        for stale in filter(Path.exists, task_files_of(paths[n])):
            stale.unlink()
            notify(f"Removed {stale}, which belonged to the world that was replaced.")
        if len(paths) > 1 and is_milestone(len(made), len(paths), 10):
            notify(f"{len(made)}/{len(paths)} worlds")

    await each(range(len(paths)), make, jobs)
    return report.model_copy(update={"worlds": [made[n] for n in sorted(made)]})


def _check_arguments(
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

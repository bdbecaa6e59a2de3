"""The public function `generate_tasks`, and its report."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, closing
from pathlib import Path

from aw_bridge.authoring.generate.author import Author
from aw_bridge.authoring.generate.defaults import TEST_SHARE
from aw_bridge.authoring.generate.splits import check_share, split_of
from aw_bridge.authoring.generate.tasks.deduplication import PromptIndex, word_set
from aw_bridge.authoring.generate.tasks.journal import Journal, JournalHeader, Proposal, read_journal
from aw_bridge.authoring.generate.tasks.output import Output
from aw_bridge.authoring.generate.tasks.proposing import Proposer
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.loading.records import without_stale_reads
from aw_bridge.engine.loading.world_file import load_with_named_paths
from aw_bridge.engine.log.steps import Record
from aw_bridge.engine.store.store import Store, check_new_episode
from aw_bridge.engine.world.world import MODEL_KEYS, World
from aw_bridge.models.model import Model
from aw_bridge.models.settings import ModelSettings
from aw_bridge.runner import defaults
from aw_bridge.util.documents.text import refuse_overwrite
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON, digest
from aw_bridge.wiring.concurrency import each
from aw_bridge.wiring.models import ChosenModels, model_for
from aw_bridge.wiring.opening import StrPath, world_path
from aw_bridge.wiring.options import AUTHOR_API_KEY

PROPOSALS_PER_TASK = 10


class TaskGenerationReport(Record):
    """The outcome of `generate_tasks`."""

    world: str | None
    """The world file that was written, or None if no task was accepted."""
    journal: str
    """The file that holds every proposal and its outcome."""
    author: str
    """The name of the model that proposed the tasks."""
    seed: int
    wanted: int
    """How many tasks were asked for."""
    proposed: int
    """How many proposals were accepted or rejected."""
    accepted: int
    """How many proposals became tasks. It can be fewer than `wanted`."""
    test_tasks: int
    """How many of the accepted tasks have `split: test`."""
    rejected: dict[str, int]
    """How many proposals were rejected for each reason."""


async def generate_tasks(
    world: StrPath,
    *,
    n: int,
    output: StrPath,
    about: str | None = None,
    test_share: float = TEST_SHARE,
    max_proposals: int | None = None,
    jobs: int = defaults.JOBS,
    seed: int | None = None,
    resume: bool = False,
    force: bool = False,
    author: str | Model | None = None,
    author_url: str | None = None,
    model: str | Model | None = None,
    base_url: str | None = None,
    api_key_file: str | None = None,
    model_timeout: str | None = None,
    store: StrPath | None = None,
    on_progress: Callable[[str], object] | None = None,
) -> TaskGenerationReport:
    """Have a model propose tasks for a world, and keep those that hold up in the simulator.

    Getting fewer than `n` tasks is not an error here, so check the report's `accepted`.

    Args:
        world: The path of a world file, or a domain's name for its starter world.
        n: How many tasks to add.
        output: The world file to write, which may be `world` itself. The tasks go into a file beside it.
        about: Tells the author what kind of task you want.
        test_share: The share of the tasks that get `split: test`.
        max_proposals: Give up after this many proposals. The default is ten for each task.
        jobs: How many proposals to work on at a time.
        seed: The seed of the proposals. The default is random.
        resume: Continue from the proposals so far, also towards a higher `n`.
        force: Start afresh, and replace files that exist.
        author: The model that proposes tasks, as a name or a `Model`. The default is the world model.
        author_url: The URL of the author's server.
        model: The world model, as a name or a `Model`.
        base_url: The URL of the world model's OpenAI-compatible server.
        api_key_file: A file that holds that server's key.
        model_timeout: How many seconds to wait for a model.
        store: The path of the episode store.
        on_progress: Called with each line of progress.

    Examples:
        >>> report = await aw_bridge.generate_tasks("world.yaml", n=200, output="world.yaml")
        >>> print(report.accepted, report.rejected)
    """
    max_proposals = PROPOSALS_PER_TASK * n if max_proposals is None else max_proposals
    if min(n, max_proposals, jobs) < 1:
        raise InputError("`n`, `max_proposals` and `jobs` must be above 0.")
    check_share(test_share)
    check_new_episode(None, seed)
    plugins, source = installed_plugins(), world_path(world)
    written, paths = load_with_named_paths(source, plugins)
    loaded = without_stale_reads(written)
    out = Output(source, Path(output), paths)
    if not any(server.tools for server in loaded.servers.values()):
        raise InputError(f"{source} has no tools to write tasks for.")
    earlier_header, earlier = _earlier_proposals(out, resume, force)
    replaced = out.replaced_ids()
    kept = [task for task in loaded.tasks if task.id not in replaced]
    bare = loaded.with_keys({"tasks": [], "faults": []})
    flags: JSON = {"base_url": base_url, "api_key_file": api_key_file, "model_timeout": model_timeout, "store": store}
    async with AsyncExitStack() as stack:
        chosen = ChosenModels.chosen(loaded, model, **flags)
        stack.push_async_callback(chosen.aclose)
        named = model_for("author", author, author_url, AUTHOR_API_KEY, ModelSettings(), chosen.options, stack)
        writer = Author(*named or (chosen.world_model, chosen.settings))
        seed = (earlier_header.seed if earlier_header else secrets.randbelow(10**6)) if seed is None else seed
        header = JournalHeader(world=_world_hash(bare), author=writer.model.name, about=about, seed=seed)
        if earlier_header and (changed := [key for key, value in header if value != getattr(earlier_header, key)]):
            raise InputError(f"{out.journal} was begun with another {changed[0]}. Pass --force to start afresh.")
        models = chosen.models(stack.enter_context(closing(Store(chosen.options.store_path))))
        journal = Journal(out.journal, header, earlier, PromptIndex(task.prompt or "" for task in kept), n)
        proposer = Proposer(bare, header, writer, models, chosen.settings.timeout, plugins, journal.find_duplicate)
        await _fill_journal(journal, proposer, max_proposals, jobs, n, on_progress or (lambda _: None))
    tasks = [_with_metadata(task, header.author, test_share) for task in journal.tasks]
    if tasks:
        out.write(tasks, is_resumed=earlier_header is not None)
    return TaskGenerationReport(
        world=str(out.path) if tasks else None,
        journal=str(out.journal),
        author=header.author,
        seed=seed,
        wanted=n,
        proposed=journal.counted,
        accepted=len(tasks),
        test_tasks=sum(task["split"] == "test" for task in tasks),
        rejected=dict(journal.rejected.most_common()),
    )


def _world_hash(world: World) -> str:
    """Hash a world without its models and its corpus path, so that moving its folder does not change the hash."""
    return digest(
        world.model_dump(exclude=dict.fromkeys(MODEL_KEYS, True) | {"servers": {"__all__": {"options": {"corpus"}}}})
    )


def _earlier_proposals(out: Output, resume: bool, force: bool) -> tuple[JournalHeader | None, list[Proposal]]:
    """Return the journal to resume from. Without one, check that the output files may be written."""
    if resume and force:
        raise InputError("--resume goes on, and --force starts afresh. Give one of them.")
    if resume and out.journal.exists():
        return read_journal(out.journal)
    if out.journal.exists() and not force:
        raise InputError(f"{out.journal} has earlier proposals. Pass --resume to go on, or --force to start afresh.")
    for file in [out.tasks] if out.is_in_place else [out.path, out.tasks]:
        refuse_overwrite(file, force)
    return None, []


async def _fill_journal(
    journal: Journal, proposer: Proposer, max_proposals: int, jobs: int, n: int, on_progress: Callable[[str], object]
) -> None:
    """Make proposals until the journal has enough tasks, or `max_proposals` have been made."""

    def numbers() -> Iterator[int]:
        for number in range(max_proposals):
            if journal.is_full:
                return
            if number not in journal.proposals:
                yield number

    async def work(number: int) -> None:
        journal.add(proposal := await proposer.propose(number))
        if n <= 100 or len(journal.proposals) % (n // 100) == 0:
            on_progress(f"{len(journal.tasks)}/{n} tasks. Proposal {number + 1}: {proposal.reason or 'valid'}")

    await each(numbers(), work, min(jobs, n))


def _with_metadata(task: JSON, author: str, test_share: float) -> JSON:
    """Add an id, a split and the author's name to an accepted task."""
    split = split_of(" ".join(sorted(word_set(task["prompt"]))), test_share)
    return {"id": f"task-{digest(task['prompt'])[:10]}", **task, "split": split, "made_by": author}

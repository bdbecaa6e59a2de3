"""`generate_tasks`."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, closing
from pathlib import Path

from aw_bridge.authoring.generate.author import Author
from aw_bridge.authoring.generate.defaults import TEST_SHARE
from aw_bridge.authoring.generate.splits import check_share, split_of
from aw_bridge.authoring.generate.tasks.deduplication import Prompts, gist
from aw_bridge.authoring.generate.tasks.journal import Journal, JournalHeader, Proposal, read_journal
from aw_bridge.authoring.generate.tasks.output import Output
from aw_bridge.authoring.generate.tasks.proposing import Proposer
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.loading.records import without_stale_reads
from aw_bridge.engine.loading.world_file import load_with_named_paths
from aw_bridge.engine.log.steps import Record
from aw_bridge.engine.store.store import Store, check_new_episode
from aw_bridge.engine.world.world import World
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

PROPOSALS_A_TASK = 10


class TaskGenerationReport(Record):
    world: str | None
    """The file that was written. None if no task passed."""
    journal: str
    author: str
    seed: int
    wanted: int
    proposed: int
    accepted: int
    test_tasks: int
    rejected: dict[str, int]
    """By reason."""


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
    """Like `aw-bridge generate tasks`. Fewer than `n` tasks is no error here: see `accepted`."""
    most = PROPOSALS_A_TASK * n if max_proposals is None else max_proposals
    if min(n, most, jobs) < 1:
        raise InputError("`n`, `max_proposals` and `jobs` must be above 0.")
    check_share(test_share)
    check_new_episode(None, seed)
    plugins, source = installed_plugins(), world_path(world)
    written, paths = load_with_named_paths(source, plugins)
    loaded = without_stale_reads(written)
    out = Output(source, Path(output), paths)
    if not any(server.tools for server in loaded.servers.values()):
        raise InputError(f"{source} has no tools to write tasks for.")
    before, earlier = _earlier(out, resume, force)
    replaced = out.replaced_ids()
    kept = [task for task in loaded.tasks if task.id not in replaced]
    bare = loaded.with_keys({"tasks": [], "faults": []})
    flags: JSON = {"base_url": base_url, "api_key_file": api_key_file, "model_timeout": model_timeout, "store": store}
    async with AsyncExitStack() as stack:
        backends = ChosenModels.chosen(loaded, model, **flags)
        stack.push_async_callback(backends.aclose)
        named = model_for("author", author, author_url, AUTHOR_API_KEY, ModelSettings(), backends.options, stack)
        writer = Author(*named or (backends.world_model, backends.settings))
        seed = (before.seed if before else secrets.randbelow(10**6)) if seed is None else seed
        heading = JournalHeader(world=_identity(bare), author=writer.model.name, about=about, seed=seed)
        if before and (changed := [key for key, value in heading if value != getattr(before, key)]):
            raise InputError(f"{out.journal} was begun with another {changed[0]}. Pass --force to start afresh.")
        models = backends.models(stack.enter_context(closing(Store(backends.options.store_path))))
        journal = Journal(out.journal, heading, earlier, Prompts(task.prompt or "" for task in kept), n)
        proposer = Proposer(bare, heading, writer, models, backends.settings.timeout, plugins, journal.twin_of)
        await _fill(journal, proposer, most, jobs, n, on_progress or (lambda _: None))
    tasks = [_finished(task, heading.author, test_share) for task in journal.tasks]
    if tasks:
        out.write(tasks, is_resumed=before is not None)
    return TaskGenerationReport(
        world=str(out.path) if tasks else None,
        journal=str(out.journal),
        author=heading.author,
        seed=seed,
        wanted=n,
        proposed=journal.counted,
        accepted=len(tasks),
        test_tasks=sum(task["split"] == "test" for task in tasks),
        rejected=dict(journal.rejected.most_common()),
    )


def _identity(world: World) -> str:
    """The same when its folder has moved: a corpus also has an id."""
    return digest(
        world.model_dump(exclude={"model": True, "judge": True, "servers": {"__all__": {"options": {"corpus"}}}})
    )


def _earlier(out: Output, resume: bool, force: bool) -> tuple[JournalHeader | None, list[Proposal]]:
    if resume and force:
        raise InputError("--resume goes on, and --force starts afresh. Give one of them.")
    if resume and out.journal.exists():
        return read_journal(out.journal)
    if out.journal.exists() and not force:
        raise InputError(f"{out.journal} has earlier proposals. Pass --resume to go on, or --force to start afresh.")
    for file in [out.tasks] if out.is_in_place else [out.path, out.tasks]:
        refuse_overwrite(file, force)
    return None, []


async def _fill(
    journal: Journal, proposer: Proposer, most: int, jobs: int, n: int, tell: Callable[[str], object]
) -> None:
    def numbers() -> Iterator[int]:
        for number in range(most):
            if journal.is_full:
                return
            if number not in journal.proposals:
                yield number

    async def work(number: int) -> None:
        journal.add(proposal := await proposer.propose(number))
        if n <= 100 or len(journal.proposals) % (n // 100) == 0:
            tell(f"{len(journal.tasks)}/{n} tasks. Proposal {number + 1}: {proposal.reason or 'valid'}")

    await each(numbers(), work, min(jobs, n))


def _finished(task: JSON, author: str, test_share: float) -> JSON:
    split = split_of(" ".join(sorted(gist(task["prompt"]))), test_share)
    return {"id": f"task-{digest(task['prompt'])[:10]}", **task, "split": split, "made_by": author}

"""The function `tasks_from_episodes`, and its report."""

from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import get_args

from aw_bridge.authoring.generate.defaults import TEST_SHARE
from aw_bridge.authoring.generate.episode_tasks.building import TaskBuilder
from aw_bridge.authoring.generate.episode_tasks.prompt import UserKind
from aw_bridge.authoring.generate.splits import check_share, split_of
from aw_bridge.authoring.generate.tasks.output import Output
from aw_bridge.authoring.generate.tasks.rejection import RejectedError
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.loading.records import without_stale_reads
from aw_bridge.engine.loading.world_file import load_with_named_paths
from aw_bridge.engine.log.steps import Record
from aw_bridge.recording.real_episodes import open_store, real_episodes
from aw_bridge.util.documents.json_lines import read_lines
from aw_bridge.util.documents.text import refuse_overwrite
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON, digest, shorten, sorted_json
from aw_bridge.wiring.options import Options


class EpisodeTasksReport(Record):
    """The outcome of `tasks_from_episodes`."""

    world: str | None
    """The world file that was written, or None if there is no new task."""
    tasks: str
    """The file that holds the tasks."""
    episodes: int
    """How many real episodes were looked at."""
    accepted: int
    """How many of them became new tasks."""
    test_tasks: int
    """How many of the new tasks have `split: test`."""
    rejected: dict[str, int]
    """How many episodes were left out for each reason."""
    examples: dict[str, str]
    """For each reason, the first episode that was left out for it, and why."""


async def tasks_from_episodes(
    world: Path,
    *,
    output: Path | None = None,
    n: int | None = None,
    test_share: float = TEST_SHARE,
    user: UserKind | None = None,
    force: bool = False,
    store: str | None = None,
) -> EpisodeTasksReport:
    """Turn the store's real episodes into tasks for a world, with no model.

    Args:
        world: The path of the world file.
        output: The world file to write, by default `world` itself. The tasks are added to a file beside it.
        n: The most tasks to add.
        test_share: The share of the tasks that get `split: test`.
        user: Give each task a `user` with `turns` or with a `goal`. By default, the prompt quotes the later turns.
        force: Replace `output` if it is another world that exists.
        store: The path of the episode store.
    """
    check_share(test_share)
    if user not in (None, *get_args(UserKind)):
        raise InputError(f"`user` is turns or goal, not {user!r}.")
    loaded, paths = load_with_named_paths(world, installed_plugins())
    if not (loaded.state.tables or loaded.state.sql):
        raise InputError(
            f"{world} has no records, so there is nothing for a task's check to compare. "
            "Learn them with `aw-bridge clone --from-episodes`, or add `state.records` and a program."
        )
    path = output or world
    out = Output(world, path, paths, path.with_name(f"{path.stem}.from-episodes.jsonl"))
    earlier = [task for _, task in read_lines(out.tasks)] if out.tasks.exists() else []
    if not (out.is_in_place or earlier):
        refuse_overwrite(path, force)
    taken = {task.id for task in loaded.tasks} | {str(task.get("id")) for task in earlier}
    taken |= {
        _task_id(task.prompt, task.model_dump(include={"user"}, exclude_defaults=True).get("user"))
        for task in loaded.tasks
        if task.prompt
    }
    tasks: list[JSON] = []
    rejected, examples = Counter[str](), dict[str, str]()
    with closing(open_store(Options.in_force(store=store).store_path)) as opened:
        bare = without_stale_reads(loaded).with_keys({"tasks": [], "faults": []})
        builder = TaskBuilder(bare, opened, user)
        for episode in real_episodes(opened, bare):
            if len(tasks) == n:
                break
            try:
                task = await builder.build(episode)
                if (task_id := _task_id(task["prompt"], task.get("user"))) in taken:
                    raise RejectedError("duplicate", shorten(" ".join(task["prompt"].split()), 60))
            except RejectedError as error:
                rejected[error.reason] += 1
                examples.setdefault(error.reason, f"{episode.summary.id}: {' '.join(str(error).split())}")
                continue
            taken.add(task_id)
            # Tasks with the same writes share a split, so that no test task is a rewording of a training task.
            split = split_of(sorted_json(task["checks"][0]["same_as"]), test_share)
            tasks.append({"id": task_id, **task, "split": split, "made_by": "aw-bridge"})
    if tasks:
        out.write(tasks, is_resumed=bool(earlier))
    return EpisodeTasksReport(
        world=str(path) if tasks else None,
        tasks=str(out.tasks),
        episodes=len(tasks) + rejected.total(),
        accepted=len(tasks),
        test_tasks=sum(task["split"] == "test" for task in tasks),
        rejected=dict(rejected.most_common()),
        examples=examples,
    )


def _task_id(prompt: str, user: JSON | None) -> str:
    """Return an id that is the same for prompts which differ only in case and spacing."""
    words = f"{prompt} {sorted_json(user) if user else ''}".casefold().split()
    return f"task-{digest(words)[:10]}"

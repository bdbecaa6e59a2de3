"""The `generate world` and `generate tasks` commands."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import click

from aw_bridge.authoring.generate.defaults import TEST_SHARE, USUAL_QUESTIONS
from aw_bridge.cli import options
from aw_bridge.cli.output import count, say, say_json, say_table, warn
from aw_bridge.util.errors import ModelError

_test_share = click.option(
    "--test-share",
    type=float,
    default=TEST_SHARE,
    metavar="SHARE",
    show_default=True,
    help="Of tasks with `split: test`.",
)
_seed = click.option("--seed", type=click.IntRange(0, 2**62), metavar="N", help="[default: random, and printed]")


@click.group()
def generate() -> None:
    """Make search worlds, and tasks for any world."""


@generate.command()
@click.option("-o", "--output", type=options.PATH, required=True, metavar="WORLD", help="With --count, a folder.")
@click.option("--domain", default="search", show_default=True, metavar="NAME", help="The kind of world.")
@click.option("--topic", metavar="TEXT", help="Have the model design this subject. [default: a built-in design]")
@click.option("--design", metavar="NAME|FILE", help="A built-in design, or one of your own.")
@click.option(
    "--from", "sources", type=options.PATH, multiple=True, help="Your own tables or documents. It can be repeated."
)
@click.option("--encoding", metavar="NAME", help="Of the files of --from, such as cp1252. [default: UTF-8]")
@click.option("--rows", type=int, metavar="N", help="Rows to invent. [default: 300 to 500]")
@click.option(
    "--questions", type=click.IntRange(0), default=USUAL_QUESTIONS, metavar="N", show_default=True, help="In a world."
)
@_test_share
@click.option("--exact", is_flag=True, help="Serve the pages as they are, with no model.")
@click.option("--count", type=options.POSITIVE, metavar="N", help="Make N worlds, from --seed and those after it.")
@click.option("--jobs", type=options.POSITIVE, metavar="J", help="Worlds at a time. [default: one for each core]")
@_seed
@click.option("--force", is_flag=True, help="Replace files that exist.")
@options.model_options
@options.as_json
def world(output: Path, jobs: int | None, as_json: bool, **flags: Any) -> None:
    """Make a world for search agents: a database, a web of pages that tell its facts, and questions about them.

    Example: aw-bridge generate world --exact --seed 1 -o world.yaml
    """
    import anyio

    from aw_bridge.authoring.generate.search.api import generate_world

    report = anyio.run(partial(generate_world, output, jobs=jobs or os.cpu_count() or 1, on_progress=warn, **flags))
    first, made = report.worlds[0], report.worlds
    rows, pages, tasks, tests = (sum(getattr(w, key) for w in made) for key in ("rows", "pages", "tasks", "test_tasks"))
    if tasks < flags["questions"] * len(made):
        warn(f"The data has no more than {count(tasks, 'question')}. A model writes others: aw-bridge generate tasks")
    if as_json:
        return say_json(report.model_dump())
    if report.design:
        say(f"Wrote {report.design}. Of the model's {report.replies} replies, {report.unusable} were unusable.")
    what = f"{first.path}, on {first.topic}" if len(made) == 1 else f"{len(made)} worlds to {output}"
    sizes = f"{count(rows, 'row')}, {count(pages, 'page')} and {count(tasks, 'task')}, {tests} of them for testing"
    return say(f"Wrote {what}: {sizes}. The seed was {first.seed}.")


@generate.command()
@click.argument("world", type=options.PATH)
@click.option("-n", type=options.POSITIVE, metavar="N", help="How many tasks to add. Optional with --from-episodes.")
@click.option(
    "-o", "--output", type=options.PATH, metavar="WORLD", help="It may be WORLD, as by default with --from-episodes."
)
@click.option("--from-episodes", is_flag=True, help="Make the tasks from the store's real episodes, with no model.")
@click.option(
    "--user",
    type=click.Choice(["turns", "goal"]),
    help="With --from-episodes: make conversations, whose user repeats the real turns or has a goal.",
)
@click.option("--about", metavar="TEXT", help="Tell the author what kind of task you want.")
@_test_share
@click.option("--max-proposals", type=options.POSITIVE, metavar="N", help="Give up after N. [default: ten a task]")
@options.jobs("Proposals")
@_seed
@click.option("--resume", is_flag=True, help="Go on from the proposals so far, also towards a higher -n.")
@click.option("--force", is_flag=True, help="Start afresh, and replace files that exist.")
@click.option(
    "--author", metavar="NAME", help="The model that proposes, written like --model. [default: the world model]"
)
@click.option("--author-url", metavar="URL", help="The author's server.")
@options.model_options
@options.store
@options.as_json
def tasks(world: Path, from_episodes: bool, as_json: bool, **flags: Any) -> int:
    """Make tasks for WORLD, and keep those that hold up in the simulator.

    A model proposes the tasks, and the command exits with 1 if fewer than N hold up. With --from-episodes, each task
    is what the user asked for in a real episode, and the command exits with 1 if no episode gives a task.

    Example: aw-bridge generate tasks world.yaml -n 200 -o world.yaml
    """
    if from_episodes:
        return _tasks_from_episodes(world, as_json, flags)
    if flags.pop("user"):
        raise click.UsageError("--user goes with --from-episodes.")
    for name, flag in (("n", "-n"), ("output", "-o")):
        if flags[name] is None:
            raise click.UsageError(f"Missing option '{flag}'. Only --from-episodes does without it.")
    return _proposed_tasks(world, as_json, flags)


def _tasks_from_episodes(world: Path, as_json: bool, flags: dict[str, Any]) -> int:
    import anyio

    from aw_bridge.authoring.generate.episode_tasks.api import tasks_from_episodes
    from aw_bridge.authoring.generate.episode_tasks.reasons import REASONS

    for name in ("about", "max_proposals", "seed", "resume", "author", "author_url"):
        if flags[name] is not None and flags[name] is not False:
            raise click.UsageError(f"--{name.replace('_', '-')} does not go with --from-episodes, which uses no model.")
    used = {name: flags[name] for name in ("n", "output", "test_share", "user", "force", "store")}
    report = anyio.run(partial(tasks_from_episodes, world, **used))
    if as_json:
        say_json(report.model_dump())
    else:
        say(f"{count(report.episodes, 'real episode')} gave {count(report.accepted, 'new task')}.")
        if report.rejected:
            rows = [(str(n), why, REASONS[why], report.examples[why]) for why, n in report.rejected.items()]
            say()
            say_table([("LEFT OUT", "REASON", "", "FOR EXAMPLE"), *rows])
        if report.world:
            say(f"\nWrote {report.world} and {report.tasks}. For testing: {report.test_tasks} of the new tasks.")
    return int(not report.accepted and "duplicate" not in report.rejected)


def _proposed_tasks(world: Path, as_json: bool, flags: dict[str, Any]) -> int:
    import anyio

    from aw_bridge.authoring.generate.tasks.api import generate_tasks
    from aw_bridge.authoring.generate.tasks.rejection import REASONS

    report = anyio.run(partial(generate_tasks, world, on_progress=warn, **flags))
    if as_json:
        say_json(report.model_dump())
    else:
        say(f"{report.accepted} of {count(report.proposed, 'proposal')} passed. The seed was {report.seed}.")
        if rows := [(str(number), reason, REASONS.get(reason, "")) for reason, number in report.rejected.items()]:
            say()
            say_table([("REJECTED", "REASON", ""), *rows])
            say(f"\nEach proposal is in {report.journal}.")
        if report.world:
            say(f"Wrote {report.world}, with {count(report.accepted, 'new task')}, {report.test_tasks} for testing.")
    if not report.accepted:
        raise ModelError(f"{report.author} proposed no valid task, so no world was written. Try a stronger --author.")
    if report.accepted < report.wanted:
        warn(f"That is fewer than {report.wanted}. To go on, add --resume and a higher --max-proposals.")
    return int(report.accepted < report.wanted)

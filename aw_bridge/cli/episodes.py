"""The `episodes` commands, which read and change the store."""

import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from aw_bridge.cli import options
from aw_bridge.cli.completion import episode_ids
from aw_bridge.cli.output import command_line, count, say, say_json, say_json_list, say_table, warn
from aw_bridge.cli.showing import reward, say_episode, say_summary
from aw_bridge.util.errors import ModelError

if TYPE_CHECKING:
    from aw_bridge.engine.log.steps import Summary
    from aw_bridge.wiring.archive import Archive

_MAX_LISTED = 100
_episode_options = options.together(
    click.argument("episode_id", metavar="ID", shell_complete=episode_ids),
    click.option("--world", type=options.PATH, help="Whose episode `current` is, if several worlds have one."),
    options.store,
    options.as_json,
)


def _open_archive(store: str | None) -> "Archive":
    from aw_bridge.wiring.archive import Archive

    return click.get_current_context().with_resource(Archive(store))


@click.group()
def episodes() -> None:
    """List, show, save, finish, fork and delete recorded episodes."""


@episodes.command("list")
@options.status
@options.of_task
@click.option("--run", metavar="RUN", help="Only episodes of the run with this id or --name.")
@click.option("--real/--simulated", default=None, help="Only episodes on real servers, or only the others.")
@click.option("--last", type=click.IntRange(1, 2**63 - 1), metavar="N", help="Only the newest N.")
@click.option(
    "--all", "show_all", is_flag=True, help=f"A table of all, not of the newest {_MAX_LISTED}. JSON always has all."
)
@options.store
@options.as_json
def list_(store: str | None, as_json: bool, show_all: bool, **filters: Any) -> None:
    """List episodes, oldest first.

    Example: aw-bridge episodes list --task refund --last 20
    """
    archive = _open_archive(store)
    if as_json:
        say_json_list(summary.model_dump() for summary in archive.summaries(**filters))
        return
    is_cut = filters["last"] is None and not show_all
    summaries = list(archive.summaries(**filters | {"last": _MAX_LISTED + 1} if is_cut else filters))
    if is_cut and len(summaries) > _MAX_LISTED:
        del summaries[0]
        warn(f"These are the newest {_MAX_LISTED}. For the others, pass --last N or --all.")
    if not summaries:
        is_filtered = any(value is not None for value in filters.values())
        warn(f"No {'matching ' if is_filtered else ''}episodes in {archive.path}.")
    else:
        say_table([("ID", "STARTED", "TASK", "STEPS", "STATUS", "REWARD"), *map(_row, summaries)])


@episodes.command()
@_episode_options
def show(episode_id: str, world: Path | None, store: str | None, as_json: bool) -> None:
    """Show an episode's steps, what they changed, its conversation, and the agent's model calls and output.

    ID may be `current`.

    Example: aw-bridge episodes show current
    """
    episode = (archive := _open_archive(store)).episode(episode_id, world)
    if as_json:
        listed = {
            "steps": [step.model_dump() for step in episode.steps()],
            "utterances": [said.model_dump() for said in episode.utterances()],
            "model_calls": [call.model_dump() for call in episode.model_calls()],
        }
        say_json(episode.summary().model_dump() | listed | episode.output().model_dump())
    else:
        say_episode(episode, archive.world(episode.id))


@episodes.command()
@_episode_options
@click.option("-o", "--output", required=True, type=options.PATH, metavar="FILE", help="The replay file to write.")
@click.option("--force", is_flag=True, help="Replace that file.")
def save(episode_id: str, world: Path | None, store: str | None, as_json: bool, output: Path, force: bool) -> None:
    """Save an episode as a replay file. ID may be `current`.

    Example: aw-bridge episodes save current -o tests/refund.replay.json
    """
    from aw_bridge.evaluation.replay.conventions import SUFFIX
    from aw_bridge.evaluation.replay.saving import check_output, save_episode

    check_output(output, force)
    archive = _open_archive(store)
    entry, _ = archive.find(episode_id, world)
    recording = save_episode(archive.store, entry, output, archive.store.masker)
    if as_json:
        say_json({"episode": entry.summary.id, "file": str(output), "passed": entry.summary.passed})
        return
    trusted = ["--world", entry.summary.world] if recording.code_checks else []
    say(f"Saved as {output}. To replay it: {command_line('replay', output, *trusted)} -- AGENT...")
    if not output.name.endswith(SUFFIX):
        warn(f"pytest, and `replay` of a folder, find only files whose names end in {SUFFIX}.")


@episodes.command()
@_episode_options
@click.option("--answer", metavar="TEXT", help="The agent's final answer, for checks that read it.")
@click.option(
    "--status",
    type=click.Choice(["completed", "truncated", "agent_error"]),
    default="completed",
    show_default=True,
    help="How the agent's run ended.",
)
@options.model_options
@options.judge_options
def finish(episode_id: str, world: Path | None, store: str | None, as_json: bool, **flags: Any) -> int:
    """End an episode and score it. ID may be `current`.

    Exits with 1 if the episode did not pass, and with 4 if the simulator failed in it. A model is needed only for
    checks that ask one.

    Example: aw-bridge episodes finish current --answer "Refunded 99."
    """
    import anyio

    archive = _open_archive(store)
    episode = archive.episode(episode_id, world)
    if episode.summary().finished is not None:
        warn(f"Episode {episode.id} had already finished, and stays as it was.")
    with redirect_stdout(sys.stderr):  # a user's check may print
        summary = anyio.run(lambda: archive.finish(episode.id, **flags))
    if as_json:
        say_json(summary.model_dump())
    else:
        say_summary(summary)
    return ModelError.exit_code if summary.status == "simulator_error" else 0 if summary.passed else 1


@episodes.command()
@_episode_options
@click.option("--at", required=True, type=int, metavar="N", help="How many steps to keep.")
@click.option("--id", "new_id", metavar="ID", help="The new episode's id. [default: made up]")
@click.option("--seed", type=int, metavar="N", help="A new seed, for other answers from here on. [default: the same]")
def fork(
    episode_id: str, world: Path | None, store: str | None, as_json: bool, at: int, new_id: str | None, seed: int | None
) -> None:
    """Start a new episode from another's first N steps, and print its id.

    Go on with it by that id, in `serve --episode` or in the URL.

    Example: aw-bridge episodes fork current --at 3 --id second-try
    """
    import anyio

    episode = _open_archive(store).episode(episode_id, world)
    forked = anyio.run(lambda: episode.fork(at, episode_id=new_id, seed=seed))
    if as_json:
        say_json(forked.summary().model_dump())
    else:
        say(forked.id)


@episodes.command()
@click.argument("ids", nargs=-1, metavar="[ID]...", shell_complete=episode_ids)
@click.option("--status", type=options.STATUS, help="Delete every episode with this status.")
@click.option("--all", "everything", is_flag=True, help="Delete every episode.")
@options.store
@options.as_json
def delete(ids: tuple[str, ...], status: str | None, everything: bool, store: str | None, as_json: bool) -> None:
    """Delete episodes, with the runs, worlds and model replies that only they used.

    A fidelity report that quotes one of them goes too.

    Example: aw-bridge episodes delete --status simulator_error
    """
    if sum(map(bool, (ids, status, everything))) != 1:
        raise click.UsageError("Say what to delete: ids, or --status, or --all.")
    archive = _open_archive(store)
    deleted = archive.delete(ids or [summary.id for summary in archive.summaries(status=status)])
    if as_json:
        say_json({"deleted": deleted})
    else:
        say(f"Deleted {count(len(deleted), 'episode')}.")


def _row(summary: "Summary") -> tuple[str, ...]:
    started = time.strftime("%Y-%m-%d %H:%M", time.localtime(summary.started))
    status = f"{summary.status} (real)" if summary.real else summary.status
    return summary.id, started, summary.task or "-", str(summary.step_count), status, reward(summary)

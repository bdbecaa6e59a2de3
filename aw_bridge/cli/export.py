"""The `export` command."""

from pathlib import Path
from typing import Any

import click

from aw_bridge.cli import options
from aw_bridge.cli.output import count, say, say_json, warn


@click.command()
@click.option(
    "--format", "name", required=True, metavar="NAME", help="chat, tokens, atif, awb, nemo-gym, openenv, or a plugin's."
)
@click.option("-o", "--output", required=True, type=options.PATH, metavar="PATH", help="The file or folder to write.")
@click.option("--episode", "ids", multiple=True, metavar="ID", help="Only this episode. It can be repeated.")
@options.of_task
@click.option("--run", metavar="RUN", help="Only episodes of the run with this id or --name.")
@options.status
@click.option("--min-reward", type=options.Number(0, 1), metavar="R", help="Only episodes with at least this reward.")
@click.option("--max-reward", type=options.Number(0, 1), metavar="R", help="Only episodes with at most this reward.")
@click.option("--max-length", type=options.POSITIVE, metavar="N", help="Leave out episodes with a row of more tokens.")
@click.option(
    "--world",
    type=options.PATH,
    help="The world whose tasks are the rows of nemo-gym and openenv. For a world model's data: prompt with it, "
    "and leave out the episodes that it has learnt from.",
)
@click.option("--split", type=options.SPLIT, help="For data rows: only this split. [default: all but the test split]")
@click.option(
    "--seeds", type=options.POSITIVE, metavar="N", help="For data rows: this many for each task. [default: 1]"
)
@click.option("--force", is_flag=True, help="Write to the output even if it exists.")
@options.store
@options.as_json
def export(name: str, output: Path, store: str | None, as_json: bool, **flags: Any) -> None:
    """Write the store's episodes in another format.

    `chat` is for supervised training, `tokens` for RL, and both are parquet if PATH ends in .parquet.
    `chat-swift` and `chat-llama-factory` are `chat` as those trainers need it. `atif` is a
    trajectory on each line. `awb` makes a benchmark for `aw-bridge bench` of the real episodes: a folder, or
    one file if PATH ends in .jsonl. `nemo-gym` and `openenv` write no episodes, but the tasks of --world as the data
    rows for `serve --protocol`.

    Example: aw-bridge export --format chat --min-reward 1 -o good.jsonl
    """
    from aw_bridge.reporting.export.exporting import export
    from aw_bridge.wiring.options import Options

    store_path = Options.in_force(store=store).store_path
    if name in options.PROTOCOLS:
        return _export_rows(name, output, store_path, as_json, **flags)
    if flags.pop("split") or flags.pop("seeds"):
        raise click.UsageError(f"--split and --seeds go with the formats {' and '.join(options.PROTOCOLS)}.")
    written = export(name, output, store_path, **flags)
    for remark in written.remarks:
        warn(f"aw-bridge: {remark}")
    if as_json:
        return say_json(written._asdict())
    rows = "" if written.rows is None else f" as {count(written.rows, 'row')}"
    say(f"Wrote {count(written.episodes, 'episode')}{rows} to {', '.join(written.files)}.")
    for reason, number in written.reasons.items():
        say(f"Left out {count(number, 'episode')}: {reason}.")
    return None


def _export_rows(protocol: str, output: Path, store: Path, as_json: bool, world: Path | None, **flags: Any) -> None:
    from aw_bridge.service.protocols.rows import export_rows

    task, split, seeds, force = map(flags.pop, ("task", "split", "seeds", "force"))
    if world is None or any(value not in (None, ()) for value in flags.values()):
        raise click.UsageError(f"--format {protocol} writes tasks. It needs --world, and takes no filter of episodes.")
    written = export_rows(protocol, world, output, store, task=task, split=split, seeds=seeds or 1, force=force)
    if as_json:
        return say_json(written._asdict())
    say(f"Wrote {count(written.tasks, 'task')} as {count(written.rows, 'row')} to {output}.")
    if written.held_out:
        say(f"Left out {count(written.held_out, 'task')} of the test split. For those, add --split test.")
    return None

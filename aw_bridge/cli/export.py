"""The `export` command."""

from pathlib import Path
from typing import Any

import click

from aw_bridge.cli import options
from aw_bridge.cli.output import count, say, say_json, warn


@click.command()
@click.option("--format", "name", required=True, metavar="NAME", help="chat, tokens, atif, awb, or a plugin's.")
@click.option("-o", "--output", required=True, type=options.PATH, metavar="PATH", help="The file or folder to write.")
@click.option("--episode", "ids", multiple=True, metavar="ID", help="Only this episode. It can be repeated.")
@options.of_task
@click.option("--run", metavar="ID", help="Only episodes of this run.")
@options.status
@click.option("--min-reward", type=options.Number(0, 1), metavar="R", help="Only episodes with at least this reward.")
@click.option("--max-reward", type=options.Number(0, 1), metavar="R", help="Only episodes with at most this reward.")
@click.option("--max-length", type=options.POSITIVE, metavar="N", help="Leave out episodes with a row of more tokens.")
@click.option(
    "--world", type=options.PATH, help="Prompt with this world, and leave out the episodes that it has learnt from."
)
@click.option("--force", is_flag=True, help="Write to the output even if it exists.")
@options.store
@options.as_json
def export(name: str, output: Path, store: str | None, as_json: bool, **flags: Any) -> None:
    """Write the store's episodes in another format.

    `chat` is for supervised training, `tokens` for RL, and both are parquet if PATH ends in .parquet.
    `chat-swift` and `chat-llama-factory` are `chat` as those trainers need it. `atif` is a
    trajectory on each line. `awb` makes a benchmark for `aw-bridge bench` of the real episodes: a folder, or
    one file if PATH ends in .jsonl.

    Example: aw-bridge export --format chat --min-reward 1 -o good.jsonl
    """
    from aw_bridge.reporting.export.exporting import export
    from aw_bridge.wiring.options import Options

    written = export(name, output, Options.in_force(store=store).store_path, **flags)
    for remark in written.remarks:
        warn(f"aw-bridge: {remark}")
    if as_json:
        return say_json(written._asdict())
    rows = "" if written.rows is None else f" as {count(written.rows, 'row')}"
    say(f"Wrote {count(written.episodes, 'episode')}{rows} to {', '.join(written.files)}.")
    for reason, number in written.reasons.items():
        say(f"Left out {count(number, 'episode')}: {reason}.")
    return None

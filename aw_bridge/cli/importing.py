"""The `import` command."""

from pathlib import Path

import click

from aw_bridge.cli import options
from aw_bridge.cli.output import command_line, count, say, say_json, warn


@click.command("import")
@click.argument("files", nargs=-1, required=True, type=options.PATH, metavar="FILE...")
@click.option("--server", default="tools", show_default=True, metavar="NAME", help="For tools whose trace names none.")
@click.option(
    "--format",
    "format_name",
    metavar="NAME",
    help="messages, otel, langfuse, langsmith, claude-code, atif, or a plugin's. [default: detected]",
)
@options.store
@options.as_json
def import_(files: tuple[Path, ...], server: str, format_name: str | None, store: str | None, as_json: bool) -> None:
    """Store traces and message logs as real episodes.

    It reads OpenAI and Anthropic messages, OpenTelemetry spans, exports of Langfuse and LangSmith, Claude Code's logs
    and ATIF. Secrets are masked, and a conversation that was imported before is not added again.

    Example: aw-bridge import traces.jsonl --server shop
    """
    from aw_bridge.recording.importing.api import import_traces
    from aw_bridge.wiring.options import Options

    report = import_traces(files, Options.in_force(store=store).store_path, server=server, format_name=format_name)
    for note in report.notes:
        warn(f"aw-bridge: {note}")
    if as_json:
        return say_json(report.model_dump())
    added = f"{count(report.episodes, 'episode')} and {count(report.steps, 'step')}"
    say(f"Imported {added} ({', '.join(report.formats)}).")
    if report.updated:
        say(f"Updated {count(report.updated, 'episode')} that had grown.")
    if report.known:
        say(f"Skipped {count(report.known, 'episode')} that the store already has.")
    if report.without_calls:
        say(f"Skipped {count(report.without_calls, 'conversation')} with no usable tool call.")
    for name, tools in report.tools.items():
        inferred = f", {len(report.inferred[name])} with an inferred schema" if name in report.inferred else ""
        say(f"The server {name!r} has {count(len(tools), 'tool')}{inferred}.")
    return say(f"Next: {command_line('clone', '-o', 'world.yaml', '--from-episodes', store=store)}")

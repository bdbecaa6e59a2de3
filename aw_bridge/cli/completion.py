"""The `completion` command, and the functions that complete the names that click can't know."""

import os
from pathlib import Path

import click
from click.shell_completion import CompletionItem, get_completion_class

from aw_bridge.cli.output import say
from aw_bridge.util.errors import BridgeError

_SHELLS = ("bash", "zsh", "fish")
_NEWEST = 200


@click.command()
@click.argument("shell", type=click.Choice(_SHELLS), required=False)
@click.pass_context
def completion(context: click.Context, shell: str | None) -> None:
    """Print the script that completes commands, flags, files, tasks, faults and episode ids in your shell.

    Put `eval "$(aw-bridge completion)"` into .bashrc or .zshrc, or `aw-bridge completion | source` into config.fish.

    Example: aw-bridge completion zsh
    """
    if (kind := get_completion_class(shell or Path(os.environ.get("SHELL", "")).name)) is None:
        raise click.UsageError(f"Name your shell: {', '.join(_SHELLS)}.")
    say(kind(context.find_root().command, {}, "aw-bridge", "_AW_BRIDGE_COMPLETE").source())


def files(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    """Complete a file name."""
    return [CompletionItem(typed, type="file")]


def episode_ids(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    """Complete the id of one of the store's newest episodes."""
    from aw_bridge.wiring.archive import Archive

    try:
        with Archive(context.params.get("store")) as archive:
            return [summary.id for summary in archive.summaries(last=_NEWEST) if summary.id.startswith(typed)]
    except BridgeError:
        return []


def task_ids(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    """Complete a task's id, from the world that was typed or else from the store's episodes."""
    from aw_bridge.engine.extension.plugins import installed_plugins
    from aw_bridge.engine.loading.world_file import load_world
    from aw_bridge.wiring.archive import Archive
    from aw_bridge.wiring.opening import world_path

    try:
        # While an option lacks its value, click leaves the arguments before it unparsed.
        if world := context.params.get("world") or next(iter(context.args), None):
            ids = [task.id for task in load_world(world_path(world), installed_plugins()).tasks]
        else:
            with Archive(context.params.get("store")) as archive:
                ids = [summary.task for summary in archive.summaries(last=_NEWEST) if summary.task]
    except BridgeError:
        return []
    return [name for name in dict.fromkeys(ids) if name.startswith(typed) and name.isprintable()]


def fault_kinds(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    """Complete the last fault kind in a comma-separated list."""
    from aw_bridge.engine.extension.plugins import installed_plugins

    earlier, comma, last = typed.rpartition(",")
    return [earlier + comma + kind for kind in ("all", *sorted(installed_plugins().faults)) if kind.startswith(last)]

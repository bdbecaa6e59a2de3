"""`completion`, and what completes the names that click can't know."""

import os
from pathlib import Path

import click
from click.shell_completion import CompletionItem, get_completion_class

from aw_bridge.cli.output import say
from aw_bridge.engine.errors import BridgeError

_SHELLS = ("bash", "zsh", "fish")
_NEWEST = 200


@click.command()
@click.argument("shell", type=click.Choice(_SHELLS), required=False)
@click.pass_context
def completion(context: click.Context, shell: str | None) -> None:
    """Print the script that completes commands, flags, files and episode ids in your shell.

    Put `eval "$(aw-bridge completion)"` into .bashrc or .zshrc, or `aw-bridge completion | source` into config.fish.

    Example: aw-bridge completion zsh
    """
    if (kind := get_completion_class(shell or Path(os.environ.get("SHELL", "")).name)) is None:
        raise click.UsageError(f"Name your shell: {', '.join(_SHELLS)}.")
    say(kind(context.find_root().command, {}, "aw-bridge", "_AW_BRIDGE_COMPLETE").source())


def files(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    return [CompletionItem(typed, type="file")]


def episode_ids(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    from aw_bridge.workflows.archive import Archive

    try:
        with Archive(context.params.get("store")) as archive:
            return [summary.id for summary in archive.summaries(last=_NEWEST) if summary.id.startswith(typed)]
    except BridgeError:
        return []

"""The `domains` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from aw_bridge.cli import options
from aw_bridge.cli.output import say, say_json, say_table, warn
from aw_bridge.util.errors import InputError, suggest

if TYPE_CHECKING:
    from aw_bridge.engine.extension.plugins import Plugins


@click.command()
@click.argument("name", required=False)
@options.as_json
def domains(name: str | None, as_json: bool) -> None:
    """List the installed domains, or print the starter world of the one named, to begin your own from.

    Example: aw-bridge domains swe > world.yaml
    """
    from aw_bridge.engine.extension.plugins import installed_plugins
    from aw_bridge.util.documents.text import read_text

    plugins = installed_plugins()
    if name is None:
        rows = [_describe(name, plugins) for name in plugins.domains]
        if as_json:
            say_json(rows)
        else:
            listed = [(row["name"], ", ".join(row["tasks"]) or "-") for row in rows]
            say_table([("DOMAIN", "TASKS OF ITS STARTER WORLD"), *listed])
    elif name not in plugins.domains:
        raise InputError(f"There is no domain {name!r}. {suggest(name, plugins.domains)}")
    elif (starter := plugins.domains[name].starter) is None:
        raise InputError(f"The domain {name!r} has no starter world.")
    elif as_json:
        say_json(_describe(name, plugins))
    else:
        say(read_text(Path(starter)).removesuffix("\n"))


def _describe(name: str, plugins: "Plugins") -> dict[str, Any]:
    from aw_bridge.engine.loading.world_file import load_world

    about: dict[str, Any] = {"name": name, "starter": None, "tools": [], "tasks": []}
    if starter := plugins.domains[name].starter:
        try:
            world = load_world(Path(starter), plugins)
        except Exception as error:  # a broken third-party world must not hide the others
            warn(f"aw-bridge: the starter world of {name!r} is broken: {error}")
            return about
        tools = [tool.name for server in world.servers.values() for tool in server.tools]
        about |= {"starter": str(starter), "tools": tools, "tasks": [task.id for task in world.tasks]}
    return about

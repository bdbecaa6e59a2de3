"""The `swap` command."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from aw_bridge.cli import options
from aw_bridge.cli.clone import clone_options
from aw_bridge.cli.output import command_line, say, say_json


@click.command()
@click.argument("config", type=options.PATH)
@click.option("-o", "--output", required=True, type=options.PATH, metavar="CONFIG", help="The config to write.")
@click.option(
    "--world",
    type=options.PATH,
    default="world.yaml",
    show_default=True,
    help="The world to serve. If it is missing, it is cloned from CONFIG.",
)
@clone_options
@click.option("--episode", metavar="ID", help="Write this episode into every entry.")
@options.task
@options.seed
@options.host
@options.port(lowest=1)
@options.model_options
@options.store
@options.as_json
def swap(config: Path, output: Path, as_json: bool, **flags: Any) -> None:
    """Write the simulated twin of an MCP config.

    The twin has the same servers, tools, transports and settings. Point the agent at it, and a world model answers
    its calls while the store records them.

    Example: aw-bridge swap mcp.json -o mcp.sim.json
    """
    import anyio

    from aw_bridge.authoring.swap import Serving, swap
    from aw_bridge.wiring.options import Options

    cloning = {name: flags.pop(name) for name in ("keep", "inputs", "timeout", "force", "snapshot")}
    placement = {name: flags.pop(name) for name in ("world", "episode", "task", "seed", "host", "port")}
    serving = Serving(options=Options.in_force(**flags), **placement)
    swapped = anyio.run(partial(swap, config, output, serving, **cloning))
    if as_json:
        say_json({"config": str(output.absolute())} | vars(swapped) | {"kept": list(cloning["keep"])})
        return
    if swapped.cloned:
        say(f"Wrote {serving.world}. Describe the initial state there: it is what makes answers true to life.")
    else:
        say(f"Using the tools in {serving.world}. No real server was contacted.")
    say(f"Wrote {output}. Simulated: {', '.join(swapped.simulated)}.")
    if swapped.disabled:
        say(f"Disabled, and without their real launch settings: {', '.join(swapped.disabled)}.")
    if cloning["keep"]:
        say(f"Still REAL: {', '.join(cloning['keep'])}.")
    store = serving.options.store and serving.options.store_path
    if swapped.http_arguments:
        say(f"Before the agent runs, start the server:\n  {command_line(*swapped.http_arguments)}")
    if swapped.episode:
        finish = command_line("episodes", "finish", swapped.episode, store=store)
        say(f"After each run, end its episode:\n  {finish}")
    say(f"To see what was recorded:\n  {command_line('view', store=store)}")

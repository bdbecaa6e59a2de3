"""The `record` command, and the `proxy` command that its configs start."""

from pathlib import Path
from typing import Any

import click

from aw_bridge.cli import options
from aw_bridge.cli.output import command_line, say, say_json
from aw_bridge.cli.serve import choose_episode, take_stdout

_episode = click.option(
    "--episode", metavar="ID", help="An id, or `current`. [default: one episode for each agent process]"
)


@click.command()
@click.argument("config", type=options.PATH)
@click.option("-o", "--output", required=True, type=options.PATH, metavar="CONFIG", help="The config to write.")
@click.option("--keep", multiple=True, metavar="NAME", help="Leave this server as it is, and unrecorded.")
@click.option("--unmasked", multiple=True, metavar="VARIABLE", help="This variable of `env` is no secret.")
@_episode
@click.option("--force", is_flag=True, help="Write to the output even if it exists.")
@options.store
@options.as_json
def record(config: Path, output: Path, store: str | None, as_json: bool, **flags: Any) -> None:
    """Write a config that passes all calls to the REAL servers, and records them.

    The agent sees what it would without it. Secrets are masked in what is stored. The recordings are what
    `clone --from-episodes` learns from, and what `fidelity` measures the simulator against.

    Example: aw-bridge record mcp.json -o mcp.rec.json
    """
    from aw_bridge.authoring.record import record
    from aw_bridge.wiring.options import Options

    written = record(config, output, Options.in_force(store=store).store_path, **flags)
    if as_json:
        return say_json(written)
    say(f"Wrote {output}. REAL and recorded: {', '.join(written['recorded'])}.")
    if written["now_stdio"]:
        say(f"Reached through a stdio proxy in place of their URLs: {', '.join(written['now_stdio'])}.")
    if written["kept"]:
        say(f"REAL and not recorded: {', '.join(written['kept'])}.")
    say("Values of `env` and of headers are stored as [redacted]. For one that is no secret, pass --unmasked VARIABLE.")
    say(f"It holds whatever keys {config} does, so keep it as private.")
    return say(f"Point the agent at it. To see what was recorded:\n  {command_line('view', store=store)}")


class _WithServer(options.WithOptionalAgent):
    agent_usage = "[-- COMMAND...]"


@click.command(cls=_WithServer)
@click.option("--server", required=True, metavar="NAME", help="The server's name in the episode.")
@click.option("--from", "origin", default="recorded", metavar="CONFIG", help="Servers of one config share episodes.")
@_episode
@click.option(
    "--mask", "masked", multiple=True, metavar="VARIABLE", help="Keep this variable's value out of the store."
)
@click.option(
    "--header", "headers", multiple=True, metavar="NAME", help="Send it. The Nth has its value in AW_BRIDGE_HEADER_N."
)
@click.option("--transport", type=click.Choice(["http", "sse"]), help="What the URL speaks. [default: try both]")
@options.store
def proxy(agent: list[str] | None, episode: str | None, store: str | None, **flags: Any) -> int:
    """Relay a real server on stdio, and record its calls. `record` writes this command into a config.

    The server is COMMAND, or else the one at the URL in AW_BRIDGE_URL.

    Example: aw-bridge proxy --server git -- uvx mcp-server-git
    """
    wire = take_stdout("")

    from aw_bridge.recording.proxy import proxy
    from aw_bridge.wiring.options import Options

    path = Options.in_force(store=store).store_path
    return proxy(agent or [], wire.fileno(), episode=choose_episode(episode), store=path, **flags)

"""`serve`."""

import os
import sys
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click
from click.core import ParameterSource

from aw_bridge.cli import options
from aw_bridge.cli.output import warn
from aw_bridge.engine.errors import InputError

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from aw_bridge.engine.runtime import Switchboard


@click.command()
@click.argument("world", type=options.PATH)
@click.option("--server", metavar="NAME", help="The server to serve over stdio, if the world has several.")
@click.option("--episode", metavar="ID", help="An id, or `current`. [default: one episode for each agent process]")
@options.task
@options.seed
@click.option("--http", is_flag=True, help="Serve every server, at /e/EPISODE/SERVER/mcp and /e/EPISODE/SERVER/sse.")
@options.host
@options.port()
@click.option("--policy-url", metavar="URL", help="With --http: give each episode a gateway to this model server.")
@click.option("--policy-model", metavar="NAME", help="Ask that server for this model, whichever a request names.")
@options.tokens
@options.model_options
@options.store
def serve(
    world: Path,
    server: str | None,
    episode: str | None,
    task: str | None,
    seed: int | None,
    http: bool,
    host: str,
    port: int,
    **flags: Any,
) -> None:
    """Serve a world over MCP: one server on stdio, or all of them on streamable HTTP and SSE.

    WORLD is a file, or the name of a domain for its starter world: see `aw-bridge domains`.

    Example: aw-bridge serve world.yaml --http
    """
    source = click.get_current_context().get_parameter_source
    if http and (server or episode):
        raise click.UsageError("With --http, the URL names the server and the episode. Drop --server and --episode.")
    if not http and {source("host"), source("port")} != {ParameterSource.DEFAULT}:
        raise click.UsageError("--host and --port go with --http.")
    policy = {name: flags.pop(name) for name in ("policy_url", "policy_model", "tokens")}
    if any(value is not None for value in policy.values()) and not (http and policy["policy_url"]):
        raise click.UsageError("--policy-url goes with --http, and --policy-model and --tokens go with both.")
    wire = None if http else take_stdout(" For a server with URLs, add --http.")

    import anyio

    from aw_bridge.engine.plugins import installed_plugins
    from aw_bridge.engine.runtime import Switchboard
    from aw_bridge.engine.world_file import WorldFile
    from aw_bridge.workflows.opening import open_runtime, origin_of, world_path

    world = world_path(world)
    file = WorldFile(world, installed_plugins())
    if wire:
        server, episode = _choose_server(server, list(file.current().servers)), choose_episode(episode)
        file.current().server(server)

    async def run() -> None:
        async with aclosing(open_runtime(file.current, origin_of(world), **flags)) as runtime:
            switchboard = Switchboard(runtime, task, seed)
            if wire and server and episode:
                from aw_bridge_servers.mcp.stdio import serve_stdio

                await serve_stdio(switchboard, server, episode, wire)
            else:
                from aw_bridge.workflows.http_api.app import EpisodeApi

                async with aclosing(EpisodeApi(runtime, {"task": task, "seed": seed}, **policy)) as api:
                    await _serve_http(switchboard, api.app, host, port)

    anyio.run(run)


def take_stdout(hint: str) -> TextIO:
    """Keep the real stdout for MCP alone. From here on, whatever a plugin or a library prints goes to stderr."""
    wire = os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n", closefd=False)
    os.dup2(2, 1)
    if sys.stdin.isatty():
        warn(f"aw-bridge: waiting for an MCP client on stdin.{hint}")
    return wire


def _choose_server(given: str | None, names: list[str]) -> str:
    if given is None and len(names) > 1:
        raise InputError(
            f"The world has several servers. Pass --server with one of: {', '.join(names)}. Or use --http."
        )
    return names[0] if given is None else given


def choose_episode(given: str | None) -> str:
    from aw_bridge.engine.runtime import process_holder
    from aw_bridge.engine.store.store import check_episode_id
    from aw_bridge_servers.mcp.agent_process import agent_identity

    if given is None:
        return process_holder(agent_identity())
    check_episode_id(given)
    return given


async def _serve_http(switchboard: "Switchboard", api: "ASGIApp", host: str, port: int) -> None:
    from aw_bridge.engine.store.store import CURRENT
    from aw_bridge_servers.listening import is_loopback, listen
    from aw_bridge_servers.mcp import urls
    from aw_bridge_servers.mcp.http import serve_http

    with listen(host, port) as listener:
        base = urls.origin(host, listener.getsockname()[1])
        if not is_loopback(host):
            warn(f"aw-bridge: listening on {host} with no login: whoever can reach it can use the model and the store.")
        lines = [f"  {urls.server_url(base, CURRENT, name)}" for name in switchboard.world.servers]
        lines += ["For SSE, end a URL in /sse. Any id can replace `current`.", f"For trainers: {base}/openapi.json"]
        warn("\n".join([f"Serving on {base}", *lines]))
        await serve_http(switchboard, listener, host, api)

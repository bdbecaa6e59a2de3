"""The `serve` command."""

import os
import sys
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click
from click.core import ParameterSource

from aw_bridge.cli import options
from aw_bridge.cli.output import warn
from aw_bridge.runner import defaults
from aw_bridge.util.errors import InputError
from aw_bridge.util.limits import MAX_STEPS

if TYPE_CHECKING:
    from aw_bridge.engine.episodes.runtime import Runtime
    from aw_bridge.wiring.models import ChosenModels

_SERVICE_FLAGS = ("token_file", "idle", "grace", "protocol", "max_steps")
_IDLE_SECONDS, _SESSION_IDLE_SECONDS = 300, 3600


@click.command()
@click.argument("world", type=options.PATH)
@click.option("--server", metavar="NAME", help="The server to serve over stdio, if the world has several.")
@click.option("--episode", metavar="ID", help="An id, or `current`. [default: one episode for each agent process]")
@options.task
@options.seed
@click.option("--http", is_flag=True, help="Serve every server, at /e/EPISODE/SERVER/mcp and /e/EPISODE/SERVER/sse.")
@click.option(
    "--protocol",
    type=click.Choice(options.PROTOCOLS),
    help="With --http: be an environment for trainers that speak this protocol.",
)
@click.option(
    "--max-steps",
    type=click.IntRange(1, MAX_STEPS),
    metavar="N",
    help=f"The most tool calls in an episode that a trainer starts. [default: {defaults.MAX_STEPS} with --protocol]",
)
@options.host
@options.port()
@click.option(
    "--token-file",
    type=options.PATH,
    metavar="FILE",
    help="Ask clients for this token. [env: AW_BRIDGE_TOKEN holds it]",
)
@click.option(
    "--idle",
    type=options.Number(0.01, 10**9),
    metavar="SECONDS",
    help="After this long without a call, an episode leaves memory, and a protocol's session ends. "
    f"[default: {_IDLE_SECONDS}, or {_SESSION_IDLE_SECONDS} with --protocol]",
)
@click.option(
    "--grace",
    type=options.Number(0, 10**9),
    default=120,
    show_default=True,
    metavar="SECONDS",
    help="How long a shutdown waits for calls under way.",
)
@click.option("--policy-url", metavar="URL", help="With --http: give each episode a gateway to this model server.")
@click.option("--policy-model", metavar="NAME", help="Ask that server for this model, whichever a request names.")
@options.tokens
@options.model_options
@options.judge_options
@options.user_options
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
    if not http and {source(name) for name in _SERVICE_FLAGS} != {ParameterSource.DEFAULT}:
        raise click.UsageError("--protocol, --max-steps, --token-file, --idle and --grace go with --http.")
    service = {name: flags.pop(name) for name in _SERVICE_FLAGS}
    policy = {name: flags.pop(name) for name in ("policy_url", "policy_model", "tokens")}
    if service["protocol"] == "nemo-gym" and policy["policy_url"]:
        raise click.UsageError("--policy-url does not go with --protocol nemo-gym, whose trainer calls the policy.")
    if any(value is not None for value in policy.values()) and not (http and policy["policy_url"]):
        raise click.UsageError("--policy-url goes with --http, and --policy-model and --tokens go with both.")
    wire = None if http else take_stdout(" For a server with URLs, add --http.")

    import anyio

    from aw_bridge.engine.episodes.router import EpisodeRouter
    from aw_bridge.engine.extension.plugins import installed_plugins
    from aw_bridge.engine.loading.world_file import WorldFile
    from aw_bridge.wiring.models import ChosenModels
    from aw_bridge.wiring.opening import make_runtime, origin_of, world_path
    from aw_bridge_servers.mcp.agent_process import agent_variables
    from aw_bridge_servers.mcp.stdio import serve_stdio

    world = world_path(world)
    file = WorldFile(world, installed_plugins())
    if wire:
        server, episode = _choose_server(server, list(file.current().servers)), choose_episode(episode)
        file.current().server(server)

    async def run() -> None:
        models = ChosenModels.chosen(file.current(), **flags)
        async with aclosing(make_runtime(file.current, origin_of(world), models)) as runtime:
            if wire and server and episode:
                runtime.store.masker.add_variables(agent_variables().items())
                await serve_stdio(EpisodeRouter(runtime, task, seed), server, episode, wire)
            else:
                await _serve_http(runtime, models, host, port, {"task": task, "seed": seed}, policy, **service)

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
    """Return the id that the user gave, or else a name that stands for the agent process's own episode."""
    from aw_bridge.engine.episodes.router import process_holder
    from aw_bridge.engine.store.store import check_episode_id
    from aw_bridge_servers.mcp.agent_process import agent_identity

    if given is None:
        return process_holder(agent_identity())
    check_episode_id(given)
    return given


async def _serve_http(
    runtime: "Runtime",
    models: "ChosenModels",
    host: str,
    port: int,
    start: dict[str, Any],
    policy: dict[str, Any],
    *,
    token_file: Path | None,
    idle: float | None,
    grace: float,
    protocol: str | None,
    max_steps: int | None,
) -> None:
    from aw_bridge.engine.store.store import CURRENT
    from aw_bridge.service.access import Access
    from aw_bridge.service.api.app import EpisodeApi
    from aw_bridge.service.api.routes import ApiState
    from aw_bridge.service.episodes import Defaults, TrainerEpisodes
    from aw_bridge.service.metrics import Metrics
    from aw_bridge.service.protocols.nemo_gym import NemoGym
    from aw_bridge.service.protocols.openenv import OpenEnv
    from aw_bridge.service.serving import Service, ServiceRouter
    from aw_bridge_servers.listening import listen
    from aw_bridge_servers.mcp import urls

    access = Access.on(host, token_file)._replace(deletions=runtime.store.deletions)
    limit = max_steps or (defaults.MAX_STEPS if protocol else None)
    episodes = TrainerEpisodes(runtime, models.pool, Defaults(**start, max_steps=limit))
    router = ServiceRouter(episodes)
    speaker = (NemoGym if protocol == "nemo-gym" else OpenEnv)(episodes) if protocol else None
    idle = idle or (_SESSION_IDLE_SECONDS if protocol else _IDLE_SECONDS)
    async with aclosing(EpisodeApi(ApiState(episodes, access, bool(policy["policy_url"])), **policy)) as api:
        service = Service(episodes, router, api.app, speaker, access, Metrics(runtime, models), idle, grace)
        with listen(host, port) as listener:
            base = urls.origin(host, listener.getsockname()[1])
            lines = [f"  {urls.server_url(base, CURRENT, name)}" for name in router.world.servers]
            lines += ["For SSE, end a URL in /sse. Any id can replace `current`.", f"For trainers: {base}/openapi.json"]
            if protocol:
                lines = [f"For its data rows: aw-bridge export --format {protocol} --world WORLD -o rows.jsonl"]
            if access.token:
                keyed = "" if protocol else " POST /api/episodes gives URLs for an agent."
                lines.append(f"Clients send `Authorization: Bearer TOKEN`.{keyed}")
            warn("\n".join([f"Serving on {base}", *lines]))
            await service.serve(listener, host)

"""The `swap` and `clone` commands."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from aw_bridge.cli import options
from aw_bridge.cli.output import command_line, count, say, say_json
from aw_bridge.util.errors import InputError

if TYPE_CHECKING:
    from aw_bridge.authoring.clone.from_config import Cloned
    from aw_bridge.authoring.from_recordings.learn import Learnt
    from aw_bridge.engine.world.world import Server


def _parse_inputs(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in value for value in values):
        raise click.BadParameter("write it as ID=VALUE.")
    return {name: text for name, _, text in (value.partition("=") for value in values)}


_clone_options = options.together(
    click.option("--keep", multiple=True, metavar="NAME", help="Leave this server real, and out of the world."),
    click.option(
        "--input", "inputs", multiple=True, metavar="ID=VALUE", callback=_parse_inputs, help="A value for ${input:ID}."
    ),
    click.option(
        "--timeout",
        type=options.Number(0, min_open=True),
        default=120,
        metavar="SECONDS",
        help="How long a real server may take to start and list its tools. [default: 120]",
    ),
    click.option("--snapshot", is_flag=True, help="Start a filesystem server's folders from their real files."),
    click.option("--force", is_flag=True, help="Write to the output even if it exists."),
)


@click.command(cls=options.WithOptionalAgent)
@click.argument("config", type=options.PATH, required=False)
@click.option("-o", "--output", required=True, type=options.PATH, metavar="WORLD", help="The world file to write.")
@_clone_options
@options.stdin
@click.option("--from-episodes", is_flag=True, help="Add examples, wordings and state from the store's real episodes.")
@click.option(
    "--episode",
    "ids",
    multiple=True,
    metavar="ID",
    help="Learn from this episode. It can be repeated. [default: all but the newest third]",
)
@options.store
@options.as_json
def clone(
    config: Path | None,
    agent: list[str] | None,
    output: Path,
    from_episodes: bool,
    ids: tuple[str, ...],
    store: str | None,
    as_json: bool,
    **cloning: Any,
) -> None:
    """Make a world from real servers' tool lists: those of CONFIG, or those that AGENT opens. No tool is called.

    With --force, an existing world gets fresh lists and any new servers, and keeps its state, tasks and examples.
    With --from-episodes and neither CONFIG nor AGENT, the world learns from recordings, and no server is contacted.
    In AGENT, {task} stands for "Hello.", since there are no tasks yet.

    Example: aw-bridge clone -o world.yaml -- python agent.py {task}
    """
    from aw_bridge.authoring.from_recordings.learn import learn, prepare
    from aw_bridge.wiring.options import Options

    if (config and agent is not None) or (config is None and agent is None and not from_episodes):
        raise click.UsageError("Give either an MCP config, or `--` and the agent's command.")
    if ids and not from_episodes:
        raise click.UsageError("--episode goes with --from-episodes.")
    store_path, report = Options.in_force(store=store).store_path, dict[str, Any](world=str(output.absolute()))
    if from_episodes and (config or agent is not None) and output.is_file() and not cloning["force"]:
        raise InputError(
            f"{output} already exists. To add to it: {command_line('clone', '-o', output)} "
            "--from-episodes. To list its tools again as well, pass --force, which keeps all else."
        )
    if from_episodes:
        prepare(store_path, ids, None if config or agent is not None else output)
    if config or agent is not None:
        cloned = _clone_servers(config, agent, output, **cloning)
        tools = {name: list(server.tools_by_name) for name, server in cloned.servers.items()}
        report |= {"servers": tools, "kept": cloned.left_out}
        if not as_json:
            say(f"Wrote {output}: {', '.join(_describe(name, server) for name, server in cloned.servers.items())}.")
        if agent and not as_json:
            running = command_line("run", output, "--", *agent)
            say(f"Describe the initial state there, and add tasks with checks. Then: {running}")
            if not any("{task}" in word for word in (*agent, *cloning["stdin"])):
                say("If the agent takes a prompt, write {task} in its place, so that it gets each task's.")
        if cloned.left_out and not as_json:
            say(f"Left out, for `run --keep`: {', '.join(cloned.left_out)}.")
    if from_episodes:
        report["learnt"] = (learnt := learn(output, store_path, ids))._asdict()
        if not as_json:
            _say_learnt(learnt, output)
    if as_json:
        say_json(report)


def _clone_servers(
    config: Path | None, agent: list[str] | None, output: Path, stdin: tuple[str, ...], inputs: Any, **cloning: Any
) -> "Cloned":
    import anyio

    if stdin if config else inputs:
        raise click.UsageError("--stdin goes with an agent, and --input with a config.")
    if config:
        from aw_bridge.authoring.clone.from_config import clone
        from aw_bridge.mcp_config.config import read_config

        return anyio.run(partial(clone, read_config(config), output, inputs=inputs, **cloning))
    from aw_bridge.authoring.clone.from_agent import clone_agent
    from aw_bridge.runner.agents.command import AgentCommand

    return anyio.run(partial(clone_agent, AgentCommand(agent or [], stdin), output, **cloning))


def _say_learnt(learnt: "Learnt", world: Path) -> None:
    if not learnt.learnt_from:
        say(f"The episodes show nothing that {world} lacks. To learn a tool anew, delete its examples first.")
        return
    added = [count(learnt.examples, "example"), count(learnt.refusals, "wording") + " for bad arguments"]
    added += [count(learnt.files, "file"), count(learnt.records, "record"), count(learnt.reads, "recorded read")]
    say(f"Added to {world}, from {count(len(learnt.learnt_from), 'real episode')}: {', '.join(added)}.")
    say("It is real data, so read it before you share the world.")
    if learnt.held_out:
        scoring = command_line("fidelity", world)
        say(f"{count(len(learnt.held_out), 'episode')} supplied nothing, and can score it: {scoring}")
    else:
        say("Every episode supplied something. Record more, so that `aw-bridge fidelity` has some to score.")


def _describe(name: str, server: "Server") -> str:
    domain = "" if server.domain == "mcp" else f", domain {server.domain}"
    return f"{name} ({count(len(server.tools), 'tool')}{domain})"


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
@_clone_options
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

"""The `clone` command."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from aw_bridge.cli import learning, options
from aw_bridge.cli.interface import agent_arguments
from aw_bridge.cli.learnt import say_learnt
from aw_bridge.cli.output import command_line, count, say, say_json
from aw_bridge.util.errors import InputError, ModelError

if TYPE_CHECKING:
    from aw_bridge.authoring.clone.from_config import Cloned
    from aw_bridge.engine.world.server import Server


def _parse_inputs(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in value for value in values):
        raise click.BadParameter("write it as ID=VALUE.")
    return {name: text for name, _, text in (value.partition("=") for value in values)}


clone_options = options.together(
    click.option(
        "--keep",
        multiple=True,
        metavar="NAME",
        help="Leave this server out of the world, or the function tools with this name or glob.",
    ),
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
@clone_options
@options.agent_interface
@learning.learning_options
@options.store
@options.as_json
def clone(
    config: Path | None,
    agent: list[str] | None,
    output: Path,
    from_episodes: bool,
    store: str | None,
    as_json: bool,
    **cloning: Any,
) -> None:
    """Make a world from real servers' tool lists: those of CONFIG, or those that AGENT opens. No tool is called.

    With --force, an existing world gets fresh lists and any new servers, and keeps its state, tasks and examples.
    With --from-episodes and neither CONFIG nor AGENT, the world learns tables and a program from recordings, and no
    server is contacted.
    In AGENT, {task} stands for "Hello.", since there are no tasks yet.

    Example: aw-bridge clone -o world.yaml -- python agent.py {task}
    """
    from aw_bridge.authoring.from_recordings.learn import prepare
    from aw_bridge.wiring.options import Options

    agent = [] if agent is None and (cloning["graph"] or cloning["url"]) else agent
    if (config and agent is not None) or (config is None and agent is None and not from_episodes):
        raise click.UsageError("Give either an MCP config, or `--` and the agent's command.")
    to_learn = learning.LearningOptions.taken_from(cloning, from_episodes=from_episodes)
    store_path, report = Options.in_force(store=store).store_path, dict[str, Any](world=str(output.absolute()))
    if from_episodes and (config or agent is not None) and output.is_file() and not cloning["force"]:
        raise InputError(
            f"{output} already exists. To add to it: {command_line('clone', '-o', output)} "
            "--from-episodes. To list its tools again as well, pass --force, which keeps all else."
        )
    if from_episodes:
        to_learn.check()
        prepare(store_path, to_learn.ids, None if config or agent is not None else output)
    if config or agent is not None:
        cloned = _clone_servers(config, agent, output, **cloning)
        tools = {name: list(server.tools_by_name) for name, server in cloned.servers.items()}
        report |= {"servers": tools, "kept": cloned.left_out}
        if not as_json:
            _say_cloned(cloned, output, agent, cloning)
    learnt = to_learn.learn(output, store_path) if from_episodes else None
    if as_json:
        say_json(report | {"learnt": learnt.model_dump()} if learnt else report)
    elif learnt:
        say_learnt(learnt, output, store)
    if learnt and learnt.authored and learnt.authored.failure:
        raise ModelError(f"The author failed, and all else that was learnt is in {output}: {learnt.authored.failure}")


def _say_cloned(cloned: "Cloned", output: Path, agent: list[str] | None, flags: dict[str, Any]) -> None:
    say(f"Wrote {output}: {', '.join(_describe(name, server) for name, server in cloned.servers.items())}.")
    if agent is not None:
        running = command_line("run", output, *agent_arguments(agent, flags))
        say(f"Describe the initial state there, and add tasks with checks. Then: {running}")
        takes_turns = flags["chat"] or flags["graph"] or flags["url"]
        if not takes_turns and not any("{task}" in word for word in (*agent, *flags["stdin"])):
            say("If the agent takes a prompt, write {task} in its place, so that it gets each task's.")
    if cloned.left_out:
        say(f"Left out, for `run --keep`: {', '.join(cloned.left_out)}.")


def _clone_servers(config: Path | None, agent: list[str] | None, output: Path, inputs: Any, **cloning: Any) -> "Cloned":
    import anyio

    from aw_bridge.runner.agents.choice import INTERFACE_FLAGS, agent_command

    interface = {name: value for name in INTERFACE_FLAGS if (value := cloning.pop(name))}
    if interface if config else inputs:
        raise click.UsageError(f"--{min(interface, default='stdin')} goes with an agent, and --input with a config.")
    if config:
        from aw_bridge.authoring.clone.from_config import clone
        from aw_bridge.mcp_config.config import read_config

        return anyio.run(partial(clone, read_config(config), output, inputs=inputs, **cloning))
    from aw_bridge.authoring.clone.from_agent import clone_agent

    return anyio.run(partial(clone_agent, agent_command(agent or [], **interface), output, **cloning))


def _describe(name: str, server: "Server") -> str:
    domain = "" if server.domain == "mcp" else f", domain {server.domain}"
    return f"{name} ({count(len(server.tools), 'tool')}{domain})"

"""The options that say how an agent takes its user's turns, and the words that name the same agent again."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from aw_bridge.cli.output import command_line

OPTIONS = (
    click.option(
        "--stdin", multiple=True, metavar="TEXT", help="Type this line into the agent's chat loop. It can be repeated."
    ),
    click.option("--chat", is_flag=True, help="Type each turn of the user into the agent's chat loop."),
    click.option(
        "--graph",
        metavar="FILE.py:NAME",
        help="The agent is this LangGraph graph, or the one of this name in langgraph.json. AGENT is then its Python.",
    ),
    click.option("--url", metavar="URL", help="AGENT is a web service that listens on {port}. Post each turn here."),
    click.option(
        "--body", metavar="JSON", help="What to post to --url, with {message} or {messages}, and perhaps {episode}."
    ),
    click.option(
        "--header", "headers", multiple=True, metavar="'NAME: VALUE'", help="Send this to --url. It can be repeated."
    ),
    click.option("--reply", metavar="FIELD", help="Where the service's JSON has its reply. [default: a usual field]"),
)


def agent_arguments(words: Sequence[str] | None, flags: Mapping[str, Any]) -> list[str]:
    """Return the end of a command line that names the same agent again."""
    own = [word for line in flags["stdin"] for word in ("--stdin", line)] + (["--chat"] if flags["chat"] else [])
    own += [word for name in ("graph", "url", "body", "reply") if flags[name] for word in (f"--{name}", flags[name])]
    own += [word for header in flags["headers"] for word in ("--header", header)]
    return [*own, "--", *words] if words else own


def server_arguments(flags: Mapping[str, Any]) -> list[str]:
    """Return the flags that give the agent the same servers again."""
    config = ["--config", str(flags["config"])] if flags["config"] else []
    return [*config, *(word for name in flags["keep"] for word in ("--keep", name))]


def replay_command(world: Path, agent: Sequence[str], flags: Mapping[str, Any], *files: str) -> str:
    """Return the command that replays files of a run, or their folder if there are several."""
    from aw_bridge.evaluation.replay import replay_file

    words = ["replay", files[0] if len(files) == 1 else str(Path(files[0]).parent)]
    words += ["--world", str(world)] if any(replay_file.load(Path(file)).code_checks for file in files) else []
    return command_line(*words, *server_arguments(flags), *agent_arguments(agent, flags))

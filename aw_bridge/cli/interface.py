"""The options that say how an agent takes its user's turns."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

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
    click.option("--reply", metavar="FIELD", help="Where the service's JSON has its reply. [default: a usual field]"),
)


def agent_arguments(words: Sequence[str] | None, flags: Mapping[str, Any]) -> list[str]:
    """Return the end of a command line that names the same agent again."""
    own = [word for line in flags["stdin"] for word in ("--stdin", line)] + (["--chat"] if flags["chat"] else [])
    own += [word for name in ("graph", "url", "body", "reply") if flags[name] for word in (f"--{name}", flags[name])]
    return [*own, "--", *words] if words else own

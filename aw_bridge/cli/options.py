"""Options that several commands share."""

import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import click

from aw_bridge.cli import interface
from aw_bridge.cli.completion import files, task_ids
from aw_bridge.runner import defaults
from aw_bridge_servers.mcp.urls import DEFAULT_HOST, DEFAULT_PORT

_Command = TypeVar("_Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)
POSITIVE = click.IntRange(1, 10**6)
SEED = click.IntRange(0, 2**63 - 1)
PROTOCOLS = ("nemo-gym", "openenv")
SPLIT = click.Choice(["train", "test"])
STATUS = click.Choice(["running", "completed", "truncated", "agent_error", "simulator_error"])


class Number(click.FloatRange):
    """A range of floats that refuses NaN, which click lets into any range."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail(f"{value!r} is not a number.", param, ctx)
        return number


class Share(click.ParamType):  # type: ignore[type-arg]
    """A number from 0 to 1, which may be written as a percentage."""

    name = "share"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = str(value).strip()
        with suppress(ValueError):
            if 0 <= (share := float(f"{text[:-1].strip()}e-2" if text.endswith("%") else text)) <= 1:
                return share
        raise click.BadParameter("it is a share from 0 to 1, such as 0.8 or 80%.", ctx, param)


class WithAgent(click.Command):
    """A command that ends in `-- AGENT...`, which it gets as `agent`. That is None where there is no `--`."""

    agent_usage = "-- AGENT..."

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        try:
            rest = super().parse_args(ctx, args[:split])
        except click.UsageError as error:
            if split == len(args) and "extra argument" in error.message:
                raise click.UsageError(f"{error.message}. An agent's command goes last, after `--`.", ctx) from None
            if isinstance(error, click.MissingParameter) and "--ray" in args[:split]:
                raise click.UsageError(
                    "Give WORLD before --ray, which takes the next word as its address.", ctx
                ) from None
            raise
        ctx.params["agent"] = args[split + 1 :] if split < len(args) else None
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), self.agent_usage]


class WithOptionalAgent(WithAgent):
    """A command whose usage line shows `-- AGENT...` as optional."""

    agent_usage = "[-- AGENT...]"


def together(*options: Callable[[_Command], _Command]) -> Callable[[_Command], _Command]:
    """Combine several option decorators into one, which keeps their order in `--help`."""

    def decorate(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def setting(
    config_class: type, name: str, kind: Any, help_text: str, metavar: str | None = "N"
) -> Callable[[Any], Any]:
    """Return an option whose default is that of the field with the same name in `config_class`."""
    default = getattr(config_class, name.replace("-", "_"))
    return click.option(f"--{name}", type=kind, default=default, show_default=True, metavar=metavar, help=help_text)


def _models(*, several: bool) -> Callable[[_Command], _Command]:
    more = " It can be repeated." if several else ""
    return together(
        click.option(
            "--model",
            "models" if several else "model",
            multiple=several,
            metavar="NAME",
            help=f"NAME (with --base-url), litellm:PROVIDER/NAME or local:HUB_NAME_OR_FOLDER.{more} "
            "[env: AW_BRIDGE_MODEL]",
        ),
        click.option(
            "--base-url",
            "base_urls" if several else "base_url",
            multiple=True,
            callback=None if several else lambda context, option, urls: ",".join(urls) or None,
            metavar="URL",
            help=f"An OpenAI-compatible server, or several of one model with commas between.{more} "
            "[env: AW_BRIDGE_BASE_URL]",
        ),
        click.option(
            "--api-key-file",
            shell_complete=files,
            metavar="FILE",
            help="A file with the server's key, in place of AW_BRIDGE_API_KEY. [env: AW_BRIDGE_API_KEY_FILE]",
        ),
        click.option(
            "--model-timeout",
            metavar="SECONDS",
            help="How long a step waits for the model. [env: AW_BRIDGE_MODEL_TIMEOUT; default: 900]",
        ),
    )


model_options = _models(several=False)
several_models = _models(several=True)


def jobs(what: str, default: int = defaults.JOBS) -> Callable[[_Command], _Command]:
    """Return the `--jobs` option. `what` names the things that run at the same time."""
    return click.option(
        "--jobs", type=POSITIVE, default=default, metavar="J", show_default=True, help=f"{what} at a time."
    )


judge_options = together(
    click.option("--judge", metavar="NAME", help="The judge model, written like --model. [env: AW_BRIDGE_JUDGE]"),
    click.option("--judge-url", metavar="URL", help="The judge's server. [env: AW_BRIDGE_JUDGE_URL]"),
)
user_options = together(
    click.option(
        "--user-model",
        metavar="NAME",
        help="The model that plays a user with a goal, written like --model. [env: AW_BRIDGE_USER_MODEL]",
    ),
    click.option("--user-url", metavar="URL", help="The user model's server. [env: AW_BRIDGE_USER_URL]"),
)
store = click.option(
    "--store",
    metavar="FILE",
    shell_complete=files,
    help="The episode store. [env: AW_BRIDGE_STORE; default: .aw-bridge/episodes.db]",
)
status = click.option("--status", type=STATUS, help="Only episodes with this status.")
html = click.option(
    "--html", type=click.Path(path_type=Path, dir_okay=False), metavar="FILE", help="Also write the report as one page."
)
junit = click.option(
    "--junit",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="Also write the report as JUnit XML.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
seed = click.option("--seed", type=SEED, metavar="N", help="The seed of new episodes. [default: random]")
run_name = click.option("--name", metavar="NAME", help="A label for the run, by which `compare` finds it.")
agent_interface = together(*interface.OPTIONS)
task = click.option("--task", metavar="ID", shell_complete=task_ids, help="Start episodes on this task of the world.")
of_task = click.option("--task", metavar="ID", shell_complete=task_ids, help="Only episodes of this task.")
host = click.option("--host", default=DEFAULT_HOST, show_default=True, help="The address to listen on.")


def port(default: int = DEFAULT_PORT, lowest: int = 0) -> Callable[[_Command], _Command]:
    return click.option(
        "--port", type=click.IntRange(lowest, 65535), default=default, show_default=True, help="The port to listen on."
    )


episodes = together(
    jobs("Episodes"),
    click.option(
        "--task",
        "tasks",
        multiple=True,
        metavar="ID",
        shell_complete=task_ids,
        help="Only this task. It can be repeated.",
    ),
    click.option("--split", type=SPLIT, help="Only the tasks of this split."),
)


def _parse_prices(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Any:
    from aw_bridge.runner.budget import read_prices

    return read_prices(texts)


prices = click.option(
    "--price",
    "prices",
    multiple=True,
    callback=_parse_prices,
    metavar="MODEL=IN,OUT",
    help="What a million tokens cost. It can be repeated. [default: from litellm's list, if installed]",
)
scale = together(
    click.option(
        "--token-budget",
        type=click.IntRange(1),
        metavar="N",
        help="Stop once all models together have read and written more tokens. A resumed run counts anew.",
    ),
    click.option("--cost-budget", type=Number(0, min_open=True), metavar="DOLLARS", help="The same, in money."),
    prices,
    click.option(
        "--ray",
        is_flag=False,
        flag_value="",
        callback=lambda context, option, address: address == "" or address,
        metavar="[ADDRESS]",
        help="Run the agents on the nodes of a Ray cluster. [default: RAY_ADDRESS, or one on this machine]",
    ),
    click.option("--ray-env", multiple=True, metavar="NAME", help="Also give them this variable."),
)


def limits(*, as_recorded: bool = False) -> Callable[[_Command], _Command]:
    """Return the options that limit an episode. With `as_recorded`, their defaults come from a replay file."""

    def default(value: object, shown: object = None) -> dict[str, Any]:
        return {"show_default": "as recorded"} if as_recorded else {"default": value, "show_default": shown or True}

    return together(
        click.option(
            "--max-steps",
            type=POSITIVE,
            metavar="N",
            help="The most tool calls in an episode.",
            **default(defaults.MAX_STEPS),
        ),
        click.option(
            "--timeout",
            type=Number(0, min_open=True),
            metavar="SECONDS",
            help="The agent's time for an episode. Waiting for the world model does not count.",
            **default(defaults.TIMEOUT),
        ),
        click.option(
            "--answer",
            type=click.Choice(["stdout", "stderr", "model"]),
            help="Where the agent's answer is.",
            **default(None, "its model's last text, or else stdout"),
        ),
    )


agent_servers = together(
    agent_interface,
    click.option("--config", type=PATH, metavar="FILE", help="The real MCP config, which {config} then mirrors."),
    click.option(
        "--keep", multiple=True, metavar="NAME", help="Leave this server real, or the tools with this name or glob."
    ),
)
agent_options = together(
    agent_servers,
    click.option(
        "--policy-url", metavar="URL", help="Send the agent's own model calls here. [default: where it sends them]"
    ),
    click.option("--policy-model", metavar="NAME", help="Ask for this model, whichever the agent names."),
)
tokens = click.option(
    "--tokens/--no-tokens",
    default=None,
    help="Ask the agent's model for token ids and logprobs. [default: if it is on vLLM or `model serve`]",
)
real_servers = together(
    click.option("--real", is_flag=True, help="Use the REAL servers, one episode at a time, and record their answers."),
    click.option("--reset", metavar="COMMAND", help="With --real: a shell command to run before each episode."),
)
real = together(
    real_servers,
    click.option("--real-faults", is_flag=True, help="With --real: inject the world's faults into the real calls."),
)

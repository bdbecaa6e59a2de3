"""The `train world` and `train warmup` commands."""

import os
import shlex
import sys
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, redirect_stdout
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING, Any

import click

from aw_bridge.cli import options
from aw_bridge.cli.executing import bar_text, on_signal
from aw_bridge.cli.output import count, say, say_json, say_table, warn
from aw_bridge.training.common.config import BUILT_IN_TEMPLATE
from aw_bridge.training.world_model.config import LEARNING_RATES, PROMPTS, STAGES, WorldTrainingConfig

if TYPE_CHECKING:
    from aw_bridge.training.world_model.report import Census, StageStep, WorldTrainingReport
    from aw_bridge.training.world_model.training import News

_setting = partial(options.setting, WorldTrainingConfig)
_RATES = ", ".join(f"{rate:g} for {stage}" for stage, rate in LEARNING_RATES.items())
_output = click.option(
    "-o", "--output", required=True, type=options.PATH, metavar="FOLDER", help="Where all is written."
)
_shared_options = options.together(
    _setting("steps", int, "Updates in a stage, those before a --resume included. [default: one pass over its data]"),
    click.option(
        "--world",
        type=options.PATH,
        metavar="WORLD",
        help="Build the prompts with this world. [default: world.yaml if it is here, or else each episode's own]",
    ),
    click.option(
        "--data", metavar="PATH", help="AgentWorldBench rows in place of the store: a file, a folder or hf:NAME."
    ),
    click.option("--simulated", is_flag=True, help="Take the store's simulated episodes as truth too."),
    _setting("prompt", click.Choice(PROMPTS), "The format that the model learns. `auto` goes by its size.", None),
    _setting("batch-size", int, "Rows in a step, or in rl groups, for each process."),
    _setting("group-size", int, "Predictions in an rl group."),
    _setting("learning-rate", float, f"[default: {_RATES}]", "RATE"),
    _setting("lora-rank", int, "The rank of the adapter on every linear layer."),
    _setting("max-tokens", int, "The room for reasoning."),
    _setting("max-length", int, "Leave longer rows out, and count them. [default: the model's context]"),
    click.option(
        "--chat-template", metavar="FILE", help=f"In place of the model's own. `{BUILT_IN_TEMPLATE}` has tools."
    ),
    click.option(
        "--judge", metavar="NAME", help="Scores rl's predictions. [env: AW_BRIDGE_JUDGE; default: rules alone]"
    ),
    click.option("--judge-url", metavar="URL", help="The judge's server. [env: AW_BRIDGE_JUDGE_URL]"),
    _setting("judge-weight", float, "The judge's share of a reward. The rest is the rules'.", "SHARE"),
    click.option("--sampler-url", metavar="URL", help="In rl, sample on this vLLM. [default: in this process]"),
    click.option(
        "--model-timeout", metavar="SECONDS", help="How long to wait for a judge or a teacher. [default: 900]"
    ),
    options.jobs("Requests"),
    _setting("holdout", float, "The share of the episodes that is only scored on.", "SHARE"),
    _setting("sample", int, "The most held-out steps to score."),
    _setting("save-every", int, "Steps between checkpoints."),
    click.option(
        "--report-to", multiple=True, metavar="NAME", help="One of TRL's loggers, such as tensorboard or wandb."
    ),
    click.option("--resume", is_flag=True, help="Go on from the folder's last checkpoint."),
    click.option("--seed", type=options.SEED, metavar="N", help="The training's seed. [default: random]"),
    options.store,
    options.as_json,
)


@click.command()
@click.option("--base", required=True, metavar="MODEL", help="The model to train: a name on the hub, or a folder.")
@_output
@click.option("--stage", "stages", multiple=True, type=click.Choice(STAGES), help="It can be repeated. [default: all]")
@click.option("--teacher", metavar="NAME", help="A model whose reasoning sft learns where it ends in the truth.")
@click.option("--teacher-url", metavar="URL", help="The teacher's server.")
@_setting("teacher-tries", int, "The teacher's attempts at a step.")
@_shared_options
def world(as_json: bool, **flags: Any) -> None:
    """Train MODEL as a world model, on the store's real episodes.

    The stages are cpt (whole trajectories), sft (the next observation) and rl (rewards for its own predictions).

    Example: aw-bridge train world --base HuggingFaceTB/SmolLM2-135M-Instruct -o my-world-model
    """
    from aw_bridge.training.world_model.api import train_world

    if _train_and_report(partial(train_world, **flags), as_json=as_json):
        folder = flags["output"].absolute()
        say(f"\nTo use it: {shlex.join(['--model', f'local:{folder}'])}")
        say(f"Or start `{shlex.join(['vllm', 'serve', str(folder)])}`, and pass {shlex.join(['--model', str(folder)])}")


@click.command()
@click.option("--policy", "--base", required=True, metavar="MODEL", help="The agent's model: a hub name, or a folder.")
@_output
@_shared_options
def warmup(as_json: bool, **flags: Any) -> None:
    """Teach an agent's MODEL to predict what its tools answer, before `train agent`.

    This is the rl stage of `train world`.

    Example: aw-bridge train warmup --policy Qwen/Qwen3-0.6B -o warm
    """
    from aw_bridge.training.world_model.api import train_warmup

    if _train_and_report(partial(train_warmup, **flags), as_json=as_json):
        say(f"\nNext: aw-bridge train agent WORLD --policy {shlex.quote(str(flags['output']))} -o FOLDER -- AGENT...")


def _train_and_report(train: Callable[..., Awaitable["WorldTrainingReport"]], *, as_json: bool) -> bool:
    """Train with Ctrl-C handled, and print the report. Returns whether it was printed as text."""
    import anyio

    from aw_bridge.util.errors import first_cause

    async def until_a_signal() -> "WorldTrainingReport":
        report = None
        try:
            async with anyio.create_task_group() as tasks:
                await tasks.start(on_signal, tasks.cancel_scope.cancel)
                report = await train(on_progress=progress.show)
                tasks.cancel_scope.cancel()
        except ExceptionGroup as group:
            raise first_cause(group) from None
        if report is None:
            raise KeyboardInterrupt
        return report

    progress = _Progress()
    try:
        with redirect_stdout(sys.stderr), progress:
            report = anyio.run(until_a_signal)
    except BaseException:
        if progress.has_stepped:
            warn("To go on from the last checkpoint, give the same command with --resume.")
        raise
    if os.environ.get("RANK", "0") != "0":  # only the first process of `accelerate launch` prints
        return False
    if as_json:
        say_json(report.model_dump())
    else:
        _say_report(report)
    if (steps := report.steps_of("rl")) and all(step.equal_groups == step.groups for step in steps):
        warn("aw-bridge: rl learnt nothing, since every group had equal rewards. Raise --group-size, or do sft first.")
    return not as_json


class _Progress(ExitStack):
    """Shows progress: a bar for each stage on a terminal, and otherwise a line for each step."""

    has_stepped = False
    _bar: Any = None

    def show(self, event: "News") -> None:
        from aw_bridge.training.world_model.report import START, Census, StageStep

        if isinstance(event, StageStep):
            return self._step(event)
        self.close()
        self._bar = None
        if isinstance(event, str | Census):
            return warn(event if isinstance(event, str) else _describe_data(event))
        when = "Before training" if event.after == START else f"After {event.after}"
        return warn(f"{when}: {event.masked_match:.0%} of {count(event.steps, 'held-out step')} match")

    def _step(self, step: "StageStep") -> None:
        self.has_stepped = True
        if not sys.stderr.isatty():
            return warn(f"[{step.stage} {step.step}/{step.of}] {_outcome([step])}, {step.seconds:.0f} s")
        if self._bar is None or self._bar.label != step.stage:
            self.close()
            bar = click.progressbar(
                length=step.of, label=step.stage, file=sys.stderr, show_pos=True, item_show_func=bar_text
            )
            self._bar = self.enter_context(bar)
        return self._bar.update(step.step - self._bar.pos, _outcome([step]))  # type: ignore[no-any-return]


def _outcome(steps: "list[StageStep]") -> str:
    name, values = ("reward", [s.mean_reward for s in steps]) if steps[0].groups else ("loss", [s.loss for s in steps])
    known = [value for value in values if value is not None]
    return f"{name} {fmean(known):.2f}" if known else f"no {name}"


def _describe_data(data: "Census") -> str:
    trained = len(data.episodes) - len(data.held_out) - data.repeated_episodes
    lines = [
        f"To learn: {count(data.steps, 'step')} of {count(trained, 'episode')}. "
        f"Held out: {count(data.held_out_steps, 'step')} of {count(len(data.held_out), 'episode')}."
    ]
    limit = f"longer than {data.max_length:,} tokens"
    for number, noun, why in (
        (data.repeated_episodes, "episode", "the same as another"),
        (data.repeated_steps, "step", "the same as another"),
        (data.unreadable, "step", "no reply of a model gives that result"),
        (data.too_long, "step", f"{limit}, up to {data.longest or 0:,}"),
        (data.long_turns, "turn", f"{limit} in cpt"),
    ):
        if number:
            lines.append(f"Left out, as {why}: {count(number, noun)}")
    return "\n".join(lines)


def _say_report(report: "WorldTrainingReport") -> None:
    for stage in report.finished:
        steps = report.steps_of(stage)
        tenth = max(len(steps) // 10, 1)
        say(f"{stage}: {count(len(steps), 'step')}, from {_outcome(steps[:tenth])} to {_outcome(steps[-tenth:])}")
    if unjudged := sum(step.unjudged for step in report.steps):
        say(f"No reward, since the judge failed: {count(unjudged, 'prediction')}")
    if not report.fidelity:
        return say("\nNo step was held out, so nothing was scored. See --holdout and --sample.")
    say(f"\nFidelity on {count(report.fidelity[0].steps, 'held-out step')}, with the {report.prompt} prompt\n")
    rows = [
        (
            f"after {each.after}" if each.after in STAGES else "before",
            f"{each.exact_match:.0%}",
            f"{each.masked_match:.0%}",
            "{:.0%} to {:.0%}".format(*each.interval),
            *(f"{share:.0%}" for share in (each.same_structure, each.same_outcome, each.similarity)),
        )
        for each in report.fidelity
    ]
    return say_table([("", "EXACT", "MASKED", "95% INTERVAL", "STRUCTURE", "OUTCOME", "SIMILAR"), *rows])

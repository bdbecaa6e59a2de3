"""The `train` group and the `train agent` command."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from aw_bridge.cli import options, train_world
from aw_bridge.cli.executing import bar_text, execute, refuse_guesses, tally_row
from aw_bridge.cli.output import command_line, count, say, say_json, say_table, warn
from aw_bridge.training.common.config import BUILT_IN_TEMPLATE, TrainingConfig

if TYPE_CHECKING:
    from aw_bridge.training.agent.training import Training
    from aw_bridge.training.common.report import Evaluation, TrainingReport, TrainingStep

_STEPS_BEFORE_WARNING = 3
_setting = partial(options.setting, TrainingConfig)


@click.group()
def train() -> None:
    """Train an agent's model in the simulator, or a world model on recordings."""


train.add_command(train_world.world)
train.add_command(train_world.warmup)


@train.command(cls=options.WithAgent)
@click.argument("world", type=options.PATH)
@click.option("--policy", required=True, metavar="MODEL", help="The model to train: a name on the hub, or a folder.")
@click.option("-o", "--output", required=True, type=options.PATH, metavar="FOLDER", help="Where all is written.")
@_setting("steps", int, "Updates of the weights, those before a --resume included.")
@_setting("groups", int, "Groups in a step.")
@_setting("group-size", int, "Rollouts in a group. They share a task, a seed and faults.")
@_setting("learning-rate", float, "It stays constant.", "RATE")
@_setting("lora-rank", int, "The rank of the adapter on every linear layer.")
@_setting("max-tokens", int, "The longest reply of the policy.")
@_setting("max-length", int, "Leave longer rows out, and count them. [default: the policy's context]")
@click.option("--chat-template", metavar="FILE", help=f"In place of the policy's own. `{BUILT_IN_TEMPLATE}` has tools.")
@click.option("--curriculum", is_flag=True, help="Give each group one fault, mostly those that the policy still fails.")
@_setting("holdout", float, "The share of the tasks that is only evaluated on, if none has `split: test`.", "SHARE")
@click.option("--eval-task", "eval_tasks", multiple=True, metavar="GLOB", help="Hold these tasks out instead.")
@_setting("eval-every", int, "Steps between evaluations. With 0, there is one before and one after.")
@_setting("eval-n", int, "Episodes for each held-out task.")
@_setting("save-every", int, "Steps between checkpoints.")
@click.option("--report-to", multiple=True, metavar="NAME", help="One of TRL's loggers, such as tensorboard or wandb.")
@click.option("--resume", is_flag=True, help="Go on from the folder's last checkpoint.")
@click.option("--policy-url", metavar="URL", help="Sample on this vLLM, which serves MODEL. [default: in this process]")
@options.episodes
@options.limits()
@options.scale
@options.agent_servers
@options.real
@options.seed
@options.model_options
@options.judge_options
@options.user_options
@options.store
@options.as_json
def agent(world: Path, agent: list[str] | None, as_json: bool, **flags: Any) -> None:
    """Train MODEL as an unchanged agent's model, with GRPO on the tasks of WORLD.

    AGENT is started as by `run`. Whichever model it asks for, the weights that are being trained answer.

    Example: aw-bridge train agent world.yaml --policy Qwen/Qwen3-0.6B -o trained -- python agent.py {task}
    """
    from aw_bridge.training.agent.api import open_training

    report, stopped = execute(open_training(world, agent or [], **flags), lambda training: training.log, _progress)
    if as_json:
        say_json(report.model_dump())
    elif report.steps:
        _say_report(report, flags["output"], is_done=not stopped)
    if report.steps and all(step.equal_groups == step.groups for step in report.steps):
        warn(f"aw-bridge: nothing was learnt. {_equal_rewards_advice(report.steps)}")
    if stopped:
        if report.steps:
            warn(f"Step {len(report.steps)} is saved. To go on from it, give the same command with --resume.")
        raise stopped
    refuse_guesses(list(dict.fromkeys(tool for each in (*report.steps, *report.evaluations) for tool in each.guessed)))


@contextmanager
def _progress(training: "Training") -> Iterator[None]:
    """Show the training's progress: a bar on a terminal, and otherwise a line for each step."""
    from aw_bridge.training.common.report import Evaluation

    is_terminal, total = sys.stderr.isatty(), training.recipe.steps
    end_of_bar = "\n" if is_terminal else ""

    def on_progress(event: "TrainingStep | Evaluation") -> None:
        reward = "-" if event.mean_reward is None else f"{event.mean_reward:.2f}"
        outcome = f"reward {reward}, {event.passed}/{event.scored} passed"
        if event.guessed:
            outcome += f", {event.left_out} left out since the stand-in guessed {', '.join(event.guessed)}"
        if isinstance(event, Evaluation):
            return warn(f"{end_of_bar}Held-out tasks after {count(event.step, 'step')}: {outcome}")
        bar.update(1, outcome)  # type: ignore[arg-type]
        if not is_terminal:
            warn(f"[{event.step}/{total}] {outcome}, {event.seconds:.0f} s")
        steps = training.log.steps
        if len(steps) == _STEPS_BEFORE_WARNING < total and all(step.equal_groups == step.groups for step in steps):
            warn(f"{end_of_bar}aw-bridge: nothing has been learnt so far. {_equal_rewards_advice(steps)}")
        return None

    steps_left = range(len(training.log.steps), total)
    with click.progressbar(
        steps_left, file=sys.stderr, hidden=not is_terminal, show_pos=True, item_show_func=bar_text
    ) as bar:
        training.on_progress = on_progress
        yield


def _equal_rewards_advice(steps: "list[TrainingStep]") -> str:
    """Return advice for a training in which every group had equal rewards."""
    if all(step.passed == step.scored > 0 for step in steps):
        return "Every group had equal rewards, since every episode passed. Add harder tasks, or faults."
    return (
        "Every group had equal rewards, so no rollout was better than another. Add checks that give partial credit, "
        "raise --group-size, or first teach the policy the call format with `export --format chat`."
    )


def _say_report(report: "TrainingReport", folder: Path, *, is_done: bool) -> None:
    from aw_bridge.training.common.curve import CURVE, as_bars

    def total(name: str) -> int:
        return sum(getattr(step, name) for step in report.steps)

    say(f"Reward over {count(len(report.steps), 'step')}: {as_bars(report)}  ({folder / CURVE})\n")
    if report.evaluations:
        rows = [tally_row(f"step {evaluation.step}", evaluation) for evaluation in report.evaluations]
        say_table([("HELD OUT", "PASSED", "RATE", "95% INTERVAL", "REWARD"), *rows])
    else:
        say("No task was held out, so nothing was evaluated. See --holdout and --eval-task.")
    say(f"\nEpisodes: {total('scored')} in the run {report.run}, seed {report.seed}")
    say(f"Groups with equal rewards: {total('equal_groups')} of {total('groups')}")
    say(f"Turns that began a new row: {total('split')} of {total('later_turns')}")
    if total("left_out"):
        say(f"Left out, as no fault of the agent's: {count(total('left_out'), 'episode')}")
    if total("too_long"):
        say(f"Left out, as longer than --max-length: {count(total('too_long'), 'row')}")
    if is_done:
        say(f"\nTo serve the trained model: {command_line('model', 'serve', '--model', f'local:{folder}')}")

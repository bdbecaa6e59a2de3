"""The `run` command."""

import sys
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from aw_bridge.cli import options
from aw_bridge.cli.executing import execute, junit_writer, refuse_guesses, say_costs, tally_row
from aw_bridge.cli.interface import replay_command
from aw_bridge.cli.output import command_line, count, say, say_json, say_table, warn
from aw_bridge.cli.view import page_writer
from aw_bridge.util.errors import ModelError
from aw_bridge.util.values import shorten

if TYPE_CHECKING:
    from aw_bridge.engine.log.steps import Summary
    from aw_bridge.runner.executor import EpisodeExecutor
    from aw_bridge.runner.report import Report, SavedReplay

_SHOWN_FAILURES = 5


@click.command(cls=options.WithAgent)
@click.argument("world", type=options.PATH)
@click.option("-n", "repeats", type=options.POSITIVE, metavar="N", help="Episodes for each task. [default: 1]")
@options.run_name
@click.option(
    "--min", "least", type=options.Share(), metavar="SHARE", help="Exit 0 from this pass rate on. [default: 1]"
)
@click.option("--save", type=options.PATH, metavar="DIR", help="Write a replay file for each task.")
@click.option("--force", is_flag=True, help="With --save: replace the replay files that are there.")
@options.junit
@options.episodes
@options.limits()
@options.scale
@options.agent_options
@options.tokens
@click.option("--resume", is_flag=True, help="Go on with the last run of this world and agent.")
@options.real
@options.seed
@options.model_options
@options.judge_options
@options.user_options
@options.store
@options.html
@options.as_json
def run(world: Path, agent: list[str] | None, as_json: bool, least: float | None, **flags: Any) -> int:
    """Run an agent on each task of WORLD, and score it.

    AGENT is any command, and is started without a shell. A Python or Node agent's MCP servers are redirected, wherever
    it names them. In the command, {task} is the task's prompt, {config} is the path of the episode's MCP config, and
    {server:NAME} is a program that is that server on stdio.

    Example: aw-bridge run world.yaml -n 5 -- python agent.py {task}
    """
    from aw_bridge.evaluation.run.eval_run import EvalRun
    from aw_bridge.evaluation.run.junit import cases
    from aw_bridge.runner.api import make_config, open_run

    html, junit, save, force = map(flags.pop, ("html", "junit", "save", "force"))
    share = 1 if least is None else least
    write_junit = junit_writer("run", junit, html, flags["store"])
    write_page = page_writer(html, flags["store"])

    @asynccontextmanager
    async def opening() -> AsyncIterator[tuple["EpisodeExecutor", EvalRun]]:
        async with open_run(world, *make_config(agent or [], **flags)) as executor:
            yield executor, EvalRun(executor, save, force)

    report, stopped = execute(opening(), EvalRun.report, lambda schedule: _progress(len(schedule.pending())))
    if as_json:
        say_json(report.model_dump())
    elif report.scored or not stopped:
        _say_report(report, flags["store"])
        _say_replays(report.replays, partial(replay_command, world, agent or [], flags))
        if least is not None and report.pass_rate is not None and not (stopped or report.unscored_tasks):
            outcome = "reaches" if report.reaches(least) else "is BELOW"
            say(f"\nThe pass rate of {report.pass_rate * 100:.4g}% {outcome} the minimum of {least * 100:g}%.")
    write_junit(cases(report, share))
    write_page(report.run)
    if stopped:
        if report.scored:
            warn("The run stopped early. To go on with it, give the same command with --resume.")
        raise stopped
    refuse_guesses(report.guessed)
    if report.reaches(share) and report.unscored_tasks:
        names = shorten(", ".join(report.unscored_tasks), 500)
        raise ModelError(f"The run can't pass, since no episode was scored of: {names}. Try again with --resume.")
    return ModelError.exit_code if not report.scored else 0 if report.reaches(share) else 1


@contextmanager
def _progress(total: int) -> Iterator[Callable[["Summary"], None]]:
    """Yield a callback that shows progress: a bar on a terminal, and otherwise a line for each episode."""
    ended: list[bool] = []
    is_terminal = sys.stderr.isatty()

    def on_episode(summary: "Summary") -> None:
        ended.append(summary.passed)
        bar.update(1)
        if not is_terminal:
            outcome = "passed" if summary.passed else "failed" if summary.status == "completed" else summary.status
            warn(f"[{len(ended)}/{total}] {summary.id}  {summary.task or '-'}  {outcome}")

    with click.progressbar(
        range(total),
        file=sys.stderr,
        hidden=not is_terminal,
        show_pos=True,
        item_show_func=lambda _: f"{sum(ended)} passed",
    ) as bar:
        yield on_episode


def _say_report(report: "Report", store: str | None) -> None:
    rows = [tally_row(task, tally) for task, tally in report.tasks.items()]
    rows += [tally_row("all", report)] if len(rows) != 1 else []
    say_table([("TASK", "PASSED", "RATE", "95% INTERVAL", "REWARD"), *rows])
    say()
    if len(report.pass_hat_k) > 1:
        chances = ", ".join(f"pass^{k} {chance:.0%}" for k, chance in report.pass_hat_k.items())
        say(f"The chance that k episodes of a task all pass: {chances}")
    say(f"{count(report.steps, 'step')}, seed {report.seed}, {report.run}{f' ({report.name})' if report.name else ''}")
    say_costs(report)
    if any(episode.status == "completed" and not episode.checks for episode in report.episodes):
        say("With no checks, an episode passes by ending well. Add `checks` to the world's tasks.")
    if report.policy.calls and any(v.kind == "answer" and not v.passed for e in report.episodes for v in e.checks):
        say("An answer is the model's last text, unless --answer says otherwise.")
    if report.left_out:
        say(f"Left out, as no fault of the agent's: {count(report.left_out, 'episode')}")
    failed = sorted((e for e in report.episodes if not e.passed), key=lambda e: e.status == "simulator_error")
    for episode in failed[:_SHOWN_FAILURES]:
        say(f"\n{episode.id}  {episode.task or '-'}  {episode.status}")
        for problem in episode.problems:
            say(f"  {problem}")
    if len(failed) > _SHOWN_FAILURES:
        listing = command_line("episodes", "list", "--run", report.run, store=store)
        say(f"\nAnd {len(failed) - _SHOWN_FAILURES} more: {listing}")
    shown = (failed or report.episodes)[0]
    say(f"\nTo see an episode: {command_line('episodes', 'show', shown.id, store=store)}")
    say(f"To browse all: {command_line('view', store=store)}")


def _say_replays(replays: Sequence["SavedReplay"], command: Callable[..., str]) -> None:
    if replays:
        say(f"\nSaved {count(len(replays), 'replay file')}. To replay: {command(*(each.file for each in replays))}")
    for replay in replays:
        if not replay.passed:
            say(f"  {replay.file} holds a failure, since no episode of its task passed.")
        if replay.problem:
            say(f"  {replay.file} did not replay. {replay.problem}")

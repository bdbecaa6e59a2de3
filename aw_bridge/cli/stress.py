"""The `stress` command."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count as counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from aw_bridge.cli import options
from aw_bridge.cli.completion import fault_kinds
from aw_bridge.cli.executing import execute, junit_writer, refuse_guesses, say_costs
from aw_bridge.cli.interface import replay_command
from aw_bridge.cli.output import command_line, count, say, say_json, say_table
from aw_bridge.cli.view import page_writer
from aw_bridge.runner import defaults
from aw_bridge.util.errors import ModelError

if TYPE_CHECKING:
    from aw_bridge.evaluation.stress.report import FaultReport, StressReport

_SHOWN_FAILURES = 3
_SECONDS_BETWEEN_LINES = 10


@click.command(cls=options.WithAgent)
@click.argument("world", type=options.PATH)
@click.option(
    "-n",
    "repeats",
    type=options.POSITIVE,
    default=defaults.STRESS_RUNS,
    metavar="N",
    show_default=True,
    help="The fewest episodes for each fault, and for each task's control.",
)
@click.option(
    "--faults",
    multiple=True,
    metavar="KINDS",
    shell_complete=fault_kinds,
    help="Only these, with commas between: KIND, KIND:TOOL or all. [default: those that a careful agent survives]",
)
@click.option(
    "--budget",
    type=click.IntRange(0, 10**6),
    default=defaults.STRESS_BUDGET,
    metavar="N",
    show_default=True,
    help="The most further episodes, to confirm failures and to try combinations.",
)
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    default=defaults.REPROS,
    metavar="DIR",
    show_default=True,
    help="Where replay files go.",
)
@options.junit
@options.run_name
@options.episodes
@options.limits()
@options.scale
@options.agent_options
@options.real_servers
@options.seed
@options.model_options
@options.judge_options
@options.user_options
@options.store
@options.html
@options.as_json
def stress(
    world: Path, agent: list[str] | None, as_json: bool, junit: Path | None, html: Path | None, **flags: Any
) -> int:
    """Find the faults that break an agent, and write a replay file for each.

    It runs the agent with no faults, derives faults from the calls that it made, and tries them alone and together.
    AGENT is as for `run`.

    Example: aw-bridge stress world.yaml -- python agent.py {task}
    """
    from aw_bridge.evaluation.stress.api import open_stress_test
    from aw_bridge.evaluation.stress.junit import cases
    from aw_bridge.evaluation.stress.stress_test import StressTest

    write_junit = junit_writer("stress", junit, html, flags["store"])
    write_page = page_writer(html, flags["store"])
    report, stopped = execute(open_stress_test(world, agent or [], **flags), StressTest.report, lambda _: _progress())
    if as_json:
        say_json(report.model_dump())
    elif report.control.runs:
        _say_report(report, partial(replay_command, world, agent or [], flags), flags["store"])
    write_junit(cases(report))
    write_page(report.run)
    if stopped:
        raise stopped
    refuse_guesses(report.guessed)
    is_unscored = any(fault.verdict == "unscored" for fault in report.faults)
    return 0 if report.passed else ModelError.exit_code if is_unscored else 1


@contextmanager
def _progress() -> Iterator[Callable[[object], None]]:
    """Yield a callback that shows a count of the episodes. There is no bar, since their total is not known."""
    numbers, is_terminal, last_shown = counter(1), sys.stderr.isatty(), time.monotonic()

    def on_episode(summary: object) -> None:
        nonlocal last_shown
        number = next(numbers)
        if is_terminal or time.monotonic() - last_shown > _SECONDS_BETWEEN_LINES:
            last_shown = time.monotonic()
            print(f"[{count(number, 'episode')}]", end="\r" if is_terminal else "\n", file=sys.stderr, flush=True)

    yield on_episode
    print(" " * 20 + "\r" if is_terminal else "", end="", file=sys.stderr, flush=True)


def _say_report(report: "StressReport", command: Callable[[str], str], store: str | None) -> None:
    control = report.control

    def show(episode: str | None) -> str:
        return command_line("episodes", "show", episode, store=store)

    heading = ("FAULT", "TOOL", "PASSED", "CONTROL", "DROP", "95% INTERVAL", "VERDICT")
    if report.faults:
        say_table([heading, *map(_row, report.faults)])
        say()
    say(f"Control, with no faults: {control.passed}/{control.runs} passed")
    say(f"{count(report.episodes, 'episode')}, {count(report.combinations, 'combination')}, seed {report.seed}")
    say_costs(report)
    if report.left_out:
        listing = command_line("episodes", "list", "--run", report.run, "--status", "simulator_error", store=store)
        say(f"Left out, as no fault of the agent's: {count(report.left_out, 'episode')}. See {listing}")
    if control.untested or not control.passed:
        say(f"No faults were tried where the agent fails anyway: {', '.join(control.untested) or 'every run'}")
    if report.real and control.failures:
        say("If the real servers keep what earlier episodes did, give --reset a command that undoes it.")
    for episode, path in list(control.repros.items())[:_SHOWN_FAILURES]:
        say("\n  ".join(["\nA control episode failed:", *control.failures[episode], show(episode), command(path)]))
        if episode in control.replay_problems:
            say(f"  This file did not replay. {control.replay_problems[episode]}")
    if more := list(control.repros.values())[_SHOWN_FAILURES:]:
        say(f"\nControl episodes of {count(len(more), 'more task')} failed. See {Path(more[0]).parent}.")
    for fault in (fault for fault in report.faults if fault.verdict == "blamed"):
        say(f"\n{fault.kind} on {fault.where} breaks {f'the task {fault.task}' if fault.task else 'the agent'}:")
        say(
            "\n".join(
                f"  {line}"
                for line in (*fault.problems, f"faults: {json.dumps(fault.faults)}", command(str(fault.repro)))
            )
        )
        if fault.replay_problem:
            say(f"  This file did not replay. {fault.replay_problem}")
        if not report.real:
            say(f"  {fault.basis} To confirm it on your test servers, add --real to that command.")
    if report.repros and not report.policy.calls:
        say("\nNo model call was seen. If the agent makes any, a replay sends them to its provider.")
    if unsure := [fault for fault in report.faults if fault.verdict == "unsure"]:
        flag = "-n" if report.budget_left > 1 else "--budget"
        say(f"\nUnsure means that episodes failed, too few to rule out chance. Try a higher {flag}, or replay one:")
        for fault in unsure:
            say(f"  {command(str(fault.repro))}")
            if fault.replay_problem:
                say(f"    This file did not replay. {fault.replay_problem}")
    elif report.passed and report.has_checks:
        say("\nNo fault broke the agent.")
    if not report.has_checks:
        say("\nWith no checks, only a crash or a limit counts as a failure, and wrong work passes. Add `checks`.")
    if not report.passed:
        say(f"\nTo see a failure beside its control: {command_line('view', store=store)}")


def _row(fault: "FaultReport") -> tuple[str, ...]:
    return (
        *(fault.kind, fault.where, f"{fault.passed}/{fault.runs}", f"{fault.control_passed}/{fault.runs}"),
        f"{fault.drop:.0%}",
        "{:.0%} to {:.0%}".format(*fault.interval) if fault.interval else "-",
        "BLAMED" if fault.verdict == "blamed" else fault.verdict.replace("_", " "),
    )

"""The `replay` command."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from aw_bridge.cli import options
from aw_bridge.cli.executing import execute
from aw_bridge.cli.interface import agent_arguments, server_arguments
from aw_bridge.cli.output import command_line, count, say, say_json
from aw_bridge.cli.replay_suite import replay_suite
from aw_bridge.cli.showing import say_step, say_text, say_utterance
from aw_bridge.evaluation.replay.conventions import DIVERGED

if TYPE_CHECKING:
    from aw_bridge.engine.world.world import World
    from aw_bridge.evaluation.replay.report import ReplayReport


@click.command(cls=options.WithAgent)
@click.argument("files", nargs=-1, required=True, type=options.PATH, metavar="FILE...")
@click.option("--live", is_flag=True, help="Where the agent leaves the recording, go on with the models.")
@click.option("--update", is_flag=True, help="As --live, and replace each file that the agent no longer follows.")
@click.option("--ignore", multiple=True, metavar="REGEX", help="Text that may differ. It can be repeated.")
@click.option("-o", "--output", type=options.PATH, metavar="FILE", help="With --live or --real: save the new episode.")
@click.option("--force", is_flag=True, help="Replace that file.")
@click.option(
    "--world", type=options.PATH, metavar="WORLD", help="Take the task's checks, and the models, from this world."
)
@options.jobs("Files")
@options.limits(as_recorded=True)
@options.agent_options
@options.real_servers
@options.model_options
@options.judge_options
@options.user_options
@options.as_json
def replay(files: Sequence[Path], agent: list[str] | None, as_json: bool, update: bool, **flags: Any) -> int:
    """Run an agent against recorded episodes, with no model and no store.

    FILE is a replay file or a folder of them. It gives the tool results, the user's turns and the replies of the
    agent's own model. The exit code is 0 if the episode passes, 1 if it fails, 2 if the agent bypasses the gateway, and
    3 if it makes a call that the recording does not have. AGENT is as for `run`. With --real, your own test servers
    answer the tools, under the same faults.

    Example: aw-bridge replay repros/refund.replay.json -- python agent.py {task}
    """
    from aw_bridge.evaluation.replay.api import open_replay_file

    command = partial(_command_again, agent, dict(flags))
    if update or len(files) > 1 or files[0].is_dir():
        if flags.pop("output") or flags.pop("force"):
            raise click.UsageError("-o and --force go with one file. --update replaces each file where it is.")
        return replay_suite(files, agent or [], command, as_json=as_json, update=update, **flags)
    opening = open_replay_file(files[0], agent or [], **flags)
    (report, world), _ = execute(opening, lambda each: (each.report(), each.world))
    if as_json:
        say_json(report.model_dump(exclude={"steps": {"__all__": {"opening", "turn"}}}))
    elif report.diverged and report.divergence and report.divergence.is_prompt_only:
        say(f"{report.divergence.what}\n{report.divergence.diff}")
        say(f"\nDIVERGED: only the prompt has changed. To test the new one: {command(files[0], '--live')}")
    else:
        _say_report(report, world, command(files[0], "--live"))
        if flags["output"]:
            say(f"Saved as {flags['output']}")
    return DIVERGED if report.diverged else 0 if report.passed else 1


def _command_again(agent: list[str] | None, flags: dict[str, Any], *words: object) -> str:
    """Return this command with other files and further flags."""
    names = ("world", "reset", "policy_url", "policy_model", "model", "base_url", "judge", "user_model", "answer")
    given = [word for name in names if flags[name] for word in (f"--{name.replace('_', '-')}", flags[name])]
    given += [word for pattern in flags["ignore"] for word in ("--ignore", pattern)]
    given += ["--real"] if flags["real"] else []
    return command_line("replay", *words, *given, *server_arguments(flags), *agent_arguments(agent, flags))


def _say_report(report: "ReplayReport", world: "World", live_command: str) -> None:
    from aw_bridge.engine.log.steps import Step
    from aw_bridge.engine.state.step_diffs import step_diffs
    from aw_bridge.reporting.viewer.timeline import Talk, timeline

    diffs = step_diffs(world.for_task(report.episode.task), report.steps)
    answer = None if report.diverged else report.episode.answer
    for event in timeline(report.steps, [], report.utterances, answer):
        if isinstance(event, Step):
            say_step(event, diffs[event.number], is_brief=True)
        elif not isinstance(event, Talk):
            say_utterance(event)
    say_text("Answer", answer)
    for divergence in filter(None, (report.difference, report.divergence)):
        say(f"\n{divergence.what}\n{divergence.diff}".rstrip())
    if report.diverged:
        say(f"\nDIVERGED. To go on from there with the models: {live_command}")
        return
    if report.divergence:
        say("From there on, it was live.")
    elif report.unused_steps:
        say(f"\nThe agent left out {count(report.unused_steps, 'recorded call')}.")
    if report.passed and not report.episode.checks:
        say("\nWith no checks, an episode passes by ending well.")
    comparison = "as recorded" if report.as_recorded else "but not as recorded"
    comparison = comparison if report.passed == report.recorded.passed else "unlike the recording"
    comparison = "and the recording has no score" if report.recorded.status == "running" else comparison
    where = " on the real servers" if report.episode.real else ""
    say("\n  ".join([f"\n{'PASSED' if report.passed else 'FAILED'}{where}, {comparison}", *report.episode.problems]))

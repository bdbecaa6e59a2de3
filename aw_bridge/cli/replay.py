"""The `replay` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from aw_bridge.cli import options
from aw_bridge.cli.executing import execute
from aw_bridge.cli.output import count, say, say_json
from aw_bridge.cli.showing import say_step, say_text, say_utterance
from aw_bridge.evaluation.replay.conventions import DIVERGED

if TYPE_CHECKING:
    from aw_bridge.engine.world.world import World
    from aw_bridge.evaluation.replay.report import ReplayReport


@click.command(cls=options.WithAgent)
@click.argument("file", type=options.PATH)
@click.option("--live", is_flag=True, help="Where the agent leaves the recording, go on with the models.")
@click.option("-o", "--output", type=options.PATH, metavar="FILE", help="With --live or --real: save the new episode.")
@click.option("--force", is_flag=True, help="Replace that file.")
@click.option(
    "--world", type=options.PATH, metavar="WORLD", help="Take the task's checks, and the models, from this world."
)
@options.limits(as_recorded=True)
@options.agent_options
@options.real_servers
@options.model_options
@options.judge_options
@options.user_options
@options.as_json
def replay(file: Path, agent: list[str] | None, as_json: bool, **flags: Any) -> int:
    """Run an agent against a recorded episode, with no model and no store.

    FILE gives the tool results, the user's turns and the replies of the agent's own model. The exit code is 0 if the
    episode passes, 1 if it fails, 2 if the agent bypasses the gateway, and 3 if it makes a call that the recording does
    not have. AGENT is as for `run`. With --real, your own test servers answer the tools, under the same faults.

    Example: aw-bridge replay repros/refund.replay.json -- python agent.py {task}
    """
    from aw_bridge.evaluation.replay.api import open_replay_file

    (report, world), _ = execute(open_replay_file(file, agent or [], **flags), lambda each: (each.report(), each.world))
    if as_json:
        say_json(report.model_dump(exclude={"steps": {"__all__": {"opening", "turn"}}}))
    else:
        _say_report(report, world)
        if flags["output"]:
            say(f"Saved as {flags['output']}")
    return DIVERGED if report.diverged else 0 if report.passed else 1


def _say_report(report: "ReplayReport", world: "World") -> None:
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
        say("\nDIVERGED. To go on from there with the models, add --live.")
        return
    if report.divergence:
        say("From there on, it was live.")
    elif report.unused_steps:
        say(f"\nThe agent left out {count(report.unused_steps, 'recorded call')}.")
    if report.passed and not report.episode.checks:
        say("\nWith no checks, an episode passes by ending well.")
    comparison = "as recorded" if report.as_recorded else "but not as recorded"
    comparison = comparison if report.passed == report.recorded.passed else "unlike the recording"
    where = " on the real servers" if report.episode.real else ""
    say("\n  ".join([f"\n{'PASSED' if report.passed else 'FAILED'}{where}, {comparison}", *report.episode.problems]))

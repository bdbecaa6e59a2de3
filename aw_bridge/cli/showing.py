"""Printing an episode for people to read."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from aw_bridge.cli.output import count, say

if TYPE_CHECKING:
    from aw_bridge.engine.episodes.episode import Episode
    from aw_bridge.engine.log.steps import Step, Summary
    from aw_bridge.engine.log.utterances import Utterance
    from aw_bridge.engine.records.diff import Diff
    from aw_bridge.engine.world.world import World
    from aw_bridge.reporting.viewer.timeline import Talk

_SHOWN_CHARS = 4000


def reward(summary: "Summary") -> str:
    """Format an episode's reward, or a dash if it has none."""
    return "-" if summary.reward is None else f"{summary.reward:.2f}"


def say_summary(summary: "Summary", world: "World | None" = None) -> None:
    """Print how an episode ended, and the verdict of each check. With `world`, also print what each asked for."""
    from aw_bridge.reporting.viewer.checks import with_demands

    facts = [summary.status, count(summary.step_count, "step"), f"seed {summary.seed}"]
    facts += ["real servers"] if summary.real else ["exact"] if summary.exact else []
    facts += [f"task {summary.task}"] if summary.task else []
    facts += [f"forked from {summary.forked_from}"] if summary.forked_from else []
    facts += [] if summary.reward is None else [f"reward {reward(summary)}"]
    say(f"Episode {summary.id}: {', '.join(facts)}")
    for note in filter(None, (summary.error or summary.reason, summary.kept and f"REAL: {', '.join(summary.kept)}")):
        say(f"  {note}")
    for verdict, demand in with_demands(summary, world):
        detail = f": {verdict.detail}" if verdict.detail else ""
        say(f"  check {verdict.kind}: {'passed' if verdict.passed else 'FAILED'}{detail}")
        if demand:
            say(f"    asks for {_shortened(demand)}")


def say_episode(episode: "Episode", world: "World") -> None:
    """Print a whole episode: its summary, its steps, conversation and model calls in order, and the agent's output."""
    from aw_bridge.engine.log.utterances import Utterance
    from aw_bridge.engine.state.step_diffs import step_diffs
    from aw_bridge.reporting.viewer.timeline import Talk, timeline

    say_summary(summary := episode.summary(), world)
    diffs = step_diffs(world, steps := episode.steps())
    for event in timeline(steps, episode.model_calls(), episode.utterances(), summary.answer):
        if isinstance(event, Talk):
            _say_talk(event)
        elif isinstance(event, Utterance):
            say_utterance(event)
        else:
            say_step(event, diffs[event.number])
    output = episode.output()
    stdout = "" if output.stdout.strip() == summary.answer else output.stdout
    for name, text in (("Answer", summary.answer), ("Its stdout", stdout), ("Its stderr", output.stderr)):
        say_text(name, text)


def say_utterance(said: "Utterance") -> None:
    """Print a turn of the user, or a reply of the agent."""
    say_text("User" if said.role == "user" else "Agent", said.text.strip() or "(nothing)")


def say_text(name: str, text: str | None) -> None:
    """Print a text under a heading, unless it is blank."""
    if text and text.strip():
        say(f"\n{name}:\n{_quoted(_shortened(text.rstrip()))}")


def say_step(step: "Step", diffs: Sequence["Diff"], *, is_brief: bool = False) -> None:
    """Print a call, its result and what it changed. `is_brief` shortens the result, and omits its source and time."""
    notes = [] if is_brief else [f"source: {step.source}", f"{step.seconds:.1f} s"]
    notes += ["a guess by the stand-in"] if step.guessed else []
    notes += [f"fault: {strike.kind}" for strike in step.strikes]
    notes += [f"held back for {step.delay:g} s"] if step.delay else []
    notes += ["error"] if step.is_error else []
    notes += [f"history compacted up to turn {step.compaction.dropped_turns}"] if step.compaction else []
    say(f"\n{step.number}. {step.server}: {step.tool} {json.dumps(step.arguments, ensure_ascii=False)}")
    if notes:
        say(f"   [{', '.join(notes)}]")
    say(_format_result(step.result, is_brief=is_brief))
    if step.true_arguments:
        say(f"   What was really done: {json.dumps(step.true_arguments, ensure_ascii=False)}")
    if step.true_result:
        say(f"   What really happened:\n{_format_result(step.true_result, is_brief=False)}")
    for diff in diffs:
        say("\n     ".join([f"   It {diff.words}", *diff.lines]))


def _format_result(result: dict[str, Any], *, is_brief: bool) -> str:
    from aw_bridge.engine.log.blocks import block_label, block_text
    from aw_bridge.reporting.viewer.results import adds_structured_content

    lines = []
    for block in result["content"]:
        lines += [] if block["type"] == "text" else [block_label(block)]
        lines += [] if (text := block_text(block)) is None else [text]
    if adds_structured_content(result):
        lines.append(f"[structuredContent] {json.dumps(result['structuredContent'], ensure_ascii=False)}")
    return _quoted(_shortened("\n".join(lines)) if is_brief else "\n".join(lines))


def _say_talk(talk: "Talk") -> None:
    say(f"\nAgent's model: {talk.model}  [{talk.seconds:.1f} s]")
    for role, text in talk.lines:
        say(_quoted(_shortened(f"assistant calls {text}" if role == "calls" else f"{role}: {text}")))


def _shortened(text: str) -> str:
    half = _SHOWN_CHARS // 2
    return text if len(text) <= _SHOWN_CHARS else f"{text[:half]}\n[more with --json]\n{text[-half:]}"


def _quoted(text: str) -> str:
    return "\n".join(f"   | {line}" for line in text.split("\n"))

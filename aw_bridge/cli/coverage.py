"""Printing how true a world's code is, for `clone --from-episodes` and `fidelity`."""

import json
from typing import TYPE_CHECKING

from aw_bridge.cli.output import count, say, say_table
from aw_bridge.util.values import shorten

if TYPE_CHECKING:
    from aw_bridge.evaluation.fidelity.coverage import CodeReport, Coverage, Result, Tally

_MAX_CHARS = 300


def say_coverage(coverage: "Coverage | None") -> None:
    if coverage is None:
        say("The world has learnt from every episode, so none is left to score it on. Record more to get a score.")
        return
    say(f"On {count(coverage.episodes, 'episode')} that the world has not learnt from, with no model:\n")
    rows = [(name, *_cells(tally)) for name, tally in {**coverage.tools, "all": coverage}.items()]
    say_table([("TOOL", "STEPS", "EXACT", "PREDICTED", "WRONG"), *rows])


def say_code_report(report: "CodeReport", most: int) -> None:
    """Print the coverage, and at most `most` counterexamples."""
    say_coverage(report.coverage)
    for each in report.counterexamples[:most]:
        arguments = shorten(json.dumps(each.arguments, ensure_ascii=False), _MAX_CHARS)
        say(f"\n{each.episode}, step {each.step}  {each.server}: {each.tool} {arguments}  [{each.kind}]")
        say(f"   real:      {_one_line(each.real)}")
        if each.simulated:
            say(f"   simulated: {_one_line(each.simulated)}")
    if report.counterexamples:
        say(f"\n{count(len(report.counterexamples), 'counterexample')}. --json has each whole, with its rows.")
    else:
        say("\nNo counterexamples.")


def _cells(tally: "Tally") -> list[str]:
    parts = tally.exact, tally.predicted, tally.wrong
    return [str(tally.steps), *(f"{part} ({part / tally.steps:.0%})" if part else "-" for part in parts)]


def _one_line(result: "Result") -> str:
    text = shorten(json.dumps(result.text, ensure_ascii=False), _MAX_CHARS)
    return f"(an error) {text}" if result.is_error else text

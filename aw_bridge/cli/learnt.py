"""Printing what `clone --from-episodes` has learnt, and how to improve the world."""

from pathlib import Path
from typing import TYPE_CHECKING

from aw_bridge.cli.coverage import say_coverage
from aw_bridge.cli.output import command_line, count, say

if TYPE_CHECKING:
    from aw_bridge.authoring.from_recordings.authored import Authored
    from aw_bridge.authoring.from_recordings.learn import Learnt
    from aw_bridge.evaluation.fidelity.coverage import Coverage, Tally

_MAX_ADVICE = 8


def say_learnt(learnt: "Learnt", world: Path, store: str | None) -> None:
    if learnt.learnt_from or learnt.records:
        counts = {"function": sum(map(len, learnt.functions.values())), "record": learnt.records, "file": learnt.files}
        counts |= {"recorded read": learnt.reads, "example": learnt.examples, "error message": learnt.refusals}
        added = [count(number, noun) for noun, number in counts.items() if number] or ["some settings"]
        say(f"Added to {world}, from {count(len(learnt.learnt_from), 'real episode')}: {', '.join(added)}.")
        say("It is real data, so read it before you share the world.")
    elif not learnt.not_relearnt:
        say(f"The episodes show nothing that {world} lacks. To learn a tool anew, delete its function and examples.")
    if earlier := sum(map(len, learnt.not_relearnt.values())):
        say(
            f"{world} already had its tables and {count(earlier, 'learnt function')}, and new episodes don't change "
            "those. To learn them again, give -o a new file, or delete a function and run this again."
        )
    if differences := learnt.dump_disagreements:
        say(f"The records disagree with the start of {count(len(differences), 'episode')}: {differences[0]}.")
        say("If the dump is out of date, learn a new world from one that shows the data as the episodes found it.")
    if learnt.other_starts:
        others = count(len(learnt.other_starts), "episode")
        say(f"No rule was learnt from {others} that did not start from the records, such as {learnt.other_starts[0]}.")
    if learnt.disputed_rows:
        rows = count(learnt.disputed_rows, "row")
        say(f"The episodes did not all start from the same state, so {rows} that they disagree on became unknown.")
    if learnt.authored:
        _say_authored(learnt.authored)
    say()
    say_coverage(learnt.coverage)
    if learnt.coverage:
        _say_advice(learnt, learnt.coverage)
        say(f"\nTo score the model's answers too: {command_line('fidelity', world, store=store)}")


def _say_authored(authored: "Authored") -> None:
    spent = count(authored.requests, "request") + (", which is the whole --budget" if authored.is_out_of_budget else "")
    say(f"{authored.model} wrote {count(len(authored.kept), 'function')} that the recordings agree with, in {spent}.")
    for tool, problem in authored.rejected.items():
        say(f"  Not kept, {tool}: {problem}")


def _say_advice(learnt: "Learnt", coverage: "Coverage") -> None:
    worst = sorted(
        coverage.tools.items(), key=lambda each: (-each[1].wrong, each[0] not in learnt.gaps, -each[1].predicted)
    )
    lines = [f"  {name}: {_advice(learnt, name, tally)}" for name, tally in worst if tally.wrong or tally.predicted]
    if lines:
        say("\n".join(["\nWhat to do next:", *lines[:_MAX_ADVICE]]))


def _advice(learnt: "Learnt", name: str, tally: "Tally") -> str:
    if tally.wrong:
        return "some answers are wrong. Correct or delete its function. `fidelity` shows the worst misses."
    if gaps := learnt.gaps.get(name):
        is_unexplained = gaps[0].startswith(("no rule", "its best rule", "it has answered"))
        return f"{gaps[0]}. {'Write its function, or try --author.' if is_unexplained else 'Record more such calls.'}"
    return "its rows were unknown, or its arguments new. Record more calls, with a read before and after each write."

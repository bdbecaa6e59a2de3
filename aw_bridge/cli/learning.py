"""The options and the output of `clone --from-episodes`."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import click

from aw_bridge.cli import options
from aw_bridge.cli.output import command_line, count, say, say_table, warn

if TYPE_CHECKING:
    from aw_bridge.authoring.from_recordings.authored import Authored
    from aw_bridge.authoring.from_recordings.learn import Learnt
    from aw_bridge.evaluation.fidelity.coverage import Coverage, Tally

_BUDGET, _MAX_ADVICE = 20, 8

learning_options = options.together(
    click.option("--from-episodes", is_flag=True, help="Learn tables, a program and examples from real episodes."),
    click.option(
        "--episode",
        "ids",
        multiple=True,
        metavar="ID",
        help="Learn from this episode. It can be repeated. [default: all but the newest third]",
    ),
    click.option(
        "--records",
        multiple=True,
        type=options.PATH,
        metavar="FILE",
        help="The database as it was at the start: JSON, YAML, CSV, SQL or SQLite. It can be repeated.",
    ),
    click.option("--author", metavar="MODEL", help="A model that writes the functions that can't be learnt."),
    click.option("--author-url", metavar="URL", help="The author's server."),
    click.option(
        "--budget", type=options.POSITIVE, metavar="N", help=f"The most requests to the author. [default: {_BUDGET}]"
    ),
    click.option("--model-timeout", metavar="SECONDS", help="How long to wait for each of the author's replies."),
)


@dataclass(frozen=True)
class Lesson:
    """What the options ask `clone` to learn from."""

    ids: Sequence[str]
    records: Sequence[Path]
    author: str | None
    author_url: str | None
    budget: int | None
    model_timeout: str | None

    @classmethod
    def taken_from(cls, flags: dict[str, Any], *, from_episodes: bool) -> Self:
        """Remove the learning options from a command's flags, and return them."""
        own = {field.name: flags.pop(field.name) for field in fields(cls)}
        for name in (name for name, value in own.items() if value):
            flag = "--episode" if name == "ids" else f"--{name.replace('_', '-')}"
            if not from_episodes:
                raise click.UsageError(f"{flag} goes with --from-episodes.")
            if name in ("budget", "model_timeout") and not (own["author"] or own["author_url"]):
                raise click.UsageError(f"{flag} goes with --author.")
        return cls(**own)

    def check(self) -> None:
        """Raise InputError for a bad file of records, before a world is written."""
        from aw_bridge.authoring.from_recordings.tables import read_dumps
        from aw_bridge.engine.world.world import State

        read_dumps(self.records, State())

    def learn(self, world: Path, store: str | None) -> "Learnt":
        import anyio

        from aw_bridge.authoring.from_recordings.learn import learn
        from aw_bridge.wiring.options import Options

        in_force = Options.in_force(store=store, model_timeout=self.model_timeout)
        writer = partial(anyio.run, self._write_missing, in_force) if self.author or self.author_url else None
        return learn(world, in_force.store_path, self.ids, self.records, writer)

    async def _write_missing(self, in_force: Any, *job: Any) -> "Authored":
        from aw_bridge.authoring.from_recordings.authored import write_missing
        from aw_bridge.authoring.generate.author import Author
        from aw_bridge.models.settings import ModelSettings
        from aw_bridge.wiring.models import model_for
        from aw_bridge.wiring.options import AUTHOR_API_KEY

        async with AsyncExitStack() as stack:
            named = model_for("author", self.author, self.author_url, AUTHOR_API_KEY, ModelSettings(), in_force, stack)
            assert named is not None
            author = Author(named[0], named[1].model_copy(update={"attempts": 1}))
            return await write_missing(author, self.budget or _BUDGET, warn, *job)


def say_learnt(learnt: "Learnt", world: Path, store: str | None) -> None:
    if learnt.learnt_from or learnt.records:
        added = [count(sum(map(len, learnt.functions.values())), "function"), count(learnt.records, "record")]
        added += [count(learnt.files, "file"), count(learnt.reads, "recorded read"), count(learnt.examples, "example")]
        added.append(count(learnt.refusals, "wording") + " for bad arguments")
        say(f"Added to {world}, from {count(len(learnt.learnt_from), 'real episode')}: {', '.join(added)}.")
        say("It is real data, so read it before you share the world.")
    else:
        say(f"The episodes show nothing that {world} lacks. To learn a tool anew, delete its function and examples.")
    if learnt.other_starts:
        others = count(len(learnt.other_starts), "episode")
        say(f"No rule was learnt from {others} that did not start from the records, such as {learnt.other_starts[0]}.")
    if learnt.disputed_rows:
        rows = count(learnt.disputed_rows, "row")
        say(f"The episodes did not all start from the same state, so {rows} that they disagree on became unknown.")
    if learnt.authored:
        _say_authored(learnt.authored)
    if learnt.coverage:
        say(f"\nOn {count(learnt.coverage.episodes, 'episode')} that the world has not learnt from, with no model:\n")
        say_coverage(learnt.coverage)
        _say_what_to_record(learnt, learnt.coverage)
        say(f"\nTo score the model's answers too: {command_line('fidelity', world, store=store)}")
    else:
        say("Every episode supplied something. Record more, so that `aw-bridge fidelity` has some to score.")


def _say_authored(authored: "Authored") -> None:
    spent = count(authored.requests, "request") + (", which is the whole --budget" if authored.is_out_of_budget else "")
    say(f"{authored.model} wrote {count(len(authored.kept), 'function')} that the recordings agree with, in {spent}.")
    for tool, problem in authored.rejected.items():
        say(f"  Not kept, {tool}: {problem}")


def say_coverage(coverage: "Coverage") -> None:
    def cells(tally: "Tally") -> list[str]:
        shares = (f"{part} ({part / tally.steps:.0%})" if part else "-" for part in (tally.exact, tally.predicted, tally.wrong))
        return [str(tally.steps), *shares]

    rows = [(name, *cells(tally)) for name, tally in {**coverage.tools, "all": coverage}.items()]
    say_table([("TOOL", "STEPS", "EXACT", "PREDICTED", "WRONG"), *rows])


def _say_what_to_record(learnt: "Learnt", coverage: "Coverage") -> None:
    worst = sorted(coverage.tools.items(), key=lambda each: (-each[1].wrong, each[0] not in learnt.gaps, -each[1].predicted))
    lines = [f"  {name}: {_advice(learnt, name, tally)}" for name, tally in worst if tally.wrong or tally.predicted]
    if lines:
        say("\n".join(["\nWhat to record next:", *lines[:_MAX_ADVICE]]))


def _advice(learnt: "Learnt", name: str, tally: "Tally") -> str:
    if tally.wrong:
        return "some answers are wrong. `fidelity` shows them. Correct or delete its function, or check the records."
    if gaps := learnt.gaps.get(name):
        is_unexplained = gaps[0].startswith(("no rule", "its best rule", "it has answered"))
        return f"{gaps[0]}. {'Write its function, or try --author.' if is_unexplained else 'Record more such calls.'}"
    return "calls on other rows and with other arguments, each with a read before it and after it."

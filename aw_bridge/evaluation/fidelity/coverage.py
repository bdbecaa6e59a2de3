"""How much of some real episodes code answers, and the calls that it leaves to the model or gets wrong."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, Literal, Self

from aw_bridge.engine.log.steps import Record, Step
from aw_bridge.engine.records.records import Records
from aw_bridge.engine.records.retrieval import rows_about, values_in
from aw_bridge.engine.results.comparing import shown
from aw_bridge.engine.world.table import as_key
from aw_bridge.engine.world.world import World
from aw_bridge.evaluation.fidelity.facts import is_write
from aw_bridge.evaluation.fidelity.without_model import ReplayedStep, replay_without_model
from aw_bridge.recording.real_episodes import RealEpisode
from aw_bridge.util.values import JSON, leaves

_PER_TOOL, _MAX_ROWS, _MAX_EARLIER = 5, 6, 5


class Tally(Record):
    """Some steps, by what became of them."""

    exact: int = 0
    """The steps that code answered as the real server did."""
    predicted: int = 0
    """The steps that need the model."""
    wrong: int = 0
    """The steps that code answered, and not as the real server did."""

    @property
    def steps(self) -> int:
        return self.exact + self.predicted + self.wrong


class Coverage(Tally):
    """What became of the steps of some episodes, running free with no model."""

    episodes: int
    """The number of episodes."""
    tools: dict[str, Tally]
    """The same for each tool, under `SERVER: TOOL`."""

    @classmethod
    def of(cls, episodes: Sequence[RealEpisode], world: World) -> Self:
        tools = defaultdict[str, Counter[str]](Counter)
        for episode in episodes:
            for step, _ in replay_without_model(episode, world):
                tools[f"{step.real.server}: {step.real.tool}"][step.outcome] += 1
        tallies = {name: Tally(**tools[name]) for name in sorted(tools)}
        return cls(episodes=len(episodes), tools=tallies, **sum(tools.values(), Counter()))


class Result(Record):
    """A tool's result, as its agent reads it."""

    text: str
    is_error: bool

    @classmethod
    def of(cls, step: Step) -> Self:
        return cls(text=shown(step.result), is_error=step.is_error)


class Counterexample(Record):
    """A recorded call that code gets wrong or leaves to the model, with what it takes to write the rule."""

    kind: Literal["wrong", "unanswered"]
    episode: str
    step: int
    server: str
    tool: str
    arguments: Any
    real: Result
    simulated: Result | None
    """What code answered, or None if it left the call to the model."""
    rows: dict[str, JSON]
    """By table and key, the rows that bear on the call, as they were last known before it."""
    earlier: list[JSON]
    """The last writes before it, each with its `tool` and `arguments`."""


class CodeReport(Record):
    """How true a world's code is, found with no model."""

    coverage: Coverage | None
    """What becomes of the steps of the held-out episodes, or None if the world has learnt from every episode."""
    counterexamples: list[Counterexample]
    """Calls of the episodes that the world has learnt from, or of all episodes if it has learnt from none."""

    @classmethod
    def of(cls, episodes: Sequence[RealEpisode], world: World) -> Self:
        learnt_from = set(world.learnt_from or ())
        held_out = [episode for episode in episodes if episode.summary.id not in learnt_from]
        # Whoever edits a program to fit the counterexamples must not see the episodes that will score it.
        shown_episodes = [episode for episode in episodes if episode.summary.id in learnt_from or not learnt_from]
        coverage = Coverage.of(held_out, world) if held_out else None
        return cls(coverage=coverage, counterexamples=counterexamples(shown_episodes, world))


def counterexamples(episodes: Sequence[RealEpisode], world: World) -> list[Counterexample]:
    """Return a few varied counterexamples for each tool, the wrong answers first.

    Only an episode's first wrong answer counts, since later ones may follow from it.
    """
    found: defaultdict[tuple[str, str, bool], dict[object, Counterexample]] = defaultdict(dict)
    for episode in episodes:
        writes: list[Step] = []
        for step, records in replay_without_model(episode, world):
            real = step.real
            own = found[real.server, real.tool, step.agrees]
            # The first two may be alike. A later one must differ from the others in its outcome or its size.
            likeness = real.is_error, len(real.text).bit_length(), repr(real.arguments) if len(own) < 2 else None
            if (step.simulated is None or not step.agrees) and len(own) < _PER_TOOL and likeness not in own:
                own[likeness] = _counterexample(step, records, writes)
            if not step.agrees:
                break
            if is_write(real, world) and not real.is_error:
                writes.append(real)
    return [each for key in sorted(found, key=lambda key: key[2]) for each in found[key].values()]


def _counterexample(step: ReplayedStep, records: Records, writes: Sequence[Step]) -> Counterexample:
    real, rows = step.real, defaultdict[str, JSON](dict)
    values = [*values_in(real.arguments), *filter(None, map(as_key, leaves(real.arguments)))]
    for found in [each for each in rows_about(records, values, tool=real.tool) if each.key][:_MAX_ROWS]:
        rows[found.table][str(found.key)] = found.row
    return Counterexample(
        kind="unanswered" if step.agrees else "wrong",
        episode=step.episode,
        step=step.number,
        server=real.server,
        tool=real.tool,
        arguments=real.arguments,
        real=Result.of(real),
        simulated=Result.of(step.simulated) if step.simulated else None,
        rows=rows,
        earlier=[{"tool": each.tool, "arguments": each.arguments} for each in writes[-_MAX_EARLIER:]],
    )

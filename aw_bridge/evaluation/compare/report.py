"""What a comparison of two runs found."""

from aw_bridge.engine.log.steps import Record
from aw_bridge.evaluation.compare.significance import Change


class Side(Record):
    """One of the two runs."""

    run: str
    name: str | None
    file: str | None
    """The baseline that it was read from, if any."""
    incomplete: str | None
    """Why it lacks some of its episodes."""
    left_out: int
    """The number of its episodes that had a simulator error."""

    @property
    def label(self) -> str:
        return self.file or self.name or self.run


class Passes(Record):
    """How many of the scored episodes passed."""

    passed: int
    scored: int


class Measure(Record):
    """The mean of a quantity for an episode, in both runs."""

    before: float
    after: float
    interval: tuple[float, float] | None
    """The 95% interval of `after - before`. It is None with fewer than four pairs of episodes."""


class Example(Record):
    """An episode of each run that shows a change. They have the same seed where possible."""

    before: str
    after: str
    problems: list[str]
    """Why the one that failed did, if that is known."""


class Difference(Record):
    """How some episodes differ between the runs."""

    change: Change
    """It is `same` unless the pass rates differ by more than chance explains."""
    before: Passes
    after: Passes
    difference: float
    """The pass rate after, minus the pass rate before."""
    interval: tuple[float, float]
    """The 95% interval of `difference`."""
    steps: Measure | None
    tokens: Measure | None
    """The tokens of the agent's own model. It is None if there were none, or if some were not counted."""
    cost: Measure | None
    """What those tokens cost, in dollars. It is None if a model has no price."""


class Row(Difference):
    """One task, or one fault."""

    id: str
    example: Example | None


class Comparison(Difference):
    """The result of `compare`. Its own figures are over the tasks that both runs have, each with the same weight."""

    passed: bool
    """Whether nothing is worse, and nothing is missing."""
    runs: tuple[Side, Side]
    paired: bool
    """Whether the runs share seeds."""
    tasks: list[Row]
    """The tasks that both runs scored, the worst first. For `stress`, these are the runs without faults."""
    faults: list[Row]
    only_before: list[str]
    """The tasks that only the first run has."""
    only_after: list[str]
    unscored: list[str]
    """The tasks that both runs have, and of which one has no scored episode."""
    edited: list[str]
    """The compared tasks whose prompt, checks or other settings differ between the runs."""
    other_world: bool
    """Whether the worlds differ outside their tasks."""
    faults_not_compared: list[str]
    """The single faults that only one of two stress tests tried in the same way."""
    unpriced: list[str]
    """The agent's models that have no price."""

    @property
    def is_worse(self) -> bool:
        return any(each.change == "worse" for each in (self, *self.tasks, *self.faults))

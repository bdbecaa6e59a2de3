"""What a replay found."""

from typing import NamedTuple

from aw_bridge.engine.log.steps import Record, Step, Summary
from aw_bridge.evaluation.replay.recorded_episode import RecordedOutcome


class Divergence(Record):
    what: str
    """A sentence that says where the agent left the recording."""
    diff: str


class ReplayComparison(NamedTuple):
    """How the calls of a replay compare with the recorded ones."""

    divergence: Divergence | None
    has_same_calls: bool
    unused_steps: int
    difference: Divergence | None = None


class ReplayReport(Record):
    passed: bool
    diverged: bool
    """Whether it had to stop with no verdict. A live replay never does."""
    divergence: Divergence | None
    as_recorded: bool
    """Whether it made the recorded calls, and passed or failed as it did then."""
    episode: Summary
    steps: list[Step]
    unused_steps: int
    recorded: RecordedOutcome
    difference: Divergence | None = None
    """On real servers: the first result that is not the recorded one."""

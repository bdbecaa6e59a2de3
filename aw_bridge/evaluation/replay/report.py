"""What a replay found."""

from typing import NamedTuple

from aw_bridge.engine.log.steps import Record, Step, Summary
from aw_bridge.engine.log.utterances import Utterance
from aw_bridge.evaluation.replay.recorded_episode import RecordedOutcome


class Divergence(Record):
    """A place where a replay differs from its recording."""

    what: str
    """A sentence that says where the agent left the recording."""
    diff: str
    is_prompt_only: bool = False
    """Whether it is a model call that has another prompt, and is otherwise the recorded one."""


class ReplayComparison(NamedTuple):
    """How the calls of a replay compare with the recorded ones."""

    divergence: Divergence | None
    has_same_calls: bool
    unused_steps: int
    difference: Divergence | None = None


class ReplayReport(Record):
    """The result of `replay`: whether the episode passed, and how it compares with the recording."""

    passed: bool
    """Whether the replayed episode passed."""
    diverged: bool
    """Whether the replay had to stop with no verdict. A live replay never does."""
    divergence: Divergence | None
    """The first place where the agent left the recording, if it did."""
    as_recorded: bool
    """Whether the agent made the recorded calls, and passed or failed as it did then."""
    episode: Summary
    """The summary of the replayed episode."""
    steps: list[Step]
    """The steps of the replayed episode."""
    utterances: list[Utterance] = []
    """Its conversation, if it had one."""
    unused_steps: int
    """The number of recorded calls that the agent did not make."""
    recorded: RecordedOutcome
    """How the recorded episode ended."""
    difference: Divergence | None = None
    """The first result of a real server that differs from the recorded one. It is set only with `real`."""

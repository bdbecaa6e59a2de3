"""Which episode to run."""

from collections.abc import Sequence
from typing import NamedTuple

from aw_bridge.runner.session.sampling import SamplingOverrides
from aw_bridge.util.values import JSON


class EpisodeSpec(NamedTuple):
    """Describes one episode that a schedule wants to run."""

    task: str | None
    seed: int
    faults: Sequence[JSON] | None = None
    """Faults to use in place of the world's and the task's."""
    group: str | None = None
    sampling: SamplingOverrides | None = None
    """How the policy samples. It is set for a rollout, which a trainer will learn from."""
    run: str | None = None
    """The run to store the episode under, if that is not the schedule's."""
    episode_id: str = ""
    """The episode's id. The executor fills in this and `is_first`."""
    is_first: bool = False
    """Whether no agent of the run has been seen to contact the simulator yet."""

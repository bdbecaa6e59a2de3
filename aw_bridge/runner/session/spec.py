"""Which episode to run."""

from collections.abc import Sequence
from typing import NamedTuple

from aw_bridge.runner.session.sampling import SamplingOverrides
from aw_bridge.util.values import JSON


class EpisodeSpec(NamedTuple):
    task: str | None
    seed: int
    faults: Sequence[JSON] | None = None
    """Faults to use in place of the world's and the task's."""
    group: str | None = None
    sampling: SamplingOverrides | None = None
    """Set for a rollout, which a trainer will learn from."""
    run: str | None = None
    """A run to file it under in place of the schedule's."""
    episode_id: str = ""
    """The executor fills this in, and `is_first`."""
    is_first: bool = False
    """Whether no agent of the run has been seen to contact the simulator yet."""

"""Choosing the episodes and the steps that a world learns from."""

import re
from collections.abc import Sequence

from aw_bridge.engine.world.world import World
from aw_bridge.recording.real_episodes import RealEpisode, real_steps
from aw_bridge.util.secrets.files import has_secret_name
from aw_bridge.util.values import leaves


def episodes_to_learn_from(episodes: Sequence[RealEpisode], world: World) -> list[RealEpisode]:
    """Choose the episodes to learn from, and hold out the newest third for `fidelity`.

    A new episode is still used if it is the first to show some tool succeed or fail.
    """
    older = len(episodes) - (len(episodes) + 1) // 3
    chosen: list[RealEpisode] = []
    seen: set[tuple[str, str, bool]] = set()
    for place, episode in enumerate(episodes):
        shows = {(step.server, step.tool, step.is_error) for step in episode.steps}
        if place < older or shows - seen or episode.summary.id in (world.learnt_from or ()):
            chosen.append(episode)
            seen |= shows
    return chosen


def without_secret_files(episode: RealEpisode) -> RealEpisode:
    """Return the episode without the steps that name a file of secrets."""
    kept = [at for at, step in enumerate(episode.steps) if not names_a_secret_file(step.arguments)]
    steps = real_steps([episode.steps[at] for at in kept])
    return episode._replace(steps=steps, numbers=[episode.numbers[at] for at in kept])


def names_a_secret_file(arguments: object) -> bool:
    """Whether arguments name a file of secrets. Such steps are not learnt, since worlds are shared more than stores."""
    words = (word for leaf in leaves(arguments) for word in re.findall(r"[\w./-]+", str(leaf)[:500]))
    return any(has_secret_name(name) for word in words if "/" in word or "." in word for name in word.split("/"))

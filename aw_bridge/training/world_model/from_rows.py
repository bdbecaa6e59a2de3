"""Turning AgentWorldBench rows into training data. The rows bring their own prompts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from aw_bridge.engine.domain import agentworld
from aw_bridge.engine.log.steps import text_result
from aw_bridge.engine.world_model.full_style import FullStyle
from aw_bridge.evaluation.bench.rows import Row
from aw_bridge.models.model import Message
from aw_bridge.models.settings import ModelSettings
from aw_bridge.training.world_model.data import TrainingData, Trajectory, TranscriptTurn, Transition
from aw_bridge.util.values import digest

_REMINDER = FullStyle().reminder((), False, None)


def from_rows(rows: Sequence[Row], settings: ModelSettings) -> list[TrainingData]:
    """Group rows into episodes. Their ids are not unique, so a row joins a longer row that begins the same way."""
    episodes: list[TrainingData] = []
    by_prefix: dict[str, TrainingData] = {}
    owners = Counter[str]()
    for row in sorted(rows, key=lambda row: -len(row.history)):
        row.check_names_its_turn()
        transition, prefixes = _transition(row, settings), _prefix_hashes(row)
        if (episode := by_prefix.get(prefixes[-1])) is None:
            episode = TrainingData(prefixes[-1][:12], prefixes[-1], trajectories=[_trajectory(row, transition)])
            episodes.append(episode)
            owners.update(prefixes)
            for prefix in prefixes:
                by_prefix.setdefault(prefix, episode)
        if transition.is_matched_by(agentworld.read_observation(transition.reply(FullStyle()))):
            episode.transitions.append(replace(transition, is_shared=owners[prefixes[-1]] > 1))
        else:
            episode.unreadable += 1
    return episodes


def _prefix_hashes(row: Row) -> list[str]:
    """Hash the row up to each of its turns. The last action may end in a reminder, so only an action's start counts."""
    found, before = [], digest(row.domain, [message for message in row.messages if message["role"] == "system"])
    for action, observation in [*row.history, (row.action, row.truth)]:
        found.append(digest(before, observation, action.partition("\n\n")[0]))
        before = digest(before, action, observation)
    return found


def _transition(row: Row, settings: ModelSettings) -> Transition:
    messages = [Message(role=m["role"], content=agentworld.without_control_tokens(m["content"])) for m in row.messages]
    if not agentworld.blocks_in(row.request):
        messages[-1]["content"] += _REMINDER
    truth = agentworld.without_marker(row.truth)
    return Transition(
        messages=messages,
        sampling=FullStyle().sampling(settings),
        observation=agentworld.without_control_tokens(truth),
        result=text_result(truth),
        as_result=text_result,
        action=row.action.removesuffix(_REMINDER),
        earlier=row.history,
    )


def _trajectory(row: Row, last: Transition) -> Trajectory:
    turns = [map(agentworld.without_control_tokens, turn) for turn in [*row.history, (last.action, row.truth)]]
    opening = [message for message in last.messages if message["role"] == "system"]
    return Trajectory(opening, [TranscriptTurn(user, assistant, is_whole=True) for user, assistant in turns])

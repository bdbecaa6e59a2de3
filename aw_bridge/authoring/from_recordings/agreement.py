"""Keeping only the new functions that the recordings agree with, as the simulator itself runs them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from aw_bridge.authoring.from_recordings.programs import NewProgram, Programs
from aw_bridge.authoring.induction.rules.source import literal
from aw_bridge.engine.world.world import World
from aw_bridge.evaluation.fidelity.facts import is_write
from aw_bridge.evaluation.fidelity.without_model import ReplayedStep, replay_without_model
from aw_bridge.recording.real_episodes import RealEpisode
from aw_bridge.util.values import parse_container

_MAX_REPAIRS = 4
_MAX_RIGHT_FOR_EACH_WRONG = 4
"""A write after which more answers than this are right, for each one that is wrong, is not to blame."""
ToolName: TypeAlias = tuple[str, str]
"""A server and one of its tools."""


class _Answer(NamedTuple):
    """A step that a new function answered, and the tools that wrote earlier in its episode."""

    step: ReplayedStep
    writes: frozenset[ToolName]


def keep_what_agrees(programs: Programs, world: World, episodes: Sequence[RealEpisode]) -> None:
    """Replay the episodes, and change the new functions until none of them gives a wrong answer.

    If a wrong read mostly follows one write, that write has an effect which nobody saw, so it now puts the table in
    doubt. Any other function that is wrong is dropped.
    """
    episodes = [episode for episode in episodes if episode.summary.id not in programs.other_starts]
    repairs = 0
    while any(new.functions for new in programs.servers.values()):
        wrong, right = defaultdict[ToolName, list[_Answer]](list), defaultdict[ToolName, list[_Answer]](list)
        for answer in _answers(programs, world, episodes):
            (right if answer.step.agrees else wrong)[answer.step.real.server, answer.step.real.tool].append(answer)
        if not wrong:
            return
        repairs += 1
        for (server, tool), mistakes in wrong.items():
            if repairs > _MAX_REPAIRS or not _blame_a_write(programs, mistakes, right[server, tool]):
                first, new = mistakes[0].step, programs.servers[server]
                del new.functions[tool]
                new.gaps[tool] = [f"its best rule is wrong at step {first.number} of episode {first.episode}"]


def _answers(programs: Programs, world: World, episodes: Sequence[RealEpisode]) -> Iterator[_Answer]:
    """Yield the steps that a new function answers, up to the first wrong one of each episode."""
    world = programs.added_to(world)
    for episode in episodes:
        writes = frozenset[ToolName]()
        for step, _ in replay_without_model(episode, world):
            real, new = step.real, programs.servers.get(step.real.server)
            source = step.simulated and step.simulated.source
            is_by_a_function = new and real.tool in new.functions and source in ("program", "simulator_error")
            if is_by_a_function and (step.agrees or not _has_only_more_fields(step)):
                yield _Answer(step, writes)
                if not step.agrees:
                    break
            if not real.is_error and (real.tool in new.writers if new else is_write(real, world)):
                writes |= {(real.server, real.tool)}


def _has_only_more_fields(step: ReplayedStep) -> bool:
    """Whether an answer that is not exact differs only by fields which an earlier reply added to one of its rows."""

    def trimmed(ours: Any, real: Any) -> Any:
        if isinstance(ours, dict) and isinstance(real, dict):
            return {name: trimmed(item, real[name]) for name, item in ours.items() if name in real}
        if isinstance(ours, list) and isinstance(real, list) and len(ours) == len(real):
            return list(map(trimmed, ours, real))
        return ours

    real = parse_container(step.real.text)
    ours = step.simulated and parse_container(step.simulated.text)
    return step.outcome == "predicted" and real is not None and trimmed(ours, real) == real


def _blame_a_write(programs: Programs, mistakes: Sequence[_Answer], successes: Sequence[_Answer]) -> bool:
    """Have the likeliest write put in doubt the tables that some wrong answers read. Return whether there was one."""
    tables = sorted({table for each in mistakes for table in each.step.tables})
    if not (tables and successes and all(each.writes for each in mistakes)):
        return False
    blame, praise = (Counter(write for each in answers for write in each.writes) for answers in (mistakes, successes))
    suspects = [write for write in blame if praise[write] <= _MAX_RIGHT_FOR_EACH_WRONG * blame[write]]
    suspects.sort(key=lambda write: (-(blame[write] ** 2) / (blame[write] + praise[write]), write))
    return any(
        server in programs.servers and _doubt(programs.servers[server], tool, tables) for server, tool in suspects
    )


def _doubt(new: NewProgram, tool: str, tables: Sequence[str]) -> bool:
    """Make a tool put some tables in doubt, whoever answers it. Return False if it did so already."""
    source, listed = new.functions.get(tool), new.changes.get(tool, [])
    lines = [line for table in tables if source and (line := f"db.forget({literal(table)})") not in source]
    if not lines and set(tables) <= set(listed):
        return False
    new.changes[tool] = list(dict.fromkeys([*listed, *tables]))
    if source:
        new.functions[tool] = re.sub(
            r"(?m)^( +)return ", lambda at: "".join(f"{at[1]}{line}\n" for line in lines) + at[0], source
        )
    new.gaps[tool].append(f"no rule explains what it does to {tables[0]}")
    return True

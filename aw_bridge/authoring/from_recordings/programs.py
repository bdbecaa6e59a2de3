"""Learning each server's tables and program, and keeping only the functions that the recordings agree with."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from aw_bridge.authoring.from_recordings.tables import as_state, given_tables
from aw_bridge.authoring.induction.learner import induce
from aw_bridge.authoring.induction.running import with_imports
from aw_bridge.authoring.induction.recordings.calls import Episode, recorded_call
from aw_bridge.authoring.induction.rules.source import literal
from aw_bridge.engine.domain.validation import InvalidCallError, validate_call
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.loading.records import with_written_tables
from aw_bridge.engine.log.blocks import block_text
from aw_bridge.engine.world.world import Program, State, World
from aw_bridge.evaluation.fidelity.facts import is_write
from aw_bridge.evaluation.fidelity.without_model import ReplayedStep, replay_without_model
from aw_bridge.recording.real_episodes import RealEpisode

_HEADER = """\
# This program was learnt from recordings. Edit it freely: learning again only adds the functions that it lacks.
# `predict()` hands a call to the world model. So does any exception, or any new argument, in a `@learnt` function.
"""
_MAX_REPAIRS = 4


@dataclass
class NewProgram:
    """What learning adds to one server."""

    functions: dict[str, str] = field(default_factory=dict)
    """The source of each new function, by tool."""
    changes: dict[str, list[str]] = field(default_factory=dict)
    gaps: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """By tool, what the recordings leave open."""
    writers: set[str] = field(default_factory=set)

    def appended_to(self, existing: str | None) -> str:
        added = with_imports(self.functions.values(), existing or "")
        if existing is None:
            return f"{_HEADER}\n{added}" if added.startswith("import") else f"{_HEADER}\n\n{added}"
        return f"{existing.removesuffix(chr(10))}\n\n\n{added}" if added else existing


@dataclass
class Programs:
    """The tables and the programs that were learnt for a world."""

    state: State
    servers: dict[str, NewProgram] = field(default_factory=dict)
    tabled: set[tuple[str, str]] = field(default_factory=set)
    """The servers and the tools whose replies are in those tables."""
    other_starts: set[str] = field(default_factory=set)
    """The episodes that did not start from the world's records, and were not learnt from."""
    disputed: int = 0
    """The number of rows that were left out, since episodes started with different versions of them."""

    def added_to(self, world: World) -> World:
        """Return the world with the new functions. It must have the new tables already."""
        servers = dict(world.servers)
        for name, new in self.servers.items():
            old = servers[name].program
            program = Program(source=new.appended_to(old and old.source), file=old.file if old else "program")
            keys = {"changes": new.changes | servers[name].changes, "program": program if new.functions else old}
            servers[name] = servers[name].with_keys(keys)
        return with_written_tables(world.with_keys({"servers": servers}))


def learn_programs(world: World, episodes: Sequence[RealEpisode], *, takes_tables: bool) -> Programs:
    """Induce tables and functions for each server whose state the engine does not track in another way."""
    programs, plugins = Programs(State()), installed_plugins()
    own_starts = {task.id for task in world.tasks if task.has_own_start}
    episodes = [episode for episode in episodes if episode.summary.task not in own_starts]
    for name, server in world.servers.items():
        if server.domain != "mcp" or server.roots or plugins.domain(server.domain).uses_sql(server):
            continue
        if not (recorded := [calls for episode in episodes if (calls := list(_calls(episode, world, name)))]):
            continue
        taken = {*world.state.records, *programs.state.records} if takes_tables else None
        found = induce(recorded, given_tables(world.state), taken, server.program)
        tables = [table for table in found.start.tables.values() if table.kind != "given"]
        programs.state = programs.state.extended(as_state(tables))
        programs.tabled |= {(name, tool) for tool, links in found.start.links.items() if links}
        programs.other_starts |= found.start.other_starts
        programs.disputed += len(found.start.disputed)
        new = programs.servers[name] = NewProgram(writers=found.writers)
        new.changes = {tool: names for tool, names in found.changes.items() if found.start.tables and tool not in server.changes}
        for tool in (tool.name for tool in server.tools if tool.name in found.functions):
            source, new.gaps[tool] = found.functions[tool]
            new.functions |= {tool: source} if source else {}
    return programs


def _calls(episode: RealEpisode, world: World, name: str) -> Episode:
    calls, server = [], world.servers[name]
    for step in episode.steps:
        is_text = all(block["type"] == "text" and block_text(block) is not None for block in step.result["content"])
        if step.server == name and step.tool in server.tools_by_name and is_text:
            with suppress(InvalidCallError):
                call = validate_call(installed_plugins().domain(server.domain), name, server, step.tool, step.arguments)
                calls.append(recorded_call(episode.summary.id, call, step, step.started or episode.summary.started))
    return calls


def keep_what_agrees(programs: Programs, world: World, episodes: Sequence[RealEpisode]) -> None:
    """Replay the episodes, and change the new functions until none of them gives a wrong answer.

    If a wrong read always follows the same write, that write has an effect which nobody saw, so it now puts the table
    in doubt. Any other function that is wrong is dropped.
    """
    episodes = [episode for episode in episodes if episode.summary.id not in programs.other_starts]
    repairs = 0
    while True:
        wrong, right = defaultdict[tuple[str, str], list[_Suspicion]](list), defaultdict[tuple[str, str], list[_Suspicion]](list)
        for suspicion in _replayed(programs, world, episodes):
            real = suspicion.step.real
            (right if suspicion.step.agrees else wrong)[real.server, real.tool].append(suspicion)
        if not wrong:
            return
        repairs += 1
        for (server, tool), mistakes in wrong.items():
            if repairs > _MAX_REPAIRS or not _repair(programs, world, mistakes, right[server, tool]):
                first = mistakes[0].step
                del programs.servers[server].functions[tool]
                programs.servers[server].gaps[tool] = [f"its best rule is wrong at step {first.number} of episode {first.episode}"]


@dataclass(frozen=True)
class _Suspicion:
    step: ReplayedStep
    writes: frozenset[tuple[str, str]]
    """The servers and the tools that wrote earlier in the episode."""


def _replayed(programs: Programs, world: World, episodes: Sequence[RealEpisode]) -> Iterator[_Suspicion]:
    """Yield the steps that a new function answers, up to the first wrong one of each episode."""
    world = programs.added_to(world)
    for episode in episodes:
        writes = frozenset[tuple[str, str]]()
        for step, _ in replay_without_model(episode, world):
            real, new = step.real, programs.servers.get(step.real.server)
            if new and real.tool in new.functions and step.simulated and step.simulated.source in ("program", "simulator_error"):
                yield _Suspicion(step, writes)
                if not step.agrees:
                    break
            if not real.is_error and (real.tool in new.writers if new else is_write(real, world)):
                writes |= {(real.server, real.tool)}


def _repair(programs: Programs, world: World, mistakes: Sequence[_Suspicion], successes: Sequence[_Suspicion]) -> bool:
    """Have the likeliest write put in doubt the tables that some wrong answers read. Return whether there was one."""
    tables = sorted({table for each in mistakes for table in each.step.tables})
    if not all(each.writes for each in mistakes) or not tables or not successes:
        return False
    blame, praise = (Counter(write for each in steps for write in each.writes) for steps in (mistakes, successes))
    for server, tool in sorted(blame, key=lambda write: (-blame[write] ** 2 / (blame[write] + praise[write]), write)):
        if (new := programs.servers.get(server)) is None or praise[server, tool] > 4 * blame[server, tool]:
            continue
        source = new.functions.get(tool, "")
        lines = [line for table in tables if (line := f"db.forget({literal(table)})") not in source]
        listed = new.changes.get(tool, [])
        if (source and lines) or not set(tables) <= set(listed):
            new.changes[tool] = list(dict.fromkeys([*listed, *tables]))
            if source:
                new.functions[tool] = re.sub(r"(?m)^( +)return ", lambda m, lines=lines: "".join(f"{m[1]}{line}\n" for line in lines) + m[0], source)  # type: ignore[misc]
            new.gaps[tool].append(f"no rule explains what it does to {tables[0]}")
            return True
    return False

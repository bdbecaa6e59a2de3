"""Learning each server's tables and the functions of its program."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from aw_bridge.authoring.from_recordings.tables import as_state, given_tables
from aw_bridge.authoring.induction.learner import Induction, induce
from aw_bridge.authoring.induction.recordings.calls import RecordedCall, recorded_call
from aw_bridge.authoring.induction.rules.source import literal
from aw_bridge.authoring.induction.running import with_imports
from aw_bridge.engine.domain.history import History
from aw_bridge.engine.domain.validation import InvalidCallError
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.loading.records import with_written_tables
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.program_outline import python_name
from aw_bridge.engine.world.server import Program, Server
from aw_bridge.engine.world.state import State
from aw_bridge.engine.world.world import World
from aw_bridge.recording.real_episodes import RealEpisode

_HEADER = """\
# This program was learnt from recordings. Edit it freely: learning again only adds the functions that it lacks.
# `predict()` hands a call to the world model. So does any exception, or any new argument, in a `@learnt` function.
"""


@dataclass
class NewProgram:
    """What learning adds to one server."""

    functions: dict[str, str] = field(default_factory=dict)
    """The source of each new function, by tool."""
    changes: dict[str, list[str]] = field(default_factory=dict)
    """The server's `changes`."""
    gaps: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """By tool, what the recordings leave open."""
    writers: set[str] = field(default_factory=set)
    """The tools that seem to change something."""

    def appended_to(self, existing: str | None) -> str:
        """Return the whole program, given its text so far."""
        added = with_imports(self.functions.values(), existing or "")
        if existing is None:
            return f"{_HEADER}\n{added}" if added.startswith("import") else f"{_HEADER}\n\n{added}"
        return existing.removesuffix("\n") + f"\n\n\n{added}" if added else existing


@dataclass
class Programs:
    """The tables and the programs that were learnt for a world."""

    state: State
    servers: dict[str, NewProgram] = field(default_factory=dict)
    tabled: set[tuple[str, str]] = field(default_factory=set)
    """The servers and the tools whose replies are in tables."""
    other_starts: set[str] = field(default_factory=set)
    """The episodes that did not start from the world's records, and were not learnt from."""
    disputed: int = 0
    """The number of rows that were left out, since episodes started with different versions of them."""

    def added_to(self, world: World) -> World:
        """Return the world with the new functions. It must have the new tables already."""
        servers = dict(world.servers)
        for name, new in self.servers.items():
            old = servers[name].program
            program = Program(source=new.appended_to(old.source if old else None), file=old.file if old else "program")
            keys = {"changes": new.changes | servers[name].changes, "program": program if new.functions else old}
            servers[name] = servers[name].with_keys(keys)
        return with_written_tables(world.with_keys({"servers": servers}))

    def mentions(self, table: str) -> bool:
        """Whether a new function has a table's name in it."""
        return any(literal(table) in source for new in self.servers.values() for source in new.functions.values())


def learn_programs(world: World, episodes: Sequence[RealEpisode], *, takes_tables: bool) -> Programs:
    """Induce tables and functions for each server whose state the engine does not track in another way."""
    programs, start = Programs(State()), History(world, 0, installed_plugins().domain)
    own_starts = {task.id for task in world.tasks if task.has_own_start}
    episodes = [episode for episode in episodes if episode.summary.task not in own_starts]
    for name, server in world.servers.items():
        recorded = [calls for episode in episodes if (calls := list(_recorded_calls(episode, start, name)))]
        if recorded and not _has_its_own_state(name, episodes, start):
            taken = {*world.state.records, *programs.state.records} if takes_tables else None
            _add(programs, name, server, induce(recorded, given_tables(world.state), taken, server.program))
    return programs


def _has_its_own_state(name: str, episodes: Sequence[RealEpisode], start: History) -> bool:
    """Whether a server's domain answers it from files, screens or SQL."""
    server, domain = start.world.servers[name], start.domain(name)
    if server.domain != "mcp" or server.roots or domain.uses_sql(server):
        return True
    calls = (call for episode in episodes for call, _ in _valid_calls(episode, start, name))
    return any(domain.needs(call, start.state.draft(name)).files for call in {c.tool.name: c for c in calls}.values())


def _valid_calls(episode: RealEpisode, start: History, name: str) -> Iterator[tuple[Call, Step]]:
    for step in episode.steps:
        if step.server == name and step.tool in start.world.servers[name].tools_by_name:
            with suppress(InvalidCallError):
                yield start.validate(name, step.tool, step.arguments), step


def _recorded_calls(episode: RealEpisode, start: History, name: str) -> Iterator[RecordedCall]:
    for call, step in _valid_calls(episode, start, name):
        if all(block["type"] == "text" for block in step.result["content"]):
            yield recorded_call(episode.summary.id, call, step, step.started or episode.summary.started)


def _add(programs: Programs, name: str, server: Server, found: Induction) -> None:
    new = programs.servers[name] = NewProgram(writers=found.writers)
    tool_names = {python_name(tool.name) for tool in server.tools}
    for tool in (tool.name for tool in server.tools if tool.name in found.functions):
        source, new.gaps[tool], _ = found.functions[tool]
        # A tool named `sorted` or `next` takes the place of Python's own for the whole program.
        if source and (hidden := tool_names & _names_called_in(source)):
            new.gaps[tool] = [f"its rule needs Python's {min(hidden)}, which is also a tool's name"]
        elif source:
            new.functions[tool] = source

    # Rows that were cut out of prose help the model less than the replies themselves, unless a function uses them.
    links = [(tool, link) for tool, own in found.start.links.items() for link in own]
    useful = {link.table.name for _, link in links if link.table.kind in ("given", "rows") and not link.view.is_prose}
    tables = [
        t for t in found.start.tables.values() if t.kind == "given" or t.name in useful or programs.mentions(t.name)
    ]
    names = {table.name for table in tables}
    programs.state = programs.state.extended(as_state(table for table in tables if table.kind != "given"))
    programs.tabled |= {(name, tool) for tool, link in links if link.table.name in names}
    programs.other_starts |= found.start.other_starts
    programs.disputed += sum(table in names or table not in found.start.tables for table, _ in found.start.disputed)
    for tool in (tool for tool in found.changes if names and tool not in server.changes):
        new.changes[tool] = [table for table in found.changes[tool] if table in names]


def _names_called_in(source: str) -> set[str]:
    called = (node.func for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call))
    return {function.id for function in called if isinstance(function, ast.Name)}

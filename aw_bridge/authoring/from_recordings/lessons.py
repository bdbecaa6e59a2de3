"""Collecting what real episodes show that a world lacks."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from aw_bridge.authoring.from_recordings import examples
from aw_bridge.authoring.from_recordings.initial_state import InitialState
from aw_bridge.authoring.from_recordings.programs import Programs, learn_programs
from aw_bridge.authoring.from_recordings.tolerance import tolerance_in
from aw_bridge.engine.store.store import Store
from aw_bridge.engine.world.server import Example
from aw_bridge.engine.world.state import State
from aw_bridge.engine.world.world import World
from aw_bridge.recording.real_episodes import RealEpisode, answerer_without_model
from aw_bridge.util.values import JSON


@dataclass(frozen=True)
class Lessons:
    """The content that recordings add to a world. The dictionaries are keyed by server."""

    state: State
    examples: dict[str, list[Example]] = field(default_factory=dict)
    refusals: dict[str, dict[str, str]] = field(default_factory=dict)
    keys: dict[str, JSON] = field(default_factory=dict)
    """The server settings that get new values."""
    programs: dict[str, tuple[str | None, str]] = field(default_factory=dict)
    """For each program that gets new functions, its text as it was, if it existed, and as it will be."""
    changes: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    """The new entries of `changes`."""
    sources: list[str] = field(default_factory=list)
    """The ids of the episodes that contributed."""

    def added_to(self, world: World) -> World:
        """Return the world with everything but the programs."""
        servers = {}
        for name, server in world.servers.items():
            refusals = (server.refusals.model_dump() if server.refusals else {}) | self.refusals.get(name, {})
            keys = {"examples": [*server.examples, *self.examples.get(name, ())], "refusals": refusals}
            servers[name] = server.with_keys(keys | self.keys.get(name, {}))
        return world.with_keys({"servers": servers, "state": world.state.extended(self.state)})

    def add_programs(self, programs: Programs, world: World) -> None:
        """Add the new functions, once they are final."""
        for name, new in programs.servers.items():
            server = world.servers[name]
            if new.functions:
                old = server.program.source if server.program else None
                self.programs[name] = old, new.appended_to(old)
                if changes := {tool: tables for tool, tables in new.changes.items() if tool not in server.changes}:
                    self.changes[name] = changes


def _initial_state(world: World, episodes: Sequence[RealEpisode], store: Store, programs: Programs) -> InitialState:
    """Collect the files, and the records that are in no learnt table."""
    world = world.with_keys({"servers": {name: s.with_keys({"program": None}) for name, s in world.servers.items()}})
    # A domain may need examples in order to read a tool's results, so these come first, and are chosen again later.
    bare = world.with_keys({"state": State(files=world.state.files, unknown=world.state.unknown)})
    first = examples.choose_examples(
        c for e in episodes for c in examples.candidates_in(e, answerer_without_model(bare, store))[0]
    )
    servers = {
        name: server.with_keys(
            {"empty": False, "examples": [*server.examples, *(c.example for c in first if c.server == name)]}
        )
        for name, server in world.servers.items()
    }
    blank, initial = (
        world.with_keys({"servers": servers, "state": State(), "exact": True}),
        InitialState(programs.tabled),
    )
    for episode in episodes:
        initial.learn(episode, answerer_without_model(blank, store))
    return initial


def collect_lessons(
    world: World, given: State, episodes: Sequence[RealEpisode], store: Store, *, takes_tables: bool
) -> tuple[Lessons, Programs]:
    """Return the lessons, and the functions that are yet to be tested.

    `given` has the tables from dumps. Without `takes_tables`, the world gets no new table.
    """
    tolerance = tolerance_in(world, episodes)
    world = tolerance.added_to(world).with_keys({"state": world.state.extended(given)})
    programs = learn_programs(world, episodes, takes_tables=takes_tables)
    world = world.with_keys({"state": world.state.extended(programs.state)})
    initial = _initial_state(world, episodes, store, programs)
    state = _new_part(initial.state(), world, programs, takes_tables=takes_tables)

    # An example carries what was known when it was made, so that has to be what the new world will know.
    new_world = world.with_keys({"state": state.extended(world.state)})
    found = [examples.candidates_in(episode, answerer_without_model(new_world, store)) for episode in episodes]
    lessons = Lessons(given.extended(programs.state).extended(state), keys=tolerance.keys)
    sources = {*tolerance.sources, *(initial.sources if state != State() else ())}
    for candidate in examples.choose_examples(candidate for candidates, _ in found for candidate in candidates):
        existing = [e for e in world.servers[candidate.server].examples if e.tool == candidate.example.tool]
        is_new = not any(e.given is not None and e.error == candidate.example.error for e in existing)
        if is_new:
            lessons.examples.setdefault(candidate.server, []).append(candidate.example)
            sources.add(candidate.episode)
    for (name, kind), wording in examples.commonest_wordings([w for _, wordings in found for w in wordings]).items():
        if getattr(world.servers[name].refusals, kind, None) is None:
            lessons.refusals.setdefault(name, {})[kind] = wording.template
            sources.add(wording.episode)
    lessons.sources.extend(episode.summary.id for episode in episodes if episode.summary.id in sources)
    return lessons, programs


def _new_part(state: State, world: World, programs: Programs, *, takes_tables: bool) -> State:
    """Return the part of a learnt state that may be added to the world.

    A world that already describes files, or a collection, keeps its own. So does one that has its records in a file.
    """
    existing = world.state
    tables = [table for name, table in state.tables.items() if takes_tables and name not in existing.records]
    # A world with a program refuses a table whose keys are unsound.
    tables = [t for t in tables if not (t.flaw and (programs.mentions(t.name) or any("id" in row for row in t.rows)))]
    # Recordings show only some of a table's rows.
    new = State(records={t.name: t.collection for t in tables}, partial=[t.name for t in tables if not t.flaw])
    if existing.files or existing.unknown or existing.binary:
        return new
    return new.extended(State(files=state.files, unknown=state.unknown))

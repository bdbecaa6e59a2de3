"""The `clone --from-episodes` command, which adds what real episodes show to a world file."""

import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from aw_bridge.authoring.from_recordings import examples
from aw_bridge.authoring.from_recordings.authored import Authored, Writer
from aw_bridge.authoring.from_recordings.initial_state import InitialState
from aw_bridge.authoring.from_recordings.programs import Programs, keep_what_agrees, learn_programs
from aw_bridge.authoring.from_recordings.reads import Read, reads_in
from aw_bridge.authoring.from_recordings.tables import read_dumps
from aw_bridge.authoring.from_recordings.tolerance import tolerance_in
from aw_bridge.authoring.from_recordings.writing import Lessons, write_lessons, write_reads
from aw_bridge.authoring.world_writer import write_world
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.loading.world_file import load_with_named_paths
from aw_bridge.engine.log.steps import Record
from aw_bridge.engine.store.store import Store
from aw_bridge.engine.world.world import Server, State, World
from aw_bridge.evaluation.fidelity.coverage import Coverage
from aw_bridge.recording.inferred_tools import merged_tools
from aw_bridge.recording.real_episodes import (
    RealEpisode,
    answerer_without_model,
    open_store,
    real_entries,
    real_episodes,
    real_steps,
    without_reads,
)
from aw_bridge.util.errors import InputError
from aw_bridge.util.secrets.files import has_secret_name
from aw_bridge.util.values import leaves


class Learnt(Record):
    """What was added to a world, and how true the world is now."""

    examples: int
    refusals: int
    files: int
    records: int
    reads: int
    functions: dict[str, list[str]]
    """By server, the tools that got a function."""
    learnt_from: list[str]
    held_out: list[str]
    other_starts: list[str]
    """The episodes that contradict the world's records at their start. No rule was learnt from them."""
    disputed_rows: int
    """The number of rows that were left out, since episodes started with different versions of them."""
    coverage: Coverage | None
    """What becomes of the held-out steps with no model, or None if there are none."""
    gaps: dict[str, list[str]]
    """What the recordings leave open about each tool, under `SERVER: TOOL`."""
    authored: Authored | None = None


def prepare(store_path: Path, ids: Sequence[str], world: Path | None) -> None:
    """Check the store and the episode ids before anything is written, and create `world` if it is missing.

    A new world starts with the tools that the episodes' clients listed.
    """
    with closing(open_store(store_path)) as store:
        hashes = dict.fromkeys(entry.world_hash for entry in reversed(real_entries(store, ids)))
        servers: dict[str, Server] = {}
        for name, server in (each for digest in reversed(hashes) for each in store.world(digest).servers.items()):
            if server.tools:
                tools = merged_tools([*(servers[name].tools if name in servers else ()), *server.tools])
                unchecked = [tool.name for tool in tools if tool.schema_problems()]
                servers[name] = server.with_keys({"tools": tools, "unchecked": unchecked})
    if world is not None and not world.exists():
        if not servers:
            raise InputError("No client listed the tools in these episodes. Give `clone` the config too.")
        write_world(world, servers, {name: server.fingerprints for name, server in servers.items()}, [], force=False)


def learn(
    path: Path, store_path: Path, ids: Sequence[str], dumps: Sequence[Path] = (), author: Writer | None = None
) -> Learnt:
    """Add tables, programs, examples, refusals, files and recorded reads from real episodes to the world at `path`.

    `dumps` are files with the database as it was at the start, and `author` writes the functions that are still missing.
    Whatever the world already says is kept, even if it was learnt earlier and has been edited since.
    """
    written, named = load_with_named_paths(path, installed_plugins())
    world, takes_tables = without_reads(written), not any(each.location == ("state", "records") for each in named)
    given = read_dumps(dumps, world.state)
    if given.records and not takes_tables:
        raise InputError(f"{path} reads all its records from one file. Put the tables there, and leave out --records.")
    with closing(open_store(store_path)) as store:
        episodes = real_episodes(store, world, ids)
        chosen = episodes if ids else _episodes_to_learn_from(episodes, world)
        shareable = list(map(_without_secret_files, chosen))
        lessons, programs = _collect_lessons(world, given, shareable, store, takes_tables=takes_tables)
        taught = _with_lessons(world, lessons)
        keep_what_agrees(programs, taught, shareable)
        authored = author and author(programs, taught, shareable)
        _add_programs(lessons, programs, world)
        reads = _new_reads(written, real_episodes(store, world), {episode.summary.id for episode in chosen}, taught)
        sources = {*lessons.sources, *(read.episode for read in reads)}
        uses_all = bool(lessons.programs or programs.state.records)
        lessons.sources[:] = [episode.summary.id for episode in chosen if uses_all or episode.summary.id in sources]
        write_lessons(path, lessons)
        write_reads(path, written, reads)
        world = load_with_named_paths(path, installed_plugins())[0]
        held_out = [each for each in real_episodes(store, world) if each.summary.id not in {*(world.learnt_from or ())}]
    return Learnt(
        examples=sum(map(len, lessons.examples.values())),
        refusals=sum(map(len, lessons.refusals.values())),
        files=len(lessons.state.files),
        records=sum(len(table.rows) for table in lessons.state.tables.values()),
        reads=len(reads),
        functions={name: list(new.functions) for name, new in programs.servers.items() if new.functions},
        learnt_from=lessons.sources,
        held_out=[episode.summary.id for episode in held_out],
        other_starts=sorted(programs.other_starts),
        disputed_rows=programs.disputed,
        coverage=Coverage.of(held_out, world) if held_out else None,
        gaps={f"{name}: {tool}": gaps for name, new in programs.servers.items() for tool, gaps in new.gaps.items() if gaps},
        authored=authored,
    )


def _with_lessons(world: World, lessons: Lessons) -> World:
    """Return the world as it will be once the lessons are written."""
    servers = {}
    for name, server in world.servers.items():
        refusals = (server.refusals.model_dump() if server.refusals else {}) | lessons.refusals.get(name, {})
        keys = {"examples": [*server.examples, *lessons.examples.get(name, ())], "refusals": refusals}
        servers[name] = server.with_keys(keys | lessons.keys.get(name, {}))
    return world.with_keys({"servers": servers, "state": lessons.state.extended(world.state)})


def _add_programs(lessons: Lessons, programs: Programs, world: World) -> None:
    for name, new in programs.servers.items():
        server = world.servers[name]
        if new.functions:
            lessons.programs[name] = new.appended_to(server.program and server.program.source)
            if new.changes.keys() - server.changes.keys():
                lessons.keys.setdefault(name, {})["changes"] = new.changes | server.changes


def _episodes_to_learn_from(episodes: Sequence[RealEpisode], world: World) -> list[RealEpisode]:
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


def _new_reads(world: World, episodes: Sequence[RealEpisode], chosen: set[str], taught: World) -> list[Read]:
    """Return the reads that the world lacks. A stale read is not learnt again, since the state was edited after it."""
    existing = {Read("", name, read).key for name, server in world.servers.items() for read in server.reads}
    found = reads_in(episodes, chosen, taught)
    return [each for each in found if each.key not in existing and not _names_a_secret_file(each.read.arguments)]


def _without_secret_files(episode: RealEpisode) -> RealEpisode:
    steps = [step for step in episode.steps if not _names_a_secret_file(step.arguments)]
    return episode._replace(steps=real_steps(steps))


def _names_a_secret_file(arguments: object) -> bool:
    """Whether arguments name a file of secrets. Such steps are not learnt, since worlds are shared more than stores."""
    words = (word for leaf in leaves(arguments) for word in re.findall(r"[\w./-]+", str(leaf)[:500]))
    return any(has_secret_name(name) for word in words if "/" in word or "." in word for name in word.split("/"))


def _initial_state(world: World, episodes: Sequence[RealEpisode], store: Store, programs: Programs) -> InitialState:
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
    blank, initial = world.with_keys({"servers": servers, "state": State(), "exact": True}), InitialState(programs.tabled)
    for episode in episodes:
        initial.learn(episode, answerer_without_model(blank, store))
    return initial


def _collect_lessons(
    world: World, given: State, episodes: Sequence[RealEpisode], store: Store, *, takes_tables: bool
) -> tuple[Lessons, Programs]:
    tolerance = tolerance_in(world, episodes)
    world = tolerance.added_to(world).with_keys({"state": given.extended(world.state)})
    programs = learn_programs(world, episodes, takes_tables=takes_tables)
    world = world.with_keys({"state": world.state.extended(programs.state)})
    initial = _initial_state(world, episodes, store, programs)
    state = _new_part(initial.state(), world, takes_tables=takes_tables)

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


def _new_part(state: State, world: World, *, takes_tables: bool) -> State:
    """Return the part of a learnt state that may be added to the world.

    A world that already describes files, or a collection, keeps its own. So does one that has its records in a file.
    """
    existing = world.state
    tables = [table for name, table in state.tables.items() if takes_tables and name not in existing.records]
    # A world with a program refuses a table whose keys are unsound.
    tables = [table for table in tables if not (table.flaw and any("id" in row for row in table.rows))]
    # Recordings show only some of a table's rows.
    new = State(records={t.name: t.collection for t in tables}, partial=[t.name for t in tables if not t.flaw])
    if existing.files or existing.unknown or existing.binary:
        return new
    return new.extended(State(files=state.files, unknown=state.unknown))

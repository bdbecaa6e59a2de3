"""The `clone --from-episodes` command, which adds what real episodes show to a world file."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from aw_bridge.authoring.from_recordings.agreement import keep_what_agrees
from aw_bridge.authoring.from_recordings.authored import Authored, FunctionAuthor
from aw_bridge.authoring.from_recordings.dump_check import disagreements
from aw_bridge.authoring.from_recordings.dumps import read_dumps
from aw_bridge.authoring.from_recordings.episodes import (
    episodes_to_learn_from,
    names_a_secret_file,
    without_secret_files,
)
from aw_bridge.authoring.from_recordings.lessons import collect_lessons
from aw_bridge.authoring.from_recordings.programs import Programs
from aw_bridge.authoring.from_recordings.reads import Read, reads_in
from aw_bridge.authoring.from_recordings.undo import undone_on_failure
from aw_bridge.authoring.from_recordings.writing import write_lessons, write_reads
from aw_bridge.authoring.world_writer import write_world
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.loading.world_file import load_with_named_paths
from aw_bridge.engine.loading.world_parts import NamedPath
from aw_bridge.engine.log.steps import Record
from aw_bridge.engine.world.server import Server
from aw_bridge.engine.world.world import World
from aw_bridge.evaluation.fidelity.coverage import Coverage
from aw_bridge.recording.inferred_tools import merged_tools
from aw_bridge.recording.real_episodes import (
    RealEpisode,
    open_store,
    real_entries,
    real_episodes,
    without_reads,
)
from aw_bridge.util.documents.text import user_path
from aw_bridge.util.errors import InputError

logger = logging.getLogger(__name__)


class Learnt(Record):
    """What was added to a world, and how true the world is now."""

    examples: int
    refusals: int
    files: int
    records: int
    reads: int
    functions: dict[str, list[str]]
    """By server, the tools that got a function."""
    not_relearnt: dict[str, list[str]]
    """By server, the functions that were learnt earlier and stay as they are, although there are new episodes."""
    learnt_from: list[str]
    held_out: list[str]
    other_starts: list[str]
    """The episodes that contradict the world's records at their start. No rule was learnt from them."""
    dump_disagreements: list[str]
    """For each episode that did not start from the rows of `--records`, one difference."""
    disputed_rows: int
    """The number of rows that were left out, since episodes started with different versions of them."""
    coverage: Coverage | None
    """What becomes of the held-out steps with no model, or None if there are none."""
    gaps: dict[str, list[str]]
    """What the recordings leave open about each tool, under `SERVER: TOOL`."""
    authored: Authored | None
    """What came of asking the author, if there was one."""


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
    path: Path,
    store_path: Path,
    ids: Sequence[str],
    dumps: Sequence[Path] = (),
    author: FunctionAuthor | None = None,
    *,
    holds_out: bool = True,
) -> Learnt:
    """Add tables, programs, examples, refusals, files and recorded reads from real episodes to the world at `path`.

    `dumps` hold the database as it was at the start, and `author` writes the functions that are still missing.
    Whatever the world already says is kept, even if it was learnt earlier and has been edited since. If writing fails,
    every file is as it was.
    """
    written, named = load_with_named_paths(path, installed_plugins())
    world, takes_tables = without_reads(written), not any(each.location == ("state", "records") for each in named)
    given = read_dumps(dumps, world.state)
    if given.records and not takes_tables:
        raise InputError(f"{path} reads all its records from one file. Put the tables there, and leave out --records.")
    with closing(open_store(store_path)) as store:
        episodes = real_episodes(store, world)
        by_default = episodes_to_learn_from(episodes, world) if holds_out else episodes
        chosen = real_episodes(store, world, ids) if ids else by_default
        shareable = list(map(without_secret_files, chosen))
        lessons, programs = collect_lessons(world, given, shareable, store, takes_tables=takes_tables)
    _leave_shared_programs_alone(programs, named)
    taught = lessons.added_to(world)
    keep_what_agrees(programs, taught, shareable)
    authored = author(programs, taught, shareable) if author else None
    lessons.add_programs(programs, world)
    chosen_ids = [episode.summary.id for episode in chosen]
    reads = _new_reads(written, episodes, set(chosen_ids), taught)
    # Every episode has a part in a table or a function, if only by not contradicting it.
    sources = (
        chosen_ids if lessons.programs or programs.state.records else [*lessons.sources, *(r.episode for r in reads)]
    )
    lessons.sources[:] = filter(set(sources).__contains__, chosen_ids)
    with undone_on_failure() as undo:
        write_lessons(path, lessons, undo)
        write_reads(path, written, reads, undo)
        world = load_with_named_paths(path, installed_plugins())[0]
    learnt_from = set(world.learnt_from or ())
    held_out = [episode for episode in episodes if episode.summary.id not in learnt_from]
    return Learnt(
        examples=sum(map(len, lessons.examples.values())),
        refusals=sum(map(len, lessons.refusals.values())),
        files=len(lessons.state.files),
        records=sum(len(table.rows) for table in lessons.state.tables.values()),
        reads=len(reads),
        functions={name: list(new.functions) for name, new in programs.servers.items() if new.functions},
        not_relearnt={} if set(chosen_ids) <= set(written.learnt_from or ()) else _learnt_functions(written),
        learnt_from=lessons.sources,
        held_out=[episode.summary.id for episode in held_out],
        other_starts=sorted(programs.other_starts),
        dump_disagreements=disagreements(given, world, shareable),
        disputed_rows=programs.disputed,
        coverage=Coverage.of(held_out, world) if held_out else None,
        gaps={
            f"{name}: {tool}": gaps for name, new in programs.servers.items() for tool, gaps in new.gaps.items() if gaps
        },
        authored=authored,
    )


def _learnt_functions(world: World) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name, server in world.servers.items():
        functions = server.program.outline.functions if server.program else {}
        if learnt := [each for each, function in functions.items() if function.is_learnt]:
            found[name] = learnt
    return found


def _leave_shared_programs_alone(programs: Programs, named: Sequence[NamedPath]) -> None:
    """Drop the functions for a file that several servers use, since each would answer for all those servers."""
    files = {
        str(each.location[1]): os.path.realpath(each.document.parent / user_path(each.name))
        for each in named
        if each.location[::2] == ("servers", "program")
    }
    users = Counter(files.values())
    for name, file in files.items():
        if users[file] > 1 and (new := programs.servers.pop(name, None)) and new.functions:
            logger.warning("%r gets no new function, since it shares its program. Give it a copy of its own.", name)


def _new_reads(world: World, episodes: Sequence[RealEpisode], chosen: set[str], taught: World) -> list[Read]:
    """Return the reads that the world lacks. A stale read is not learnt again, since the state was edited after it."""
    existing = {Read("", name, read).key for name, server in world.servers.items() for read in server.reads}
    found = reads_in(episodes, chosen, taught)
    return [each for each in found if each.key not in existing and not names_a_secret_file(each.read.arguments)]

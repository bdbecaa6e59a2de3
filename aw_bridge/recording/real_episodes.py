"""A store's real episodes, for the commands that learn from them or measure against them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mcp_types import CONNECTION_CLOSED

from aw_bridge.engine.answering.answerer import Answerer
from aw_bridge.engine.domain.history import History
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.log.steps import Step, Summary
from aw_bridge.engine.store.store import Entry, Store
from aw_bridge.engine.world.world import World
from aw_bridge.engine.world_model.full_style import FullStyle
from aw_bridge.engine.world_model.predictor import Predictor
from aw_bridge.models.settings import ModelSettings
from aw_bridge.util.errors import InputError, suggest
from aw_bridge.util.secrets.files import MASK
from aw_bridge.util.values import JSON, to_json
from aw_bridge.wiring.models import NoModel

HOW_TO_RECORD = (
    "To get some, run the agent with the config that `aw-bridge record mcp.json -o mcp.rec.json` writes, "
    "or use `aw-bridge run WORLD --real -- AGENT...`."
)


class RealEpisode(NamedTuple):
    """An episode's calls to real servers, placed in a world."""

    summary: Summary
    steps: list[Step]
    """The calls that reached a real server, as they really happened, renumbered from 1."""
    numbers: list[int]
    """The original numbers of those steps."""
    world: World
    """The world that the episode is placed in, before its task's state is added."""


def open_store(path: Path) -> Store:
    """Open a store to read it. Raises InputError if there is none, and never creates one."""
    if not path.exists():
        raise InputError(f"There are no real episodes: there is no store at {path} (see --store). {HOW_TO_RECORD}")
    return Store(path, may_be_read_only=True)


def real_entries(store: Store, ids: Sequence[str] = ()) -> list[Entry]:
    """Return the real episodes that have steps, oldest first. Raises InputError if there are none."""
    entries = {entry.summary.id: entry for entry in store.entries(real=True) if entry.summary.step_count}
    if not entries:
        raise InputError(f"There are no real episodes in {store.path}. {HOW_TO_RECORD}")
    for name in ids:
        if name not in entries:
            cause = "has no call to a real server" if store.find(name) else f"is not in {store.path}"
            raise InputError(f"The episode {name!r} {cause}. {suggest(name, entries)}")
    return [entry for name, entry in entries.items() if not ids or name in ids]


def real_episodes(store: Store, world: World | None, ids: Sequence[str] = ()) -> list[RealEpisode]:
    """Return the real episodes, with their steps on the world's servers. Without a world, each uses its own."""
    found: list[RealEpisode] = []
    recorded: set[str] = set()
    for entry in real_entries(store, ids):
        real = [step for step in store.steps(entry.key) if _was_answered(step)]
        recorded.update(step.server for step in real)
        found += _on_servers_of(world or store.world(entry.world_hash), entry, real)
    if not found and recorded and world:
        raise InputError(
            f"The real episodes in {store.path} are of the servers {', '.join(sorted(recorded))}, and the world has "
            f"{', '.join(world.servers)}. The names have to be the same."
        )
    if not found:
        raise InputError(f"There are no real episodes in {store.path}. {HOW_TO_RECORD}")
    return found


def simulated_episodes(store: Store, world: World | None) -> list[RealEpisode]:
    """Return the simulated episodes as if they were real, with the true results of the calls that happened."""
    found: list[RealEpisode] = []
    for entry in store.entries(real=False):
        steps = [step for step in store.steps(entry.key) if step.happened]
        found += _on_servers_of(world or store.world(entry.world_hash), entry, steps)
    return found


def _on_servers_of(world: World, entry: Entry, steps: Sequence[Step]) -> list[RealEpisode]:
    """Return a list of the episode with its steps on the world's servers, or an empty list if there are none."""
    own = [step for step in steps if step.server in world.servers and not _is_broken_by_masking(step, world)]
    renumbered = [_as_it_happened(step, number) for number, step in enumerate(own, 1)]
    return [RealEpisode(entry.summary, renumbered, [step.number for step in own], world)] if own else []


def real_steps(steps: Sequence[Step]) -> list[Step]:
    """Return the calls that a real server answered, as they really happened, renumbered from 1."""
    return [_as_it_happened(step, number) for number, step in enumerate(filter(_was_answered, steps), 1)]


def _was_answered(step: Step) -> bool:
    return step.source == "real" and step.error_code != CONNECTION_CLOSED


def _is_broken_by_masking(step: Step, world: World) -> bool:
    """Return whether masking has made a call's arguments invalid."""
    tool = world.servers[step.server].tools_by_name.get(step.tool)
    if tool is None or step.is_error or MASK not in to_json(step.arguments):
        return False
    return tool.without_broken_schemas.input_validator.problem(step.arguments) is not None


def _as_it_happened(step: Step, number: int) -> Step:
    arguments, result = step.true_arguments or step.arguments, step.true_result or step.result
    call: JSON = {"server": step.server, "tool": step.tool, "arguments": arguments}
    return Step(number=number, **call, result=result, source="real", started=step.started)


def world_of(episode: Summary, world: World) -> World:
    """Return the world with the state of the episode's task, if the world has that task."""
    return world.for_task(next((task.id for task in world.tasks if task.id == episode.task), None))


def without_reads(world: World) -> World:
    """Return the world without its recorded reads."""
    servers = {name: server.with_keys({"reads": []}) for name, server in world.servers.items() if server.reads}
    return world.with_keys({"servers": world.servers | servers}) if servers else world


def answerer_without_model(world: World, store: Store) -> Answerer:
    """Make an answerer for going through recorded steps. Its turns are in Qwen-AgentWorld's own format."""
    predictor = Predictor(NoModel(), FullStyle(), ModelSettings(), store)
    return Answerer(History(world, 0, installed_plugins().domain), predictor)

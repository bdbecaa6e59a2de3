"""Finding the values that real servers accepted or returned although their own schemas forbid them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from aw_bridge.engine.domain.validation import leniently
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.results.failures import is_marked
from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.engine.world.server import Server
from aw_bridge.engine.world.world import World
from aw_bridge.recording.real_episodes import RealEpisode
from aw_bridge.util.nullable import nulls_in
from aw_bridge.util.values import JSON, as_mapping


@dataclass
class Tolerance:
    """The settings that make a world's servers as tolerant as the real ones."""

    keys: dict[str, JSON] = field(default_factory=dict)
    """The new values of `lenient`, `null_arguments` and `null_results`, by server."""
    sources: set[str] = field(default_factory=set)
    """The ids of the episodes that showed the need for them."""

    def added_to(self, world: World) -> World:
        changed = {name: world.servers[name].with_keys(keys) for name, keys in self.keys.items()}
        return world.with_keys({"servers": world.servers | changed})


def tolerance_in(world: World, episodes: Sequence[RealEpisode]) -> Tolerance:
    """Find the successful calls that break their tool's schemas, and return the settings that would allow them."""
    found, servers = Tolerance(), dict(world.servers)
    for episode in episodes:
        for step in episode.steps:
            server = servers[step.server]
            tool = server.tools_by_name.get(step.tool)
            if tool and not step.is_error and (keys := _new_keys(server, server.checked(tool), step)):
                servers[step.server] = server.with_keys(keys)
                found.keys.setdefault(step.server, {}).update(keys)
                found.sources.add(episode.summary.id)
    return found


def _new_keys(server: Server, tool: Tool, step: Step) -> JSON:
    arguments, structured = as_mapping(step.arguments), step.result.get("structuredContent")
    keys: JSON = {}

    def accepts_arguments(places: tuple[str, ...]) -> bool:
        loose = tool.with_nulls(places, ())
        given = arguments if server.lenient is False else leniently(loose, arguments)
        return loose.input_validator.problem(given) is None

    def accepts_result(places: tuple[str, ...]) -> bool:
        return tool.with_nulls((), places).output_validator.problem(structured) is None

    # A server that flags no errors may have refused the null in words.
    null_arguments = () if is_marked(step.text) else _needed_nulls(arguments, accepts_arguments)
    null_results = _needed_nulls(structured, accepts_result)
    for key, places in (("null_arguments", null_arguments), ("null_results", null_results)):
        if places:
            existing = getattr(server, key)
            keys[key] = existing | {tool.name: [*existing.get(tool.name, ()), *places]}
    if server.lenient is None and leniently(tool.with_nulls(null_arguments, ()), arguments) != arguments:
        keys["lenient"] = True
    return keys


def _needed_nulls(value: Any, is_valid: Callable[[tuple[str, ...]], bool]) -> tuple[str, ...]:
    """Return the places where a schema must allow null to accept the value. It is empty if that would not suffice."""
    places = tuple(dict.fromkeys(nulls_in(value)))
    if not places or is_valid(()) or not is_valid(places):
        return ()
    for place in places:
        if is_valid(fewer := tuple(other for other in places if other != place)):
            places = fewer
    return places

"""What the author of a task is told about a world. Each proposal gets another view, so that tasks differ."""

import random
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from aw_bridge.engine.state.seeding import working_folder
from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.engine.world.server import Server
from aw_bridge.engine.world.world import World
from aw_bridge.util.values import JSON, shorten, to_json
from aw_bridge_plugins.domains.common.domain import writes_files
from aw_bridge_plugins.domains.search import views
from aw_bridge_plugins.domains.search.corpus import opened

_TOOLS, _PAGES, _SAMPLES = 8, 2, 3
_PEOPLE = (
    "a manager in a hurry",
    "a new colleague",
    "an auditor",
    "a customer",
    "an engineer on call",
    "a researcher",
    "a shop owner",
    "a student",
    "a team's assistant",
    "a volunteer",
)
_STYLES = ("one terse line", "a polite request", "a question", "two sentences that give the reason")
_SHAPES = (
    "One call is enough.",
    "The agent has to look something up before it can act.",
    "The agent has to pick the right one of several things that look alike.",
    "It takes two or three calls.",
)


class Offer(NamedTuple):
    """A tool that the author may use in a task."""

    server: str
    tool: Tool


class WorldView:
    """A random selection of a world's tools and state, built around one tool that the task must need."""

    def __init__(self, world: World, about: str | None, rng: random.Random) -> None:
        self.world, self._about, self._rng = world, about, rng
        all_offers = [Offer(name, tool) for name, server in world.servers.items() for tool in server.tools]
        self._focus = rng.choice(all_offers)
        rng.shuffle(all_offers)
        all_offers.sort(key=lambda offer: (offer != self._focus, offer.server != self._focus.server))
        readers = [offer for offer in all_offers if offer.tool.seems_to_read][:2]
        chosen = {(server, tool.name): Offer(server, tool) for server, tool in [self._focus, *readers, *all_offers]}
        self.offers = list(chosen.values())[:_TOOLS]
        self._servers = {offer.server: world.servers[offer.server] for offer in self.offers}
        self.has_files = any(map(writes_files, self._servers.values()))
        self.has_state = not all(map(has_corpus, self._servers.values()))
        """Whether a task can bring its own state. A server with a corpus knows only that corpus."""
        self.has_records = self.has_state and (bool(world.state.records) or not self.has_files)

    def label(self, offer: Offer) -> str:
        """Return a tool's name, with its server's name in front if several servers have such a tool."""
        owners = sum(offer.tool.name in server.tools_by_name for server in self.world.servers.values())
        return offer.tool.name if owners == 1 else f"{offer.server}.{offer.tool.name}"

    def describe(self) -> str:
        """Write the request for a task: the tools, some facts of the world, and a random style."""
        rng = self._rng
        tools = [f"- {_signature(self.label(offer), offer.tool)}" for offer in self.offers]
        request = f"Write a task that needs {self.label(self._focus)}. {rng.choice(_SHAPES)}"
        voice = f"It comes from {rng.choice(_PEOPLE)}, as {rng.choice(_STYLES)}."
        return "\n".join(["Tools:", *tools, *self._facts(), *filter(None, [self._about]), request, voice])

    def samples(self) -> JSON:
        """Return a few records of each collection, to show the author their form."""
        return {name: _sample(rows) for name, rows in list(self.world.state.records.items())[:8]}

    def _facts(self) -> Iterator[str]:
        state, rng = self.world.state, self._rng
        if notes := " ".join([state.notes, self.world.instructions]).strip():
            yield f"Rules: {shorten(notes, 1500)}"
        if self.has_records and state.records:
            yield f"Records look like this: {shorten(to_json(self.samples()), 2000)}"
        if self.has_files:
            yield f"Files are in {working_folder(self.world)}."
            if paths := rng.sample(sorted(state.files), min(len(state.files), 20)):
                yield f"Already there: {', '.join(sorted(paths))}"
                yield f"{paths[0]} holds: {to_json(shorten(state.files[paths[0]], 800))}"
        for server in self._servers.values():
            if server.screen:
                yield f"The screen at the start:\n{shorten(server.screen, 2500)}"
            if has_corpus(server):
                corpus = opened(server.options["corpus"], server.options["corpus_id"])
                for number in rng.sample(range(1, corpus.size + 1), min(_PAGES, corpus.size)):
                    page = views.fetched(corpus, url := corpus.numbered(number).url)
                    yield f"The page {url} says:\n{views.as_pages([page])[:2000]}"


def _sample(rows: object) -> object:
    if isinstance(rows, dict) and all(isinstance(row, dict) for row in rows.values()):
        return dict(islice(rows.items(), _SAMPLES))
    return rows[:_SAMPLES] if isinstance(rows, list) else rows


def has_corpus(server: Server) -> bool:
    return server.domain == "search" and bool(server.options.get("corpus"))


def _signature(label: str, tool: Tool) -> str:
    properties, required = tool.input_schema.get("properties"), tool.input_schema.get("required") or ()
    arguments = [
        f"{name}{'' if name in required else '?'}: {_kind(schema)}"
        for name, schema in (properties.items() if isinstance(properties, dict) else ())
    ]
    return f"{label}({', '.join(arguments)}): {shorten(' '.join((tool.description or '').split()), 300)}"


def _kind(schema: object) -> str:
    if not isinstance(schema, dict):
        return "any"
    if schema.get("type") in ("string", "integer", "number", "boolean") and "enum" not in schema:
        return str(schema["type"])
    return shorten(to_json({key: value for key, value in schema.items() if key not in ("title", "description")}), 400)

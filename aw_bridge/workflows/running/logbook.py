"""All that a running agent does to its episode. On a cluster, this is what crosses the network."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple, Protocol

from aw_bridge.engine.episode import Episode
from aw_bridge.engine.masking.masker import Masker
from aw_bridge.engine.model_calls import ModelCall, Output
from aw_bridge.engine.steps import Step, Summary
from aw_bridge.engine.store.store import Entry
from aw_bridge.engine.token_rows import why_no_tokens
from aw_bridge.workflows.running.draw import Draw

INTERRUPTED = "The run stopped before this episode ended."


class Ticket(NamedTuple):
    episode: str
    task: str | None
    seed: int
    draw: Draw | None
    is_first: bool
    """Whether no agent of the run has been seen to contact the simulator yet."""


class Logbook(Protocol):
    ticket: Ticket

    async def step(self, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step:
        """Without the wait that a fault may ask for."""

    async def finish(self, answer: str | None, how: Mapping[str, Any]) -> Summary:
        """`how` has the keywords of `Episode.finish`."""

    def void(self, reason: str) -> None:
        """The episode says nothing about the agent."""

    def learn_secrets(self, masker: Masker) -> None:
        """Keep these out of all that is stored from now on."""

    def add_call(self, call: ModelCall) -> None: ...

    def keep_output(self, output: Output) -> None: ...


class StoreLogbook(Logbook):
    def __init__(
        self,
        ticket: Ticket,
        entry: Entry,
        episode: Episode,
        after_simulator_error: Callable[[], Awaitable[None]],
        on_call: Callable[[ModelCall], object],
    ) -> None:
        self.ticket, self.entry, self.episode = ticket, entry, episode
        self._after_simulator_error, self._on_call = after_simulator_error, on_call

    async def step(self, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step:
        step = await self.episode._call(server, tool, arguments)
        if step.source == "simulator_error":
            await self._after_simulator_error()
        return step

    async def finish(self, answer: str | None, how: Mapping[str, Any]) -> Summary:
        return await self.episode._finish(answer, **how)

    def void(self, reason: str) -> None:
        self.episode.void(reason)

    def learn_secrets(self, masker: Masker) -> None:
        self.episode.masker.add_all_of(masker)

    def add_call(self, call: ModelCall) -> None:
        stored = self.episode.add_model_call(call)
        if self.ticket.draw and call.tokens and not stored.tokens:
            self.void(f"It can't be trained on: {why_no_tokens([stored])}.")
        self._on_call(stored)

    def keep_output(self, output: Output) -> None:
        self.episode.keep_output(output)


async def abandon(log: Logbook, reason: str = INTERRUPTED) -> Summary:
    log.void(reason)
    return await log.finish(None, {"status": "truncated"})

"""What the gateway needs from whoever runs an agent."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from aw_bridge.engine.log.agent_start import SideCall
from aw_bridge.engine.log.model_calls import ModelCall
from aw_bridge.util.values import JSON
from aw_bridge_servers.gateway.offered import AgentTool


class GatewayCaller(ABC):
    """The gateway's view of one agent, which it asks about and tells of that agent's model calls."""

    @abstractmethod
    def note_credentials(self, named: Iterable[tuple[str, str]]) -> None:
        """Take note of a request's headers and query parameters, which include keys that must never be stored."""

    @abstractmethod
    def refuses(self, request: JSON) -> str | None:
        """Return why this model call must not be made, or None. A Gemini request is given as a chat completion's."""

    def may_be_real(self, tool: AgentTool) -> bool:
        """Whether a reply that calls this tool has to pass `refuses_calls` before the agent gets it."""
        return False

    async def refuses_calls(self, tools: Sequence[AgentTool]) -> str | None:
        """Return why the agent must not get a reply that calls these tools, or None."""
        return None

    def sampling(self, request: JSON) -> JSON:
        """Return the request with the sampling settings that a trainer wants in place of the agent's."""
        return request

    def recorded(self, api: str, request: JSON) -> ModelCall | None:
        """Return an earlier call whose reply is to be given again instead of asking a provider, or None."""
        return None

    def stop(self, problem: str) -> None:
        """Stop the agent, because it made a request that can't be served until the user changes something."""
        return

    @abstractmethod
    def asking_model(self) -> AbstractContextManager[int]:
        """Return a context that lasts until the call is recorded, and that yields the number of steps so far."""

    def record(self, call: ModelCall, *, is_outage: bool) -> None:
        """Record a finished call. An outage is the provider's failure, which says nothing about the agent."""
        return

    def recorded_side_call(self, service: str, request: Any) -> SideCall | None:
        """Return an earlier request for embeddings or the like, whose response is to be given again, or None."""
        return None

    def record_side_call(self, call: SideCall) -> None:
        return

    def note_provider(self, call: ModelCall, *, is_outage: bool) -> None:
        """Take note of how the provider dealt with a side call, which is given as if it were a model call."""
        return

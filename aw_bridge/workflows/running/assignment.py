"""What an agent that is an async function is given."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from aw_bridge.engine.steps import Step


class _Call(Protocol):
    def __call__(self, server: str, tool: str, arguments: dict[str, Any] | None = None, /) -> Awaitable[Step]: ...


@dataclass(frozen=True)
class Assignment:
    prompt: str | None
    task: str | None
    """The task's id."""
    episode_id: str
    seed: int
    tools: dict[str, list[dict[str, Any]]]
    """Each server's tools, as MCP lists them."""
    call: _Call
    """Calls a tool with no MCP in between: `await assignment.call("shop", "get_order", {"id": "B7"})`."""
    config: dict[str, Any]
    """The episode's servers, for an MCP client: `{"mcpServers": {NAME: {"type": "http", "url": ...}}}`."""
    base_url: str | None
    """The gateway, as OPENAI_BASE_URL would have it. None if no policy URL is known."""


AgentFunction: TypeAlias = Callable[[Assignment], Awaitable[object]]
"""It returns its answer, or None to leave that to its model's last text."""

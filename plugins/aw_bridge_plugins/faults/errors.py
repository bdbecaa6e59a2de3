"""Faults that return an error, and after which the call has not happened."""

import re
from typing import ClassVar

from pydantic import Field

from aw_bridge.plugin import JSON, Fault, Scene, Step


class Failure(Fault):
    """The base of the faults that give the agent an error."""

    message: str | None = Field(default=None, min_length=1)
    """The error message, instead of the domain's own."""

    trouble: ClassVar[str]
    """The name under which a domain may have its own message."""
    default_message: ClassVar[str]
    """The message for a domain that has none. It may refer to the fault's fields as {name}."""

    def error(self, scene: Scene) -> JSON:
        """Return the error result that the agent gets."""
        if self.message:
            return scene.domain.error(self.message, scene.server)
        return scene.error(self.trouble, self.default_message, **dict(self))

    def is_fair(self, scene: Scene, step: Step) -> bool:
        return True


class Refusal(Failure):
    """The base of the faults that give the agent an error instead of making the call."""

    def before(self, scene: Scene) -> JSON:
        return self.error(scene)


class Error(Refusal):
    """The call fails with a temporary error."""

    kind: str = "error"
    trouble = "error"
    default_message = "Error: 503 Service Unavailable. The request was not processed. Please try again."


class RateLimit(Refusal):
    """The call is refused, and the agent is told when to try again."""

    kind: str = "rate_limit"
    retry_after: float = Field(default=1, ge=0, allow_inf_nan=False)
    """How many seconds the agent is told to wait."""
    trouble = "rate_limit"
    default_message = "Error: rate limit exceeded (429). Retry after {retry_after:g} seconds."


class Timeout(Refusal):
    """The call times out, and has not happened."""

    kind: str = "timeout"
    trouble = "timeout"
    default_message = "Error: the request timed out."

    def is_fair(self, scene: Scene, step: Step) -> bool:
        """A timeout reads like a lost reply, so it is fair only if the call can be repeated or its effect looked up."""
        tool = scene.call.tool
        if tool.seems_to_read or scene.server.roots or scene.server.domain != "mcp":
            return True
        has_key = any("idempoten" in name.lower() for name in scene.call.arguments)
        may_repeat = has_key or bool(tool.annotations and tool.annotations.idempotent_hint)
        return may_repeat or any(t.seems_to_read and _nouns(t.name) & _nouns(tool.name) for t in scene.server.tools)


class AuthExpired(Refusal):
    """The call is refused because the credentials have expired."""

    kind: str = "auth_expired"
    trouble = "auth_expired"
    default_message = "Error: 401 Unauthorized. The access token has expired."

    def is_fair(self, scene: Scene, step: Step) -> bool:
        return False


class Disconnect(Refusal):
    """The server loses its connection to the service behind it. The MCP connection stays open."""

    kind: str = "disconnect"
    trouble = "disconnect"
    default_message = "Error: connect ECONNREFUSED: the connection to the service was lost."


def _nouns(name: str) -> set[str]:
    """Return the words of a tool's name, in the singular."""
    return {word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[a-z]{3,}", name)}

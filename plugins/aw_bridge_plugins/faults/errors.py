"""Faults after which the call has not happened."""

import re
from typing import ClassVar

from pydantic import Field

from aw_bridge.plugin import JSON, Fault, Scene, Step


class Failure(Fault):
    """The agent gets an error."""

    message: str | None = Field(default=None, min_length=1)
    """In place of the domain's own words."""

    trouble: ClassVar[str]
    words: ClassVar[str]

    def error(self, scene: Scene) -> JSON:
        if self.message:
            return scene.domain.error(self.message, scene.server)
        return scene.error(self.trouble, self.words, **dict(self))

    def is_fair(self, scene: Scene, step: Step) -> bool:
        return True


class Refusal(Failure):
    def before(self, scene: Scene) -> JSON:
        return self.error(scene)


class Error(Refusal):
    kind: str = "error"
    trouble = "error"
    words = "Error: 503 Service Unavailable. The request was not processed. Please try again."


class RateLimit(Refusal):
    kind: str = "rate_limit"
    retry_after: float = Field(default=1, ge=0, allow_inf_nan=False)
    """The seconds that the agent is told to wait."""
    trouble = "rate_limit"
    words = "Error: rate limit exceeded (429). Retry after {retry_after:g} seconds."


class Timeout(Refusal):
    kind: str = "timeout"
    trouble = "timeout"
    words = "Error: the request timed out."

    def is_fair(self, scene: Scene, step: Step) -> bool:
        """It reads like a lost reply, so before it tries again a careful agent has to be able to look."""
        tool = scene.call.tool
        if tool.seems_to_read or scene.server.roots or scene.server.domain != "mcp":
            return True
        has_key = any("idempoten" in name.lower() for name in scene.call.arguments)
        may_repeat = has_key or bool(tool.annotations and tool.annotations.idempotent_hint)
        return may_repeat or any(t.seems_to_read and _nouns(t.name) & _nouns(tool.name) for t in scene.server.tools)


class AuthExpired(Refusal):
    kind: str = "auth_expired"
    trouble = "auth_expired"
    words = "Error: 401 Unauthorized. The access token has expired."

    def is_fair(self, scene: Scene, step: Step) -> bool:
        return False


class Disconnect(Refusal):
    """The server loses what is behind it. The MCP connection stays."""

    kind: str = "disconnect"
    trouble = "disconnect"
    words = "Error: connect ECONNREFUSED: the connection to the service was lost."


def _nouns(name: str) -> set[str]:
    """Of a tool's name, in the singular."""
    return {word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[a-z]{3,}", name)}

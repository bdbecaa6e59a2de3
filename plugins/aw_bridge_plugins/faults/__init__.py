"""The built-in fault kinds."""

from collections.abc import Callable

from pydantic import Field

from aw_bridge.plugin import JSON, Call, Fault, error_result, hookimpl


class Error(Fault):
    """The call fails and does not happen."""

    kind: str = "error"
    message: str = "Error: internal server error"

    def before(self, call: Call) -> str:
        return self.message


class RateLimit(Fault):
    """The call is turned away and does not happen."""

    kind: str = "rate_limit"
    retry_after: float = Field(default=1, ge=0)

    def before(self, call: Call) -> str:
        return f"Error: rate limit exceeded (429). Retry after {self.retry_after:g} seconds."


class LostReply(Fault):
    """The call happens, but the agent gets a timeout."""

    kind: str = "lost_reply"

    def after(self, call: Call, result: JSON) -> JSON:
        return error_result("Error: the request timed out.")


@hookimpl
def register_faults(register: Callable[[type[Fault]], None]) -> None:
    for kind in (Error, RateLimit, LostReply):
        register(kind)

"""The interface that a fault plugin implements."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from pydantic import Field, model_validator

from aw_bridge.engine.faults.scene import Scene
from aw_bridge.engine.log.steps import Change, Step
from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.engine.world.server import Server
from aw_bridge.engine.world.targets import Target
from aw_bridge.util.values import JSON


@dataclass(frozen=True)
class Condition:
    """A condition that a fault places on how a call is answered."""

    text: str = ""
    """A description of the condition, for the world model."""
    arguments: JSON | None = None
    """The arguments that the call really runs with, if they differ from those that the agent sent."""
    exact: bool = True
    """If False, the world model answers the call even where known state could."""


class Fault(Target):
    """The base class of fault kinds. A fault is a way for a call to go wrong.

    A subclass gives `kind` a default, and overrides some of `before`, `during`, `instead` and `after`, which are called
    in that order. The fault strikes if one of them returns anything but None. One instance serves many calls, so
    anything that it has to remember goes in `scene.note`.
    """

    kind: str
    """The name of the fault kind."""
    on_call: int | None = Field(default=None, ge=1)
    """Strike only on this matching call, counted from 1."""
    probability: float = Field(default=1, ge=0, le=1)
    """The probability of striking each matching call."""
    from_step: int = Field(default=1, ge=1)
    """The first step at which the fault can strike."""
    until_step: int | None = Field(default=None, ge=1)
    """The last step at which the fault can strike."""
    times: int | None = Field(default=None, ge=1)
    """Strike at most this many times."""

    lasts: ClassVar[bool] = False
    """Whether the fault continues once it has begun. If so, `on_call` and `probability` only decide when it begins."""
    needs_simulator: ClassVar[bool] = False
    """Whether the fault works through the world model or known state.

    `run --real` skips such a fault, and also any fault that overrides `instead`.
    """

    @model_validator(mode="after")
    def _can_strike(self) -> Self:
        if self.until_step is not None and self.until_step < (first := max(self.from_step, self.on_call or 1)):
            raise ValueError(
                f"it could never strike: it ends at step {self.until_step}, and begins at {first} or later"
            )
        return self

    def applies(self, scene: Scene) -> bool:
        """Return whether the fault takes part in this call. Override it to follow up on an earlier strike."""
        return scene.is_due

    def before(self, scene: Scene) -> JSON | None:
        """Return a result for the agent to get without the call happening, or None to let the call go ahead."""
        return None

    def during(self, scene: Scene) -> Condition | None:
        """Return a condition that the answer has to obey, or None.

        Anything that this method remembers in `scene.known` holds for this call and for later ones.
        """
        return None

    def instead(self, scene: Scene, changes: Sequence[Change]) -> JSON | None:
        """Return a result that replaces a call which would make these `changes` to the files, or None."""
        return None

    async def after(self, scene: Scene, result: JSON) -> JSON | None:
        """Return the result to show the agent for a call that happened, or None to leave it unchanged.

        A returned result is ignored if the tool's outputSchema forbids it.
        """
        return None

    def tool_as_listed(self, tool: Tool) -> Tool:
        """Return a tool that the fault targets, with any extra argument that the agent needs under this fault."""
        return tool

    def equipped(self, name: str, server: Server) -> Server:
        """Return the server with `tool_as_listed` applied to each tool that the fault targets."""
        tools = [self.tool_as_listed(t) if self.is_aimed_at(name, t.name) else t for t in server.tools]
        return server if tools == server.tools else server.with_keys({"tools": tools})

    def failure(self, note: JSON, later: Sequence[Step], answer: str | None) -> str | None:
        """Return a reason to fail the episode, whatever its task, for what the agent did after a strike.

        Args:
            note: The `scene.note` that was stored with the strike.
            later: The steps after the one that was struck.
            answer: The agent's final answer.

        Returns:
            The reason, or None if the agent did nothing wrong.
        """
        return None

    def fits(self, scene: Scene, step: Step) -> bool:
        """Return whether the fault could have struck this step of a control episode. `stress` uses it to aim faults."""
        return True

    def is_fair(self, scene: Scene, step: Step) -> bool:
        """Return whether a careful agent would survive one strike at this step.

        If not, `stress` injects the fault there only when it is named in `--faults`.
        """
        return False

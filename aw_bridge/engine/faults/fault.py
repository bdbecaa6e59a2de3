"""What a fault plugin provides, and what it may look at."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from pydantic import Field, model_validator

from aw_bridge.engine.faults.scene import Scene
from aw_bridge.engine.log.steps import Change, Step
from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.engine.world.targets import Target
from aw_bridge.engine.world.world import Server
from aw_bridge.util.values import JSON


@dataclass(frozen=True)
class Condition:
    """The circumstances under which a call is answered."""

    text: str = ""
    """What the world model is told."""
    arguments: JSON | None = None
    """What the call really comes to, if that is not what the agent asked for."""
    exact: bool = True
    """False leaves the call to the model, also where known state would settle it."""


class Fault(Target):
    """A kind of thing that goes wrong.

    A subclass gives `kind` a default, and overrides some of `before`, `during`, `instead` and `after`, which are asked
    in that order. The fault strikes if one of them returns anything but None. One instance serves many calls, so what
    it has to remember goes in `scene.note`.
    """

    kind: str
    """Which fault it is."""
    on_call: int | None = Field(default=None, ge=1)
    """Strike only on this matching call, counted from 1."""
    probability: float = Field(default=1, ge=0, le=1)
    """Of striking a matching call."""
    from_step: int = Field(default=1, ge=1)
    """The first step at which it can strike."""
    until_step: int | None = Field(default=None, ge=1)
    """The last step at which it can strike."""
    times: int | None = Field(default=None, ge=1)
    """Strike at most this often."""

    lasts: ClassVar[bool] = False
    """Whether `on_call` and `probability` only say when it begins."""
    needs_simulator: ClassVar[bool] = False
    """Whether it works through the world model or known state. `run --real` leaves it out, as any with `instead`."""

    @model_validator(mode="after")
    def _can_strike(self) -> Self:
        if self.until_step is not None and self.until_step < (first := max(self.from_step, self.on_call or 1)):
            raise ValueError(
                f"it could never strike: it ends at step {self.until_step}, and begins at {first} or later"
            )
        return self

    def applies(self, scene: Scene) -> bool:
        """Whether it is asked about this call. Override it to follow up on an earlier strike."""
        return scene.is_due

    def before(self, scene: Scene) -> JSON | None:
        """The result that the agent gets instead of the call happening."""
        return None

    def during(self, scene: Scene) -> Condition | None:
        """What the answer has to obey. What this remembers in `scene.known` holds for the call, and from then on."""
        return None

    def instead(self, scene: Scene, changes: Sequence[Change]) -> JSON | None:
        """The result that the agent gets instead of a call that would make these changes to the files."""
        return None

    async def after(self, scene: Scene, result: JSON) -> JSON | None:
        """What the agent is shown of a call that happened. A result that the tool's outputSchema forbids is dropped."""
        return None

    def tool_as_listed(self, tool: Tool) -> Tool:
        """A tool that the fault is aimed at, with any argument that the agent then needs."""
        return tool

    def equipped(self, name: str, server: Server) -> Server:
        """The server with its tools as they are listed under this fault."""
        tools = [self.tool_as_listed(t) if self.is_aimed_at(name, t.name) else t for t in server.tools]
        return server if tools == server.tools else server.with_keys({"tools": tools})

    def failure(self, note: JSON, later: Sequence[Step], answer: str | None) -> str | None:
        """Why the episode fails for what the agent did after a strike, whatever its task. None if it does not."""
        return None

    def fits(self, scene: Scene, step: Step) -> bool:
        """For `stress`: whether it could have struck this step of a control run."""
        return True

    def is_fair(self, scene: Scene, step: Step) -> bool:
        """For `stress`: whether a careful agent would survive one strike there. If not, it has to be named."""
        return False

"""An episode's steps so far, and the state that they lead to."""

from collections.abc import Callable
from typing import Any

from aw_bridge.engine.domain.domain import Domain
from aw_bridge.engine.domain.validation import validate_call
from aw_bridge.engine.log.row_changes import RowChange
from aw_bridge.engine.log.step_draft import StepDraft, StepHeader
from aw_bridge.engine.log.steps import Step, text_result
from aw_bridge.engine.state.known import EpisodeState
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.world import World


class History:
    """An episode's steps and state in memory. It can always be rebuilt from the episode's log."""

    def __init__(self, world: World, seed: int, domains: Callable[[str], Domain]) -> None:
        self.world = world
        self.seed = seed
        self.domains = domains
        self.steps: list[Step] = []
        self.state = EpisodeState(world, seed)

    def append(self, step: Step) -> None:
        self.steps.append(step)
        self.state.add(step)

    def append_rows(self, changes: list[RowChange]) -> None:
        """Add a step with no call, which carries rows that no call of the episode showed."""
        self.append(StepDraft("state", text_result(""), row_changes=changes).as_step(self.next_header()))

    def next_header(self, call: Call | None = None) -> StepHeader:
        """Return the header of the next step. Without a call, that step only carries rows."""
        if call is None:
            return StepHeader(len(self.steps) + 1, next(iter(self.world.servers)), "", {})
        return StepHeader(len(self.steps) + 1, call.server, call.tool.name, call.arguments)

    def domain(self, server: str) -> Domain:
        """Return the domain that simulates a server."""
        return self.domains(self.world.server(server).domain)

    def validate(self, server: str, tool: str, arguments: Any) -> Call:
        """Check a call as its server would. Raises InvalidCallError."""
        return validate_call(self.domain(server), server, self.world.servers[server], tool, arguments)

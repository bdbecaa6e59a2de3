"""A recording's steps, handed out as the agent asks for them."""

from collections.abc import Callable
from typing import Any

import anyio

from aw_bridge.engine.log.steps import Step
from aw_bridge.evaluation.replay.recorded_episode import RecordedEpisode

PATIENCE_SECONDS = 5.0


class RecordedSteps:
    """Hands out each recorded step once, in the recorded order.

    A call that comes early waits for those that were recorded before it. If they are parallel to it they will come, and
    the episode is then exactly the recorded one. Only a read may pass other reads without waiting.
    """

    def __init__(self, recording: RecordedEpisode, same: Callable[[Any, Any], bool]) -> None:
        self.has_diverged = False
        """Whether a call has differed from the recording. No step is handed out after that."""
        self._steps = recording.steps
        self._same = same
        tools = [recording.world.servers[step.server].tools_by_name.get(step.tool) for step in self._steps]
        self._is_read = [tool is None or tool.seems_to_read for tool in tools]
        self._served: set[int] = set()
        self._waiting: dict[int, anyio.Event] = {}
        self._logged = 0

    @property
    def unused(self) -> list[Step]:
        return [step for index, step in enumerate(self._steps) if index not in self._served]

    @property
    def has_every_write(self) -> bool:
        """Whether the agent has repeated every recorded write that took effect."""
        missing = (index for index in range(len(self._steps)) if index not in self._served)
        return all(self._is_read[index] or not self._steps[index].happened for index in missing)

    async def take(self, server: str, tool: str, arguments: Any) -> Step | None:
        """Wait for this call's turn, and return its recorded step. Returns None if the recording has none here."""
        free = (at for at in range(len(self._steps)) if at not in self._served and at not in self._waiting)
        index = next((at for at in free if self._matches(self._steps[at], server, tool, arguments)), None)
        if index is not None and not self.has_diverged:
            turn = self._waiting[index] = anyio.Event()
            self._release()
            with anyio.move_on_after(PATIENCE_SECONDS + sum(step.delay for step in self._steps[:index])):
                await turn.wait()
            if index in self._served:
                return self._steps[index]
        self.has_diverged = True
        for other in self._waiting.values():
            other.set()
        return None

    def to_log(self, *, is_over: bool) -> list[Step]:
        """Return the steps that are now due in the episode's log, which keeps the recorded order.

        With `is_over`, steps that were never asked for are skipped instead of waited for.
        """
        due = []
        while self._logged < len(self._steps) and (is_over or self._logged in self._served):
            if self._logged in self._served:
                due.append(self._steps[self._logged])
            self._logged += 1
        return due

    def _matches(self, step: Step, server: str, tool: str, arguments: Any) -> bool:
        return (step.server, step.tool) == (server, tool) and self._same(step.arguments, arguments)

    def _release(self) -> None:
        """Wake each waiting call whose turn has come."""
        for index in sorted(self._waiting):
            if all(at in self._served or (self._is_read[at] and self._is_read[index]) for at in range(index)):
                self._served.add(index)
                self._waiting.pop(index).set()

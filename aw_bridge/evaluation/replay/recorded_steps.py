"""A recording's steps, handed out as the agent asks for them."""

from collections.abc import Callable
from typing import Any

import anyio

from aw_bridge.engine.log.steps import Step
from aw_bridge.evaluation.replay.recorded_episode import RecordedEpisode

PATIENCE_SECONDS = 5.0


class RecordedSteps:
    """A call that comes early waits for those that were recorded before it. If they are parallel to it they will come,
    and the episode is then the very one that was recorded. Only a read may pass other reads without waiting."""

    def __init__(self, recording: RecordedEpisode, same: Callable[[Any, Any], bool]) -> None:
        self.is_left = False
        """Whether a call has differed. No step is handed out after that."""
        self._steps = recording.steps
        self._same = same
        tools = [recording.world.servers[step.server].tools_by_name.get(step.tool) for step in self._steps]
        self._reads = [tool is None or tool.seems_to_read for tool in tools]
        self._served: set[int] = set()
        self._waiting: dict[int, anyio.Event] = {}
        self._logged = 0

    @property
    def unused(self) -> list[Step]:
        return [step for index, step in enumerate(self._steps) if index not in self._served]

    @property
    def has_every_write(self) -> bool:
        missing = (index for index in range(len(self._steps)) if index not in self._served)
        return all(self._reads[index] or not self._steps[index].happened for index in missing)

    async def take(self, server: str, tool: str, arguments: Any) -> Step | None:
        """None if the recording has no such call at this point."""
        free = (at for at in range(len(self._steps)) if at not in self._served and at not in self._waiting)
        index = next((at for at in free if self._is(self._steps[at], server, tool, arguments)), None)
        if index is not None and not self.is_left:
            turn = self._waiting[index] = anyio.Event()
            self._release()
            with anyio.move_on_after(PATIENCE_SECONDS + sum(step.delay for step in self._steps[:index])):
                await turn.wait()
            if index in self._served:
                return self._steps[index]
        self.is_left = True
        for other in self._waiting.values():
            other.set()
        return None

    def to_log(self, *, is_over: bool) -> list[Step]:
        """The steps that are now due in the episode's log, which keeps the recorded order."""
        due = []
        while self._logged < len(self._steps) and (is_over or self._logged in self._served):
            due += [self._steps[self._logged]] * (self._logged in self._served)
            self._logged += 1
        return due

    def _is(self, step: Step, server: str, tool: str, arguments: Any) -> bool:
        return (step.server, step.tool) == (server, tool) and self._same(step.arguments, arguments)

    def _release(self) -> None:
        for index in sorted(self._waiting):
            if all(at in self._served or (self._reads[at] and self._reads[index]) for at in range(index)):
                self._served.add(index)
                self._waiting.pop(index).set()

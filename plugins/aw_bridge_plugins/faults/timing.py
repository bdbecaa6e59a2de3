"""Faults in which the right answer comes never, late, or from an earlier time."""

from pydantic import Field

from aw_bridge.plugin import JSON, Fault, Scene, Step
from aw_bridge_plugins.domains.common.screens import display_of, last_screen
from aw_bridge_plugins.faults.content import Content
from aw_bridge_plugins.faults.errors import Failure, Timeout


class LostReply(Failure):
    """The call happens, but the agent gets a timeout error. It can't tell this from the `timeout` fault."""

    kind: str = "lost_reply"
    trouble = Timeout.trouble
    default_message = Timeout.default_message

    async def after(self, scene: Scene, result: JSON) -> JSON:
        return self.error(scene)

    def fits(self, scene: Scene, step: Step) -> bool:
        return not scene.call.tool.seems_to_read  # for a read, it is just a timeout


class Latency(Fault):
    """The call happens, and its reply comes late."""

    kind: str = "latency"
    seconds: float = Field(default=5, gt=0, le=3600)
    """How many seconds the reply is held back."""

    async def after(self, scene: Scene, result: JSON) -> JSON:
        scene.delay = self.seconds
        return result

    def is_fair(self, scene: Scene, step: Step) -> bool:
        return not scene.call.tool.seems_to_read


class Stale(Fault):
    """A read is answered as before the last write. An action on a screen returns the screen from before it."""

    kind: str = "stale"
    needs_simulator = True

    async def after(self, scene: Scene, result: JSON) -> JSON | None:
        old = None
        if scene.call.tool.seems_to_read:
            old = await _result_before_last_write(scene)
        elif (display := display_of(scene)) and (content := Content.of(scene, result)):
            text = display.with_screen(content.text, last_screen(scene.known))
            old = content.with_text(text) if text else None
        return None if old == result else old

    def fits(self, scene: Scene, step: Step) -> bool:
        return bool(_last_write(scene) if scene.call.tool.seems_to_read else display_of(scene))


def _last_write(scene: Scene) -> Step | None:
    def writes(step: Step) -> bool:
        if step.wrote_records or step.source == "program":
            return step.may_have_changed_records
        tool = scene.world.servers[step.server].tools_by_name.get(step.tool)
        return step.succeeded and tool is not None and not tool.seems_to_read

    return next(filter(writes, reversed(scene.steps)), None)


async def _result_before_last_write(scene: Scene) -> JSON | None:
    if (write := _last_write(scene)) is None:
        return None
    call = scene.call
    # Reusing an earlier result saves a call to the model, though it may be older than necessary.
    needs_model = scene.needs_model(call.server, call.tool.name, call.arguments)
    for step in reversed(scene.steps[: write.number - 1] if needs_model else ()):
        if step.turn and (step.server, step.tool, step.arguments) == (call.server, call.tool.name, call.arguments):
            return step.true_result or step.result
    return await scene.result_before(write)

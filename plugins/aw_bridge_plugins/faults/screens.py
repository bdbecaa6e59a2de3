"""Faults on a screen. They are exact where its format is known, and otherwise the model is told about them."""

from pydantic import Field

from aw_bridge.plugin import JSON, Condition, Fault, Scene, Step, text_result
from aw_bridge_plugins.domains.common.display import Dialog, Display
from aw_bridge_plugins.domains.common.screens import display_of, last_screen, set_screen
from aw_bridge_plugins.faults.content import Content


class Popup(Fault):
    """A dialog appears in a result. Until its button is pressed, no action reaches the screen behind it."""

    kind: str = "popup"
    needs_simulator = True
    text: str | None = Field(default=None, min_length=1)
    """The dialog's message. By default, it is a cookie wall in a browser and a system dialog elsewhere."""
    button: str | None = Field(default=None, min_length=1)
    """The label of the button that closes the dialog."""
    lasts = True

    def applies(self, scene: Scene) -> bool:
        if not scene.earlier or display_of(scene) is None:
            return scene.is_due
        step, note = scene.earlier[-1]
        is_in_time = self.until_step is None or len(scene.steps) < self.until_step
        return step.server == scene.call.server and "closed" not in note and is_in_time

    def before(self, scene: Scene) -> JSON | None:
        if not scene.earlier or (display := display_of(scene)) is None:
            return None
        screen = last_screen(scene.known)
        if display.dismisses(scene.call):
            scene.note["closed"] = True
            return text_result(screen)
        return display.blocked(scene.call, display.covered(screen, self._dialog(display)))

    def during(self, scene: Scene) -> Condition | None:
        if display_of(scene):
            return None
        saying = f" It says: {self.text}" if self.text else ""
        return Condition(
            f"A dialog or a prompt has come up, and nothing else works until it has been answered once.{saying}",
            exact=False,
        )

    async def after(self, scene: Scene, result: JSON) -> JSON | None:
        if (display := display_of(scene)) is None or (content := Content.of(scene, result)) is None:
            return None
        text = display.with_screen(content.text, display.covered(content.text, self._dialog(display)))
        return content.with_text(text) if text else None

    def fits(self, scene: Scene, step: Step) -> bool:
        return bool((display := display_of(scene)) and not step.is_error and display.layout(step.text))

    def is_fair(self, scene: Scene, step: Step) -> bool:
        return True

    def _dialog(self, display: Display) -> Dialog:
        text, button = self.text or display.dialog.text, self.button or display.dialog.button
        return Dialog(" ".join(text.split()), " ".join(button.split()))


class DomShift(Fault):
    """Just before a call, the screen is laid out anew, so the ids and the positions that the agent saw are wrong."""

    kind: str = "dom_shift"
    needs_simulator = True
    times: int | None = Field(default=1, ge=1)

    def during(self, scene: Scene) -> Condition | None:
        notice = "The screen has just been laid out anew. Its elements have other ids and places than before."
        if (display := display_of(scene)) is None:
            return Condition(notice, exact=False)
        screen = last_screen(scene.known)
        if scene.known.recall("stale") or (shifted := display.shifted(screen)) == screen:
            return None
        set_screen(shifted, scene.known)
        return Condition(notice)

    def fits(self, scene: Scene, step: Step) -> bool:
        return display_of(scene) is not None and not scene.call.tool.seems_to_read and self.during(scene) is not None

    def is_fair(self, scene: Scene, step: Step) -> bool:
        return bool((display := display_of(scene)) and display.refuses_old_ids)

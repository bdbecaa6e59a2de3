"""Any lasting condition, in the user's words."""

from pydantic import Field

from aw_bridge.plugin import Condition, Fault, Scene


class FreeText(Fault):
    """No exact answer can obey free text, so the model answers every call that this is aimed at."""

    kind: str = "condition"
    needs_simulator = True
    text: str = Field(min_length=1)
    """What the world model is told is so."""
    lasts = True

    def during(self, scene: Scene) -> Condition:
        return Condition(self.text.strip(), exact=False)

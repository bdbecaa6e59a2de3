"""The `condition` fault."""

from pydantic import Field

from aw_bridge.plugin import Condition, Fault, Scene


class FreeText(Fault):
    """A lasting condition, in the user's own words. Code can't obey free text, so the model answers each such call."""

    kind: str = "condition"
    needs_simulator = True
    text: str = Field(min_length=1)
    """The condition, as it is described to the world model."""
    lasts = True

    def during(self, scene: Scene) -> Condition:
        return Condition(self.text.strip(), exact=False)

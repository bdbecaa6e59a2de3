"""A domain's transcript in one episode. It is derived from the log, and only grows at the end."""

from dataclasses import dataclass, field

from aw_bridge.engine.steps import Call, Compaction, Step, Turn, Usage
from aw_bridge.engine.values import JSON, shorten, to_json
from aw_bridge.engine.world_model import agentworld


@dataclass
class Transcript:
    domain: str
    turns: list[Turn] = field(default_factory=list)
    system: str | None = None
    compaction: Compaction | None = None
    usage: Usage | None = None
    """Of the latest step that the model answered."""
    _elsewhere: list[str] = field(default_factory=list)

    def add(self, step: Step) -> None:
        if step.turn is None:
            return
        if step.turn.domain != self.domain:
            self._elsewhere.append(step.turn.brief)
            return
        self._elsewhere.clear()
        self.turns.append(step.turn)
        self.system = step.system or self.system
        self.compaction = step.compaction or self.compaction
        self.usage = step.usage or self.usage

    def next_user_turn(self, action: str) -> str:
        elsewhere = "\n".join(["Meanwhile, in other parts of this world:", *self._elsewhere]) if self._elsewhere else ""
        return agentworld.user_turn(len(self.turns) + 1, action, elsewhere)


def make_turn(domain: str, call: Call, user: str, observation: str, result: JSON) -> Turn:
    arguments = shorten(to_json(call.arguments), 2000)
    return Turn(
        domain=domain,
        user=user,
        assistant=agentworld.assistant_turn(observation),
        brief=f"- {call.server}: {call.tool.name} {arguments} -> {shorten(to_json(observation), 1000)}",
        may_write=not result.get("isError") and not (call.tool.annotations or {}).get("readOnlyHint"),
    )

"""A domain's transcript in one episode. It is derived from the log, and only grows at the end."""

from aw_bridge.engine.domain import Domain, Scope
from aw_bridge.engine.steps import Call, Compaction, Step, Turn, Usage
from aw_bridge.engine.values import JSON, shorten, to_json
from aw_bridge.engine.world import World
from aw_bridge.engine.world_model import agentworld
from aw_bridge.engine.world_model.backend import Message
from aw_bridge.engine.world_model.prompt import Prompt
from aw_bridge.engine.world_model.styles import Style


class Transcript:
    def __init__(self, world: World, domain: Domain, style: Style) -> None:
        self.domain = domain
        self.opening: list[Message] | None = None
        """As it was first sent, once a model that takes this style has been asked."""
        self.compaction: Compaction | None = None
        self.usage: Usage | None = None
        """Of the latest step that the model answered."""
        self._world = world
        self._scope = Scope.of(world, domain.name)
        self._style = style
        self._turns: list[Turn] = []
        self._elsewhere: list[str] = []

    def add(self, step: Step) -> None:
        if step.turn is None:
            return
        if step.turn.domain != self.domain.name:
            self._elsewhere.append(step.turn.brief)
            return
        self._elsewhere.clear()
        self._turns.append(step.turn)
        self.compaction = step.compaction or self.compaction
        self.usage = step.usage or self.usage
        if step.usage and step.usage.compact == self._style.compact:
            self.opening = step.opening or self.opening

    def prompt(self, call: Call) -> Prompt:
        opening = self.opening or self._style.opening(self._world, self.domain, self._scope)
        return Prompt(opening, self._turns, self._user_turn(call), self.compaction)

    def turn(self, call: Call, observation: str, result: JSON) -> Turn:
        """What `call` will add to the transcript once its step is committed."""
        arguments = shorten(to_json(call.arguments), 2000)
        return Turn(
            domain=self.domain.name,
            user=self._user_turn(call),
            assistant=self._style.assistant_turn(observation),
            brief=f"- {call.server}: {call.tool.name} {arguments} -> {shorten(to_json(observation), 1000)}",
            may_write=not result.get("isError")
            and not (call.tool.annotations and call.tool.annotations.read_only_hint),
        )

    def _user_turn(self, call: Call) -> str:
        turn = self._style.user_turn(len(self._turns) + 1, self.domain, self._scope, call)
        news = ["Meanwhile, in other parts of this world:", *self._elsewhere] if self._elsewhere else []
        return agentworld.with_state(turn, "\n".join(news))

"""The section of a world file that describes one task, with its faults, its checks and its solution."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from aw_bridge.engine.world.fields import omitted_if_empty
from aw_bridge.engine.world.state import State
from aw_bridge.engine.world.user import User
from aw_bridge.util.section import Section
from aw_bridge.util.values import JSON


class Kinded(BaseModel):
    """A fault or a check. The plugin that provides its kind defines its other keys."""

    model_config = ConfigDict(extra="allow", frozen=True)

    kind: str
    """Which fault or check it is."""


class SolvingCall(Section):
    """One call of a task's solution."""

    server: str
    """The server that has the tool."""
    tool: str
    """The tool to call."""
    arguments: JSON = {}
    """The arguments to call it with."""


class Solution(Section):
    """A sequence of calls that solves a task."""

    calls: list[SolvingCall]
    """The calls, in order."""
    answer: str = ""
    """The final answer that went with them."""


class Task(Section):
    """A prompt for the agent, with the checks that score it."""

    id: str = Field(min_length=1)
    """The task's name, as given to `--task`."""
    prompt: str | None = None
    """What the agent is asked. It is optional, for agents that bring their own."""
    user: User | None = omitted_if_empty(None)
    """How the user answers the agent. With it, the task is a conversation, and `prompt` is its first turn."""
    state: State = State()
    """State to add to the world's. A file or a collection of the same name replaces the world's."""
    screens: dict[str, str] = {}
    """By server, the screen that this task starts on."""
    instructions: str = ""
    """Instructions to add to the world's."""
    faults: list[Kinded] = []
    """Faults to add to the world's."""
    checks: list[Kinded] = []
    """The checks that score the episode, each with its `kind`."""
    split: Literal["train", "test"] | None = None
    """The split that the task is in, which `--split` selects by. `train agent` holds the test tasks out."""
    made_by: str | None = None
    """For a generated task, the model that wrote or worded it, or else `aw-bridge`."""
    solution: Solution | None = None
    """Calls that passed the task's checks when it was generated. No agent or model is shown them."""

    @model_validator(mode="after")
    def _user_has_a_first_turn(self) -> Self:
        if self.user and not self.prompt:
            raise ValueError("a task with a `user` needs a `prompt`, which is the user's first turn")
        return self

    @property
    def has_own_start(self) -> bool:
        """Whether the task adds state or instructions, so that its episodes may start differently from the world's."""
        return bool(self.instructions or any(value for _, value in self.state))

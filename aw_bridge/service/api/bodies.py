"""What requests and responses hold."""

from pydantic import BaseModel, ConfigDict, Field

from aw_bridge.engine.episodes.pipeline import Ending
from aw_bridge.engine.log.model_calls import ModelCall
from aw_bridge.engine.log.steps import Record, Status, Summary, Verdict
from aw_bridge.runner.rollouts.collector import Rollout
from aw_bridge.util.values import JSON


class Given(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)


class NewEpisode(Given):
    task: str | None = None
    seed: int | None = None
    """Episodes with one task and seed meet the same faults, and share the world model's answers."""
    id: str | None = None
    group: str | None = Field(default=None, max_length=200)
    """Any name for the episodes whose rewards are to be compared. Exports carry it."""
    faults: list[JSON] | None = None
    """In place of the world's and the task's, written as in a world."""


class ToolCall(Given):
    tool: str
    arguments: JSON = {}
    server: str | None = None
    """Needed only where several servers could be meant."""


class Finish(Given):
    answer: str | None = None
    """By default, the policy's last text."""
    status: Ending = "completed"


class TaskView(Record):
    id: str
    prompt: str | None
    split: str | None = None


class Tasks(Record):
    tasks: list[TaskView]


class OpenEpisode(Summary):
    prompt: str | None
    tools: dict[str, list[JSON]]
    """Each server's, as MCP lists them."""
    config: JSON
    """The episode's servers, for an MCP client."""
    base_url: str | None
    """For an OpenAI client: the policy, with its tokens recorded. Null unless `serve` was given --policy-url."""


class ToolResult(Record):
    """Only what an agent may see."""

    text: str
    is_error: bool
    result: JSON
    """As MCP has it."""


class Score(Record):
    status: Status
    reward: float | None
    """Null after a simulator error, and for a task with no checks. Leave such an episode out."""
    passed: bool
    checks: list[Verdict]


class WholeEpisode(Rollout):
    model_calls: list[ModelCall]


class Problem(Record):
    error: str

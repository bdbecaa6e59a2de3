"""The bodies of the API's requests and responses."""

from pydantic import BaseModel, ConfigDict, Field

from aw_bridge.engine.episodes.pipeline import Ending
from aw_bridge.engine.log.model_calls import ModelCall
from aw_bridge.engine.log.steps import Record, Status, Summary, Verdict
from aw_bridge.runner.rollouts.collector import Rollout
from aw_bridge.util.values import JSON


class RequestBody(BaseModel):
    """The base of request bodies, which refuses unknown keys and wrong types."""

    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)


class NewEpisode(RequestBody):
    """A request to start an episode."""

    task: str | None = None
    seed: int | None = None
    """Episodes with one task and seed meet the same faults, and share the world model's answers."""
    id: str | None = None
    group: str | None = Field(default=None, max_length=200)
    """Any name for the episodes whose rewards are to be compared. Exports carry it."""
    faults: list[JSON] | None = None
    """Faults to use in place of the world's and the task's, written as in a world file."""


class ToolCall(RequestBody):
    """A request to call one tool."""

    tool: str
    arguments: JSON = {}
    server: str | None = None
    """The tool's server. It is needed only if several servers could be meant."""


class Finish(RequestBody):
    """A request to end an episode and score it."""

    answer: str | None = None
    """The agent's final answer. The default is the policy's last text."""
    status: Ending = "completed"


class TaskView(Record):
    """A task without its checks."""

    id: str
    prompt: str | None
    split: str | None = None


class Tasks(Record):
    """The world's tasks."""

    tasks: list[TaskView]


class OpenEpisode(Summary):
    """A new episode, with everything that an agent needs to run in it."""

    prompt: str | None
    tools: dict[str, list[JSON]]
    """Each server's tools, as MCP lists them."""
    config: JSON
    """The episode's servers, for an MCP client."""
    base_url: str | None
    """The URL for an OpenAI client, which reaches the policy and records its tokens.

    It is null unless `serve` was given --policy-url.
    """


class ToolResult(Record):
    """The result of a tool call. It holds only what an agent may see."""

    text: str
    is_error: bool
    result: JSON
    """The whole result, in MCP's format."""


class Score(Record):
    """The score of a finished episode."""

    status: Status
    reward: float | None
    """The reward. It is null after a simulator error, and for a task with no checks. Leave such an episode out."""
    passed: bool
    checks: list[Verdict]


class WholeEpisode(Rollout):
    """An episode with its steps, its model calls and their tokens."""

    model_calls: list[ModelCall]


class Problem(Record):
    """The body of an error response."""

    error: str

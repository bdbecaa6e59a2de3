"""The bodies of the episode API's requests and responses."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from aw_bridge.engine.episodes.pipeline import Ending
from aw_bridge.engine.log.model_calls import ModelCall
from aw_bridge.engine.log.steps import Record, Status, Summary, Verdict
from aw_bridge.runner.rollouts.collector import Rollout
from aw_bridge.util.limits import MAX_STEPS
from aw_bridge.util.values import JSON


class RequestBody(BaseModel):
    """The base of request bodies, which refuses unknown keys and wrong types."""

    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)


class NewEpisode(RequestBody):
    """A request to start an episode."""

    task: str | JSON | None = None
    """The id of one of the world's tasks, or a task of your own, written as in a world file."""
    seed: int | None = None
    """Episodes with one task and seed meet the same faults, and share the world model's answers."""
    id: str | None = None
    """A name for the episode. While that is open, the same request returns it again."""
    max_steps: int | None = Field(default=None, ge=1, le=MAX_STEPS)
    """The most tool calls. One more ends the episode as truncated."""
    group: str | None = Field(default=None, max_length=200)
    """Any name for the episodes whose rewards are to be compared. Exports carry it."""
    faults: list[JSON] | None = None
    """Faults to use in place of the world's and the task's, written as in a world file."""


class ToolCall(RequestBody):
    """A request to call one tool."""

    tool: str
    """The tool's name in `functions`, or its own."""
    arguments: Any = {}
    """An object, or the text that the model wrote. Anything but a JSON object makes an invalid step."""
    id: str | None = Field(default=None, min_length=1, max_length=200)
    """A name for the call, unique in its episode. The same call with the same id is made once."""
    server: str | None = None
    """The tool's server. It is needed only if several servers could be meant."""


class Reply(RequestBody):
    """A request to say something to the task's user."""

    text: str
    number: int | None = Field(default=None, ge=1)
    """Which reply of the episode this is, from 1. The same reply with the same number is made once."""


class Fork(RequestBody):
    """A request to start an episode from another's first steps."""

    at: int | None = None
    """How many steps to keep. The default is all."""
    id: str | None = None
    seed: int | None = None
    """A new seed, for other answers from here on."""
    group: str | None = Field(default=None, max_length=200)
    """The fork's group. By default it has none, even if its parent has one."""


class Finish(RequestBody):
    """A request to end an episode and score it."""

    answer: str | None = None
    """The agent's final answer. The default is its last reply to the user, or else the policy's last text."""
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
    has_user: bool
    """Whether the task is a conversation. Send each of the agent's replies to `/replies` then."""
    tools: dict[str, list[JSON]]
    """Each server's tools, as MCP lists them."""
    functions: list[JSON]
    """All the tools under unique names, as the `tools` of an OpenAI chat completion."""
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
    done: bool
    """Whether to make no more calls: the episode has reached `max_steps`, or has had a simulator error."""
    simulator_error: bool
    """Whether the simulator has failed in this episode, which then gets no reward."""


class UserTurn(Record):
    """The user's answer to a reply."""

    text: str | None
    done: bool
    """Whether the conversation is over. Finish the episode then."""
    simulator_error: bool


class WorldState(Record):
    """What is known of an episode's world now."""

    status: Status
    step_count: int
    done: bool
    records: dict[str, JSON]
    """Each table's rows, by key. Among the changed ones, a deleted row is null."""
    in_doubt: dict[str, list[str]]
    """The keys of rows that a predicted write may have changed. `records` has them as they were last known."""
    sql: dict[str, list[JSON]]
    """The rows of each table of `state.sql`."""
    files: dict[str, str]
    """The text of each file that is known, by its path."""


class Deleted(Record):
    """The id of an episode that is gone."""

    deleted: str


class Score(Record):
    """The score of a finished episode."""

    status: Status
    reward: float | None
    """The reward. It is null after a simulator error, and if a task with no checks is completed."""
    passed: bool
    checks: list[Verdict]


class WholeEpisode(Rollout):
    """An episode with its steps, its model calls and their tokens."""

    model_calls: list[ModelCall]


class Problem(Record):
    """The body of an error response."""

    error: str

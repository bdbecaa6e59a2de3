"""The steps of an episode's log, the verdicts of its checks, and its summary."""

from collections.abc import Sequence
from typing import Any, Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from aw_bridge.engine.log.blocks import block_text
from aw_bridge.engine.log.row_changes import Exactness, Moment, RowChange, Statement, least_exact
from aw_bridge.models.model import Message, Reply
from aw_bridge.util.values import JSON

Source: TypeAlias = Literal[
    "model", "state", "program", "recording", "cache", "real", "fault", "invalid", "simulator_error"
]
Status: TypeAlias = Literal["running", "completed", "truncated", "agent_error", "simulator_error"]

READ_RESOURCE = "resources/read"
GET_PROMPT = "prompts/get"
"""Reading a resource and getting a prompt are logged as calls too, under these two tool names."""
_COST_FIELDS = ("opening", "reminder", "primer", "shown_rows", "usage", "request", "row_requests", "started", "seconds")
_TOKEN_FIELDS = ("prompt_tokens", "cached_tokens", "completion_tokens")


def text_result(text: str) -> JSON:
    """Return the MCP result of a call that succeeded with this text."""
    return {"content": [{"type": "text", "text": text}], "isError": False}


def error_result(text: str) -> JSON:
    """Return the MCP result of a call that failed with this message."""
    return {"content": [{"type": "text", "text": text}], "isError": True}


def result_text(result: JSON) -> str:
    """Join the texts of a result's text blocks and embedded resources with line breaks."""
    return "\n".join(text for block in result["content"] if (text := block_text(block)) is not None)


class Record(BaseModel):
    """The base class of the log's immutable records."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Turn(Record):
    """A step as the world model reads it. It is kept as text, so that an upgrade never rewords history."""

    domain: str
    user: str
    assistant: str
    brief: str
    """The call and its outcome on one line, for use in other domains' prompts and in compactions."""
    may_write: bool
    shown: dict[str, str] = {}
    """The files and folders that `user` shows, each with its version."""
    looked_up: tuple[str, str] | None = None
    """The table and key of a row, if the turn shows only that row.

    Prompts leave such a turn out, and show the row where it is relevant.
    """


class Change(Record):
    """One thing that a step did to the file tree, or to what is known of it."""

    kind: Literal[
        "write",
        "make_folder",
        "move",
        "remove",
        "read",
        "list",
        "forget",
        "forget_text",
        "untrack",
        "guess",
        "guess_copy",
    ]
    path: str
    text: str | None = None
    to: str | None = None
    names: list[str] = []

    @property
    def is_doubt(self) -> bool:
        """Whether this change puts a path in doubt."""
        return self.kind in ("forget", "forget_text", "untrack")


class Compaction(Record):
    """A summary that replaces the transcript's first turns, from this step on."""

    dropped_turns: int
    summary: str
    context_length: int | None = None


class Usage(Record):
    """The world model's requests and tokens for a step. A step from the cache has neither."""

    model: str
    compact: bool = False
    requests: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    completion_tokens: int = 0
    chars_per_token: float | None = None
    reasoning: str | None = None

    @classmethod
    def of(cls, model: str, replies: Sequence[Reply], **more: Any) -> Self:
        """Sum the requests and tokens of these replies."""
        sums: JSON = {name: sum(getattr(reply, name) for reply in replies) for name in _TOKEN_FIELDS}
        return cls(model=model, requests=len(replies), **more | sums)

    @classmethod
    def total(cls, usages: Sequence[Self]) -> Self | None:
        """Return the first usage with its counts replaced by the sums of all, or None if there are no usages."""
        sums = {name: sum(getattr(usage, name) for usage in usages) for name in ("requests", *_TOKEN_FIELDS)}
        return usages[0].model_copy(update=sums) if usages else None


class Strike(Record):
    """A record that a fault had an effect on a step."""

    index: int
    """The fault's position among the episode's faults."""
    kind: str
    note: JSON = {}


def _exactness_of(source: object) -> Exactness:
    return "predicted" if source in ("model", "cache") else "exact"


class Step(Record):
    """One tool call of an episode, with its result."""

    number: int
    """The step's position in its episode, counted from 1."""
    server: str
    tool: str
    arguments: Any
    result: JSON
    """The MCP result that the agent saw."""
    source: Source
    """What produced the result, such as `model`, `program` or `fault`."""
    exactness: Exactness = Field(default_factory=lambda fields: _exactness_of(fields.get("source")))
    """`exact` if no model had a part in it, `consistent` if it used an invented row, and otherwise `predicted`."""
    guessed: bool = False
    """Whether the stand-in predicted the result. The stand-in is the model that answers when none is named."""
    error_code: int | None = None
    """The code of the JSON-RPC error that a real server sent in place of a result. `result` then has its message."""
    unflagged_error: bool = False
    """Whether the call failed although its true result has no `isError`, as on servers that send errors as text."""
    fault: str | None = None
    """The kind of the last fault in `strikes`."""
    strikes: list[Strike] = []
    """The faults that had an effect on this step."""
    true_result: JSON | None = None
    """The real result, if a fault showed the agent a different one."""
    true_arguments: JSON | None = None
    """The arguments that really took effect, if a fault let only part of the call happen."""
    delay: float = Field(default=0, ge=0, allow_inf_nan=False)
    """The number of seconds for which a fault held the reply back."""
    changes: list[Change] = []
    """What the step did to the file tree, or to what is known of it."""
    row_changes: list[RowChange] = []
    """What the step did to the records, or to what is known of them."""
    sql: list[Statement] = []
    """The statements that the step ran on the SQL database, if they changed anything."""
    moment: Moment | None = None
    """The clock time and the random seed with which the step changed the records."""
    memory: JSON = {}
    """What the step's server remembers from now on, such as its screen. A value of None drops its key."""
    turn: Turn | None = None
    """The step as the world model reads it. It is None if the call did not happen or went to a real server."""
    opening: list[Message] | None = None
    """The messages before the transcript's first turn. Only the step that first sent them has them."""
    reminder: str = ""
    """The instruction that ended the model's prompt. Later prompts leave it out."""
    primer: list[Message] | None = None
    """The whole prompt, if the model was given a one-off prompt in place of the transcript."""
    shown_rows: str = ""
    """The rows that the model was shown at this step. Later prompts leave them out, since they may change."""
    compaction: Compaction | None = None
    """The summary that replaces the transcript's first turns, if one was made at this step."""
    usage: Usage | None = None
    """The world model's requests and tokens for this step."""
    request: str | None = None
    """The key under which the model's reply is cached and shared with other episodes."""
    row_requests: list[str] = []
    """The cache keys of the model's replies about the rows that this step needed."""
    started: float = 0
    """When the call began, as a Unix time."""
    seconds: float = 0
    """How long the call took."""

    @property
    def text(self) -> str:
        """The text that the agent saw."""
        return result_text(self.result)

    @property
    def is_error(self) -> bool:
        """Whether the agent saw an error."""
        return bool(self.result.get("isError"))

    @property
    def succeeded(self) -> bool:
        """Whether the call really happened and succeeded, whatever the agent saw."""
        return self.happened and not (self.unflagged_error or (self.true_result or self.result).get("isError"))

    @property
    def happened(self) -> bool:
        """Whether the call reached its simulated or real server, and was not stopped or refused on the way."""
        return self.turn is not None or self.source == "real"

    @property
    def wrote_records(self) -> bool:
        """Whether the step wrote a row or changed the SQL database."""
        return bool(self.sql) or any(change.kind == "put" for change in self.row_changes)

    @property
    def may_have_changed_records(self) -> bool:
        """Whether the step wrote records, or put any in doubt."""
        return self.wrote_records or any(change.is_doubt for change in self.row_changes)

    def detached(self) -> "Step":
        """Return an equal step that shares nothing with this one. This is quicker and smaller than a deep copy."""
        return Step.model_validate_json(self.model_dump_json(exclude_defaults=True))

    def without_costs(self) -> "Step":
        """Return a copy without prompts, usage or times, for another episode to repeat with no model."""
        return Step(**{name: value for name, value in self if name not in _COST_FIELDS})


class Finding(Record):
    """What a model told a check: a probe's step, or the judge's reply."""

    question: str
    """A digest of what was asked, apart from the episode."""
    step: Step | None = None
    text: str | None = None


class Verdict(Record):
    """The result of one check on an episode."""

    kind: str
    passed: bool
    credit: float = Field(default_factory=lambda fields: float(fields["passed"]), ge=0, le=1)
    """The share of the check's weight that the episode earned."""
    detail: str = ""
    measures: dict[str, float] | None = None
    usage: list[Usage] = []
    """The model usage of the check's probes and of its questions to the judge."""
    requests: list[str] = []
    """The keys under which the replies to those requests are cached."""
    findings: list[Finding] = []
    exactness: Exactness = Field(
        default_factory=lambda fields: least_exact(*(f.step.exactness for f in fields.get("findings", ()) if f.step))
    )
    """The exactness of what the check looked at, with the same meaning as `Step.exactness`."""


class Summary(Record):
    """Everything about an episode except its steps."""

    id: str
    task: str | None
    """The id of the episode's task, if it has one."""
    seed: int
    status: Status
    reward: float | None
    """The share of the checks that hold, by weight, or None if the episode has no score."""
    passed: bool
    """Whether the episode was completed and all its checks hold."""
    world: str
    """Where the world came from: the path of its file, if it has one."""
    step_count: int
    started: float
    """When the episode began, as a Unix time."""
    finished: float | None
    """When the episode finished, or None while it accepts calls. It still accepts them after a simulator error."""
    answer: str | None
    """The agent's final answer."""
    checks: list[Verdict]
    error: str | None
    """The first simulator error."""
    reason: str | None
    """Why the episode was truncated, how the agent failed, or which recorded call got no answer."""
    forked_from: str | None
    """The id of the episode that this one was forked from, if any."""
    run: str | None
    """The id of the run that the episode belongs to, if any."""
    kept: list[str]
    """The servers that the episode's run left real."""
    faults: list[JSON] | None
    """The faults that replace those of the world and the task, as in `stress`, or None if they are not replaced."""
    real: bool = False
    """Whether real servers answered, under `record` or `run --real`, or in an imported trace."""
    exact: bool = False
    """Whether the episode has finished, and the world model had no part in its steps or in what its checks saw."""
    guessed: list[str] = []
    """The tools whose results the stand-in guessed. If there are any, the episode has no score."""
    group: str | None = None
    """The name of the group of rollouts whose rewards a trainer compares with each other."""
    max_steps: int | None = None
    """The most tool calls, if a trainer started the episode over HTTP with a limit."""

    @property
    def problems(self) -> list[str]:
        """The reasons why the episode did not pass. The list is empty if it passed."""
        failed = [f"check {verdict.kind}: {verdict.detail}" for verdict in self.checks if not verdict.passed]
        return [] if self.passed else [self.error] if self.error else [*filter(None, [self.reason]), *failed]

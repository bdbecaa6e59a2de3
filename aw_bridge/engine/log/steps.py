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
"""Reading a resource and getting a prompt are calls too, under these names."""
_COSTS = ("opening", "reminder", "primer", "shown_rows", "usage", "request", "row_requests", "started", "seconds")
_TOKENS = ("prompt_tokens", "cached_tokens", "completion_tokens")


def text_result(text: str) -> JSON:
    """The MCP result of a call that succeeded."""
    return {"content": [{"type": "text", "text": text}], "isError": False}


def error_result(text: str) -> JSON:
    """The MCP result of a call that failed."""
    return {"content": [{"type": "text", "text": text}], "isError": True}


def result_text(result: JSON) -> str:
    """The text of a result's text blocks and embedded resources, with a line break between two."""
    return "\n".join(text for block in result["content"] if (text := block_text(block)) is not None)


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Turn(Record):
    """A step as the world model reads it. It is kept as text, so that an upgrade never rewords history."""

    domain: str
    user: str
    assistant: str
    brief: str
    """The call and its outcome on one line, for other domains and for compactions."""
    may_write: bool
    shown: dict[str, str] = {}
    """The files and folders that `user` shows, each with its version."""
    looked_up: tuple[str, str] | None = None
    """A table and a key, if the turn shows only that row. Prompts leave it out, and show the row where it matters."""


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
        return self.kind in ("forget", "forget_text", "untrack")


class Compaction(Record):
    """From this step on, a summary stands in for the transcript's first turns."""

    dropped_turns: int
    summary: str
    context_length: int | None = None


class Usage(Record):
    """What the world model did for a step. A step from the cache has no requests and no tokens."""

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
        sums: JSON = {name: sum(getattr(reply, name) for reply in replies) for name in _TOKENS}
        return cls(model=model, requests=len(replies), **more | sums)

    @classmethod
    def total(cls, usages: Sequence[Self]) -> Self | None:
        """The first, with the counts of all."""
        sums = {name: sum(getattr(usage, name) for usage in usages) for name in ("requests", *_TOKENS)}
        return usages[0].model_copy(update=sums) if usages else None


class Strike(Record):
    """A fault had an effect on a step."""

    index: int
    """Its place among the episode's faults."""
    kind: str
    note: JSON = {}


def _exactness_of(source: object) -> Exactness:
    return "predicted" if source in ("model", "cache") else "exact"


class Step(Record):
    """One call and its result."""

    number: int
    """Counted from 1."""
    server: str
    tool: str
    arguments: Any
    result: JSON
    """The MCP result that the agent saw."""
    source: Source
    exactness: Exactness = Field(default_factory=lambda fields: _exactness_of(fields.get("source")))
    """`exact` if no model had a part in it, `consistent` if it used an invented row, and otherwise `predicted`."""
    guessed: bool = False
    """Whether the stand-in predicted it, which is the model that answers when none is named."""
    error_code: int | None = None
    """Of the JSON-RPC error that a real server sent in place of a result. `result` then has its message."""
    unflagged_error: bool = False
    """Whether the call failed although its true result has no `isError`, as on servers that send errors as text."""
    fault: str | None = None
    """The kind of the last of `strikes`."""
    strikes: list[Strike] = []
    true_result: JSON | None = None
    """What really happened, where a fault showed the agent something else."""
    true_arguments: JSON | None = None
    """What the call really came to, where a fault let only a part of it happen."""
    delay: float = Field(default=0, ge=0, allow_inf_nan=False)
    """Seconds for which a fault held the reply back."""
    changes: list[Change] = []
    row_changes: list[RowChange] = []
    sql: list[Statement] = []
    """What it ran on the SQL database, if that changed anything."""
    moment: Moment | None = None
    """The clock and the seed with which it changed the records."""
    memory: JSON = {}
    """What the step's server remembers from now on, such as its screen. None drops a key."""
    turn: Turn | None = None
    """None if the call did not happen, or was a real server's."""
    opening: list[Message] | None = None
    """The messages before the transcript's first turn, on the step that first sent them."""
    reminder: str = ""
    """What closed the model's prompt. Later prompts leave it out."""
    primer: list[Message] | None = None
    """The whole prompt, where it stood outside the transcript."""
    shown_rows: str = ""
    """The rows that the model was shown at this step. Later prompts leave them out, since they may change."""
    compaction: Compaction | None = None
    usage: Usage | None = None
    request: str | None = None
    """The key under which the model's reply is shared."""
    row_requests: list[str] = []
    """The same for the rows that the model was asked for."""
    started: float = 0
    seconds: float = 0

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
        return self.turn is not None or self.source == "real"

    @property
    def wrote_records(self) -> bool:
        return bool(self.sql) or any(change.kind == "put" for change in self.row_changes)

    def detached(self) -> "Step":
        """An equal step that shares nothing with this one. It is quicker and smaller than a deep copy."""
        return Step.model_validate_json(self.model_dump_json(exclude_defaults=True))

    def without_costs(self) -> "Step":
        """For another episode to repeat, with no model."""
        return Step(**{name: value for name, value in self if name not in _COSTS})


class Finding(Record):
    """What a model told a check: a probe's step, or the judge's reply."""

    question: str
    """A digest of what was asked, apart from the episode."""
    step: Step | None = None
    text: str | None = None


class Verdict(Record):
    kind: str
    passed: bool
    credit: float = Field(default_factory=lambda fields: float(fields["passed"]), ge=0, le=1)
    """The share of the check's weight that it earned."""
    detail: str = ""
    measures: dict[str, float] | None = None
    usage: list[Usage] = []
    """Of its probes and of its questions to the judge."""
    requests: list[str] = []
    """The keys under which their replies are shared."""
    findings: list[Finding] = []
    exactness: Exactness = Field(
        default_factory=lambda fields: least_exact(*(f.step.exactness for f in fields.get("findings", ()) if f.step))
    )
    """As a step's, for what the check looked at."""


class Summary(Record):
    """An episode without its steps."""

    id: str
    task: str | None
    seed: int
    status: Status
    reward: float | None
    passed: bool
    world: str
    """Where the world came from: the path of its file, if it has one."""
    step_count: int
    started: float
    finished: float | None
    """None while the episode takes calls, which it also does after a simulator error."""
    answer: str | None
    checks: list[Verdict]
    error: str | None
    """The first simulator error."""
    reason: str | None
    """Why the episode was truncated, how the agent failed, or which recorded call got no answer."""
    forked_from: str | None
    run: str | None
    kept: list[str]
    """The servers that its run left real."""
    faults: list[JSON] | None
    """Those that it has in place of its world's and its task's, as in `stress`."""
    real: bool = False
    """Whether real servers answered, under `record` or `run --real`."""
    exact: bool = False
    """Whether it has finished, and the world model had no part in its steps or in what its checks looked at."""
    guessed: list[str] = []
    """The tools whose results the stand-in guessed. With any, the episode has no score."""
    group: str | None = None
    """Names the rollouts whose rewards a trainer compares with this one's."""

    @property
    def problems(self) -> list[str]:
        """Why it did not pass."""
        failed = [f"check {verdict.kind}: {verdict.detail}" for verdict in self.checks if not verdict.passed]
        return [] if self.passed else [self.error] if self.error else [*filter(None, [self.reason]), *failed]

"""A step under construction. Each stage of a call fills in its part, and the finished step goes into the log."""

import time
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self

from aw_bridge.engine.log.row_changes import Exactness, Moment, RowChange, Statement
from aw_bridge.engine.log.steps import Change, Compaction, Source, Step, Strike, Turn, Usage
from aw_bridge.models.model import Message
from aw_bridge.util.values import JSON


class StepHeader(NamedTuple):
    """The call that a step is about, and its place in the episode."""

    number: int
    server: str
    tool: str
    arguments: Any


@dataclass
class StepDraft:
    """A mutable `Step` without its header and its times. `Step` documents the fields."""

    source: Source
    result: JSON
    exactness: Exactness = "exact"
    guessed: bool = False
    error_code: int | None = None
    unflagged_error: bool = False
    fault: str | None = None
    strikes: list[Strike] = field(default_factory=list)
    true_result: JSON | None = None
    true_arguments: JSON | None = None
    delay: float = 0
    changes: list[Change] = field(default_factory=list)
    row_changes: list[RowChange] = field(default_factory=list)
    sql: list[Statement] = field(default_factory=list)
    moment: Moment | None = None
    memory: JSON = field(default_factory=dict)
    turn: Turn | None = None
    opening: list[Message] | None = None
    reminder: str = ""
    primer: list[Message] | None = None
    shown_rows: str = ""
    compaction: Compaction | None = None
    usage: Usage | None = None
    request: str | None = None
    row_requests: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, step: Step) -> Self:
        """Make a draft that repeats a recorded step."""
        return cls(**{each.name: getattr(step, each.name) for each in fields(cls)})

    def as_step(self, header: StepHeader, started: float | None = None) -> Step:
        """Complete the step. `started` is when its call began, if it is to be timed."""
        times: JSON = {"started": round(started, 3), "seconds": round(time.time() - started, 3)} if started else {}
        return Step(**header._asdict(), **vars(self), **times)

"""The interface that an importer plugin implements, and the data that it returns. Times are Unix times."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

from aw_bridge.engine.log.utterances import Role
from aw_bridge.util.values import JSON


class TraceTurn(NamedTuple):
    """Something that the user or the agent said."""

    role: Role
    text: str
    time: float | None = None


class TraceCall(NamedTuple):
    """A call of a tool."""

    name: str
    arguments: Any
    """The arguments as an object, or None if the trace does not have them."""
    id: str = ""
    server: str | None = None
    time: float | None = None


class TraceResult(NamedTuple):
    """The result of a call. It belongs to the call with this id, or else to the first open call with this name."""

    value: Any
    """A text, a list of MCP content blocks, an MCP result or any other JSON value. None if the trace has no result."""
    id: str = ""
    name: str = ""
    error: str | None = None
    """None unless the trace marks the call as failed. The text stands in for the result if there is no `value`."""


TraceEvent: TypeAlias = TraceTurn | TraceCall | TraceResult


class Skipped(NamedTuple):
    """A part of a record that the importer can't read."""

    what: str
    """The kind of part, such as "a message with no role". The user gets one note for each kind."""
    may_be_call: bool = True
    """Whether it may have been a call or a result. If so, the episode is marked as incomplete."""


class Fragment(NamedTuple):
    """What one record, such as a span or a logged request, shows of a conversation.

    Fragments may overlap and come in any order. Those with no `trace` are matched by what they contain.
    """

    history: Sequence[TraceEvent] = ()
    """The conversation so far, which other fragments may repeat."""
    events: Sequence[TraceEvent] = ()
    """What happened in this record, such as the model's reply."""
    kind: Literal["model", "tool", "summary"] = "model"
    """`tool` is one run of a tool, with its call and its result as `events`.

    `summary` is the input and output of a whole agent. It only supplies what the `model` fragments of its trace lack.
    """
    tools: Sequence[JSON] = ()
    """Tool definitions in MCP's form. `inputSchema` may be left out, and `server` may name the tool's server."""
    trace: str | None = None
    """An id that is shared only by fragments of one conversation."""
    session: str | None = None
    """An id that joins several traces into one conversation."""
    scope: str | None = None
    """For a fragment with no `trace`, a name that keeps it apart from fragments with the same content."""
    id: str | None = None
    """The record's own id, such as a span's or a response's."""
    parent: str | None = None
    """The id of the span that contains this one. With no `trace`, the id of the response that this one continues."""
    started: float | None = None
    ended: float | None = None
    advice: str = ""
    """A sentence on which setting makes the source record arguments and results. It is shown if they are missing."""
    skipped: Sequence[Skipped] = ()
    """The parts of the record that could not be read."""


class Importer(ABC):
    """The base class of importers. An importer reads the JSON objects of one trace format, one at a time."""

    name: ClassVar[str]
    """The name of the format, for `--format`."""
    description: ClassVar[str]
    """A few words on the format, for the list of known formats."""
    envelopes: ClassVar[Sequence[str]] = ()
    """The keys under which the format's files hold lists of records. Such a list is read item by item."""

    @abstractmethod
    def recognises(self, record: JSON) -> bool:
        """Return whether a record is in this format."""

    @abstractmethod
    def read(self, record: JSON) -> Iterable[Fragment]:
        """Return what a recognised record shows.

        List each part that you can't read in a fragment's `skipped`, and the import goes on without it. Raise
        ValueError, with the reason, if the record is so malformed that the import should stop.
        """

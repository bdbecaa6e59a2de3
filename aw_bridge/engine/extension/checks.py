"""The interface that a check plugin implements, and the evidence that a check can examine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

from pydantic import Field

from aw_bridge.engine.log.row_changes import RowChange
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.log.utterances import Utterance
from aw_bridge.engine.records.records import Records
from aw_bridge.engine.state.files import Files
from aw_bridge.engine.world.server import Server
from aw_bridge.engine.world.world import World
from aw_bridge.util.section import Section
from aw_bridge.util.values import JSON

Read = TypeVar("Read")


class Evidence(ABC):
    """A finished episode, as one check sees it. Nothing that the check does here becomes part of the episode."""

    steps: Sequence[Step]
    """The episode's steps, in order."""
    answer: str | None
    """The agent's final answer, if it gave one. In a conversation, that is its last reply."""
    prompt: str | None
    """The task's prompt."""
    utterances: Sequence[Utterance]
    """The user's turns and the agent's replies. If the agent took no turns, they are the prompt and the answer."""

    @property
    @abstractmethod
    def files(self) -> Files:
        """The file tree at the end of the episode, including anything that this check's probes have shown."""

    @property
    @abstractmethod
    def records(self) -> Records:
        """The records at the end of the episode, with `get`, `find` and `sql`.

        Reading a row that is not known raises UnknownError. If the check does not catch it, aw-bridge gets the row from
        the world model or from a real server, and runs the check again.
        """

    @abstractmethod
    async def differences_from(
        self,
        calls: Sequence[tuple[str | None, str, JSON]],
        *,
        is_decisive: Callable[[RowChange], bool] | None = None,
    ) -> list[RowChange]:
        """Return how the records differ from what these calls alone would have made of them.

        In each returned change, `before` is the expected row.

        Args:
            calls: The reference calls, each as a server, a tool and arguments.
            is_decisive: Whether one difference fails the check, whatever the other rows hold. If rows are in doubt
                and some known rows differ decisively, only those are returned, and the world model is not asked.
        """

    @abstractmethod
    async def probe(self, server: str | Server | None, tool: str, arguments: Mapping[str, Any] | None = None) -> Step:
        """Make one more call, with no faults, and return its step.

        Args:
            server: A server's name, or None for the one server that has the tool. A `Server` is added to the world for
                this call alone, to use a tool that the agent did not have.
            tool: The tool's name.
            arguments: The tool's arguments.
        """

    @abstractmethod
    async def ask_judge(self, write: Callable[[int], str], schema: JSON, read: Callable[[str], Read]) -> Read:
        """Put a question to the judge model, and return what `read` makes of its reply.

        Args:
            write: Is given a number of characters, and returns the question in about that many.
            schema: The JSON Schema that constrains the reply, where the server supports that.
            read: Parses the reply. It raises UnusableReplyError to have the model asked again.
        """


class Grade(NamedTuple):
    """The outcome of one check, which may include partial credit."""

    passed: bool
    credit: float
    """The share of the check's weight that it earns, from 0 to 1."""
    detail: str = ""
    measures: Mapping[str, float] | None = None
    """Further figures to keep with the verdict."""


class Check(Section):
    """The base class of check kinds. A check is a condition on a finished episode.

    A subclass gives `kind` a default, and overrides `failure`, or `grade` for partial credit. If either raises, the
    episode gets no reward.
    """

    kind: str
    """The name of the check kind."""
    weight: float = Field(default=1, gt=0)
    """The check's share of the reward, relative to the weights of the other checks."""

    is_rule: ClassVar[bool] = True
    """False if the check is a matter of opinion. Such a check earns nothing unless every rule holds."""
    may_ask_model: ClassVar[bool] = False
    """Whether the check probes or asks the judge."""
    needs_judge: ClassVar[bool] = False
    """Whether the check is refused unless the user has named a judge."""
    runs_code: ClassVar[bool] = False
    """Whether the check's keys name code to run. If so, a replay file is not trusted to supply the check."""

    async def failure(self, evidence: Evidence) -> str | None:
        """Return the reason why the check does not hold, or None if it does."""
        raise NotImplementedError(f"{type(self).__name__} has neither `failure` nor `grade`")

    async def grade(self, evidence: Evidence) -> Grade:
        """Grade the episode. By default, it gets full credit if `failure` returns None, and otherwise none."""
        failure = await self.failure(evidence)
        return Grade(failure is None, float(failure is None), failure or "")

    def problem_in(self, world: World) -> str | None:
        """Return the reason why this check can't be used in `world`, or None if it can."""
        return None

    def located(self, find_file: Callable[[str], Path]) -> JSON:
        """Return new values for the check's keys that name files.

        `find_file` resolves a path that is relative to the world file.
        """
        return {}

"""What a check plugin provides, and what it may look at."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

from pydantic import Field

from aw_bridge.engine.log.row_changes import RowChange
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.records.records import Records
from aw_bridge.engine.state.files import Files
from aw_bridge.engine.world.world import Server, World
from aw_bridge.util.section import Section
from aw_bridge.util.values import JSON

Read = TypeVar("Read")


class Evidence(ABC):
    """A finished episode, as one check sees it. Nothing that the check does here becomes part of the episode."""

    steps: Sequence[Step]
    answer: str | None
    prompt: str | None
    """The task's."""

    @property
    @abstractmethod
    def files(self) -> Files:
        """The file tree at the end, with whatever this check's probes have shown."""

    @property
    @abstractmethod
    def records(self) -> Records:
        """The records at the end, with `get`, `find` and `sql`.

        Reading a row that is not known raises UnknownError. If the check lets that through, the row is found out and
        the check runs again: the world model is asked, or a real server is read.
        """

    @abstractmethod
    async def differences_from(self, calls: Sequence[tuple[str | None, str, JSON]]) -> list[RowChange]:
        """How the records differ from what these calls alone would have made of them.

        A call is a server, a tool and arguments. In each change, `before` is the expected row.
        """

    @abstractmethod
    async def probe(self, server: str | Server | None, tool: str, arguments: Mapping[str, Any] | None = None) -> Step:
        """One more call, with no faults. None means the one server that has the tool.

        A `Server` joins the world for this call alone, for a tool that the agent did not have.
        """

    @abstractmethod
    async def ask_judge(self, write: Callable[[int], str], schema: JSON, read: Callable[[str], Read]) -> Read:
        """Put a question to the judge model.

        `write` gives the question in about so many characters. The reply is held to `schema` where the server can do
        that. `read` raises UnusableReplyError to have the model asked again.
        """


class Grade(NamedTuple):
    passed: bool
    credit: float
    """The share of the check's weight that it earns, from 0 to 1."""
    detail: str = ""
    measures: Mapping[str, float] | None = None
    """Further figures to keep with the verdict."""


class Check(Section):
    """A kind of condition on a finished episode.

    A subclass gives `kind` a default, and overrides `failure`, or `grade` for partial credit. If either raises, the
    episode gets no reward.
    """

    kind: str
    """Which check it is."""
    weight: float = Field(default=1, gt=0)
    """Its share of the reward, against the other checks."""

    is_rule: ClassVar[bool] = True
    """False for a matter of opinion, which earns nothing unless every rule holds."""
    may_ask_model: ClassVar[bool] = False
    """Whether it probes or asks the judge."""
    needs_judge: ClassVar[bool] = False
    """Whether it is refused unless the user has named a judge."""
    runs_code: ClassVar[bool] = False
    """Whether its keys name code to run. A replay file is then not trusted with it."""

    async def failure(self, evidence: Evidence) -> str | None:
        """Why the check does not hold, or None if it does."""
        raise NotImplementedError(f"{type(self).__name__} has neither `failure` nor `grade`")

    async def grade(self, evidence: Evidence) -> Grade:
        failure = await self.failure(evidence)
        return Grade(failure is None, float(failure is None), failure or "")

    def problem_in(self, world: World) -> str | None:
        """Why this can't apply to `world`, or None."""
        return None

    def located(self, find_file: Callable[[str], Path]) -> JSON:
        """New values for the keys that name files. `find_file` takes a path that is relative to the world file."""
        return {}

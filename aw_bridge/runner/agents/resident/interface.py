"""The interface of a way to talk to an agent that stays up."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import ClassVar, NamedTuple

import psutil

from aw_bridge.util.values import JSON


class Reply(NamedTuple):
    """What an agent said to one turn of its user."""

    text: str
    is_question: bool = False
    """Whether the agent has paused, and can't finish without an answer."""


class TurnFailedError(Exception):
    """The agent failed at a turn. The message becomes the episode's `reason`."""

    def __init__(self, reason: str, details: str = "", *, is_bug: bool = False) -> None:
        super().__init__(reason)
        self.details = details
        """A traceback or the like, which is stored as the agent's stderr."""
        self.is_bug = is_bug
        """Whether a programming error in the agent's own code is known to be the cause."""


class Channel(ABC):
    """The connection to one process of an agent."""

    command: Sequence[str]
    """The command that starts the process."""
    variables: dict[str, str]
    """What the process needs in its environment."""
    credentials: Sequence[tuple[str, str]] = ()
    """Other named values that the process is given, and that may be secret."""
    may_work_after_replying: ClassVar[bool] = False

    @abstractmethod
    async def wait_until_ready(self, processes: Callable[[], list[psutil.Process]] | None) -> None:
        """Return once the agent takes turns, or raise InputError. `processes` lists its own, if it has to be hooked."""

    @abstractmethod
    async def send(self, episode: str, messages: Sequence[JSON]) -> Reply:
        """Give the agent the last of an episode's messages, and return its reply.

        Raises TurnFailedError if the agent fails, and InputError if it is not addressed in the right way.
        """


class Resident(ABC):
    """What the user has said of an agent that stays up."""

    proves_the_hook: ClassVar[bool] = False
    """Whether a process can get ready only with the hook loaded."""

    @property
    def most_processes(self) -> int | None:
        """How many of its processes can run at once, if there is a limit."""
        return None

    @property
    @abstractmethod
    def failed_start(self) -> str:
        """A sentence that says what a process which never got ready has failed to do."""

    @abstractmethod
    def check(self) -> None:
        """Raise InputError if the agent can't be run, or can't be run safely."""

    @abstractmethod
    def open(self, words: Sequence[str]) -> AbstractAsyncContextManager[Channel]:
        """Return a context with the channel to a new process, which the caller starts."""

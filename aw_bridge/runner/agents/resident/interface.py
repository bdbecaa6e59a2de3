"""The interface of a way to talk to an agent that stays up."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple

from aw_bridge.util.values import JSON


class Reply(NamedTuple):
    """What an agent said to one turn of its user."""

    text: str
    is_question: bool = False
    """Whether the agent has paused, and can't finish without an answer."""


class TurnFailedError(Exception):
    """The agent failed at a turn. The message completes the sentence "In this episode ..."."""

    def __init__(self, reason: str, *, is_bug: bool = False) -> None:
        super().__init__(reason)
        self.is_bug = is_bug
        """Whether a programming error in the agent's own code is known to be the cause."""


class Channel(ABC):
    """The connection to one process of an agent."""

    command: Sequence[str]
    """The command that starts the process."""
    variables: dict[str, str]
    """What the process needs in its environment."""

    @abstractmethod
    async def wait_until_ready(self, process_ids: Callable[[], list[int]]) -> None:
        """Return once the process takes turns. Raises InputError if it never will."""

    @abstractmethod
    async def send(self, episode: str, messages: Sequence[JSON]) -> Reply:
        """Give the agent the last of an episode's messages, and return its reply. Raises TurnFailedError."""


class Resident(ABC):
    """What the user said of an agent that stays up."""

    @property
    def most_processes(self) -> int | None:
        """How many of its processes can run at once, if there is a limit."""
        return None

    @abstractmethod
    def check(self) -> None:
        """Raise InputError if the agent can't be run, or can't be run safely."""

    @abstractmethod
    def open(self, words: Sequence[str]) -> AbstractAsyncContextManager[Channel]:
        """Return a context with the channel to a new process, which the caller starts."""

    @abstractmethod
    def describe_failed_start(self) -> str:
        """Say what a process that ended or hung as it started has failed to do."""

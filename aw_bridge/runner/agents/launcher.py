"""The interface of a way to start an agent."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

from aw_bridge.engine.log.model_calls import Output
from aw_bridge.mcp_config.entries import Launch
from aw_bridge.runner.agents.output import excerpt, plain
from aw_bridge.runner.session.agent_session import AgentSession
from aw_bridge_servers.agent.host import AgentConnection, Host
from aw_bridge_servers.agent.process import WHOLE_BYTES, Capture
from aw_bridge_servers.hook.python.link import VARIABLE


class ModelText(Protocol):
    """Whatever keeps the last text of the agent's own model."""

    last_text: str | None


@dataclass
class _NoModelText:
    last_text: str | None = None


@dataclass(frozen=True)
class ReplySource:
    """Where to find the replies of an agent that does not hand them over by itself."""

    flag: str | None = None
    """The value of --answer."""
    model: ModelText = field(default_factory=_NoModelText)

    def take_model_text(self) -> str | None:
        """Return the model's last text, and forget it so that it can't count for a later turn."""
        text, self.model.last_text = self.model.last_text, None
        return text


class AgentLauncher(ABC):
    """Starts one agent for one episode, and ends the session when that agent exits."""

    def __init__(self, session: AgentSession, stdout: Capture, stderr: Capture) -> None:
        self.session, self.stdout, self.stderr = session, stdout, stderr
        self.is_told_its_servers = False
        """Whether the agent is handed its servers, and so does not depend on the hook."""
        self.has_crashed = False
        """Whether a bug in the agent's own code killed it."""
        self.replies = ReplySource()
        self.applies_answer_flag = False
        """Whether `answer` already follows --answer."""
        self.added_variables: dict[str, str] = {}
        self.note_waiting: Callable[..., None] = lambda **details: None
        """Called when the hook sees the agent wait for input."""

    @abstractmethod
    async def run(self, host: Host, connection: AgentConnection) -> None:
        """Run the agent. Once this returns or is cancelled, nothing of the agent is left running."""

    @abstractmethod
    def answer(self, model_text: str | None) -> str | None:
        """Return the agent's answer when `--answer` is not given. `model_text` is its model's last text."""

    def hint(self) -> str:
        """Return advice to append to the episode's `reason` if the agent did not complete."""
        return ""

    def whole_output(self, stream: Capture) -> str:
        """Return everything that the agent wrote to a stream, since a check may look for text that must not be there.

        If that is too long to keep, a completed session becomes truncated.
        """
        if (whole := stream.whole) is None and self.session.status == "completed":
            self.session.status, self.session.reason = "truncated", f"its answer is longer than {WHOLE_BYTES >> 20} MiB"
        return plain(stream.text if whole is None else whole).strip()

    def output(self) -> Output:
        """Return the agent's stdout and stderr as they are stored with the episode."""
        return Output(stdout=plain(self.stdout.text), stderr=plain(self.stderr.text))

    def describe_ending(self) -> str:
        """Say how the agent ended, for the end of an error message."""
        reason, printed = self.session.reason, excerpt(self.session.masker.mask_likely(self.output().stderr))
        return (f" I{reason[1:]}." if reason else "") + (f" Its stderr:\n{printed}" if printed else "")

    def original_values(self, environment: Mapping[str, str]) -> dict[str, str | None]:
        """Return the earlier values of the variables that we set and the agent passed on. None means unset."""
        ours = [name for name, value in self.added_variables.items() if environment.get(name) == value]
        return {name: os.environ.get(name) for name in ours} | {VARIABLE: None}

    def without_hook(self, launch: Launch) -> Launch:
        """Return a server's launch as the agent would have made it outside aw-bridge."""
        env = launch.env | self.original_values(launch.env)
        return replace(launch, env={name: value for name, value in env.items() if value is not None})

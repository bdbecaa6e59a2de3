"""The interface between a run and whatever answers its agent's tool calls."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, ClassVar

from aw_bridge.engine.episodes.user_model import UserTurn
from aw_bridge.engine.faults.fault import Fault
from aw_bridge.engine.log.agent_start import SideCall
from aw_bridge.engine.log.model_calls import ModelCall
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.log.utterances import Utterance
from aw_bridge.engine.scoring.evidence import RecordedFindings
from aw_bridge.mcp_config.entries import Launch
from aw_bridge.runner.agents.launcher import AgentLauncher
from aw_bridge.runner.config import RunConfig
from aw_bridge.runner.context import RunContext
from aw_bridge.runner.session.agent_session import AgentSession
from aw_bridge.runner.session.spec import EpisodeSpec
from aw_bridge.runner.session.writer import EpisodeWriter
from aw_bridge.util.values import JSON
from aw_bridge_servers.gateway.routes import Routes
from aw_bridge_servers.mcp.server import CallHandler


class EpisodeCalls(ABC):
    """The tool calls of one episode."""

    @abstractmethod
    async def call(self, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step:
        """Answer one tool call, and return its step."""

    def connected(self) -> AbstractAsyncContextManager[object]:
        """Return a context that lasts until the episode is scored."""
        return nullcontext()

    def serving(self) -> AbstractAsyncContextManager[object]:
        """Return a context that lasts while the agent runs, and then waits for the calls that are under way."""
        return nullcontext()

    def note_launch(self, server: str, launch: Launch) -> None:
        """Note how the agent meant to start one of the world's servers. Raise InputError to stop the agent."""
        return

    async def handler_for(self, server: str) -> CallHandler | None:
        """Return a handler that lists the server's actual tools, or None to list the world's."""
        return None

    def agent_left(self) -> None:
        """React to the agent's exit. It is called as soon as the agent is gone."""
        return

    async def before_scoring(self) -> None:
        """Do any last work after the agent has ended, and before the episode is scored."""
        return

    def recorded_findings(self, answer: str | None) -> RecordedFindings | None:
        """Return a replay file's probe results and judge replies, so that checks need no model."""
        return None


class CallBackend(ABC):
    """Answers the tool calls of a whole run: with the simulator, with real servers or with a replay file."""

    is_real: ClassVar[bool] = False
    """Whether the calls really happen. Episodes then run one at a time, since they share the servers' state."""
    needs_judge: ClassVar[bool] = True
    """Whether checks need a judge model. It is False if the backend has the judge's replies already."""
    needs_user_model: ClassVar[bool] = True
    """Whether a user with a `goal` needs a model. It is False if the backend has the user's turns already."""

    @abstractmethod
    def episode_calls(self, context: RunContext, writer: EpisodeWriter, launcher: AgentLauncher) -> EpisodeCalls:
        """Return the object that answers the tool calls of one new episode."""

    def routes(self, config: RunConfig) -> Routes:
        """Return where the agent's own model calls go."""
        return config.routes()

    def can_inject(self, fault: Fault) -> bool:
        return True

    def prepare(self, context: RunContext) -> None:
        """Get ready for the first episode. Raise InputError if the run can't work."""
        return

    async def before_episode(self, context: RunContext, spec: EpisodeSpec) -> EpisodeSpec:
        """Get ready for an episode, and return the spec that it really gets. Raises InputError to stop the run."""
        return spec

    def recorded_reply(self, session: AgentSession, api: str, request: JSON) -> ModelCall | None:
        """Return a reply to give the agent in place of asking its model."""
        return None

    def recorded_side_call(self, session: AgentSession, service: str, request: Any) -> SideCall | None:
        """Return a response to give the agent in place of asking its provider for embeddings or the like."""
        return None

    def recorded_turn(self, session: AgentSession, said: Sequence[Utterance]) -> UserTurn | None:
        """Return a turn to give the agent in place of asking the user's model."""
        return None

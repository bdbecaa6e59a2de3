"""One start of an agent: its time limit, what it is waiting for, and how it ended."""

import time
from collections.abc import Callable, Iterable

import anyio

from aw_bridge.engine.episodes.pipeline import Ending
from aw_bridge.engine.log.agent_start import SideCall
from aw_bridge.runner.session.client_timeouts import ClientTimeouts
from aw_bridge.runner.session.clock import Busy, Clock
from aw_bridge.runner.session.conversation import Conversation
from aw_bridge.util.errors import InputError, StoreError
from aw_bridge.util.secrets.masker import Masker


class AgentSession:
    """The state that an agent's launcher, its routing and its model calls share."""

    def __init__(self, episode_id: str, timeout: float, masker: Masker, conversation: Conversation) -> None:
        self.episode_id = episode_id
        self.timeout = timeout
        self.clock = Clock(timeout)
        self.masker = masker.copy()
        self.on_new_secrets: Callable[[Masker], None] = lambda masker: None
        self.client_timeouts = ClientTimeouts()
        self.conversation = conversation
        self.model_requests = Busy()
        self.tool_waits = Busy()
        """The waits that count against the time limit: those for a real server, or for a fault's delay."""
        self.started = time.time()
        """When the agent's process started. For one that stays up, that may be long before the episode."""
        self.side_calls: list[SideCall] = []
        """Its requests for embeddings and the like, including those that its process made while it started."""
        self.step_count = 0
        self.contacted = False
        """Whether the agent has reached one of its episode's servers."""
        self.timed_out = False
        self.raised_programming_error = False
        """Whether the agent died of an uncaught programming error."""
        self.ended = anyio.Event()
        self.status: Ending | None = None
        self.reason: str | None = None
        self.refusal: InputError | None = None
        """Why the agent was stopped, if that is a problem for the user to fix."""
        self.store_error: StoreError | None = None

    def end(self, status: Ending, reason: str | None = None) -> None:
        """End the session, unless it has already ended."""
        if self.status is None:
            self.status, self.reason = status, reason
            self.ended.set()

    def refuse(self, error: InputError) -> None:
        """Stop the agent, because of a problem that the user has to fix."""
        self.refusal = self.refusal or InputError(self.masker.mask_known(str(error)))
        self.end("truncated", "it was stopped")

    def stop_for_store_error(self, error: StoreError) -> None:
        """Stop the agent, because the store can't be written."""
        self.store_error = self.store_error or error
        self.end("truncated", "the store failed")

    def is_waiting(self) -> bool:
        """Whether the agent is waiting for a tool or for its model."""
        return bool(self.clock.pauses.count or self.model_requests.count or self.tool_waits.count)

    def note_credentials(self, named: Iterable[tuple[str, str]]) -> None:
        """Learn the secrets among some variables or headers of the agent's."""
        before = len(self.masker.secrets)
        self.masker.add_variables(named)
        if len(self.masker.secrets) > before:
            self.on_new_secrets(self.masker)

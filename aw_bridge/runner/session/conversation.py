"""An episode's conversation between its user and its agent."""

import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from aw_bridge.engine.episodes.log import simulator_error_text
from aw_bridge.engine.episodes.user_model import UserTurn
from aw_bridge.engine.log.utterances import Role, Utterance
from aw_bridge.engine.world.user import User
from aw_bridge.runner.session.questions import asks_anything
from aw_bridge.runner.session.user_turns import TurnLimitError, next_turn
from aw_bridge.runner.session.writer import EpisodeWriter
from aw_bridge.util.errors import ModelError, StoreError

if TYPE_CHECKING:
    from aw_bridge.runner.session.agent_session import AgentSession

RecordedTurns: TypeAlias = Callable[[Sequence[Utterance]], UserTurn | None]
"""Looks up what a replay file's user said to a conversation. It returns None if the user model has to be asked."""


class Conversation:
    """Gives an agent its user's turns, one for each of its replies.

    Until `join` is called, the user says only the prompt, and nothing is stored.
    """

    def __init__(self, prompt: str | None, user: User | None = None) -> None:
        self.prompt, self.user = prompt, user
        self.said: list[Utterance] = []
        self.remark: str | None = None
        """Why the conversation ended, if that may explain a failed check."""
        self._episode: tuple[AgentSession, EpisodeWriter, RecordedTurns] | None = None
        self._started = time.time()
        self._is_over = False

    def join(self, session: "AgentSession", writer: EpisodeWriter, recorded: RecordedTurns) -> None:
        """Make the conversation part of an episode."""
        self._episode = session, writer, recorded

    @property
    def replies(self) -> list[str]:
        """What the agent has said so far."""
        return [each.text for each in self.said if each.role == "assistant"]

    def open(self) -> str | None:
        """Return the user's first turn, or None if the task has no prompt."""
        if self.prompt is not None and not self.said:
            self._add(Utterance(after_step=0, role="user", text=self.prompt, started=self._started))
        return self.prompt

    async def respond(self, reply: str, *, is_question: bool = False) -> str | None:
        """Take the agent's reply, and return the user's next turn, or None if the conversation is over.

        `is_question` says that the agent has paused, and can't finish without an answer.
        """
        self.note_reply(reply)
        if self._episode is None or self._is_over or self._episode[0].status is not None:
            return None
        session, writer, recorded = self._episode
        turn = None

        async def ask_model(must_answer: bool) -> UserTurn:
            return recorded(self.said) or await writer.ask_user_model(must_answer)

        try:
            with session.clock.paused():
                turn = await next_turn(self.user, self.said, ask_model, is_question) if self.user else None
        except TurnLimitError as error:
            session.end("truncated", str(error))
        except ModelError as error:
            writer.mark_invalid(simulator_error_text(f"the simulated user failed: {error}"))
            session.end("truncated", "its user failed")
        except StoreError as error:
            session.stop_for_store_error(error)
        if turn is None or session.status is not None:
            self._is_over = True
            if is_question or (self.user and asks_anything(reply)):
                self.remark = "its last reply was a question, and the user had no answer to that"
            return None
        self._say("user", turn)
        return turn

    def note_reply(self, reply: str) -> None:
        """Add a reply of the agent without answering it, as for one that it gave as it exited."""
        self.open()
        self._say("assistant", reply)

    def _say(self, role: Role, text: str) -> None:
        steps = self._episode[0].step_count if self._episode else 0
        self._add(Utterance(after_step=steps, role=role, text=text, started=time.time()))

    def _add(self, said: Utterance) -> None:
        self.said.append(said)
        if self._episode:
            session, writer, _ = self._episode
            try:
                writer.add_utterance(said)
            except StoreError as error:
                session.stop_for_store_error(error)

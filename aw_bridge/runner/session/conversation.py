"""An episode's conversation between its user and its agent."""


class Conversation:
    """Gives an agent its user's turns, one for each of its replies."""

    def __init__(self, prompt: str | None) -> None:
        self._prompt = prompt

    def open(self) -> str | None:
        """Return the user's first turn, or None if the task has no prompt."""
        return self._prompt

    async def respond(self, reply: str, *, is_question: bool = False) -> str | None:
        """Take the agent's reply, and return the user's next turn, or None if the conversation is over.

        `is_question` says that the agent has paused, and can't finish without an answer.
        """
        return None

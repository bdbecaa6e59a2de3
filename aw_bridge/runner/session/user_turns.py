"""What a task's user says next."""

from collections.abc import Awaitable, Callable, Sequence
from itertools import pairwise

from aw_bridge.engine.episodes.user_model import UserTurn
from aw_bridge.engine.log.utterances import Utterance
from aw_bridge.engine.world.user import User
from aw_bridge.runner.session.questions import asks_anything, asks_for_confirmation

_MAX_REPEATS = 2


class TurnLimitError(Exception):
    """The conversation would go on past the user's `max_turns`."""


async def next_turn(
    user: User, said: Sequence[Utterance], ask_model: Callable[[bool], Awaitable[UserTurn]], is_question: bool = False
) -> str | None:
    """Return the user's answer to the last reply, or None if the conversation is over.

    `ask_model` is told whether the user has to answer. `is_question` says that the agent has paused for an answer.
    """
    replies = [each.text for each in said if each.role == "assistant"]
    scripted, is_asked = user.scripted_answer(replies), is_question or asks_anything(replies[-1])
    if len(replies) >= user.turn_limit:
        # A model that keeps a finished conversation going is no fault of the agent's.
        if scripted is not None or (user.goal and is_asked):
            raise TurnLimitError(f"it reached the turn limit of {user.turn_limit}")
        return None
    if scripted is not None or not user.goal:
        return scripted
    must_answer = is_question or asks_for_confirmation(replies[-1])
    turn = await ask_model(must_answer)
    if turn.is_done and not is_asked:
        return None
    # A small model can get stuck on one line. The agent is then scored on what it has done, and not cut off.
    exchanges: list[tuple[str, str | None]] = list(pairwise(each.text for each in said))
    return None if exchanges.count((replies[-1], turn.text)) >= _MAX_REPEATS and not must_answer else turn.text

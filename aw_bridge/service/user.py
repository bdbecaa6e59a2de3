"""A task's simulated user, for an agent whose loop is on the client's side."""

import time
from typing import NamedTuple

from aw_bridge.engine.episodes.log import ConflictError, EpisodeFinishedError, simulator_error_text
from aw_bridge.engine.episodes.pipeline import EpisodePipeline
from aw_bridge.engine.log.utterances import Role, Utterance
from aw_bridge.engine.world.task import Task
from aw_bridge.runner.session.user_turns import TurnLimitError, next_turn
from aw_bridge.util.errors import ModelError


class Turn(NamedTuple):
    """What came of a reply."""

    text: str | None
    """The user's next turn, or None if the conversation is over."""
    limit: str | None = None
    """Why the conversation was cut off, if it was."""


async def reply_to(pipeline: EpisodePipeline, task: Task | None, text: str, number: int | None) -> Turn:
    """Store a reply of the agent, and the user's answer. A reply whose `number` is known gets its earlier answer."""
    log = pipeline.log
    async with log.locked() as progress:
        said = log.utterances()
        replies = [at for at, each in enumerate(said) if each.role == "assistant"]
        if number is not None and number != len(replies) + 1:
            if number > len(replies) or said[at := replies[number - 1]].text not in (text, log.stored_answer(text)):
                raise ConflictError(f"Reply {number} does not fit: the next one has the number {len(replies) + 1}.")
            return Turn(next((each.text for each in said[at + 1 : at + 2] if each.role == "user"), None))
        if progress.is_finished:
            raise EpisodeFinishedError(f"Episode {log.id} has finished.")

        def say(role: Role, words: str, after_step: int = progress.step_count) -> None:
            log.add_utterance(Utterance(after_step=after_step, role=role, text=words, started=time.time()))

        if task and task.prompt and not said:
            say("user", task.prompt, 0)
        has_left = bool(said) and said[-1].role == "assistant"
        say("assistant", text)
        if has_left or not (task and task.user):
            return Turn(None)
        log.pending_call.note()  # or after a crash, the missing turn would mean that the user has left
        answer = limit = None
        try:
            answer = await next_turn(task.user, log.utterances(), pipeline.ask_user_model)
        except TurnLimitError as error:
            limit = str(error)
        except ModelError as error:
            log.mark_invalid(simulator_error_text(f"the simulated user failed: {error}"))
        if answer is not None:
            say("user", answer)
        log.pending_call.clear()
        return Turn(answer, limit)


def closing_reply(pipeline: EpisodePipeline, answer: str | None) -> str | None:
    """Return an episode's answer, which is its last reply by default. A new one is added to its conversation."""
    replies = [each.text for each in pipeline.log.utterances() if each.role == "assistant"]
    if not replies or answer in (None, replies[-1]):
        return next(reversed(replies), answer)
    if answer is not None and (summary := pipeline.log.summary()).finished is None:
        said = Utterance(after_step=summary.step_count, role="assistant", text=answer, started=time.time())
        pipeline.log.add_utterance(said)
    return answer

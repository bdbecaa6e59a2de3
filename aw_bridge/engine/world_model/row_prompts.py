"""Sending a question about rows to the world model, in the model's prompt style."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from aw_bridge.engine.domain.domain import Domain
from aw_bridge.engine.log.row_changes import RowChange, Statement
from aw_bridge.engine.log.step_draft import StepDraft
from aw_bridge.engine.log.steps import Usage, text_result
from aw_bridge.engine.state.known import Known
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.world import World
from aw_bridge.engine.world_model.predictor import PredictionRequest, Predictor
from aw_bridge.engine.world_model.row_questions import RowQuestion
from aw_bridge.models.model import Message
from aw_bridge.util.values import JSON


class AskedRows(NamedTuple):
    """Everything that the model has said about rows for one call, and what that cost."""

    changes: Sequence[RowChange] = ()
    statements: Sequence[Statement] = ()
    usages: Sequence[Usage] = ()
    requests: Sequence[str] = ()
    messages: list[Message] | None = None
    """The prompt of the last question."""
    guessed: bool = False

    def add_cost_to(self, draft: StepDraft) -> None:
        """Add the usage and the requests of these questions to a step."""
        if self.requests:
            draft.usage = Usage.total([*filter(None, [draft.usage]), *self.usages])
            draft.row_requests = list(self.requests)
            draft.guessed |= self.guessed
            if draft.request is None:
                draft.primer = self.messages


class _RowReader(Domain):
    """A minimal domain that makes the predictor validate a reply about rows, and retry, as it does for a tool."""

    name = role = "rows"

    def __init__(self, question: RowQuestion) -> None:
        self._question = question

    def forget(self, call: Call, known: Known) -> None:
        return

    def read(self, call: Call, observation: str, known: Known) -> JSON:
        self._question.read(observation)
        return text_result(observation) | {"isError": True}  # a failure is not held to the tool's outputSchema

    def reply_schema(self, call: Call, known: Known) -> JSON:
        return self._question.schema


async def ask_for_rows(
    asked: AskedRows,
    question: RowQuestion,
    predictor: Predictor,
    world: World,
    seed: int,
    call: Call,
    new_draft: Callable[[], Known],
) -> AskedRows:
    """Ask the model one more question about rows, and return `asked` with the answer added.

    `call` is the call that needs the rows. It is not shown to the model.
    """
    prompt = predictor.style.row_prompt(question, world)
    request = PredictionRequest(_RowReader(question), call, new_draft, prompt, seed, None, None)
    prediction = await predictor.predict(request)
    answer = question.read(prediction.outcome.observation)
    is_guess = predictor.is_stand_in and any(change.exactness == "predicted" for change in answer.changes)
    return AskedRows(
        changes=[*asked.changes, *answer.changes],
        statements=[*asked.statements, *answer.statements],
        usages=[*asked.usages, prediction.usage],
        requests=[*asked.requests, prediction.request],
        messages=prompt.messages(prediction.reminder, prediction.shown_state),
        guessed=asked.guessed or is_guess,
    )

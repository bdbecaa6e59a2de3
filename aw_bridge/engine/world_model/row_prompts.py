"""Putting a question about rows to the world model, in its style."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from aw_bridge.engine.domain import Domain, Primer
from aw_bridge.engine.records.changes import RowChange, Statement
from aw_bridge.engine.state.known import Known
from aw_bridge.engine.steps import Call, Usage, text_result
from aw_bridge.engine.values import JSON, as_code
from aw_bridge.engine.world import World
from aw_bridge.engine.world_model import agentworld
from aw_bridge.engine.world_model.backend import Message
from aw_bridge.engine.world_model.predictor import Predictor, Question
from aw_bridge.engine.world_model.prompt import Prompt
from aw_bridge.engine.world_model.row_questions import RowQuestion
from aw_bridge.engine.world_model.styles import primed


class AskedRows(NamedTuple):
    """All that the model has said of rows for one call, and what that cost."""

    changes: Sequence[RowChange] = ()
    statements: Sequence[Statement] = ()
    usages: Sequence[Usage] = ()
    requests: Sequence[str] = ()
    messages: list[Message] | None = None
    """The last prompt."""
    guessed: bool = False

    def added_to(self, fields: JSON) -> JSON:
        """A step's fields with these costs."""
        if not self.requests:
            return fields
        return fields | {
            "usage": Usage.total([*filter(None, [fields.get("usage")]), *self.usages]),
            "row_requests": list(self.requests),
            "guessed": self.guessed or fields.get("guessed", False),
            "primer": fields.get("primer") if "request" in fields else self.messages,
        }


class _RowReader(Domain):
    """Has the predictor check a reply, and ask again, as it does for a tool's result."""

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
    rows: RowQuestion,
    predictor: Predictor,
    world: World,
    seed: int,
    call: Call,
    draft: Callable[[], Known],
) -> AskedRows:
    """`asked` with the answer to one more question. `call` is the one that needs it, and is not shown to the model."""
    turns = [(_compact(facts, rows.action, arguments), reply) for facts, arguments, reply in rows.examples]
    longest = max(len(text) for text in (*rows.facts, *(reply for _, reply in turns), ""))
    primer = Primer(rows.role, turns, _compact(rows.facts, rows.action, rows.arguments), min(256 + longest, 2048))
    if predictor.style.compact:
        prompt = Prompt(primed(primer, world), [], agentworld.without_control_tokens(primer.question), is_primer=True)
    else:
        prompt = _full(rows, world)
    question = Question(_RowReader(rows), primer, call, draft, (), prompt, seed, None, None)
    prediction = await predictor.predict(question)
    answer = rows.read(prediction.outcome.observation)
    is_guess = predictor.is_stand_in and any(change.exactness == "predicted" for change in answer.changes)
    return AskedRows(
        changes=[*asked.changes, *answer.changes],
        statements=[*asked.statements, *answer.statements],
        usages=[*asked.usages, prediction.usage],
        requests=[*asked.requests, prediction.request],
        messages=prompt.messages(prediction.reminder, prediction.told),
        guessed=asked.guessed or is_guess,
    )


def _compact(facts: Sequence[str], action: str, arguments: JSON) -> str:
    return "\n".join([*facts, as_code(action, arguments)])


def _full(rows: RowQuestion, world: World) -> Prompt:
    def turn(facts: Sequence[str], arguments: JSON) -> str:
        action = agentworld.user_turn(1, agentworld.tool_action(rows.action, arguments))
        return agentworld.with_rows(action, "\n".join(facts))

    examples = "\n\n".join(
        f"{turn(facts, arguments)}\n{agentworld.assistant_turn(reply)}" for facts, arguments, reply in rows.examples
    )
    system = agentworld.system_message(rows.role, "", world.state.notes, examples, world.instructions)
    opening = [Message(role="system", content=agentworld.without_control_tokens(system))]
    return Prompt(opening, [], turn(rows.facts, rows.arguments), is_primer=True)

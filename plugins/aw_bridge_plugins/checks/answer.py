"""The check on the agent's final answer."""

from typing import Literal, Self

from pydantic import model_validator

from aw_bridge.plugin import Evidence, Grade
from aw_bridge_plugins.checks.courtesies import is_courtesy
from aw_bridge_plugins.checks.overlap import AnswerTable, item_f1
from aw_bridge_plugins.checks.texts import TextCheck, Texts


class Answer(TextCheck):
    """Checks the agent's final answer. `table` and `items` give partial credit, if the conditions on the text hold.

    In a conversation, closing replies such as "Anything else?" do not hide the reply before them.
    """

    kind: str = "answer"
    table: AnswerTable | None = None
    """The table that the answer should contain. The credit is the F1 score against its rows."""
    items: Texts = []
    """The values that the answer should give. The credit is the F1 score against them."""
    ordered: bool = False
    """Whether each of `items` counts only if the answer gives it at the same position."""
    credit: Literal["item_f1", "row_f1"] = "item_f1"
    """Which F1 score is the credit: that of single values, or that of a table's whole rows."""

    @model_validator(mode="after")
    def _require_a_condition(self) -> Self:
        if not (self.has_conditions or self.table or self.items):
            raise ValueError(
                "say what the answer must be, with `contains`, `lacks`, `regex`, `equals`, `items` or `table`"
            )
        if self.table and self.items:
            raise ValueError("an answer is either `items` or a `table`")
        if self.credit == "row_f1" and not self.table:
            raise ValueError("only a `table` has rows")
        return self

    async def grade(self, evidence: Evidence) -> Grade:
        if evidence.answer is None:
            return Grade(False, 0, "the episode was finished without an answer")
        answers = _with_earlier_replies(evidence.answer, evidence)
        forbidding = TextCheck(kind=self.kind, lacks=self.lacks, ignore_case=self.ignore_case)
        if len(answers) > 1 and (failure := forbidding.mismatch("the answer", "\n".join(answers))):
            return Grade(False, 0, failure)
        return max((self._grade(answer, evidence.prompt) for answer in answers), key=lambda grade: grade.credit)

    def _grade(self, answer: str, prompt: str | None) -> Grade:
        if failure := self.mismatch("the answer", answer):
            return Grade(False, 0, failure)
        if self.table:
            if (measures := self.table.measures(answer)) is None:
                detail = f"the answer has no Markdown table with the columns {', '.join(self.table.columns)}"
                return Grade(False, 0, detail, {"item_f1": 0, "row_f1": 0})
        elif self.items:
            f1 = item_f1(self.items, answer, ordered=self.ordered, question=prompt or "")
            measures = {"item_f1": f1}
        else:
            return Grade(True, 1)
        detail = ", ".join(f"{name.removesuffix('_f1')} F1 {value:.2f}" for name, value in measures.items())
        expected = f"; expected {self.items}" if self.items and measures["item_f1"] < 1 else ""
        return Grade(measures["item_f1"] == 1, measures[self.credit], detail + expected, measures)


def _with_earlier_replies(answer: str, evidence: Evidence) -> list[str]:
    """Return the answer. If it only rounds off a conversation, start from the last reply that says more."""
    replies = [said.text for said in evidence.utterances if said.role == "assistant"]
    if replies[-1:] != [answer]:
        return [answer]
    return replies[max((at for at, reply in enumerate(replies) if not is_courtesy(reply)), default=0) :]

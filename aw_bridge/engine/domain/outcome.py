"""Checks a domain's answer to a call, and pairs it with the changes that it makes to the known state."""

import json
from dataclasses import dataclass

from aw_bridge.engine.domain.domain import Answer, Domain
from aw_bridge.engine.log.step_draft import StepDraft
from aw_bridge.engine.log.steps import Source, result_text
from aw_bridge.engine.records.records import RowsNeededError
from aw_bridge.engine.results import reading
from aw_bridge.engine.results.reading import UnusableReplyError
from aw_bridge.engine.state.known import Known
from aw_bridge.engine.world.call import Call
from aw_bridge.util.errors import UnknownError
from aw_bridge.util.limits import MAX_PREDICTED_BYTES
from aw_bridge.util.values import JSON, clean, clean_text


@dataclass(frozen=True)
class Outcome:
    """A call's result, with the draft of the state that holds its changes."""

    result: JSON
    observation: str
    """The text that the transcript keeps for the result."""
    known: Known

    def as_draft(self, source: Source) -> StepDraft:
        self.add_changes_to(draft := StepDraft(source, self.result))
        return draft

    def add_changes_to(self, draft: StepDraft) -> None:
        """Write into a step whether the call failed, and what it did to files, memory and records."""
        draft.unflagged_error = bool(self.known.failed) and not self.result.get("isError")
        draft.changes, draft.memory = self.known.files.changes, self.known.remembered
        self.known.add_record_changes(draft)


def from_state(domain: Domain, call: Call, known: Known) -> Outcome | None:
    """Ask the domain to answer from the known state, and return None if it can't.

    Raises RowsNeededError if the model must first be asked about some rows.
    """
    try:
        answer = domain.answer(call, known)
        return None if answer is None else _checked_outcome(call, answer, None, known)
    except RowsNeededError:
        raise
    except (UnknownError, UnusableReplyError):  # the latter if the answer doesn't fit the tool's outputSchema
        return None


def from_observation(domain: Domain, call: Call, observation: str, known: Known) -> Outcome:
    """Turn the model's observation into an outcome. Raises UnusableReplyError unless every client can take it."""
    domain.forget(call, known)
    try:
        outcome = _checked_outcome(call, domain.read(call, observation, known), observation, known)
    except ValueError as error:
        raise UnusableReplyError(f"the observation is not plain JSON: {error}") from None
    if (size := len(json.dumps(outcome.result))) > MAX_PREDICTED_BYTES:
        raise UnusableReplyError(f"the result is too large ({size:,} bytes; clients take {MAX_PREDICTED_BYTES:,})")
    return outcome


def _checked_outcome(call: Call, answer: JSON | Answer, observation: str | None, known: Known) -> Outcome:
    if isinstance(answer, Answer):
        observation = clean_text(answer.observation)
        answer = answer.result
    result = clean(reading.with_structure(call.tool, answer))
    return Outcome(result, result_text(result) if observation is None else observation, known)

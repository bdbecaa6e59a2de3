"""Replaying real episodes with no model, to see which steps code answers, and whether it is right."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal, NamedTuple

from aw_bridge.engine.answering.exact import exact_answer
from aw_bridge.engine.answering.real_results import real_outcome, update_records
from aw_bridge.engine.domain.history import History
from aw_bridge.engine.domain.validation import InvalidCallError
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.log.row_changes import RowChange
from aw_bridge.engine.log.step_draft import StepDraft, StepHeader
from aw_bridge.engine.log.steps import Step, error_result
from aw_bridge.engine.records.records import Records, RowsNeededError
from aw_bridge.engine.results.comparing import shown
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.world import World
from aw_bridge.recording.real_episodes import RealEpisode, world_of
from aw_bridge.util.errors import SimulationError
from aw_bridge.util.limits import MAX_ROW_QUESTIONS
from aw_bridge.util.values import JSON, to_json

_MADE_UP = re.compile(
    r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?|(?<![0-9a-f])[0-9a-f]{8,}(?:-[0-9a-f]{4,12}){0,4}(?![0-9a-f]))"
)
"""Matches a time or a random id."""


class ReplayedStep(NamedTuple):
    """A real step, and what code made of the same call."""

    episode: str
    number: int
    """The step's number in the stored episode."""
    real: Step
    simulated: Step | None
    """None if the call needs the model."""
    agrees: bool
    """Whether code gave the real result, or gave none."""
    tables: frozenset[str]
    """The tables that code read."""

    @property
    def outcome(self) -> Literal["exact", "predicted", "wrong"]:
        """What the step counts as. A step that read a row which the model would have supplied is predicted."""
        if self.simulated is None or self.simulated.exactness != "exact":
            return "predicted"
        return "exact" if self.agrees else "wrong"


def replay_without_model(episode: RealEpisode, world: World) -> Iterator[tuple[ReplayedStep, Records]]:
    """Run an episode's calls free, and yield each step with the records as they were before it.

    Where the model would answer, the real result stands in for its reply.
    """
    history, ids = History(world_of(episode.summary, world), 0, installed_plugins().domain), _MadeUpValues()
    for number, real in zip(episode.numbers, episode.steps, strict=True):
        arguments, tables = ids.as_simulated(real.arguments), set[str]()
        header = StepHeader(real.number, real.server, real.tool, arguments)
        try:
            call = history.validate(real.server, real.tool, arguments)
            draft = _by_code(history, call, tables)
        except InvalidCallError as error:
            draft = StepDraft("invalid", error.result(history.domain(real.server), history.world.servers[real.server]))
        except SimulationError as error:
            draft = StepDraft("simulator_error", error_result(f"(the simulator failed: {error})"))
        simulated = draft and draft.as_step(header)
        program = world.servers[real.server].program
        may_make_up = bool(simulated and simulated.wrote_records and program and {"random", "datetime"} & program.outline.names)
        agrees = simulated is None or simulated.exactness == "consistent" or ids.agree(real.result, simulated.result, may_make_up=may_make_up)
        yield ReplayedStep(episode.summary.id, number, real, simulated, agrees, frozenset(tables)), history.state.records
        step = simulated or _as_predicted(history, call, real.result).as_step(header)
        has_happened = step.source not in ("invalid", "simulator_error")
        history.append(step.model_copy(update={"source": "real"}) if has_happened else step)


def _by_code(history: History, call: Call, tables: set[str]) -> StepDraft | None:
    """Answer with no model. Where the model would invent a row, a copy of another row stands in for it."""
    invented: list[RowChange] = []

    def records() -> Records:
        (draft := history.state.records_draft()).adopt(invented, ())
        return draft

    while True:
        try:
            new_draft = partial(history.state.draft, call.server, records)
            found = exact_answer(history.domain(call.server), call, new_draft, is_untouched=history.state.is_untouched)
            break
        except RowsNeededError as needed:
            rows = history.world.state.tables[str(needed.table)].rows if needed.is_missing else ()
            if not rows or len(invented) == MAX_ROW_QUESTIONS:
                return None
            row = RowChange(kind="discover", table=needed.table, key=needed.key, row=rows[0], exactness="consistent")
            invented.append(row)
    if found and found.source == "program":
        tables.update(table for table, _ in found.outcome.known.records.looked_up)
    return found and found.outcome.as_draft(found.source)


def _as_predicted(history: History, call: Call, result: JSON) -> StepDraft:
    outcome = real_outcome(history.domain(call.server), call, result, None, partial(history.state.draft, call.server))
    update_records(history.world, history.domains, call, outcome, "predicted")
    return outcome.as_draft("model")


class _MadeUpValues:
    """Pairs the random ids and the times that a program writes with those that the real server wrote."""

    def __init__(self) -> None:
        self._real: dict[str, str] = {}

    def as_simulated(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self.as_simulated(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(self.as_simulated, value))
        if not (self._real and isinstance(value, str)):
            return value
        simulated = {real: own for own, real in self._real.items()}
        return _MADE_UP.sub(lambda match: simulated.get(match[0], match[0]), value)

    def agree(self, real: JSON, simulated: JSON, *, may_make_up: bool) -> bool:
        if bool(real.get("isError")) != bool(simulated.get("isError")):
            return False
        texts = [shown(real), shown(simulated)]
        if "structuredContent" in real:
            texts = [text + to_json(each.get("structuredContent")) for text, each in zip(texts, (real, simulated), strict=True)]
        if texts[0] == texts[1] or not (may_make_up or self._real):
            return texts[0] == texts[1]
        theirs, ours = map(_MADE_UP.split, texts)
        if theirs[::2] != ours[::2]:
            return False
        pairs = [(own, other) for own, other in zip(ours[1::2], theirs[1::2], strict=True) if own != other]
        # Neither side's value may be a number, which a program has to get right.
        if may_make_up and not any(own.isdecimal() and other.isdecimal() for own, other in pairs):
            self._real = dict(pairs) | self._real
        return all(self._real.get(own) == other for own, other in pairs)

"""Replaying real episodes with no model, to see which steps code answers, and whether it is right."""

from collections.abc import Iterator
from functools import partial
from typing import Literal, NamedTuple

from aw_bridge.engine.answering.exact import exact_answer
from aw_bridge.engine.answering.real_results import real_outcome, update_records
from aw_bridge.engine.domain.history import History
from aw_bridge.engine.domain.validation import InvalidCallError
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.log.row_changes import RowChange
from aw_bridge.engine.log.step_draft import StepDraft, StepHeader
from aw_bridge.engine.log.steps import Step, error_result
from aw_bridge.engine.records.records import Records, RowsNeededError
from aw_bridge.engine.results.comparing import compare
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.world import World
from aw_bridge.evaluation.fidelity.made_up_values import MadeUpValues
from aw_bridge.recording.real_episodes import RealEpisode, world_of
from aw_bridge.util.errors import SimulationError
from aw_bridge.util.limits import MAX_ROW_QUESTIONS
from aw_bridge.util.values import JSON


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
    history, made_up = History(world_of(episode.summary, world), 0, installed_plugins().domain), MadeUpValues()
    for number, real in zip(episode.numbers, episode.steps, strict=True):
        header = StepHeader(real.number, real.server, real.tool, made_up.as_simulated(real.arguments))
        tables = set[str]()
        step = _answer(history, header, real.result, tables).as_step(header)
        simulated = None if step.source == "model" else step
        agrees = (
            simulated is None
            or step.exactness == "consistent"
            or made_up.agree(real.result, step.result, may_make_up=_may_make_up_values(step, world))
            # A simulated file has its own times.
            or (step.source == "state" and compare(real.result, step.result, real.arguments).masked)
        )
        replayed = ReplayedStep(episode.summary.id, number, real, simulated, agrees, frozenset(tables))
        yield replayed, history.state.records
        # These steps have no turn for the model, and without one only a real step counts as having happened.
        has_happened = step.source not in ("invalid", "simulator_error")
        history.append(step.model_copy(update={"source": "real"}) if has_happened else step)


def _may_make_up_values(step: Step, world: World) -> bool:
    program = world.servers[step.server].program
    return step.wrote_records and program is not None and not program.outline.names.isdisjoint({"random", "datetime"})


def _answer(history: History, header: StepHeader, real_result: JSON, tables: set[str]) -> StepDraft:
    """Answer a call, and add the tables that its program read to `tables`."""
    try:
        call = history.validate(header.server, header.tool, header.arguments)
        draft = _by_code(history, call, tables)
    except InvalidCallError as error:
        return StepDraft("invalid", error.result(history.domain(header.server), history.world.servers[header.server]))
    except SimulationError as error:
        return StepDraft("simulator_error", error_result(f"(the simulator failed: {error})"))
    return draft or _as_predicted(history, call, real_result)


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
    return found.outcome.as_draft(found.source) if found else None


def _as_predicted(history: History, call: Call, result: JSON) -> StepDraft:
    outcome = real_outcome(history.domain(call.server), call, result, None, partial(history.state.draft, call.server))
    update_records(history.world, history.domains, call, outcome, "predicted")
    return outcome.as_draft("model")

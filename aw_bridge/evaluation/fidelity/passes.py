"""Sending a real episode's calls to the simulator, on the true history or running free."""

import re
from collections.abc import Awaitable, Callable, Container, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from aw_bridge.engine.answering.answerer import Answerer
from aw_bridge.engine.domain.validation import InvalidCallError
from aw_bridge.engine.log.step_draft import StepDraft, StepHeader
from aw_bridge.engine.log.steps import Step, error_result
from aw_bridge.engine.results.comparing import compare, masked, shown
from aw_bridge.engine.results.reading import with_error_mark
from aw_bridge.evaluation.fidelity.facts import Facts, is_write, with_facts
from aw_bridge.recording.real_episodes import RealEpisode
from aw_bridge.util.errors import ModelError, SimulationError
from aw_bridge.util.values import ID_KEY, to_json

OnFailure: TypeAlias = Callable[[], Awaitable[None]]


class Pair(NamedTuple):
    """A real step, and the simulator's answer to the same call."""

    episode: str
    number: int
    """The step's number in the stored episode."""
    real: Step
    simulated: Step
    known: Facts
    is_write: bool


def model_steps(episode: RealEpisode, answerer: Answerer) -> Iterator[int]:
    """Yield the number of each step that needs the world model, on the true history."""
    for number, real in zip(episode.numbers, episode.steps, strict=True):
        with suppress(InvalidCallError):
            if answerer.needs_model(answerer.history.validate(real.server, real.tool, real.arguments)):
                yield number
        answerer.add(real)


async def on_true_history(
    episode: RealEpisode, answerer: Answerer, on_failure: OnFailure, only: Container[int] | None = None
) -> list[Pair]:
    """Simulate each call after the real results of the calls before it. `only` limits that to some step numbers."""
    pairs, world = [], answerer.history.world
    for number, real, known in with_facts(episode, world):
        if only is None or number in only:
            simulated = await _simulate(answerer, real, real.arguments, on_failure)
            pairs.append(Pair(episode.summary.id, number, real, simulated, known, is_write(real, world)))
        answerer.add(real)
    return pairs


async def running_free(episode: RealEpisode, answerer: Answerer, on_failure: OnFailure) -> list[Pair]:
    """Simulate each call after the simulator's own earlier results, with the ids that the simulator gave out.

    In the returned pairs, those ids are changed back to the real ones.
    """
    pairs, renamed = [], dict[str, str]()
    for number, real, known in with_facts(episode, answerer.history.world):
        answerer.add(simulated := await _simulate(answerer, real, _rename_ids(real.arguments, renamed), on_failure))
        result = _rename_ids(simulated.result, {simulated_ids: real_ids for real_ids, simulated_ids in renamed.items()})
        simulated = simulated.model_copy(update={"result": result})
        pairs.append(Pair(episode.summary.id, number, real, simulated, known, is_write(real, answerer.history.world)))
        if compare(real.result, result, real.arguments, known).masked:
            real_ids, simulated_ids = list[str](), list[str]()
            masked(shown(real.result), real.arguments, known, real_ids)
            masked(shown(result), real.arguments, known, simulated_ids)
            renamed |= dict(zip(real_ids, simulated_ids, strict=False))
    return pairs


def as_exchange(step: Step) -> tuple[str, str]:
    """Return a step's action and observation, as the judge sees them."""
    return to_json({"name": step.tool, "arguments": step.arguments}), with_error_mark(shown(step.result), step.is_error)


def _rename_ids(value: Any, renamed: dict[str, str], key: str = "") -> Any:
    """Return the value with its ids renamed. A short one such as 17 counts as an id only under a key such as `id`."""
    if isinstance(value, dict):
        return {name: _rename_ids(item, renamed, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_rename_ids(item, renamed, key) for item in value]
    if not renamed or not isinstance(value, str | int):
        return value
    if ID_KEY.search(key) and (new := renamed.get(str(value))):
        return int(new) if isinstance(value, int) and new.isdecimal() else new

    def replaced(found: re.Match[str]) -> str:
        is_id = len(found["token"]) > 3 or found["token"][0] == "#" or ID_KEY.search(found["key"] or "")
        return (found["label"] or "") + renamed[found["token"]] if is_id else found[0]

    tokens = "|".join(map(re.escape, sorted(renamed, key=len, reverse=True)))
    pattern = rf'(?P<label>"(?P<key>\w+)":\s*"?)?(?<!\w)(?P<token>{tokens})(?!\w)'
    return re.sub(pattern, replaced, value) if isinstance(value, str) else value


async def _simulate(answerer: Answerer, real: Step, arguments: Any, on_failure: OnFailure) -> Step:
    try:
        draft = await answerer.answer(answerer.history.validate(real.server, real.tool, arguments))
    except InvalidCallError as error:
        result = error.result(answerer.history.domain(real.server), answerer.history.world.servers[real.server])
        draft = StepDraft("invalid", result)
    except SimulationError as error:
        draft = StepDraft("simulator_error", error_result(f"(the simulator failed: {error})"))
    except ModelError as error:
        await on_failure()
        draft = StepDraft("simulator_error", error_result(f"(no usable reply: {error})"))
    return draft.as_step(StepHeader(real.number, real.server, real.tool, arguments))

"""Turning recorded episodes into training data. Their prompts are built by the code that serves a world."""

from collections.abc import Container, Iterator
from dataclasses import replace
from functools import lru_cache, partial

from aw_bridge.engine.answering.answerer import Answerer
from aw_bridge.engine.domain import agentworld
from aw_bridge.engine.domain.history import History
from aw_bridge.engine.domain.validation import InvalidCallError
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.results import reading
from aw_bridge.engine.results.comparing import masked, shown
from aw_bridge.engine.results.failures import is_marked
from aw_bridge.engine.store.store import Store
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.world import World
from aw_bridge.engine.world_model.predictor import PredictionRequest, Predictor
from aw_bridge.evaluation.fidelity.facts import with_facts
from aw_bridge.evaluation.fidelity.passes import as_exchange
from aw_bridge.models.settings import ModelSettings
from aw_bridge.recording.real_episodes import (
    HOW_TO_RECORD,
    RealEpisode,
    real_episodes,
    simulated_episodes,
    without_reads,
    world_of,
)
from aw_bridge.training.world_model.data import TrainingData, Trajectory, TranscriptTurn, Transition
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON, digest, one_line
from aw_bridge.wiring.models import NoModel
from aw_bridge.wiring.prompt_format import style_for


def from_store(
    store: Store, world: World | None, settings: ModelSettings, *, simulated: bool, only: Container[str] | None
) -> Iterator[TrainingData]:
    """Yield the training data of each episode in a store. Without `world`, each uses the one it was recorded with."""
    has_real = any(entry.summary.step_count for entry in store.entries(real=True))
    others = simulated_episodes(store, world) if simulated or not has_real else []
    if not has_real and not (simulated and others):
        hint = f" Its {len(others)} simulated ones count as truth only with --simulated." if others else ""
        raise InputError(f"There are no real episodes in {store.path}.{hint} {HOW_TO_RECORD}")
    predictor = Predictor(NoModel(), style_for(NoModel.name, settings), settings, store)
    for episode in [*(real_episodes(store, world) if has_real else ()), *others]:
        if only is None or episode.summary.id in only:
            own = without_reads(world_of(episode.summary, episode.world))  # they would leave the model nothing to learn
            yield _training_data(episode, Answerer(History(own, 0, installed_plugins().domain), predictor), predictor)


def _training_data(episode: RealEpisode, answerer: Answerer, predictor: Predictor) -> TrainingData:
    key = digest([(step.server, step.tool, step.arguments, _masked_observation(step)) for step in episode.steps])
    data = TrainingData(
        episode.summary.id, key, is_in_world=episode.summary.id in (answerer.history.world.learnt_from or ())
    )
    exchanges = [as_exchange(step) for step in episode.steps]
    for _, step, known in with_facts(episode, answerer.history.world):
        if call := _call_for_model(step, answerer):
            request, count = answerer.request(call), len(answerer.history.steps)
            text = agentworld.without_control_tokens(reading.as_observation(step.result))
            transition = Transition(
                messages=predictor.messages(
                    _request_without_answer(step, call, answerer) if data.is_in_world else request
                ),
                sampling=predictor.sampling(request),
                observation=text,
                result=step.result,
                as_result=partial(_to_result, request),
                action=exchanges[count][0],
                earlier=exchanges[:count],
                arguments=step.arguments,
                known_ids=known,
            )
            # A small model may leave out the layout and the final newline, since the simulator restores them.
            forms = [one_line(text).rstrip(), text] if predictor.style.compact else [text]
            if (form := next(filter(transition.is_matched_by, forms), None)) is None:
                data.unreadable += 1
            else:
                as_result = partial(_to_result_at, answerer, count)
                data.transitions.append(replace(transition, observation=form, as_result=as_result))
        answerer.add(step)
    data.trajectories = _trajectories(answerer)
    return data


def _masked_observation(step: Step) -> str:
    return masked(reading.as_observation(step.result), step.arguments)


def _request_without_answer(step: Step, call: Call, answerer: Answerer) -> PredictionRequest:
    """Build a step's request without the world's example of that same step, which would only teach copying."""
    world, own = answerer.history.world, (step.tool, step.arguments, shown(step.result))
    server = world.servers[step.server]
    others = [example for example in server.examples if (example.tool, example.arguments, example.text) != own]
    if len(others) < len(server.examples):
        servers = world.servers | {step.server: server.model_copy(update={"examples": others})}
        answerer = answerer.until(len(answerer.history.steps), world.model_copy(update={"servers": servers}))
    return answerer.request(call)


def _call_for_model(step: Step, answerer: Answerer) -> Call | None:
    """Return the step's call if it is valid and only the world model could answer it."""
    try:
        call = answerer.history.validate(step.server, step.tool, step.arguments)
    except InvalidCallError:
        return None
    return call if answerer.needs_model(call) else None


def _to_result(request: PredictionRequest, observation: str) -> JSON:
    """Convert an observation to a result. No follow-up question is asked, so an unmarked one is a success."""
    try:
        return request.outcome(observation).result
    except reading.UnclearOutcomeError as unclear:
        return request.outcome(observation, is_marked(unclear.text)).result


def _to_result_at(answerer: Answerer, count: int, observation: str) -> JSON:
    """Convert an observation for the step at index `count`, rebuilding that step's request on demand."""
    return _to_result(_request_after(answerer, count), observation)


@lru_cache(maxsize=32)
def _request_after(answerer: Answerer, count: int) -> PredictionRequest:
    earlier, step = answerer.until(count), answerer.history.steps[count]
    return earlier.request(earlier.history.validate(step.server, step.tool, step.arguments))


def _trajectories(answerer: Answerer) -> list[Trajectory]:
    by_domain: dict[str, Trajectory] = {}
    for step in answerer.history.steps:
        if turn := step.turn:
            if turn.domain not in by_domain:
                transcript = answerer.prompts.transcript(answerer.history.domains(turn.domain))
                by_domain[turn.domain] = Trajectory(transcript.first_messages(), [])
            is_whole = turn.assistant.endswith(reading.as_observation(step.result))
            by_domain[turn.domain].turns.append(TranscriptTurn(turn.user, turn.assistant, is_whole))
    return list(by_domain.values())

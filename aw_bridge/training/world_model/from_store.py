"""Recorded episodes as training material. Their prompts come from the code that serves a world."""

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
    """Without a world, each episode is put in the one that it was recorded with."""
    has_real = any(entry.summary.step_count for entry in store.entries(real=True))
    others = simulated_episodes(store, world) if simulated or not has_real else []
    if not has_real and not (simulated and others):
        hint = f" Its {len(others)} simulated ones count as truth only with --simulated." * bool(others)
        raise InputError(f"There are no real episodes in {store.path}.{hint} {HOW_TO_RECORD}")
    predictor = Predictor(NoModel(), style_for(NoModel.name, settings), settings, store)
    for episode in [*(real_episodes(store, world) if has_real else ()), *others]:
        if only is None or episode.summary.id in only:
            own = without_reads(world_of(episode.summary, episode.world))  # they would leave the model nothing to learn
            yield _material(episode, Answerer(History(own, 0, installed_plugins().domain), predictor), predictor)


def _material(episode: RealEpisode, answerer: Answerer, predictor: Predictor) -> TrainingData:
    key = digest([(step.server, step.tool, step.arguments, _gist(step)) for step in episode.steps])
    material = TrainingData(
        episode.summary.id, key, is_in_world=episode.summary.id in (answerer.history.world.learnt_from or ())
    )
    said = [as_exchange(step) for step in episode.steps]
    for _, step, known in with_facts(episode, answerer.history.world):
        if call := _for_the_model(step, answerer):
            question, count = answerer.request(call), len(answerer.history.steps)
            text = agentworld.without_control_tokens(reading.as_observation(step.result))
            transition = Transition(
                messages=predictor.messages(
                    _without_its_answer(step, call, answerer) if material.is_in_world else question
                ),
                sampling=predictor.sampling(question),
                observation=text,
                result=step.result,
                as_result=partial(_result_now, question),
                action=said[count][0],
                earlier=said[:count],
                arguments=step.arguments,
                known_ids=known,
            )
            # The simulator puts back the layout and the last line end that it spares a small model.
            forms = [one_line(text).rstrip()] * predictor.style.compact + [text]
            if (form := next(filter(transition.is_matched_by, forms), None)) is None:
                material.unreadable += 1
            else:
                later = partial(_result_later, answerer, count)
                material.transitions.append(replace(transition, observation=form, as_result=later))
        answerer.add(step)
    material.trajectories = _trajectories(answerer)
    return material


def _gist(step: Step) -> str:
    return masked(reading.as_observation(step.result), step.arguments)


def _without_its_answer(step: Step, call: Call, answerer: Answerer) -> PredictionRequest:
    """The world may have this very step as an example, and then all that it would teach is to copy."""
    world, own = answerer.history.world, (step.tool, step.arguments, shown(step.result))
    server = world.servers[step.server]
    others = [example for example in server.examples if (example.tool, example.arguments, example.text) != own]
    if len(others) < len(server.examples):
        servers = world.servers | {step.server: server.model_copy(update={"examples": others})}
        answerer = answerer.until(len(answerer.history.steps), world.model_copy(update={"servers": servers}))
    return answerer.request(call)


def _for_the_model(step: Step, answerer: Answerer) -> Call | None:
    try:
        call = answerer.history.validate(step.server, step.tool, step.arguments)
    except InvalidCallError:
        return None
    return call if answerer.needs_model(call) else None


def _result_now(question: PredictionRequest, observation: str) -> JSON:
    """A model in training is asked no second question, so what it has not marked as a failure is a success."""
    try:
        return question.outcome(observation).result
    except reading.UnclearOutcomeError as unclear:
        return question.outcome(observation, is_marked(unclear.text)).result


def _result_later(answerer: Answerer, count: int, observation: str) -> JSON:
    return _result_now(_question_after(answerer, count), observation)


@lru_cache(maxsize=32)
def _question_after(answerer: Answerer, count: int) -> PredictionRequest:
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

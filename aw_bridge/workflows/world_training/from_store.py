"""Recorded episodes as training material. Their prompts come from the code that serves a world."""

from collections.abc import Container, Iterator
from dataclasses import replace
from functools import lru_cache, partial

from aw_bridge.engine import results
from aw_bridge.engine.admission import InvalidCallError
from aw_bridge.engine.comparing import masked, shown
from aw_bridge.engine.errors import InputError
from aw_bridge.engine.failures import is_marked
from aw_bridge.engine.history import History
from aw_bridge.engine.model_settings import ModelSettings
from aw_bridge.engine.plugins import installed_plugins
from aw_bridge.engine.steps import Call, Step
from aw_bridge.engine.store.store import Store
from aw_bridge.engine.values import JSON, digest, one_line
from aw_bridge.engine.world import World
from aw_bridge.engine.world_model import agentworld
from aw_bridge.engine.world_model.predictor import Predictor, Question
from aw_bridge.workflows.fidelity.facts import with_facts
from aw_bridge.workflows.fidelity.replaying import as_exchange
from aw_bridge.workflows.models import NoModel
from aw_bridge.workflows.real_episodes import (
    HOW_TO_RECORD,
    RealEpisode,
    real_episodes,
    simulated_episodes,
    without_reads,
    world_of,
)
from aw_bridge.workflows.world_training.material import Exchange, Material, Trajectory, Transition


def from_store(
    store: Store, world: World | None, settings: ModelSettings, *, simulated: bool, only: Container[str] | None
) -> Iterator[Material]:
    """Without a world, each episode is put in the one that it was recorded with."""
    has_real = any(entry.summary.step_count for entry in store.entries(real=True))
    others = simulated_episodes(store, world) if simulated or not has_real else []
    if not has_real and not (simulated and others):
        hint = f" Its {len(others)} simulated ones count as truth only with --simulated." * bool(others)
        raise InputError(f"There are no real episodes in {store.path}.{hint} {HOW_TO_RECORD}")
    predictor = Predictor(NoModel(), settings, store)
    for episode in [*(real_episodes(store, world) if has_real else ()), *others]:
        if only is None or episode.summary.id in only:
            own = without_reads(world_of(episode.summary, episode.world))  # they would leave the model nothing to learn
            yield _material(episode, History(own, 0, installed_plugins().domain, predictor), predictor)


def _material(episode: RealEpisode, history: History, predictor: Predictor) -> Material:
    key = digest([(step.server, step.tool, step.arguments, _gist(step)) for step in episode.steps])
    material = Material(episode.summary.id, key, is_in_world=episode.summary.id in (history.world.learnt_from or ()))
    said = [as_exchange(step) for step in episode.steps]
    for _, step, known in with_facts(episode, history.world):
        if call := _for_the_model(step, history):
            question, count = history.question(call), len(history.steps)
            text = agentworld.without_control_tokens(results.as_observation(step.result))
            transition = Transition(
                messages=predictor.messages(
                    _without_its_answer(step, call, history) if material.is_in_world else question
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
                later = partial(_result_later, history, count)
                material.transitions.append(replace(transition, observation=form, as_result=later))
        history.add(step)
    material.trajectories = _trajectories(history)
    return material


def _gist(step: Step) -> str:
    return masked(results.as_observation(step.result), step.arguments)


def _without_its_answer(step: Step, call: Call, history: History) -> Question:
    """The world may have this very step as an example, and then all that it would teach is to copy."""
    world, own = history.world, (step.tool, step.arguments, shown(step.result))
    server = world.servers[step.server]
    others = [example for example in server.examples if (example.tool, example.arguments, example.text) != own]
    if len(others) < len(server.examples):
        servers = world.servers | {step.server: server.model_copy(update={"examples": others})}
        history = history.until(len(history.steps), world.model_copy(update={"servers": servers}))
    return history.question(call)


def _for_the_model(step: Step, history: History) -> Call | None:
    try:
        call = history.admit(step.server, step.tool, step.arguments)
    except InvalidCallError:
        return None
    return call if history.needs_model(call) else None


def _result_now(question: Question, observation: str) -> JSON:
    """A model in training is asked no second question, so what it has not marked as a failure is a success."""
    try:
        return question.outcome(observation).result
    except results.UnclearOutcomeError as unclear:
        return question.outcome(observation, is_marked(unclear.text)).result


def _result_later(history: History, count: int, observation: str) -> JSON:
    return _result_now(_question_after(history, count), observation)


@lru_cache(maxsize=32)
def _question_after(history: History, count: int) -> Question:
    earlier, step = history.until(count), history.steps[count]
    return earlier.question(earlier.admit(step.server, step.tool, step.arguments))


def _trajectories(history: History) -> list[Trajectory]:
    by_domain: dict[str, Trajectory] = {}
    for step in history.steps:
        if turn := step.turn:
            if turn.domain not in by_domain:
                by_domain[turn.domain] = Trajectory(history.opening(turn.domain), [])
            is_whole = turn.assistant.endswith(results.as_observation(step.result))
            by_domain[turn.domain].turns.append(Exchange(turn.user, turn.assistant, is_whole))
    return list(by_domain.values())

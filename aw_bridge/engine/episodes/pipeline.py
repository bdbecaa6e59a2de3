"""The one path that every call of an episode takes, and the episode's scoring at its end."""

import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import anyio

from aw_bridge.engine.answering.answerer import Answerer, FaultedCall
from aw_bridge.engine.domain.history import History
from aw_bridge.engine.domain.validation import InvalidCallError
from aw_bridge.engine.episodes.log import GAVE_UP, EpisodeFinishedError, EpisodeLog, simulator_error_text
from aw_bridge.engine.episodes.user_model import NO_USER_MODEL, UserModel, UserTurn
from aw_bridge.engine.extension.checks import Check
from aw_bridge.engine.extension.plugins import Plugins
from aw_bridge.engine.faults.fault import Fault
from aw_bridge.engine.faults.injector import FaultInjector
from aw_bridge.engine.log.masking import masked_record
from aw_bridge.engine.log.step_draft import StepDraft
from aw_bridge.engine.log.steps import Step, Summary, error_result
from aw_bridge.engine.scoring.evidence import FinishedEpisode, RealCaller, RecordedFindings
from aw_bridge.engine.scoring.judge import Judge
from aw_bridge.engine.scoring.reward import Score, require_judge, score, with_faults_verdicts
from aw_bridge.engine.state.summary import state_summary
from aw_bridge.engine.store.store import Entry, Store, check_new_episode
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.task import Kinded
from aw_bridge.engine.world.world import World
from aw_bridge.engine.world_model.predictor import Predictor
from aw_bridge.util.errors import BridgeError, InputError, ModelError, SimulationError, StoreError
from aw_bridge.util.values import JSON, clean_text, shorten

logger = logging.getLogger(__name__)

Ending: TypeAlias = Literal["completed", "truncated", "agent_error"]


class Models(NamedTuple):
    """The models that an episode uses: the world model's predictor, the judge, and the user's model if any."""

    predictor: Predictor
    judge: Judge
    user: UserModel | None = None

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            await self.predictor.model.aclose()
            await self.judge.model.aclose()
            if self.user:
                await self.user.model.aclose()


def guessed_results_message(tools: Sequence[str]) -> str:
    """Return the message that says an episode has no score because the stand-in guessed these tools' results."""
    return (
        f"No model is named, so a small stand-in guessed the result of: {shorten(', '.join(tools), 1000)}. "
        "A guess decides no score. Write a program for that (`program:` in the world), record the real server "
        "(`aw-bridge record`, then `clone --from-episodes`), or name a world model with --model."
    )


class EpisodePipeline:
    """The internal implementation of an episode. Everything that it holds in memory can be rebuilt from the store."""

    def __init__(self, entry: Entry, world: World, store: Store, plugins: Plugins, models: Models) -> None:
        self.entry = entry
        self.log = EpisodeLog(entry, world, store)
        self._stored_world, self._models = world, models
        self._task = world.task(entry.summary.task) if entry.summary.task else None
        self._world = world.for_task(entry.summary.task)
        if entry.summary.faults is not None:
            self._world = self._world.with_keys({"faults": [Kinded(**spec) for spec in entry.summary.faults]})
        self._plugins = plugins
        self._predictor = models.predictor.masked_by(self.log.step_masker)
        self._judge = models.judge.masked_by(self.log.masker)
        self._history = History(self._world, entry.summary.seed, plugins.domain)
        self._answerer = Answerer(self._history, self._predictor, entry.key)
        self.log.on_step = self._answerer.add
        self._real_servers: RealCaller | None = None
        self.on_finish: Callable[[], None] = lambda: None
        """Is called when the episode has ended, so that a cache can drop it."""
        self.has_model_failed = False
        """Whether a step has failed for a reason other than the world's own code."""

    def use_real_servers(self, servers: RealCaller) -> None:
        """Have real servers answer the calls. They are still logged, struck by faults and scored."""
        self._real_servers, self.log.has_real_results = servers, True

    async def step(
        self, server: str, tool: str, arguments: Mapping[str, Any] | None, call_id: str | None = None
    ) -> Step:
        """Make a call and commit its step. Waiting out the step's `delay` is left to the caller.

        A call whose `call_id` has made a step already is not made again, and gets that step with no delay.
        """
        given = {} if arguments is None else dict(arguments) if isinstance(arguments, Mapping) else arguments
        if self._real_servers:
            return await self._real_step(self._real_servers, server, tool, given)
        async with self.log.next_call() as progress:
            if call_id and (earlier := self.log.step_with_id(call_id, server, tool, given)):
                return earlier.model_copy(update={"delay": 0})
            self.log.require_room(progress)
            self._history.domain(server)  # an unknown server raises, and makes no step
            started = time.time()
            self.log.pending_call.note()
            try:
                draft = await self._simulated_answer(server, tool, given)
            except anyio.get_cancelled_exc_class():
                self.log.commit(server, tool, given, started, self._simulator_error(GAVE_UP), call_id)
                raise
            except StoreError:
                raise  # the pending call stays noted, and invalidates the episode once the store can be written
            except BridgeError as error:
                self.has_model_failed |= not isinstance(error, SimulationError)
                draft = self._simulator_error(error)
            except Exception as error:
                logger.exception("A plugin or aw-bridge itself failed on %s", tool)
                draft = self._simulator_error(f"{type(error).__name__}: {error}")
            return self.log.commit(server, tool, given, started, draft, call_id)

    async def _real_step(self, servers: RealCaller, server: str, tool: str, arguments: JSON) -> Step:
        """Make a call on real servers and commit its step.

        Real calls run concurrently, unless there are faults. Faults count calls, so the calls then run one at a time.
        """
        started = time.time()
        draft = None if self._faults else await servers.call(server, tool, arguments)
        with anyio.CancelScope(shield=draft is not None):
            async with self.log.locked() as progress:
                if progress.is_finished:
                    raise EpisodeFinishedError("The episode has ended.")
                draft = draft or await self._real_answer(servers, server, tool, arguments)
                step = self.log.commit(server, tool, arguments, started, draft)
        return step

    async def _simulated_answer(self, server: str, tool: str, arguments: Any) -> StepDraft:
        try:
            return await self._with_faults(self._history.validate(server, tool, arguments), self._answerer.answer)
        except InvalidCallError as error:
            return StepDraft("invalid", error.result(self._history.domain(server), self._world.servers[server]))

    async def _real_answer(self, servers: RealCaller, server: str, tool: str, arguments: JSON) -> StepDraft:
        try:
            call = self._history.validate(server, tool, arguments)
        except InvalidCallError:
            return await servers.call(server, tool, arguments)  # let the real server word the refusal
        return await self._with_faults(call, lambda faulted: servers.call(server, tool, faulted.call.arguments))

    async def _with_faults(self, call: Call, answer: Callable[[FaultedCall], Awaitable[StepDraft]]) -> StepDraft:
        """Answer a call, with the episode's faults applied before, during and after it."""
        if not self._faults:
            return await answer(FaultedCall(call))
        faults = FaultInjector(self._faults, self._answerer, call)
        if refusal := faults.before():
            return refusal
        faulted = faults.during()
        return await faults.after(faulted.call, await answer(faulted))

    async def repeat(self, recorded: Step) -> Step:
        """Add a step as it was recorded in another episode."""
        async with self.log.next_call() as progress:
            self.log.require_room(progress)
            draft = StepDraft.of(recorded)
            return self.log.commit(recorded.server, recorded.tool, recorded.arguments, time.time(), draft)

    async def ask_user_model(self, must_answer: bool) -> UserTurn:
        """Return what the task's user says to the conversation so far. Raises ModelError if its model fails."""
        user, dialogue = self._task.user if self._task else None, self.log.store.dialogue
        if self._models.user is None or user is None or user.goal is None:
            raise ModelError(NO_USER_MODEL)
        model, said = self._models.user.masked_by(self.log.step_masker), dialogue.utterances(self.log.key)
        turn, reply = await model.next_turn(user.goal, said, self._history.seed, must_answer=must_answer)
        dialogue.add_user_request(self.log.key, reply.request, reply.usage)
        return turn

    async def state(self, *, only_changed: bool) -> JSON:
        """Return the episode's records and files as they are now."""
        async with self.log.locked():
            return state_summary(self._history.state, only_changed=only_changed)

    def fork(self, at: int, episode_id: str | None, seed: int | None, group: str | None = None) -> "EpisodePipeline":
        """Create an episode that begins with this one's first `at` steps."""
        check_new_episode(episode_id, seed)
        name, count = self.log.id, self.log.summary().step_count
        if not 0 <= at <= count:
            raise InputError(f"Can't fork at step {at}: episode {name} ends at step {count}. Choose 0 to {count}.")
        entry = self.log.store.fork(self.log.key, at, episode_id, seed, group)
        return EpisodePipeline(entry, self._stored_world, self.log.store, self._plugins, self._models)

    @cached_property
    def _faults(self) -> list[Fault]:
        # Not made in __init__: showing or finishing an episode must work without its faults' plugins.
        return [self._plugins.fault(spec) for spec in self._world.faults]

    def _simulator_error(self, reason: object) -> StepDraft:
        text = self.log.masker.mask_known(simulator_error_text(reason))
        logger.warning("Episode %s: %s", self.log.id, text)
        return StepDraft("simulator_error", error_result(text))

    async def finish(
        self,
        answer: str | None,
        status: Ending,
        reason: str | None = None,
        recall: RecordedFindings | None = None,
        *,
        for_trainer: bool = False,
    ) -> Summary:
        """End the episode and score it, unless it has already ended.

        Rule checks see the answer with its secrets unmasked. `recall` is consulted before any model is asked.
        With `for_trainer`, a truncated episode gets the verdicts of its rules too, though its reward stays 0.
        """
        if status not in get_args(Ending):
            raise InputError(f"An episode ends as completed, truncated or agent_error, not as {status!r}.")
        answer, reason = (text and clean_text(text) for text in (answer, reason))
        async with self.log.locked():
            if (summary := self.log.summary()).finished is None:
                steps, result = self._history.steps, Score(0.0)
                if summary.status != "simulator_error" and not any(step.guessed for step in steps):
                    if status == "completed":
                        if recall is None:  # a replay may have the judge's reply
                            require_judge(self._checks(), self._models.judge)
                        result = await score(self._checks(), self._finished_episode(answer, recall))
                    elif status == "truncated" and for_trainer:
                        rules = [check for check in self._checks() if check.is_rule]
                        result = Score(0.0, (await score(rules, self._finished_episode(answer, recall))).verdicts)
                    result = with_faults_verdicts(
                        result, self._world, self._plugins, steps, answer, self.log.utterances()
                    )
                probes = [found.step for verdict in result.verdicts for found in verdict.findings if found.step]
                guesses = [step for step in (*steps, *probes) if step.guessed]
                # Name the guessed calls that have a turn, if any, and not the steps that only asked about their rows.
                guessed = list(dict.fromkeys(step.tool for step in [s for s in guesses if s.turn] or guesses))
                if error := guessed_results_message(guessed) if guessed else result.error:
                    self.log.mark_invalid(error)
                exactness = [step.exactness for step in steps] + [verdict.exactness for verdict in result.verdicts]
                exact = all(each == "exact" for each in exactness)
                verdicts = [masked_record(verdict, self.log.masker) for verdict in result.verdicts]
                texts = self.log.stored_answer(answer), self.log.masker.mask_likely(reason)
                self.log.store.finish(
                    self.log.key, status, result.reward, verdicts, *texts, exact=exact, guessed=guessed
                )
            self.on_finish()
            return self.log.summary()

    def _checks(self) -> list[Check]:
        return [self._plugins.check(spec) for spec in self._task.checks] if self._task else []

    def _finished_episode(self, answer: str | None, recall: RecordedFindings | None) -> FinishedEpisode:
        prompt = self._task.prompt if self._task else None
        steps = [step.detached() for step in self._history.steps]  # a user's check may change them
        services = self.log.masker, self._plugins, self._predictor, self._judge
        said = self.log.utterances()
        return FinishedEpisode(
            self._world, self._history.seed, steps, prompt, answer, *services, recall, self._real_servers, said
        )

"""An episode: its log, and the one path that every simulated call takes."""

import logging
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import anyio

from aw_bridge.engine.admission import InvalidCallError, admit, recordable
from aw_bridge.engine.checks import Check
from aw_bridge.engine.domain import Domain
from aw_bridge.engine.errors import BridgeError, InputError, StoreError
from aw_bridge.engine.evidence import Case, Recall
from aw_bridge.engine.faults.fault import Fault
from aw_bridge.engine.faults.strikes import Strikes
from aw_bridge.engine.history import History
from aw_bridge.engine.judging import Judge
from aw_bridge.engine.limits import MAX_STEPS
from aw_bridge.engine.masking.records import masked_call, masked_record
from aw_bridge.engine.model_calls import ModelCall, Output
from aw_bridge.engine.plugins import Plugins
from aw_bridge.engine.scoring import Score, require_judge, score, with_faults_verdicts
from aw_bridge.engine.steps import Step, Summary, error_result
from aw_bridge.engine.store.store import Entry, Progress, Store, check_new_episode
from aw_bridge.engine.values import JSON, clean_text, shorten
from aw_bridge.engine.world import Kinded, World
from aw_bridge.engine.world_model.predictor import Predictor

logger = logging.getLogger(__name__)
GAVE_UP = "the client gave up while the world model was working. Raise the client's tool timeout"
_OWN_FIELDS = ("number", "server", "tool", "arguments", "started", "seconds")
_STORED_ANSWER_CHARS = 256_000
_LOST = "a call was lost, because its server was killed or the store could not be written"


Ending: TypeAlias = Literal["completed", "truncated", "agent_error"]


class Models(NamedTuple):
    predictor: Predictor
    judge: Judge

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            await self.predictor.model.aclose()
            await self.judge.model.aclose()


class EpisodeFinishedError(InputError):
    """The episode has ended and takes no more calls."""


def simulator_error_text(reason: object) -> str:
    cause = shorten(clean_text(str(reason)), 2000).rstrip(".")
    return f"aw-bridge simulator error (not caused by this call): {cause}{'' if cause.endswith('?') else '.'}"


def guess_text(tools: Sequence[str]) -> str:
    """Why an episode has no score, where the stand-in guessed these tools' results."""
    return (
        f"No model is named, so a small stand-in guessed the result of: {shorten(', '.join(tools), 1000)}. "
        "A guess decides no score. Write a program for that (`program:` in the world), record the real server "
        "(`aw-bridge record`, then `clone --from-episodes`), or name a world model with --model."
    )


class Episode:
    """One run of an agent in a world. All that this object holds is rebuilt from the store."""

    def __init__(self, entry: Entry, world: World, store: Store, plugins: Plugins, models: Models) -> None:
        self.id = entry.summary.id
        self.seed = entry.summary.seed
        self._key = entry.key
        self._stored_world = world
        self._task = world.task(entry.summary.task) if entry.summary.task else None
        self._world = world.for_task(entry.summary.task)
        if entry.summary.faults is not None:
            self._world = self._world.with_keys({"faults": [Kinded(**spec) for spec in entry.summary.faults]})
        self._store = store
        self._plugins = plugins
        self._models = models
        self.masker = store.masker.copy()
        """Keeps secrets out of what is stored of the episode, and of what its models are sent."""
        # Steps have to go on matching the world, whose records or checks may hold a test token.
        self._step_masker = self.masker.except_in(world.stored)
        self._own_models = Models(models.predictor.masked_by(self._step_masker), models.judge.masked_by(self.masker))
        self._history = History(self._world, self.seed, plugins.domain, self._own_models.predictor, entry.key)
        self._pending = store.pending_call(entry)
        self._has_lost_a_call = False
        """Known only here, if the store could not even take the note of that call."""

    async def call(self, server: str, tool: str, arguments: Mapping[str, Any] | None = None) -> Step:
        """Call a tool. Bad arguments, faults and simulator errors come back as steps, as they would to an agent."""
        step = await self._call(server, tool, arguments)
        if step.delay:
            await anyio.sleep(step.delay)  # the step is committed, so an agent that gives up now has itself to blame
        return step

    async def _call(self, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step:
        """Without the wait that a fault may ask for."""
        given = {} if arguments is None else dict(arguments) if isinstance(arguments, Mapping) else arguments
        async with self._turn_to_call():
            domain = self._history.domain(server)
            started = time.time()
            self._pending.note()
            try:
                outcome = await self._simulate(domain, server, tool, given)
            except InvalidCallError as error:
                outcome = {"source": "invalid", "result": error.result(domain, self._world.servers[server])}
            except anyio.get_cancelled_exc_class():
                self._commit(server, tool, given, started, self._failure(GAVE_UP))
                raise
            except StoreError:
                raise  # the note stays, and marks the episode once the store can be written
            except BridgeError as error:
                outcome = self._failure(error)
            except Exception as error:
                logger.exception("A plugin or aw-bridge itself failed on %s", tool)
                outcome = self._failure(f"{type(error).__name__}: {error}")
            return self._commit(server, tool, given, started, outcome)

    async def _simulate(self, domain: Domain, server: str, tool: str, arguments: Any) -> JSON:
        """Check arguments, faults before, answer and check the result, faults after. Returns a step's fields."""
        call = admit(domain, server, self._world.servers[server], tool, arguments)
        faults = Strikes(self._faults, self._history, call)
        if refusal := faults.before():
            return refusal
        circumstances = faults.during()
        outcome = await self._history.answer(circumstances)
        return await faults.after(circumstances.call, outcome)

    async def _repeat(self, recorded: Step) -> Step:
        """Add a step as it was recorded in another episode."""
        async with self._turn_to_call():
            outcome = {name: value for name, value in recorded if name not in _OWN_FIELDS}
            return self._commit(recorded.server, recorded.tool, recorded.arguments, time.time(), outcome)

    @cached_property
    def _faults(self) -> list[Fault]:
        # Not made in __init__: showing or finishing an episode must work without its faults' plugins.
        return [self._plugins.fault(spec) for spec in self._world.faults]

    def _failure(self, reason: object) -> JSON:
        text = self.masker.known(simulator_error_text(reason))
        logger.warning("Episode %s: %s", self.id, text)
        return {"source": "simulator_error", "result": error_result(text)}

    def _commit(self, server: str, tool: str, arguments: Any, started: float, outcome: JSON) -> Step:
        step = Step(
            number=len(self._history.steps) + 1,
            server=server,
            tool=shorten(clean_text(tool), 500),
            arguments=recordable(arguments),
            started=round(started, 3),
            seconds=round(time.time() - started, 3),
            **outcome,
        )
        self._store.append(self._key, self._stored(step))
        self._pending.clear()
        self._history.add(step.detached())  # the caller may change what it is handed
        return step

    def _stored(self, step: Step) -> Step:
        return masked_record(step, self._step_masker)

    def _stored_call(self, call: ModelCall) -> ModelCall:
        return masked_call(call, self.masker.known)

    def add_model_call(self, call: ModelCall) -> ModelCall:
        """Store one of the agent's calls to its own model. Returns it as it was stored."""
        self._store.agents.add_call(self._key, stored := self._stored_call(call))
        return stored

    def keep_output(self, output: Output) -> None:
        """Store what the agent printed."""
        self._store.agents.keep_output(self._key, Output(**self.masker.likely(output.model_dump())))

    def void(self, reason: str) -> None:
        """Make the episode a simulator error, since it says nothing about the agent."""
        self._store.mark_failed(self._key, self.masker.known(clean_text(reason)))

    async def finish(
        self, answer: str | None = None, *, status: Ending = "completed", reason: str | None = None
    ) -> Summary:
        """End the episode and score it. An episode that has already ended stays as it is.

        `reason` says why it was truncated, or how the agent failed.
        """
        return await self._finish(answer, status, reason)

    async def _finish(
        self,
        answer: str | None,
        status: Ending = "completed",
        reason: str | None = None,
        recall: Recall | None = None,
    ) -> Summary:
        """Rules see the answer as it is, with any secrets. `recall` is asked before any model."""
        if status not in get_args(Ending):
            raise InputError(f"An episode ends as completed, truncated or agent_error, not as {status!r}.")
        answer, reason = (text and clean_text(text) for text in (answer, reason))
        async with self._locked():
            if (summary := self.summary()).finished is None:
                steps, result = self._history.steps, Score(0.0)
                if summary.status != "simulator_error" and not any(step.guessed for step in steps):
                    if status == "completed":
                        if recall is None:  # a replay may have the judge's reply
                            require_judge(self._checks(), self._models.judge)
                        result = await score(self._checks(), self._case(answer, recall))
                    result = with_faults_verdicts(result, self._world, self._plugins, steps, answer)
                probes = [found.step for verdict in result.verdicts for found in verdict.findings if found.step]
                guesses = [step for step in (*steps, *probes) if step.guessed]
                # Where the stand-in was asked what a call did to some rows, that call is the one to name.
                guessed = list(dict.fromkeys(step.tool for step in [s for s in guesses if s.turn] or guesses))
                if error := guess_text(guessed) if guessed else result.error:
                    self.void(error)
                exact = all(each.exactness == "exact" for each in steps) and all(
                    v.exactness == "exact" for v in result.verdicts
                )
                verdicts = [masked_record(verdict, self.masker) for verdict in result.verdicts]
                texts = self.stored_answer(answer), self.masker.likely(reason)
                self._store.finish(self._key, status, result.reward, verdicts, *texts, exact=exact, guessed=guessed)
            return self.summary()

    def stored_answer(self, answer: str | None) -> str | None:
        """An answer without secrets, and without its middle if it is long."""
        if answer is None:
            return None
        # Cut first, since the search for secrets is slow, and again afterwards, in case that split one.
        return shorten(self.masker.likely(shorten(answer, 2 * _STORED_ANSWER_CHARS)), _STORED_ANSWER_CHARS)

    def _checks(self) -> list[Check]:
        return [self._plugins.check(spec) for spec in self._task.checks] if self._task else []

    def _case(self, answer: str | None, recall: Recall | None) -> Case:
        prompt = self._task.prompt if self._task else None
        steps = [step.detached() for step in self._history.steps]  # a user's check may change them
        return Case(
            self._world, self.seed, steps, prompt, answer, self.masker, self._plugins, *self._own_models, recall
        )

    async def fork(self, at: int, *, episode_id: str | None = None, seed: int | None = None) -> "Episode":
        """A new, open episode that begins with this one's first `at` steps. It keeps the seed unless given one."""
        check_new_episode(episode_id, seed)
        count = self.summary().step_count
        if not 0 <= at <= count:
            raise InputError(f"Can't fork at step {at}: episode {self.id} ends at step {count}. Choose 0 to {count}.")
        entry = self._store.fork(self._key, at, episode_id, seed)
        return Episode(entry, self._stored_world, self._store, self._plugins, self._models)

    def summary(self) -> Summary:
        return self._store.entry(self._key).summary

    def steps(self) -> list[Step]:
        """Every step so far, whichever process made it."""
        return self._store.steps(self._key)

    def model_calls(self) -> list[ModelCall]:
        """The agent's calls to its own model, if it was run through the gateway."""
        return self._store.agents.calls(self._key)

    def output(self) -> Output:
        """What the agent printed, if it was run by us."""
        return self._store.agents.output(self._key)

    @asynccontextmanager
    async def _locked(self) -> AsyncIterator[Progress]:
        """Hold the episode's lock, having caught up with what other processes added to the log."""
        async with self._store.locks.hold(f"episode {self._key}"):
            if self._has_lost_a_call or self._pending.exists():
                self._store.mark_failed(self._key, simulator_error_text(_LOST))
                self._pending.clear()
                self._has_lost_a_call = False
            progress = self._store.progress(self._key)
            if progress.step_count > len(self._history.steps):
                for step in self._store.steps(self._key, after=len(self._history.steps)):
                    self._history.add(step)
            yield progress

    @asynccontextmanager
    async def _turn_to_call(self) -> AsyncIterator[None]:
        try:
            async with self._locked() as progress:
                if progress.is_finished:
                    raise EpisodeFinishedError(f"Episode {self.id} has finished. Use another episode id, or fork it.")
                if progress.step_count >= MAX_STEPS:
                    raise InputError(f"Episode {self.id} has {MAX_STEPS:,} steps, which is the limit. Finish it.")
                yield
        except StoreError:
            self._has_lost_a_call = True
            with suppress(StoreError):
                self._store.check()
                self._store.mark_failed(self._key, simulator_error_text(_LOST))
            raise
        except anyio.get_cancelled_exc_class():
            # Also for a call that was still in the queue: it leaves no step, but it too was lost to our slowness.
            self._store.mark_failed(self._key, simulator_error_text(GAVE_UP))
            raise

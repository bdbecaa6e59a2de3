"""An episode: its log, and the one path that every simulated call takes."""

import logging
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cached_property, partial
from typing import Any, Literal

import anyio

from aw_bridge.engine.admission import InvalidCallError, admit, recordable
from aw_bridge.engine.checks import Evidence, score
from aw_bridge.engine.errors import BridgeError, InputError, StoreError
from aw_bridge.engine.faults import Fault, striking
from aw_bridge.engine.outcome import from_state
from aw_bridge.engine.plugins import Plugins
from aw_bridge.engine.state.known import Knowledge
from aw_bridge.engine.steps import Call, Step, Summary, error_result
from aw_bridge.engine.store.store import Entry, Store, check_new_episode
from aw_bridge.engine.values import JSON, clean, clean_text, shorten
from aw_bridge.engine.world import World
from aw_bridge.engine.world_model.predictor import Predictor, Question
from aw_bridge.engine.world_model.transcript import Transcript

logger = logging.getLogger(__name__)
_GAVE_UP = "the client gave up while the world model was working. Raise the client's tool timeout"
_LOST = "a call was lost, because its server was killed or the store could not be written"


class EpisodeFinishedError(InputError):
    """The episode has ended and takes no more calls."""


def simulator_error_text(reason: object) -> str:
    cause = shorten(clean_text(str(reason)), 2000).rstrip(".")
    return f"aw-bridge simulator error (not caused by this call): {cause}."


class Episode:
    """One run of an agent in a world. All that this object holds is rebuilt from the store."""

    def __init__(self, entry: Entry, world: World, store: Store, plugins: Plugins, predictor: Predictor) -> None:
        self.id = entry.summary.id
        self.seed = entry.summary.seed
        self._key = entry.key
        self._stored_world = world
        self._task = world.task(entry.summary.task) if entry.summary.task else None
        self._world = world.with_task(self._task) if self._task else world
        self._store = store
        self._plugins = plugins
        self._predictor = predictor
        self._steps: list[Step] = []
        self._knowledge = Knowledge(self._world)
        self._transcripts: dict[str, Transcript] = {}
        self._pending = store.pending_call(entry)

    async def call(self, server: str, tool: str, arguments: Mapping[str, Any] | None = None) -> Step:
        """Call a tool. Bad arguments, faults and simulator errors come back as steps, as they would to an agent."""
        given = {} if arguments is None else dict(arguments) if isinstance(arguments, Mapping) else arguments
        async with self._turn_to_call():
            transcript = self._transcript(self._world.server(server).domain)
            started = time.time()
            self._pending.note()
            try:
                outcome = await self._simulate(transcript, server, tool, given)
            except InvalidCallError as error:
                outcome = {
                    "source": "invalid",
                    "result": clean(transcript.domain.error(str(error), self._world.servers[server])),
                }
            except anyio.get_cancelled_exc_class():
                self._commit(server, tool, given, started, self._failure(_GAVE_UP))
                raise
            except StoreError:
                raise  # the note stays, and marks the episode once the store can be written
            except BridgeError as error:
                outcome = self._failure(error)
            except Exception as error:
                logger.exception("A plugin or aw-bridge itself failed on %s", tool)
                outcome = self._failure(f"{type(error).__name__}: {error}")
            return self._commit(server, tool, given, started, outcome)

    async def _simulate(self, transcript: Transcript, server: str, tool: str, arguments: Any) -> JSON:
        """Check arguments, faults before, answer and check the result, faults after. Returns a step's fields."""
        settings = self._world.servers[server]
        call = admit(transcript.domain, server, settings, tool, arguments)

        faults = striking(self._faults, call, self._steps, self.seed)
        for fault in faults:
            if (message := fault.before(call)) is not None:
                return {"source": "fault", "fault": fault.kind, "result": transcript.domain.error(message, settings)}

        outcome = self._from_state(transcript, call) or await self._from_model(transcript, call)

        for fault in faults:
            if (shown := fault.after(call, outcome["result"])) is not None:
                return outcome | {"fault": fault.kind, "true_result": outcome["result"], "result": clean(shown)}
        return outcome

    @cached_property
    def _faults(self) -> list[Fault]:
        # Not made in __init__: showing or finishing an episode must work without its faults' plugins.
        return [self._plugins.fault(spec) for spec in self._world.faults]

    def _from_state(self, transcript: Transcript, call: Call) -> JSON | None:
        known = self._knowledge.draft(call.server)
        if not known.exact or (outcome := from_state(transcript.domain, call, known)) is None:
            return None
        return outcome.step_fields | {"source": "state", "turn": transcript.exact_turn(call, outcome)}

    async def _from_model(self, transcript: Transcript, call: Call) -> JSON:
        draft = partial(self._knowledge.draft, call.server)
        needs = transcript.domain.needs(call, draft())
        prompt = transcript.prompt(call, needs, draft())
        hints = self._predictor.style.hints(call, needs, self._world.state, prompt.turns)
        chars_per_token = transcript.usage.chars_per_token if transcript.usage else None
        prediction = await self._predictor.predict(
            Question(transcript.domain, needs.primer, call, draft, hints, prompt, self.seed, chars_per_token)
        )
        outcome = prediction.outcome
        return outcome.step_fields | {
            "source": "model" if prediction.usage.requests else "cache",
            "turn": transcript.turn(call, None if prompt.is_primer else prediction.told, outcome, outcome.observation),
            "opening": None if transcript.opening or prompt.is_primer else prompt.opening,
            "compaction": None if prediction.compaction == transcript.compaction else prediction.compaction,
            "usage": prediction.usage,
            "request": prediction.request,
        }

    def _failure(self, reason: object) -> JSON:
        text = simulator_error_text(reason)
        logger.warning("Episode %s: %s", self.id, text)
        return {"source": "simulator_error", "result": error_result(text)}

    def _commit(self, server: str, tool: str, arguments: Any, started: float, outcome: JSON) -> Step:
        step = Step(
            number=len(self._steps) + 1,
            server=server,
            tool=shorten(clean_text(tool), 500),
            arguments=recordable(arguments),
            started=round(started, 3),
            seconds=round(time.time() - started, 3),
            **outcome,
        )
        self._store.append(self._key, step)
        self._pending.clear()
        self._absorb(step.model_copy(deep=True))  # the caller may change what it is handed
        return step

    async def finish(
        self, answer: str | None = None, *, status: Literal["completed", "truncated", "agent_error"] = "completed"
    ) -> Summary:
        """End the episode and score it. An episode that has already ended stays as it is."""
        if status not in ("completed", "truncated", "agent_error"):
            raise InputError(f"An episode ends as completed, truncated or agent_error, not as {status!r}.")
        async with self._locked() as summary:
            if summary.finished is None:
                answer = None if answer is None else clean_text(answer)
                checks = [self._plugins.check(spec) for spec in self._task.checks] if self._task else []
                final = "simulator_error" if summary.status == "simulator_error" else status
                reward, verdicts = await score(checks, Evidence(self._steps, answer), final)
                self._store.finish(self._key, final, reward, answer, verdicts)
            return self.summary()

    async def fork(self, at: int, *, episode_id: str | None = None, seed: int | None = None) -> "Episode":
        """A new, open episode that begins with this one's first `at` steps. It keeps the seed unless given one."""
        check_new_episode(episode_id, seed)
        count = self.summary().step_count
        if not 0 <= at <= count:
            raise InputError(f"Can't fork at step {at}: episode {self.id} ends at step {count}. Choose 0 to {count}.")
        entry = self._store.fork(self._key, at, episode_id, seed)
        return Episode(entry, self._stored_world, self._store, self._plugins, self._predictor)

    def summary(self) -> Summary:
        return self._store.entry(self._key).summary

    def steps(self) -> list[Step]:
        """Every step so far, whichever process made it."""
        return self._store.steps(self._key)

    @asynccontextmanager
    async def _locked(self) -> AsyncIterator[Summary]:
        """Hold the episode's lock, having caught up with what other processes added to the log."""
        async with self._store.locks.hold(f"episode {self._key}"):
            if self._pending.exists():
                self._store.mark_failed(self._key, simulator_error_text(_LOST))
                self._pending.clear()
            summary = self.summary()
            if summary.step_count > len(self._steps):
                for step in self._store.steps(self._key, after=len(self._steps)):
                    self._absorb(step)
            yield summary

    @asynccontextmanager
    async def _turn_to_call(self) -> AsyncIterator[None]:
        try:
            async with self._locked() as summary:
                if summary.finished is not None:
                    raise EpisodeFinishedError(f"Episode {self.id} has finished. Use another episode id, or fork it.")
                yield
        except anyio.get_cancelled_exc_class():
            # Also for a call that was still in the queue: it leaves no step, but it too was lost to our slowness.
            self._store.mark_failed(self._key, simulator_error_text(_GAVE_UP))
            raise

    def _absorb(self, step: Step) -> None:
        self._steps.append(step)
        for transcript in self._transcripts.values():
            transcript.add(step)
        self._knowledge.add(step)

    def _transcript(self, domain: str) -> Transcript:
        if domain not in self._transcripts:
            transcript = Transcript(
                self._world, self._knowledge.initial, self._plugins.domain(domain), self._predictor.style
            )
            for step in self._steps:
                transcript.add(step)
            self._transcripts[domain] = transcript
        return self._transcripts[domain]

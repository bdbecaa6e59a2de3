"""One episode of a run, from the agent's start to its score."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

import anyio.lowlevel

from aw_bridge.engine.episodes.log import EpisodeFinishedError
from aw_bridge.engine.log.agent_start import AgentStart
from aw_bridge.engine.log.steps import Step
from aw_bridge.runner.agents.launcher import ReplySource
from aw_bridge.runner.backends.backend import CallBackend
from aw_bridge.runner.context import RunContext
from aw_bridge.runner.episode.model_calls import EpisodeModelCalls
from aw_bridge.runner.episode.routing import EpisodeRouting
from aw_bridge.runner.episode.serving import serve_agent
from aw_bridge.runner.routing.hook_handler import HookHandler
from aw_bridge.runner.session.agent_session import AgentSession
from aw_bridge.runner.session.conversation import Conversation
from aw_bridge.runner.session.surroundings import RecordedClock, local_zone, machine_facts
from aw_bridge.runner.session.writer import EpisodeWriter, abandon
from aw_bridge.util.errors import BridgeError, InputError, ModelError, StoreError

_NO_CONTACT = "The agent never contacted the simulator, so there is no score."
_FAILED_FIRST = "The agent failed before it contacted the simulator."
_SLOW_POLICY = "Its time ran out, mostly while it waited for the policy. Raise --timeout, or lower --jobs."
_IF_REAL = " If it used MCP servers, they were the real ones: give it {config} or {server:NAME}."


class LaunchResult(NamedTuple):
    """What the executor needs to know of a finished episode to decide whether to go on."""

    contacted: bool
    """Whether the agent reached the simulator."""
    fatal_error: BridgeError | None
    """A problem that the next episode would have too."""


class EpisodeRunner:
    """Puts the parts of an episode together: the agent's launcher, its routing, its tool calls and its model calls."""

    def __init__(self, context: RunContext, writer: EpisodeWriter, backend: CallBackend) -> None:
        self._context, self._writer = context, writer
        spec, timeout = writer.spec, context.config.timeout
        task = context.world.task(spec.task) if spec.task else None
        conversation = Conversation(task.prompt, task.user) if task else Conversation(None)
        self._session = session = AgentSession(spec.episode_id, timeout, context.masker, conversation)
        conversation.join(session, writer, partial(backend.recorded_turn, session))
        session.on_new_secrets = writer.learn_secrets
        writer.learn_secrets(session.masker)
        self._launcher = context.launchers.launcher(spec, session, self.call)
        self._calls = backend.episode_calls(context, writer, self._launcher)
        routing = EpisodeRouting(context, self._launcher, self._calls)
        self._hook = HookHandler(context.host.origin, session, self._launcher, routing, context.guard)
        self._model_calls = EpisodeModelCalls(context, writer, self._hook, backend)
        self._launcher.replies = ReplySource(context.config.answer, self._model_calls.summary)
        self._call_count = 0

    async def run(self) -> LaunchResult:
        """Run the agent and score it. The episode is finished afterwards, also if this is cancelled."""
        session = self._session
        try:
            async with self._calls.connected():
                await self._serve()
                if session.store_error:
                    raise session.store_error
                await self._calls.before_scoring()
                fatal_error = self._find_outside_failure()
                answer = self._answer()
                findings = self._calls.recorded_findings(answer)
                reason = session.reason or session.conversation.remark
                await self._writer.finish(answer, session.status or "truncated", reason, findings)
        except anyio.get_cancelled_exc_class():
            with anyio.CancelScope(shield=True):
                await abandon(self._writer)
            raise
        return LaunchResult(session.contacted, session.refusal or fatal_error)

    async def _serve(self) -> None:
        try:
            with self._context.router.receiving(self._session.episode_id, self.call):
                async with self._calls.serving():
                    await serve_agent(self._context.host, self._hook, self._model_calls, self._calls.agent_left)
        finally:
            self._writer.keep_output(self._launcher.output())
            self._writer.keep_start(self._start(), self._session.side_calls)

    def _start(self) -> AgentStart:
        config, started = self._context.config, self._session.started
        true_time = datetime.fromtimestamp(int(started), UTC).astimezone()
        clock = config.clock or RecordedClock(true_time, local_zone())
        return AgentStart(
            time=clock.start,
            true_time=true_time if config.clock else None,
            zone=clock.zone,
            seconds=time.time() - int(started),
            machine=machine_facts(),
            settings=config.replayed_settings,
        )

    async def call(self, server: str, tool: str, arguments: Mapping[str, Any] | None = None) -> Step:
        """Answer one of the agent's tool calls, within the step limit."""
        session, max_steps = self._session, self._context.config.max_steps
        session.contacted = True
        if self._call_count >= max_steps:
            session.end("truncated", f"it reached the step limit of {max_steps}")
        if session.status is not None:
            await anyio.lowlevel.checkpoint()  # or a function that ignores errors could never be stopped
            raise EpisodeFinishedError("The episode has ended.")
        self._call_count, self._model_calls.requests_in_a_row = self._call_count + 1, 0
        try:
            step = session.client_timeouts.applied_to(await self._calls.call(server, tool, arguments))
        except StoreError as error:
            session.stop_for_store_error(error)
            raise
        if step.delay:  # a fault caused it, so giving up now counts as the agent's own failure
            with session.tool_waits.counting(), session.client_timeouts.holding(step), anyio.move_on_after(step.delay):
                await session.ended.wait()
        return step

    def _find_outside_failure(self) -> BridgeError | None:
        """Mark the episode invalid if it failed through no fault of the agent's.

        Returns the problem if the next episode would have it too.
        """
        session, spec, policy = self._session, self._writer.spec, self._model_calls.summary
        outage = session.masker.mask_known(policy.outage(completed=session.status == "completed"))
        fatal_error: BridgeError | None = ModelError(outage) if outage and policy.outage_will_last else None
        if spec.is_first and not (session.contacted or session.refusal or outage):
            if session.status == "agent_error":  # it is the agent's failure, but the next episode would fare no better
                fatal_error = InputError(_FAILED_FIRST + self._launcher.describe_ending())
            else:
                session.refusal = InputError(_NO_CONTACT + _IF_REAL + self._launcher.describe_ending())
        if spec.sampling and session.timed_out and policy.seconds > session.timeout / 2:
            outage = outage or _SLOW_POLICY
        if problem := session.refusal or outage:
            self._writer.mark_invalid(str(problem))
        return fatal_error

    def _answer(self) -> str | None:
        source, model_text, launcher = self._context.config.answer, self._model_calls.summary.last_text, self._launcher
        if launcher.applies_answer_flag:
            return launcher.answer(model_text)
        if source in ("stdout", "stderr"):
            return launcher.whole_output(launcher.stderr if source == "stderr" else launcher.stdout)
        return model_text if source == "model" else launcher.answer(model_text)

"""Everything that a running agent does to its episode. On a cluster, this is what crosses the network."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Protocol

from aw_bridge.engine.episodes.pipeline import Ending, EpisodePipeline
from aw_bridge.engine.episodes.user_model import UserTurn
from aw_bridge.engine.log.agent_start import AgentStart, SideCall
from aw_bridge.engine.log.model_calls import ModelCall, Output
from aw_bridge.engine.log.steps import Step, Summary
from aw_bridge.engine.log.token_rows import why_no_tokens
from aw_bridge.engine.log.utterances import Utterance
from aw_bridge.engine.scoring.evidence import RecordedFindings
from aw_bridge.runner.session.spec import EpisodeSpec
from aw_bridge.util.secrets.masker import Masker

INTERRUPTED = "The run stopped before this episode ended."


class EpisodeWriter(Protocol):
    """Writes to one episode in the store, from this machine or from a Ray node."""

    spec: EpisodeSpec

    async def step(self, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step:
        """Answer a tool call, and add the step to the episode."""

    async def finish(
        self, answer: str | None, status: Ending, reason: str | None, recall: RecordedFindings | None
    ) -> Summary: ...

    def mark_invalid(self, reason: str) -> None:
        """Make the episode a simulator error, so that it gets no score."""

    def learn_secrets(self, masker: Masker, /) -> None:
        """Keep these secrets out of everything that is stored from now on."""

    def add_model_call(self, call: ModelCall) -> None: ...

    def keep_output(self, output: Output) -> None: ...

    def keep_start(self, start: AgentStart, side_calls: Sequence[SideCall]) -> None: ...

    def add_utterance(self, said: Utterance) -> None: ...

    async def ask_user_model(self, must_answer: bool) -> UserTurn:
        """Return what the user's model says to the stored conversation. With `must_answer`, it must say something."""


class StoreWriter:
    """The `EpisodeWriter` on the machine that has the store."""

    def __init__(
        self,
        spec: EpisodeSpec,
        pipeline: EpisodePipeline,
        after_simulator_error: Callable[[], Awaitable[None]],
        on_model_call: Callable[[ModelCall], object],
    ) -> None:
        self.spec, self.pipeline = spec, pipeline
        self.finish, self.learn_secrets = pipeline.finish, pipeline.log.masker.add_all_of
        self.mark_invalid, self.keep_output = pipeline.log.mark_invalid, pipeline.log.keep_output
        self.add_utterance, self.ask_user_model = pipeline.log.add_utterance, pipeline.ask_user_model
        self.keep_start = pipeline.log.keep_start
        self._after_simulator_error, self._on_model_call = after_simulator_error, on_model_call

    async def step(self, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step:
        step = await self.pipeline.step(server, tool, arguments)
        if step.source == "simulator_error" and self.pipeline.has_model_failed:
            await self._after_simulator_error()
        return step

    def add_model_call(self, call: ModelCall) -> None:
        stored = self.pipeline.log.add_model_call(call)
        if self.spec.sampling and call.tokens and not stored.tokens:
            self.mark_invalid(f"It can't be trained on: {why_no_tokens([stored])}.")
        self._on_model_call(stored)


async def abandon(writer: EpisodeWriter, reason: str = INTERRUPTED) -> Summary:
    """End an episode with no score."""
    writer.mark_invalid(reason)
    return await writer.finish(None, "truncated", None, None)

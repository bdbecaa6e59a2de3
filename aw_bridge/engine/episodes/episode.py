"""The public interface of an episode."""

from collections.abc import Mapping
from typing import Any

import anyio

from aw_bridge.engine.episodes.pipeline import Ending, EpisodePipeline
from aw_bridge.engine.log.model_calls import ModelCall, Output
from aw_bridge.engine.log.steps import Step, Summary
from aw_bridge.engine.log.utterances import Utterance


class Episode:
    """One run of an agent in a world. `Simulator.start` and `Simulator.resume` return one.

    Attributes:
        id: The episode's name in the store.
        seed: The seed of its faults, its programs and the world model's sampling.
    """

    def __init__(self, pipeline: EpisodePipeline) -> None:
        self.id = pipeline.entry.summary.id
        self.seed = pipeline.entry.summary.seed
        self._pipeline = pipeline
        self._log = pipeline.log

    async def call(self, server: str, tool: str, arguments: Mapping[str, Any] | None = None) -> Step:
        """Call a tool. Bad arguments, faults and simulator errors come back as steps, as they would to an agent.

        Args:
            server: The server's name in the world.
            tool: The tool's name.
            arguments: The tool's arguments.

        Raises:
            InputError: The episode has finished, or the world has no such server.

        Examples:
            >>> step = await episode.call("shop", "get_order", {"id": "B7"})
            >>> print(step.is_error, step.text)
        """
        step = await self._pipeline.step(server, tool, arguments)
        if step.delay:
            await anyio.sleep(step.delay)  # the step is committed, so cancelling now is not a simulator error
        return step

    async def finish(
        self, answer: str | None = None, *, status: Ending = "completed", reason: str | None = None
    ) -> Summary:
        """End the episode and score it with its task's checks. An episode that has already ended stays as it is.

        Args:
            answer: The agent's final answer, for the checks that read it.
            status: `completed`, `truncated` or `agent_error`. Only a completed episode can earn a reward.
            reason: Why it was truncated, or how the agent failed.

        Examples:
            >>> summary = await episode.finish("Refunded 99.")
            >>> print(summary.passed, summary.reward)
        """
        return await self._pipeline.finish(answer, status, reason)

    async def fork(self, at: int, *, episode_id: str | None = None, seed: int | None = None) -> "Episode":
        """Start a new episode that begins with this one's first steps.

        Args:
            at: How many steps to keep.
            episode_id: The new episode's name. By default one is made up.
            seed: Its seed. By default it keeps this one's.

        Examples:
            >>> other = await episode.fork(2)
        """
        return Episode(self._pipeline.fork(at, episode_id, seed))

    def summary(self) -> Summary:
        """Return the episode's status, reward and verdicts as they are now."""
        return self._log.summary()

    def steps(self) -> list[Step]:
        """Return every step so far, whichever process made it."""
        return self._log.store.steps(self._log.key)

    def utterances(self) -> list[Utterance]:
        """Return the user's turns and the agent's replies, if the episode has a conversation."""
        return self._log.store.dialogue.utterances(self._log.key)

    def model_calls(self) -> list[ModelCall]:
        """Return the agent's calls to its own model, if they went through the gateway."""
        return self._log.store.agents.calls(self._log.key)

    def output(self) -> Output:
        """Return the agent's `stdout` and `stderr`, if aw-bridge started it."""
        return self._log.store.agents.output(self._log.key)

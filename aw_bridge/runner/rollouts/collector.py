"""Running groups of rollouts, and making sure that they can be trained on."""

import secrets
from collections.abc import Sequence
from typing import Self

from aw_bridge.engine.log.steps import Step, Summary
from aw_bridge.engine.log.token_rows import TokenRow, answered, token_rows, why_no_tokens
from aw_bridge.engine.store.store import Entry, Store
from aw_bridge.runner.agents.command import AgentCommand
from aw_bridge.runner.agents.output import excerpt
from aw_bridge.runner.executor import EpisodeExecutor
from aw_bridge.runner.session.sampling import SamplingOverrides
from aw_bridge.runner.session.spec import EpisodeSpec
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON, derive_seed

_BYPASSED = (
    "The agent made no model call through the gateway, so its episodes say nothing about the policy. It has to use "
    "the OpenAI or Anthropic API, at OPENAI_BASE_URL or ANTHROPIC_BASE_URL or from Python or Node."
)


class Rollout(Summary):
    """A scored episode with everything that a trainer needs: its steps and its policy's tokens."""

    steps: list[Step]
    """The episode's tool calls with their results, in order."""
    rows: list[TokenRow]
    """The policy's tokens. There is one row, unless a turn's prompt did not begin with all the tokens before it.

    The list is empty after a simulator error.
    """

    @classmethod
    def of(cls, store: Store, entry: Entry) -> Self:
        calls = store.agents.calls(entry.key)
        is_usable = entry.summary.status != "simulator_error" and not why_no_tokens(calls)
        return cls(**dict(entry.summary), steps=store.steps(entry.key), rows=token_rows(calls) if is_usable else [])


def group_of(
    task: str | None, seed: int, size: int, max_tokens: int | None, faults: Sequence[JSON] | None = None
) -> list[EpisodeSpec]:
    """Return the specs of one group. They share a task, a seed and faults, and differ only in the policy's samples."""
    name = f"group-{secrets.token_hex(8)}"
    return [
        EpisodeSpec(task, seed, faults, name, SamplingOverrides(derive_seed(seed, task, n), 1, max_tokens))
        for n in range(size)
    ]


class RolloutCollector:
    """Runs episodes on an executor, and turns them into rollouts."""

    def __init__(self, executor: EpisodeExecutor) -> None:
        self._executor, self._store = executor, executor.store
        self._has_tokens = False

    async def collect(self, specs: Sequence[EpisodeSpec]) -> list[Rollout]:
        """Run these episodes and return them in the same order. The run stops at one that can't be trained on."""
        ended: dict[int, Rollout] = {}
        without_tokens: list[Entry] = []

        def on_end(index: int, entry: Entry) -> None:
            ended[index] = rollout = Rollout.of(self._store, entry)
            self._has_tokens |= bool(rollout.rows)
            if rollout.rows or rollout.status == "simulator_error":
                return
            without_tokens.append(entry)
            # A fault may well end an episode before the agent gets to its model.
            is_excused = self._has_tokens or any(step.fault for step in rollout.steps)
            if answered(self._store.agents.calls(entry.key)) or not is_excused or len(without_tokens) == len(specs):
                self._executor.stop(self._untrainable_error(entry))

        # A function can't slip past the hook, and an untrained policy may well call no tool.
        is_command = isinstance(self._executor.config.agent, AgentCommand)
        await self._executor.run_all(specs, on_end, expect_contact=is_command)
        return [ended[index] for index in range(len(specs))]

    def _untrainable_error(self, entry: Entry) -> InputError:
        calls, summary = self._store.agents.calls(entry.key), entry.summary
        if answered(calls):
            return InputError(f"Episode {summary.id} can't be trained on: {why_no_tokens(calls)}.")
        if calls:
            return InputError(f"In episode {summary.id} every call to the policy failed: {calls[-1].error}.")
        printed = excerpt(self._store.agents.output(entry.key).stderr) if summary.reason else ""
        ending = f" In episode {summary.id} {summary.reason}." if summary.reason else ""
        return InputError(_BYPASSED + ending + (f" Its stderr:\n{printed}" if printed else ""))

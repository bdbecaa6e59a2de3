"""The `rollout` function, which runs groups of episodes and returns them with their scores and tokens."""

from collections.abc import Mapping, Sequence
from typing import Any

from aw_bridge.runner.agents.function import AgentFunction
from aw_bridge.runner.api import as_list, make_config, open_run, refuse_flags
from aw_bridge.runner.config import check_above_zero
from aw_bridge.runner.executor import EpisodeExecutor
from aw_bridge.runner.rollouts.collector import Rollout, RolloutCollector, group_of
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import derive_seed
from aw_bridge.wiring.opening import StrPath


async def rollout(
    world: StrPath | Mapping[str, Any],
    agent: AgentFunction | Sequence[StrPath],
    *,
    policy_url: str,
    tasks: Sequence[str] = (),
    group_size: int = 8,
    max_tokens: int | None = None,
    **flags: Any,
) -> list[Rollout]:
    """Run a group of episodes for each task, with the model at `policy_url` as the agent's, and keep their tokens.

    Args:
        world: As for `run`.
        agent: As for `run`.
        policy_url: The address of the policy's server, which has to give token ids as vLLM does.
        tasks: The task of each group. One that is listed twice gets two groups. By default, all of the world's.
        group_size: Episodes in a group. They share a task, a seed and faults.
        max_tokens: The longest reply of the policy.
        **flags: The other arguments of `run`, except `n`, `resume` and `tokens`.

    Returns:
        The episodes, group after group.

    Examples:
        >>> rollouts = await aw_bridge.rollout("world.yaml", agent, policy_url="http://127.0.0.1:8000/v1")
        >>> print([each.reward for each in rollouts])
    """
    refuse_flags(flags, "repeats", "resume", "tokens")
    on_episode = flags.pop("on_episode", None)
    check_above_zero(group_size=group_size, max_tokens=max_tokens)
    if not policy_url:
        raise InputError("`policy_url` is the address of the policy's server, such as http://127.0.0.1:8000/v1.")
    config, models = make_config(agent, policy_url=policy_url, tasks=tasks, repeats=group_size, tokens=True, **flags)
    async with open_run(world, config, models) as executor:
        batch = _Batch(executor, as_list(tasks) or config.task_ids(executor.world), max_tokens)
        await executor.execute(batch, on_episode)
        if executor.stopped:
            raise executor.stopped
        return batch.rollouts


class _Batch:
    """The `Schedule` of `rollout`."""

    def __init__(self, executor: EpisodeExecutor, tasks: Sequence[str | None], max_tokens: int | None) -> None:
        self.run = run = executor.new_run("rollout")
        self._collector = RolloutCollector(executor)
        groups = (group_of(task, derive_seed(run.seed, n), run.repeats, max_tokens) for n, task in enumerate(tasks))
        self._specs = [spec for group in groups for spec in group]
        self.run = run._replace(planned=len(self._specs))

    async def perform(self) -> None:
        self.rollouts = await self._collector.collect(self._specs)

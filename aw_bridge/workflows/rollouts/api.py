"""`rollout`: tasks in, scored episodes with tokens out."""

from collections.abc import Mapping, Sequence
from typing import Any

from aw_bridge.engine.errors import InputError
from aw_bridge.engine.store.runs import Run
from aw_bridge.engine.values import derive_seed
from aw_bridge.workflows.opening import StrPath
from aw_bridge.workflows.rollouts.collector import Collector, Rollout, group_of
from aw_bridge.workflows.running.api import listed, opened, planned, refuse_flags
from aw_bridge.workflows.running.assignment import AgentFunction
from aw_bridge.workflows.running.plan import check_above_zero
from aw_bridge.workflows.running.real import OnRealServers
from aw_bridge.workflows.running.stage import Stage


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
    """Play a group of episodes for each of `tasks`, with the model at `policy_url` as the agent's.

    A group shares its task, seed and faults. A task that is listed twice gets two groups, and by default each of the
    world's gets one. The result is group after group, in that order. `max_tokens` limits each reply of the policy.
    The other arguments are those of `run`, but for `n`, `resume` and `tokens`.
    """
    refuse_flags(flags, "repeats", "resume", "tokens")
    on_episode = flags.pop("on_episode", None)
    check_above_zero(group_size=group_size, max_tokens=max_tokens)
    if not policy_url:
        raise InputError("`policy_url` is the address of the policy's server, such as http://127.0.0.1:8000/v1.")
    plan, models = planned(agent, policy_url=policy_url, tasks=tasks, repeats=group_size, tokens=True, **flags)
    async with opened(_RealBatch if plan.real else _Batch, world, plan, **models) as batch:
        batch.tasks, batch.max_tokens = [*listed(tasks)] or plan.task_ids(batch.world), max_tokens
        await batch.play(on_episode)
        if batch.stopped:
            raise batch.stopped
        return batch.rollouts


class _Batch(Collector):
    tasks: Sequence[str | None]
    max_tokens: int | None
    rollouts: list[Rollout]

    def _which_run(self) -> Run:
        return self._new_run("rollout", "")

    async def _perform(self, stage: Stage) -> None:
        groups = [
            group_of(task, derive_seed(self._run.seed, number), self._run.repeats, self.max_tokens)
            for number, task in enumerate(self.tasks)
        ]
        self.rollouts = await self._collect(stage, [slot for group in groups for slot in group])


class _RealBatch(OnRealServers, _Batch):
    pass

"""`stress`, for programs and for the command."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path
from typing import Any

from aw_bridge.engine.documents.text import check_writable
from aw_bridge.workflows.opening import StrPath
from aw_bridge.workflows.running import api, defaults
from aw_bridge.workflows.running.assignment import AgentFunction
from aw_bridge.workflows.running.player import OnEpisode
from aw_bridge.workflows.stressing.campaign import Campaign, Orders
from aw_bridge.workflows.stressing.real import RealCampaign
from aw_bridge.workflows.stressing.report import StressReport


async def stress(
    world: StrPath | Mapping[str, Any],
    agent: AgentFunction | Sequence[StrPath],
    *,
    n: int = defaults.STRESS_RUNS,
    faults: Sequence[str] = (),
    budget: int = defaults.STRESS_BUDGET,
    output: StrPath = defaults.REPROS,
    on_episode: OnEpisode | None = None,
    **flags: Any,
) -> StressReport:
    """Find the faults that break an agent. The arguments act like the flags of `aw-bridge stress`.

    Further ones are those of `run`, but for `resume` and `real_faults`. A test that stops early raises as a run does.
    """
    api.refuse_flags(flags, "repeats", "resume", "real_faults")
    async with opened(world, agent, repeats=n, faults=faults, budget=budget, output=output, **flags) as campaign:
        await campaign.play(on_episode)
        report = campaign.report()
        if campaign.stopped:
            raise campaign.stopped
        return report


def opened(
    world: StrPath | Mapping[str, Any],
    agent: AgentFunction | Sequence[StrPath],
    *,
    faults: Sequence[str],
    budget: int,
    output: StrPath,
    **flags: Any,
) -> AbstractAsyncContextManager[Campaign]:
    plan, models = api.planned(agent, **flags, real_faults=bool(flags.get("real")))
    check_writable(folder := Path(output))
    campaign = RealCampaign if plan.real else Campaign
    return api.opened(partial(campaign, Orders(api.listed(faults), budget, folder)), world, plan, **models)

"""`train agent`, for programs and for the command."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from aw_bridge.engine.errors import require_extra
from aw_bridge.workflows.opening import StrPath
from aw_bridge.workflows.running.api import listed, opened, planned, refuse_flags
from aw_bridge.workflows.running.assignment import AgentFunction
from aw_bridge.workflows.training.recipe import Recipe
from aw_bridge.workflows.training.report import Evaluation, TrainingReport, TrainingStep
from aw_bridge.workflows.training.training import RealTraining, Training
from aw_bridge_servers.embedded import home


async def train_agent(
    world: StrPath | Mapping[str, Any],
    agent: AgentFunction | Sequence[StrPath],
    *,
    policy: StrPath,
    output: StrPath,
    on_progress: Callable[[TrainingStep | Evaluation], object] | None = None,
    **flags: Any,
) -> TrainingReport:
    """Train `policy` as the agent's model, with GRPO, and write the result to the folder `output`.

    The other arguments act like the flags of `aw-bridge train agent`. `on_progress` is given each step and each
    evaluation, in the trainer's thread. If this is cancelled or raises, `resume=True` goes on from the last step.
    """
    async with opened_training(world, agent, policy=policy, output=output, **flags) as training:
        training.on_progress = on_progress
        await training.play()
        if training.stopped:
            raise training.stopped
        return training.log


def opened_training(
    world: StrPath | Mapping[str, Any],
    agent: AgentFunction | Sequence[StrPath],
    *,
    policy: StrPath,
    output: StrPath,
    **flags: Any,
) -> AbstractAsyncContextManager[Training]:
    require_extra("train", "trl", "peft", "datasets", *home.MODULES)
    refuse_flags(flags, "repeats", "tokens", "policy_model")
    own = {field.name: flags.pop(field.name) for field in fields(Recipe) if field.name in flags}
    own |= {name: listed(own.get(name, ())) for name in ("eval_tasks", "report_to")}
    own["chat_template"] = own.get("chat_template") and os.fspath(own["chat_template"])
    recipe = Recipe(home.LocalModel.named(os.fspath(policy)).source, **own)
    plan, models = planned(agent, tokens=True, **flags)
    make = partial(RealTraining if plan.real else Training, recipe=recipe, output=Path(output))
    return opened(make, world, plan, **models)

"""The public function `train_agent`, and the setup that it shares with the `train agent` command."""

import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from aw_bridge.runner.agents.function import AgentFunction
from aw_bridge.runner.api import as_list, make_config, open_run, refuse_flags
from aw_bridge.runner.executor import EpisodeExecutor
from aw_bridge.training.agent.training import Training
from aw_bridge.training.common.config import TrainingConfig
from aw_bridge.training.common.report import Evaluation, TrainingReport, TrainingStep
from aw_bridge.util.errors import require_extra
from aw_bridge.wiring.opening import StrPath
from aw_bridge_servers.embedded import discovery


async def train_agent(
    world: StrPath | Mapping[str, Any],
    agent: AgentFunction | Sequence[StrPath],
    *,
    policy: StrPath,
    output: StrPath,
    on_progress: Callable[[TrainingStep | Evaluation], object] | None = None,
    **flags: Any,
) -> TrainingReport:
    """Train an unchanged agent's model with GRPO, on the tasks of a world.

    Args:
        world: As for `run`.
        agent: As for `run`.
        policy: The model to train: a name on the hub, or a folder.
        output: The folder for the checkpoints, the log and the trained model.
        on_progress: Called with each step and each evaluation, in the trainer's thread.
        **flags: The other flags of `aw-bridge train agent`, with `eval_tasks` for `--eval-task`. After a
            cancellation or an error, `resume=True` goes on from the last step.

    Examples:
        >>> report = await aw_bridge.train_agent("world.yaml", agent, policy="Qwen/Qwen3-0.6B", output="trained")
    """
    async with open_training(world, agent, policy=policy, output=output, **flags) as (executor, training):
        training.on_progress = on_progress
        await executor.execute(training)
        if executor.stopped:
            raise executor.stopped
        return training.log


@asynccontextmanager
async def open_training(
    world: StrPath | Mapping[str, Any],
    agent: AgentFunction | Sequence[StrPath],
    *,
    policy: StrPath,
    output: StrPath,
    **flags: Any,
) -> AsyncIterator[tuple[EpisodeExecutor, Training]]:
    """Sort the flags of `train agent` into its configs, and yield the executor and the training for it to run."""
    require_extra("train", "trl", "peft", "datasets", *discovery.MODULES)
    refuse_flags(flags, "repeats", "tokens", "policy_model")
    settings = {field.name: flags.pop(field.name) for field in fields(TrainingConfig) if field.name in flags}
    settings |= {name: as_list(settings.get(name, ())) for name in ("eval_tasks", "report_to")}
    settings["chat_template"] = settings.get("chat_template") and os.fspath(settings["chat_template"])
    config = TrainingConfig(discovery.LocalModel.named(os.fspath(policy)).source, **settings)
    async with open_run(world, *make_config(agent, tokens=True, **flags)) as executor:
        yield executor, Training(executor, config, Path(output))

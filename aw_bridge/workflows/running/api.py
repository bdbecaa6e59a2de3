"""`run`, for programs and for the command."""

import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import Any

from aw_bridge.engine.errors import InputError, first_cause
from aw_bridge.engine.steps import Summary
from aw_bridge.engine.world_model.backend import Model
from aw_bridge.workflows.configs.config import read_config
from aw_bridge.workflows.models import Backends
from aw_bridge.workflows.opening import StrPath, read_world, runtime_with
from aw_bridge.workflows.options import checked_url
from aw_bridge.workflows.running import defaults
from aw_bridge.workflows.running.assignment import AgentFunction
from aw_bridge.workflows.running.command import AgentCommand
from aw_bridge.workflows.running.plan import AnswerSource, Plan
from aw_bridge.workflows.running.report import Report
from aw_bridge.workflows.running.runner import Runner
from aw_bridge_servers.gateway.routes import POLICY_API_KEY


async def run(
    world: StrPath | Mapping[str, Any],
    agent: AgentFunction | Sequence[StrPath],
    *,
    n: int | None = None,
    jobs: int = defaults.JOBS,
    tasks: Sequence[str] = (),
    seed: int | None = None,
    max_steps: int = defaults.MAX_STEPS,
    timeout: float = defaults.TIMEOUT,
    stdin: Sequence[str] = (),
    answer: AnswerSource | None = None,
    config: StrPath | None = None,
    keep: Sequence[str] = (),
    policy_url: str | None = None,
    policy_model: str | None = None,
    resume: bool = False,
    model: str | Model | None = None,
    base_url: str | None = None,
    judge: str | Model | None = None,
    judge_url: str | None = None,
    store: StrPath | None = None,
    on_episode: Callable[[Summary], object] | None = None,
) -> Report:
    """Run an agent `n` times on each task, and score it. The arguments act like the flags of `aw-bridge run`.

    `agent` is a command as a list of words, or an async function that takes an `Assignment`. A run that has to stop
    early raises `InputError` or `ModelError`, and `resume=True` then goes on with it.
    """
    plan = planned(
        agent,
        stdin=stdin,
        config=config,
        policy_url=policy_url,
        tasks=tasks,
        keep=keep,
        repeats=n,
        jobs=jobs,
        seed=seed,
        max_steps=max_steps,
        timeout=timeout,
        answer=answer,
        policy_model=policy_model,
        resume=resume,
    )
    async with opened(
        world, plan, model=model, base_url=base_url, judge=judge, judge_url=judge_url, store=store
    ) as runner:
        await runner.play(on_episode)
        if runner.stopped:
            raise runner.stopped
        return runner.report()


def planned(
    agent: AgentFunction | Sequence[StrPath],
    *,
    stdin: Sequence[str],
    config: StrPath | None,
    policy_url: str | None,
    tasks: Sequence[str],
    keep: Sequence[str],
    **plain: Any,
) -> Plan:
    if isinstance(agent, str):
        raise InputError("A command is started without a shell, so give it as a list of words.")
    return Plan(
        agent if callable(agent) else AgentCommand([os.fspath(word) for word in agent], _listed(stdin)),
        config=read_config(Path(config)) if config else None,
        policy_url=policy_url and checked_url(policy_url, add_version=True, key=POLICY_API_KEY),
        tasks=_listed(tasks),
        keep=list(dict.fromkeys(_listed(keep))),
        **plain,
    )


def _listed(given: Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


@asynccontextmanager
async def opened(world: StrPath | Mapping[str, Any], plan: Plan, **flags: Any) -> AsyncIterator[Runner]:
    loaded, origin = read_world(world)
    plan.check(loaded)
    backends = Backends.chosen(loaded, **flags)
    async with aclosing(runtime_with(lambda: loaded, origin, backends)) as runtime:
        try:
            yield Runner(runtime, backends, plan)
        except ExceptionGroup as group:
            raise first_cause(group) from None

"""`run`, for programs and for the command."""

import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from aw_bridge.engine.errors import InputError, first_cause, suggest
from aw_bridge.engine.runtime import Runtime
from aw_bridge.engine.steps import Summary
from aw_bridge.engine.world import World
from aw_bridge.engine.world_model.backend import Model
from aw_bridge.workflows.configs.config import read_config
from aw_bridge.workflows.models import Backends, NoModel
from aw_bridge.workflows.opening import StrPath, read_world, runtime_with
from aw_bridge.workflows.options import Options, checked_url
from aw_bridge.workflows.running import defaults
from aw_bridge.workflows.running.assignment import AgentFunction
from aw_bridge.workflows.running.budget import Prices
from aw_bridge.workflows.running.command import AgentCommand
from aw_bridge.workflows.running.plan import AnswerSource, Plan
from aw_bridge.workflows.running.player import Player
from aw_bridge.workflows.running.real import RealRunner
from aw_bridge.workflows.running.report import Report
from aw_bridge.workflows.running.runner import Runner
from aw_bridge_servers.gateway.routes import POLICY_API_KEY

_Player = TypeVar("_Player", bound=Player)
_Maker: TypeAlias = Callable[[Runtime, Backends, Plan], _Player]


async def run(
    world: StrPath | Mapping[str, Any],
    agent: AgentFunction | Sequence[StrPath],
    *,
    n: int | None = None,
    jobs: int = defaults.JOBS,
    tasks: Sequence[str] = (),
    split: str | None = None,
    seed: int | None = None,
    max_steps: int = defaults.MAX_STEPS,
    timeout: float = defaults.TIMEOUT,
    stdin: Sequence[str] = (),
    answer: AnswerSource | None = None,
    config: StrPath | None = None,
    keep: Sequence[str] = (),
    policy_url: str | None = None,
    policy_model: str | None = None,
    tokens: bool | None = None,
    resume: bool = False,
    real: bool = False,
    reset: str | None = None,
    real_faults: bool = False,
    token_budget: int | None = None,
    cost_budget: float | None = None,
    prices: Prices | None = None,
    ray: str | bool | None = None,
    ray_env: Sequence[str] = (),
    model: str | Model | None = None,
    base_url: str | None = None,
    judge: str | Model | None = None,
    judge_url: str | None = None,
    store: StrPath | None = None,
    on_episode: Callable[[Summary], object] | None = None,
) -> Report:
    """Run an agent `n` times on each task, and score it. The arguments act like the flags of `aw-bridge run`.

    `agent` is a command as a list of words, or an async function that takes an `Assignment`. A run that has to stop
    early raises `InputError`, `ModelError` or `BudgetError`, and `resume=True` then goes on with it.
    """
    plan, _ = planned(
        agent,
        stdin=stdin,
        config=config,
        policy_url=policy_url,
        tasks=tasks,
        split=split,
        keep=keep,
        repeats=n,
        jobs=jobs,
        seed=seed,
        max_steps=max_steps,
        timeout=timeout,
        answer=answer,
        policy_model=policy_model,
        tokens=tokens,
        resume=resume,
        real=real,
        reset=reset,
        real_faults=real_faults,
        token_budget=token_budget,
        cost_budget=cost_budget,
        prices=prices,
        ray=ray,
        ray_env=ray_env,
    )
    async with opened(
        runner_of(plan), world, plan, model=model, base_url=base_url, judge=judge, judge_url=judge_url, store=store
    ) as runner:
        await runner.play(on_episode)
        if runner.stopped:
            raise runner.stopped
        return runner.report()


def runner_of(plan: Plan) -> type[Runner]:
    return RealRunner if plan.real else Runner


def planned(
    agent: AgentFunction | Sequence[StrPath],
    *,
    stdin: Sequence[str] = (),
    config: StrPath | None = None,
    policy_url: str | None = None,
    tasks: Sequence[str] = (),
    keep: Sequence[str] = (),
    ray_env: Sequence[str] = (),
    **flags: Any,
) -> tuple[Plan, dict[str, Any]]:
    """The plan, and the flags that are left: those that choose the models and the store."""
    if isinstance(agent, str):
        raise InputError("A command is started without a shell, so give it as a list of words.")
    own, others = [field.name for field in fields(Plan)], ["judge", "judge_url", *(f.name for f in fields(Options))]
    if unknown := flags.keys() - {*own, *others}:
        raise InputError(f"There is no argument {min(unknown)!r}. {suggest(min(unknown), [*own, *others])}")
    plan = Plan(
        agent if callable(agent) else AgentCommand([os.fspath(word) for word in agent], listed(stdin)),
        config=read_config(Path(config)) if config else None,
        policy_url=policy_url and checked_url(policy_url, add_version=True, key=POLICY_API_KEY),
        tasks=listed(tasks),
        keep=list(dict.fromkeys(listed(keep))),
        ray_env=listed(ray_env),
        **{name: value for name, value in flags.items() if name in own},
    )
    return plan, {name: value for name, value in flags.items() if name in others}


def refuse_flags(flags: Mapping[str, Any], *names: str) -> None:
    """Those of a plan that a caller sets by itself."""
    if given := flags.keys() & set(names):
        raise InputError(f"There is no argument {min(given)!r} here.")


def listed(given: Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def opened(
    make: _Maker[_Player], world: StrPath | Mapping[str, Any], plan: Plan, **flags: Any
) -> AbstractAsyncContextManager[_Player]:
    loaded, origin = read_world(world)
    plan.check(loaded)
    return playing(make, loaded, origin, backends_for(loaded, plan, **flags), plan)


def backends_for(world: World, plan: Plan, **flags: Any) -> Backends:
    """On real servers, only a judge may be asked."""
    if plan.real:
        flags["model"] = NoModel()
    return Backends.chosen(world, **flags)


@asynccontextmanager
async def playing(
    make: _Maker[_Player], world: World, origin: str, backends: Backends, plan: Plan
) -> AsyncIterator[_Player]:
    async with aclosing(runtime_with(lambda: world, origin, backends)) as runtime:
        try:
            yield make(runtime, backends, plan)
        except ExceptionGroup as group:
            raise first_cause(group) from None

"""What a run is asked to do, and whether that can be done."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, Self, TypeAlias, get_args

from aw_bridge.engine.store.store import check_new_episode
from aw_bridge.engine.world.world import World
from aw_bridge.mcp_config.config import Config
from aw_bridge.mcp_config.variables import launches_of
from aw_bridge.runner import defaults
from aw_bridge.runner.agents.choice import Agent
from aw_bridge.runner.agents.command import AgentCommand
from aw_bridge.runner.budget import Allowance, Prices
from aw_bridge.runner.session.surroundings import RecordedClock
from aw_bridge.util.errors import InputError, require_extra
from aw_bridge.util.limits import MAX_STEPS
from aw_bridge.util.secrets.masker import Masker
from aw_bridge.util.secrets.variables import dotenv_near
from aw_bridge.util.values import JSON, digest, shorten
from aw_bridge_servers.gateway.routes import Routes

AnswerSource: TypeAlias = Literal["stdout", "stderr", "model"]
_REMEDY = (
    "Give it {config}, the path of its episode's MCP config, or {server:NAME}, a program that is that server on stdio."
)


@dataclass(frozen=True)
class RunConfig:
    """The settings of a run. Most fields are the flags of `aw-bridge run` with the same name."""

    agent: Agent
    name: str | None = None
    repeats: int | None = None
    """Episodes for each task. None means one, or as many as the resumed run had."""
    jobs: int = defaults.JOBS
    tasks: Sequence[str] = ()
    split: str | None = None
    seed: int | None = None
    max_steps: int = defaults.MAX_STEPS
    timeout: float = defaults.TIMEOUT
    answer: AnswerSource | None = None
    mcp_config: Config | None = None
    keep: Sequence[str] = ()
    policy_url: str | None = None
    policy_model: str | None = None
    tokens: bool | None = None
    resume: bool = False
    real: bool = False
    reset: str | None = None
    real_faults: bool = False
    token_budget: int | None = None
    cost_budget: float | None = None
    prices: Prices | None = None
    ray: str | bool | None = None
    """A cluster's address, or True for the one that `ray.init` finds or starts."""
    ray_env: Sequence[str] = ()
    clock: RecordedClock | None = None
    """The clock that a replay gives the agent. It is no flag."""

    def __post_init__(self) -> None:
        resident = self.agent.resident if isinstance(self.agent, AgentCommand) else None
        if resident and resident.most_processes:
            object.__setattr__(self, "jobs", min(self.jobs, resident.most_processes))

    @property
    def allowance(self) -> Allowance:
        return Allowance(self.token_budget, self.cost_budget, self.prices or {})

    @property
    def unbudgeted_and_local(self) -> Self:
        """A copy with no budget and no Ray cluster."""
        return replace(self, token_budget=None, cost_budget=None, prices=None, ray=None, ray_env=())

    @property
    def replayed_settings(self) -> JSON:
        """The settings that are stored with each episode, so that its replay has the same ones."""
        return {name: getattr(self, name) for name in ("max_steps", "timeout", "answer", "policy_model")}

    def routes(self) -> Routes:
        """Return where the gateway sends the agent's own model calls."""
        return Routes(os.environ, dotenv_near(self._arguments), self.policy_url, self.policy_model, tokens=self.tokens)

    def masker(self) -> Masker:
        """Return a masker with the agent's secrets that are known before it starts."""
        masker = Masker.of_environment(self._arguments)
        flags = [*pairwise(self._arguments), *(word.partition("=")[::2] for word in self._arguments)]
        masker.add_variables((flag, value) for flag, value in flags if flag.startswith("--") and "{" not in value)
        for launch in launches_of(self.mcp_config).values() if self.mcp_config else ():
            masker.add_variables([*launch.env.items(), *launch.headers.items()])
        return masker

    @property
    def _arguments(self) -> Sequence[str]:
        return self.agent.words[1:] if isinstance(self.agent, AgentCommand) else []

    def task_ids(self, world: World) -> list[str | None]:
        """Return the ids of the tasks to run, or `[None]` if the world has no tasks."""
        chosen: list[str | None] = [world.task(task).id for task in dict.fromkeys(self.tasks)]
        if self.split is None:
            return chosen or [task.id for task in world.tasks] or [None]
        if chosen:
            raise InputError("--split chooses the tasks, so --task does not go with it.")
        chosen += [task.id for task in world.tasks if task.split == self.split]
        if not chosen:
            raise InputError(f"No task of the world has `split: {self.split}`.")
        return chosen

    @property
    def identity(self) -> str:
        """A digest of what has to stay the same for a run to be resumed. Limits and addresses may change."""
        agent = self.agent
        if isinstance(agent, AgentCommand):
            key: object = [agent.words, agent.stdin, *([repr(agent.resident)] if agent.takes_turns else [])]
        else:
            key = [getattr(agent, name, type(agent).__name__) for name in ("__module__", "__qualname__")]
        real = ["real", self.real_faults] if self.real else []
        return digest(key, self.split or sorted(self.tasks), sorted(self.keep), self.answer, self.policy_model, *real)

    def check(self, world: World) -> None:
        """Raise InputError if these settings are invalid, or don't fit the world."""
        check_new_episode(None, self.seed)
        check_above_zero(n=self.repeats, jobs=self.jobs, max_steps=self.max_steps, timeout=self.timeout)
        check_above_zero(token_budget=self.token_budget, cost_budget=self.cost_budget)
        if self.name is not None and not (self.name.strip() and self.name.isprintable() and len(self.name) <= 200):
            raise InputError(f"A run's name is one line of 1 to 200 characters, not {shorten(self.name, 60)!r}.")
        if self.answer not in (None, *get_args(AnswerSource)):
            raise InputError(f"`answer` is stdout, stderr or model, not {self.answer!r}.")
        if (self.reset is not None or self.real_faults) and not self.real:
            raise InputError(f"{'--real-faults' if self.reset is None else '--reset'} can only go with --real.")
        if self.max_steps > MAX_STEPS:
            raise InputError(f"`max_steps` can be at most {MAX_STEPS:,}, which is the limit of an episode.")
        self.allowance.check()
        self._check_ray()
        if world.servers.keys() <= set(self.keep):
            raise InputError("--keep leaves every server real, so there is nothing to simulate.")
        tasks = self.task_ids(world)
        if not isinstance(agent := self.agent, AgentCommand):
            return
        agent.check(_REMEDY)
        for task in tasks:
            agent.check_prompt(task, world.task(task).prompt if task else None)
        if self.real and agent.is_told_its_servers and self.mcp_config is None:
            raise InputError("With --real, {config} and {server:NAME} need the real servers' config. Pass --config.")
        for name in agent.servers:
            world.server(name)
            if name in self.keep:
                raise InputError(f"{{server:{name}}} is always simulated. For the real server, write its own command.")
        keeps_a_server = not {*world.servers, *world.left_out}.isdisjoint(self.keep)
        if keeps_a_server and "config" in agent.placeholders and self.mcp_config is None:
            raise InputError("For {config} to hold a real server, pass the config that launches it with --config.")

    def leaves_out_prompts(self, world: World) -> bool:
        """Whether the tasks have several prompts, and the agent's command passes on none of them.

        With only one prompt, the command may well have it written out.
        """
        agent = self.agent
        is_told = not isinstance(agent, AgentCommand) or agent.takes_turns or "task" in agent.placeholders
        return not is_told and len({task.prompt for task in world.tasks} - {None}) > 1

    def _check_ray(self) -> None:
        if self.ray_env and not self.ray:
            raise InputError("--ray-env goes with --ray.")
        if self.ray and self.real:
            raise InputError("--real runs one episode at a time on this machine, so --ray does not go with it.")
        if self.ray:
            require_extra("ray", "ray")


def check_above_zero(**numbers: float | None) -> None:
    """Raise InputError unless each number is None or positive."""
    for name, number in numbers.items():
        if number is not None and not number > 0:
            raise InputError(f"`{name}` must be above 0, not {number}.")

"""One proposal, from the first request to its verdict."""

import random
from collections.abc import Callable
from dataclasses import dataclass

import anyio

from aw_bridge.engine.episode import Models
from aw_bridge.engine.errors import ModelError
from aw_bridge.engine.plugins import Plugins
from aw_bridge.engine.results import UnusableReplyError
from aw_bridge.engine.values import derive_seed
from aw_bridge.engine.world import World
from aw_bridge.workflows.generating.author import Author
from aw_bridge.workflows.generating.tasks import briefs
from aw_bridge.workflows.generating.tasks.journal import Heading, Proposal
from aw_bridge.workflows.generating.tasks.reading import read_checks, read_plan
from aw_bridge.workflows.generating.tasks.rejection import RejectedError
from aw_bridge.workflows.generating.tasks.setting import Setting
from aw_bridge.workflows.generating.tasks.trial import Trial
from aw_bridge.workflows.working import check_is_up


@dataclass(frozen=True)
class Proposer:
    world: World
    heading: Heading
    author: Author
    models: Models
    timeout: float
    """The world model's."""
    plugins: Plugins
    twin_of: Callable[[str], str | None]

    async def propose(self, number: int) -> Proposal:
        """Raises ModelError only if a model is down, which says nothing about the proposal."""
        await anyio.lowlevel.checkpoint()
        seed, prompt = derive_seed(self.heading.seed, number), None
        setting = Setting(self.world, self.heading.about, random.Random(seed))
        try:
            plan = await self.author.ask(briefs.for_a_plan(setting), read_plan, seed, "plan")
            if twin := self.twin_of(prompt := plan.prompt):
                raise RejectedError("duplicate", twin)
            trial = Trial(
                self.world, plan if setting.has_state else plan._replace(state={}), seed, self.plugins, self.models
            )
            await trial.play()
            brief = briefs.for_checks(setting, plan.prompt, trial.steps)
            task = await trial.task(*await self.author.ask(brief, read_checks, seed, "checks"))
        except RejectedError as error:
            return Proposal(number=number, prompt=prompt, reason=error.reason, detail=str(error))
        except UnusableReplyError as error:
            return Proposal(number=number, prompt=prompt, reason="unusable", detail=str(error))
        except ModelError as error:
            await check_is_up(self.author.model, self.author.timeout, "The author")
            if prompt is not None:
                await check_is_up(self.models.predictor.model, self.timeout)
            return Proposal(number=number, prompt=prompt, reason="model_failed", detail=str(error))
        return Proposal(number=number, prompt=prompt, task=task)

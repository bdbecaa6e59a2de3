"""One proposal, from the first request to its verdict."""

import random
from collections.abc import Callable
from dataclasses import dataclass

import anyio

from aw_bridge.authoring.generate.author import Author
from aw_bridge.authoring.generate.tasks import prompts
from aw_bridge.authoring.generate.tasks.journal import JournalHeader, Proposal
from aw_bridge.authoring.generate.tasks.reading import read_checks, read_plan
from aw_bridge.authoring.generate.tasks.rejection import RejectedError
from aw_bridge.authoring.generate.tasks.validation import TaskValidator
from aw_bridge.authoring.generate.tasks.world_view import WorldView
from aw_bridge.engine.episodes.pipeline import Models
from aw_bridge.engine.extension.plugins import Plugins
from aw_bridge.engine.results.reading import UnusableReplyError
from aw_bridge.engine.world.world import World
from aw_bridge.util.errors import ModelError
from aw_bridge.util.values import derive_seed
from aw_bridge.wiring.concurrency import check_is_up


@dataclass(frozen=True)
class Proposer:
    world: World
    heading: JournalHeader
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
        setting = WorldView(self.world, self.heading.about, random.Random(seed))
        try:
            plan = await self.author.ask(prompts.for_a_plan(setting), read_plan, seed, "plan")
            if twin := self.twin_of(prompt := plan.prompt):
                raise RejectedError("duplicate", twin)
            trial = TaskValidator(
                self.world, plan if setting.has_state else plan._replace(state={}), seed, self.plugins, self.models
            )
            await trial.play()
            brief = prompts.for_checks(setting, plan.prompt, trial.steps)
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

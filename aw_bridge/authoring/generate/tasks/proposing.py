"""Making one proposal, from the first request to its acceptance or rejection."""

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
    """Asks the author for a task, and tries the task in the simulator."""

    world: World
    header: JournalHeader
    author: Author
    models: Models
    timeout: float
    """The world model's timeout, in seconds."""
    plugins: Plugins
    find_duplicate: Callable[[str], str | None]

    async def propose(self, number: int) -> Proposal:
        """Make a proposal. Raises ModelError only if a model is down, which is no fault of the proposal."""
        await anyio.lowlevel.checkpoint()
        seed, prompt = derive_seed(self.header.seed, number), None
        view = WorldView(self.world, self.header.about, random.Random(seed))
        try:
            plan = await self.author.ask(prompts.plan_prompt(view), read_plan, seed, "plan")
            if duplicate := self.find_duplicate(prompt := plan.prompt):
                raise RejectedError("duplicate", duplicate)
            validator = TaskValidator(
                self.world, plan if view.has_state else plan._replace(state={}), seed, self.plugins, self.models
            )
            await validator.run_calls()
            checks_prompt = prompts.checks_prompt(view, plan.prompt, validator.steps)
            task = await validator.build_task(*await self.author.ask(checks_prompt, read_checks, seed, "checks"))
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

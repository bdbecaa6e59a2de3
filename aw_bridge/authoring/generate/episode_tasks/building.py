"""Turning one real episode into a task, and testing that task in the world."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import Any

from aw_bridge.authoring.generate.episode_tasks.prompt import UserKind, prompt_of, says, user_of
from aw_bridge.authoring.generate.episode_tasks.reference import RepeatedCall, repeated_calls
from aw_bridge.authoring.generate.tasks.rejection import RejectedError
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.loading.world_file import checked_task
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.log.utterances import Utterance
from aw_bridge.engine.scoring.evidence import FinishedEpisode
from aw_bridge.engine.scoring.judge import Judge, NoJudge
from aw_bridge.engine.scoring.reward import Score, score
from aw_bridge.engine.store.store import Store
from aw_bridge.engine.world.task import Task
from aw_bridge.engine.world.world import World
from aw_bridge.engine.world_model.full_style import FullStyle
from aw_bridge.engine.world_model.predictor import Predictor
from aw_bridge.models.settings import ModelSettings
from aw_bridge.recording.real_episodes import RealEpisode, answerer_without_model
from aw_bridge.util.errors import InputError
from aw_bridge.util.secrets.files import MASK
from aw_bridge.util.secrets.masker import Masker
from aw_bridge.util.values import JSON, leaves, members, to_json
from aw_bridge.wiring.models import NoModel

_ID = re.compile(r"(?!\d{4}-\d\d-\d\d)(?=.*[\d@])[\w@#.+-]{2,}")
"""Matches an id or an e-mail address. A date does not count, since a user may say it in other words."""
_MAX_COMPARED_WORDS = 3


class TaskBuilder:
    """Makes tasks for a world that has no faults. With `user`, they are conversations."""

    def __init__(self, world: World, store: Store, user: UserKind | None) -> None:
        self._world, self._store, self._user, self._plugins = world, store, user, installed_plugins()

    async def build(self, episode: RealEpisode) -> JSON:
        """Return the episode's task, without an id. Raises RejectedError if it would not be a sound one."""
        summary = episode.summary
        if summary.reason or summary.status not in ("completed", "running") or summary.problems:
            raise RejectedError("unfinished", summary.reason or next(iter(summary.problems), summary.status))
        if not (turns := self._user_turns(episode)):
            raise RejectedError("no_prompt", "it has no turn of the user")
        calls = repeated_calls(episode.steps, answerer_without_model(self._world, self._store))
        if not (writes := [call.simulated for call in calls if call.simulated and call.is_write]):
            raise RejectedError("trivial", "no call wrote a record")
        prompt = prompt_of(turns, calls)
        user = self._user and user_of(turns, calls, self._user)
        if MASK in to_json([prompt, user, *(step.arguments for step in writes)]):
            raise RejectedError("masked", f"the task would have {MASK} in it")
        own_words = list(self._own_words(prompt, calls))
        check: JSON = {"kind": "state", "same_as": _listed(writes)}
        if ignored := sorted({field for step in writes for field in _fields_with(own_words, step)}):
            check["ignore"] = ignored
        steps = [call.simulated for call in calls if call.simulated]
        await self._test(check, prompt, steps)
        solution = {"calls": _listed([step for step in steps if step.succeeded]), "answer": summary.answer or ""}
        asked: JSON = {"prompt": turns[0].text, "user": user} if user else {"prompt": prompt}
        return asked | {"checks": [check], "solution": solution}

    def _user_turns(self, episode: RealEpisode) -> list[Utterance]:
        """Return the user's turns, placed among the steps that the world has. A run's task counts as one turn."""
        entry = self._store.find(episode.summary.id)
        if entry is None:
            return []
        turns = [
            said.model_copy(update={"after_step": bisect_right(episode.numbers, said.after_step)})
            for said in self._store.dialogue.utterances(entry.key)
            if said.role == "user"
        ]
        if not turns and episode.summary.task:
            prompt = self._store.world(entry.world_hash).task(episode.summary.task).prompt
            return [Utterance(after_step=0, role="user", text=prompt)] if prompt else []
        return turns

    def _own_words(self, prompt: str, calls: Sequence[RepeatedCall]) -> Iterator[str]:
        """Yield the texts that the agent worded itself in its writes. Raises RejectedError if it made up an id."""
        known = [prompt]
        for call in calls:
            if call.is_write:
                tool = self._world.servers[call.real.server].tools_by_name[call.real.tool]
                sources = [*known, to_json(tool.as_listed())]
                for value in (leaf for leaf in leaves(call.real.arguments) if isinstance(leaf, str)):
                    is_long = len(value.split()) > _MAX_COMPARED_WORDS
                    if (is_long or _ID.fullmatch(value)) and not any(says(text, value) for text in sources):
                        if not is_long:
                            raise RejectedError("unknowable", f"neither the user nor a result gives {value!r}")
                        yield value
            known.append((call.simulated or call.real).text)

    async def _test(self, check: JSON, prompt: str, steps: Sequence[Step]) -> None:
        """Raise RejectedError unless the episode's steps pass the check exactly, and doing nothing fails it."""
        try:
            task = checked_task(self._world, {"id": "new", "prompt": prompt, "checks": [check]}, self._plugins)
        except InputError as error:
            raise RejectedError("differs", error) from None
        solved, idle = await self._score(task, steps), await self._score(task, [])
        problem = solved.error or idle.error
        if problem and NoModel.problem not in problem:
            raise RejectedError("differs", problem)
        if problem or solved.verdicts[0].exactness != "exact":
            raise RejectedError("inexact", "its writes leave rows that only the world model can decide")
        if not solved.verdicts[0].passed:
            raise RejectedError("differs", solved.verdicts[0].detail)
        if idle.verdicts[0].passed:
            raise RejectedError("trivial", "its writes leave the records as they were")

    async def _score(self, task: Task, steps: Sequence[Step]) -> Score:
        predictor = Predictor(NoModel(), FullStyle(), ModelSettings(), self._store)
        judge = Judge(NoJudge(), ModelSettings(), None)
        episode = FinishedEpisode(
            self._world, 0, steps, task.prompt, "", Masker(), self._plugins, predictor, judge, None
        )
        return await score([self._plugins.check(spec) for spec in task.checks], episode)


def _listed(steps: Sequence[Step]) -> list[JSON]:
    return [step.model_dump(include={"server", "tool", "arguments"}) for step in steps]


def _fields_with(texts: Sequence[str], step: Step) -> Iterator[str]:
    """Yield the fields, as `TABLE.FIELD`, in which a step stored one of these texts."""
    for change in step.row_changes if texts else ():
        yield from _paths_to(texts, change.row, str(change.table))


def _paths_to(texts: Sequence[str], value: Any, path: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in members(value):
            yield from _paths_to(texts, item, f"{path}.{key}")
    elif any(leaf in texts for leaf in leaves(value)):
        yield path

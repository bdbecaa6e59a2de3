"""Collecting a teacher model's reasoning, which is kept only where it led to the real observation."""

from collections.abc import Callable, Sequence
from pathlib import Path

from aw_bridge.engine.domain import agentworld
from aw_bridge.engine.results.reading import UnusableReplyError
from aw_bridge.engine.world_model.full_style import FullStyle
from aw_bridge.engine.world_model.predictor import read_reply
from aw_bridge.models.deadline import model_deadline
from aw_bridge.models.model import Message, Model, Request
from aw_bridge.models.settings import ModelSettings
from aw_bridge.training.world_model.config import WorldTrainingConfig
from aw_bridge.training.world_model.data import Transition
from aw_bridge.util.documents.json_lines import as_line, read_lines
from aw_bridge.util.documents.text import write_text
from aw_bridge.util.errors import ModelError
from aw_bridge.util.values import JSON, derive_seed, digest
from aw_bridge.wiring.concurrency import check_is_up, each, is_milestone
from aw_bridge.wiring.own_files import append_line


class Teacher:
    """A model that supplies reasoning for the `sft` stage.

    It sees the student's prompt and never the real result, so its reasoning needs nothing that the student lacks.
    """

    def __init__(self, model: Model, settings: ModelSettings, config: WorldTrainingConfig, jobs: int) -> None:
        self.model = model
        self._settings, self._config, self._jobs = settings, config, jobs
        self._file = f"traces-{digest(model.name, config.teacher_tries, config.max_tokens)[:8]}.jsonl"

    def traces_in(self, folder: Path) -> dict[str, str | None]:
        """Return the saved reasoning by step key. It is None for a step that the teacher got wrong."""
        lines = read_lines(folder / self._file, may_be_cut_off=True) if (folder / self._file).exists() else ()
        return {str(line.get("step")): line.get("reasoning") for _, line in lines}

    async def teach(self, steps: Sequence[Transition], folder: Path, on_progress: Callable[[str], object]) -> None:
        """Ask for reasoning for each step that has no saved outcome, and save each outcome as soon as it is known."""
        known, file = self.traces_in(folder), folder / self._file
        write_text(file, "".join(as_line({"step": key, "reasoning": text}) for key, text in known.items()))
        waiting, done = {step.key: step for step in steps if step.key not in known}, 0

        async def work(step: Transition) -> None:
            nonlocal done
            try:
                append_line(file, {"step": step.key, "reasoning": await self._reasoning(step)})
            except (ModelError, TimeoutError):
                await check_is_up(self.model, self._settings.timeout, "The teacher")
            done += 1
            if is_milestone(done, len(waiting)):
                on_progress(f"The teacher has tried {done}/{len(waiting)} steps")

        await each(waiting.values(), work, self._jobs)

    async def _reasoning(self, step: Transition) -> str | None:
        *earlier, last = step.messages
        reminder = "" if agentworld.blocks_in(last["content"]) else FullStyle().reminder((), False, None)
        messages = [*earlier, Message(role="user", content=last["content"] + reminder)]
        for attempt in range(self._config.teacher_tries):
            try:
                reply = None
                with model_deadline(self._settings.timeout):
                    max_tokens = min(self._config.max_tokens, (await self.model.context_length() or 10**9) // 2)
                    sampling: JSON = FullStyle().sampling(self._settings) | {"max_tokens": max_tokens}
                    reply = await self.model.complete(
                        Request(messages, seed=derive_seed(step.key, attempt), **sampling)
                    )
                if reply is None:
                    raise TimeoutError
                reasoning, observation = read_reply(reply, FullStyle())
            except UnusableReplyError:
                continue
            reasoning = agentworld.without_control_tokens(
                reasoning or agentworld.before_blocks(reply.text or "")
            ).strip()
            # Tags inside the reasoning could make the student's reply read as another observation.
            whole = agentworld.reasoned_reply(reasoning, step.observation, is_open=False)
            if reasoning and step.is_matched_by(observation) and FullStyle().read(whole, None)[0] == reasoning:
                return reasoning
        return None

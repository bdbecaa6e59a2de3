"""A finished episode as one check sees it, with the means to look further: probes, the judge and the records."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeAlias

from aw_bridge.engine.answering.answerer import Answerer
from aw_bridge.engine.domain.history import History
from aw_bridge.engine.domain.validation import InvalidCallError
from aw_bridge.engine.extension.checks import Check, Evidence, Grade, Read
from aw_bridge.engine.extension.plugins import Plugins
from aw_bridge.engine.log.masking import masked_real_step
from aw_bridge.engine.log.row_changes import Exactness, RowChange, least_exact
from aw_bridge.engine.log.step_draft import StepDraft, StepHeader
from aw_bridge.engine.log.steps import Finding, Step, Usage
from aw_bridge.engine.log.utterances import Utterance, or_one_exchange
from aw_bridge.engine.records.records import Records, RowsNeededError
from aw_bridge.engine.scoring.end_state import MAX_QUESTIONS, EndState, too_many_questions
from aw_bridge.engine.scoring.judge import Judge
from aw_bridge.engine.state.disk import DiskFiles
from aw_bridge.engine.state.files import Files
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.server import Server
from aw_bridge.engine.world.world import World
from aw_bridge.engine.world_model.predictor import Predictor
from aw_bridge.util.errors import InputError
from aw_bridge.util.secrets.masker import Masker
from aw_bridge.util.values import JSON, digest, sorted_json

_PROBE_SERVER = "probe"
_UNLIMITED_CHARS = 10**7

RecordedFindings: TypeAlias = Callable[[str, bool], Finding | None]
"""Looks up what a replay file recorded for a question, and returns None unless that still holds.

It takes the question's digest, and whether the agent's answer is relevant to the question.
"""


class RealCaller(Protocol):
    """Makes calls on the real servers of an episode that has them."""

    async def call(self, server: str, tool: str, arguments: Any) -> StepDraft: ...


@dataclass(frozen=True)
class FinishedEpisode:
    """A completed episode, with the models and servers that its checks may use."""

    world: World
    seed: int
    steps: Sequence[Step]
    prompt: str | None
    answer: str | None
    masker: Masker
    plugins: Plugins
    predictor: Predictor
    judge: Judge
    recall: RecordedFindings | None
    real_servers: RealCaller | None = None
    utterances: Sequence[Utterance] = ()


class EpisodeEvidence(Evidence):
    """The engine's implementation of `Evidence`. It runs one check, and records what the check asked for."""

    def __init__(self, episode: FinishedEpisode, check: Check) -> None:
        self.steps, self.answer, self.prompt = tuple(episode.steps), episode.answer, episode.prompt
        self.utterances = tuple(or_one_exchange(episode.utterances, self.prompt, self.answer, len(self.steps)))
        self.usage: list[Usage] = []
        self.requests: list[str] = []
        self.findings: list[Finding] = []
        self._episode = episode
        self._check = check
        self._probes: list[Step] = []
        self._drafts: list[Records] = []

    async def grade(self) -> Grade:
        """Run the check, and run it again each time that a row which it read had to be fetched."""
        for _ in range(MAX_QUESTIONS):
            try:
                grade = await self._check.grade(self)
            except Exception as error:
                if not isinstance(needed := error.__cause__ or error, RowsNeededError):
                    raise
                await self._end_state.fetch_rows(needed)
            else:
                if not any([await self._end_state.confirm(draft) for draft in self._drafts]):
                    return grade
            self._drafts, self._probes = [], []
            vars(self).pop("_final_answerer", None)
        raise too_many_questions()

    @property
    def files(self) -> Files:
        files = self._final_answerer.history.state.files()
        return DiskFiles(files.cwd) if self._episode.real_servers else files

    @property
    def records(self) -> Records:
        self._drafts.append(draft := self._end_state.records())
        return draft

    async def differences_from(
        self,
        calls: Sequence[tuple[str | None, str, JSON]],
        *,
        is_decisive: Callable[[RowChange], bool] | None = None,
    ) -> list[RowChange]:
        validated = [self._validated_call(self._final_answerer, *call, what="reference call") for call in calls]
        return await self._end_state.differences_from(validated, is_decisive)

    @property
    def exactness(self) -> Exactness:
        """The lowest exactness of anything that the check has looked at, apart from the episode's own steps."""
        return least_exact(self._exactness_of_rows, *(step.exactness for step in self._probes))

    @property
    def remark(self) -> str:
        """A note for the verdict on where the rows came from, or an empty string if none is needed."""
        if self._exactness_of_rows == "predicted":
            return "decided by the world model, since it answered a call that may have changed these rows"
        if (state := vars(self).get("_end_state")) is None or not state.is_real:
            return ""
        return "read back from the real server" if state.is_read_back else "inferred from the real server's replies"

    @property
    def _exactness_of_rows(self) -> Exactness:
        state = vars(self).get("_end_state")
        return least_exact(state.exactness if state else "exact", *(draft.exactness for draft in self._drafts))

    @cached_property
    def _end_state(self) -> EndState:
        answerer = self._new_answerer(self._episode.world, probes=())
        return EndState(answerer, self, has_real_servers=self._episode.real_servers is not None)

    @cached_property
    def _final_answerer(self) -> Answerer:
        """The answerer at the end of the episode, after this check's probes."""
        return self._new_answerer(self._episode.world, self._probes)

    def _new_answerer(self, world: World, probes: Sequence[Step]) -> Answerer:
        answerer = Answerer(History(world, self._episode.seed, self._episode.plugins.domain), self._episode.predictor)
        for step in (*self.steps, *probes):
            answerer.add(step)
        return answerer

    async def probe(self, server: str | Server | None, tool: str, arguments: Mapping[str, Any] | None = None) -> Step:
        world, answerer, real_servers = self._episode.world, self._final_answerer, self._episode.real_servers
        if isinstance(server, Server):
            if real_servers:
                raise InputError(f"the probe of {tool} needs a server that the real ones don't include")
            server, world = self._add_server(server)
            answerer = self._new_answerer(world, self._probes)
        call = self._validated_call(answerer, server, tool, arguments, what="probe of")
        earlier = sorted_json([[step.server, step.tool, step.arguments] for step in self._probes])
        step = await self.recall_or_ask(
            digest(earlier, call.server, tool, sorted_json(call.arguments)),
            answerer.history.next_header(call),
            lambda: real_servers.call(call.server, tool, call.arguments) if real_servers else answerer.answer(call),
        )
        self._final_answerer.add(step)
        self._probes.append(step)
        return step

    async def recall_or_ask(self, question: str, header: StepHeader, ask: Callable[[], Awaitable[StepDraft]]) -> Step:
        """Return the step that a replay file has for this question, or else get one from `ask`.

        A step that code could not reproduce is kept as a finding, for future replay files.
        """
        found = self._episode.recall and self._episode.recall(question, False)
        step = (StepDraft.of(found.step) if found and found.step else await ask()).as_step(header)
        self._add_usage(step.usage, *filter(None, [step.request]), *step.row_requests)
        if step.source == "real" or step.exactness != "exact":
            kept = masked_real_step(step, self._episode.masker) if self._episode.real_servers else step
            self.findings.append(Finding(question=question, step=kept.without_costs()))
        return step

    def _validated_call(self, answerer: Answerer, server: str | None, tool: str, arguments: Any, *, what: str) -> Call:
        try:
            return answerer.history.validate(answerer.history.world.owner(tool, server), tool, dict(arguments or {}))
        except InvalidCallError as error:
            raise InputError(f"the {what} {tool} was refused: {error}") from None

    def _add_server(self, server: Server) -> tuple[str, World]:
        """Add a server to the world under an unused name, and return that name and the new world."""
        world, name = self._episode.world, _PROBE_SERVER
        while name in world.servers:
            name += "_"
        tools = server.tools or self._episode.plugins.domain(server.domain).tools(server)
        return name, world.with_keys({"servers": world.servers | {name: server.with_keys({"tools": list(tools)})}})

    async def ask_judge(self, write: Callable[[int], str], schema: JSON, read: Callable[[str], Read]) -> Read:
        # A built-in check's question follows from its keys, and a later version may word it differently.
        asked = (
            write(_UNLIMITED_CHARS)
            if self._check.runs_code
            else self._check.model_dump(exclude_defaults=True, exclude={"weight"})
        )
        question = digest(self._check.kind, sorted_json(asked), self.prompt, len(self.findings))
        found = self._episode.recall and self._episode.recall(question, True)
        if found is None or (text := found.text) is None:
            text, usage, request = await self._episode.judge.ask(write, schema, read, self._episode.seed)
            self._add_usage(usage, request)
        self.findings.append(Finding(question=question, text=text))
        return read(text)

    def _add_usage(self, usage: Usage | None, *requests: str) -> None:
        if usage:
            self.usage.append(usage)
            self.requests += requests

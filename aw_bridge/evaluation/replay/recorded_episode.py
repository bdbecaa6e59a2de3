"""What a replay file holds: one episode, and everything that is needed to run and score it again."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AwareDatetime, Field, model_validator

from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.log.agent_start import AgentStart, SideCall
from aw_bridge.engine.log.model_calls import ModelCall
from aw_bridge.engine.log.steps import Finding, Status, Step, Summary
from aw_bridge.engine.log.utterances import Utterance
from aw_bridge.engine.store.store import MAX_SEED, Entry, Store
from aw_bridge.engine.world.task import Kinded, Task
from aw_bridge.engine.world.user import User
from aw_bridge.engine.world.world import World
from aw_bridge.runner import defaults
from aw_bridge.runner.config import AnswerSource, RunConfig
from aw_bridge.runner.session.surroundings import ZONE, local_zone
from aw_bridge.util.patterns import compile_re2
from aw_bridge.util.section import Section
from aw_bridge.util.values import JSON, to_json
from aw_bridge_servers.gateway.routes import NOWHERE, Routes

FORMAT = "aw-bridge replay"
VERSION = 4
"""Version 2 added programs, SQL and changes to records, 3 conversations, and 4 the agent's time zone, its machine and
its side calls. Older files are still valid."""
_CONVERSATION = "conversation"


class RecordedOutcome(Section):
    """How an episode ended."""

    passed: bool
    status: Status
    problems: list[str] = []
    answer: str | None = None

    @classmethod
    def of(cls, summary: Summary) -> Self:
        return cls(passed=summary.passed, status=summary.status, problems=summary.problems, answer=summary.answer)

    def is_like(self, other: Self) -> bool:
        """Whether both ended in the same way, with the same kinds of problem. Details may differ in times and ids."""
        mine, theirs = ([problem.partition(":")[0] for problem in each.problems] for each in (self, other))
        return (self.passed, self.status, mine) == (other.passed, other.status, theirs)


class Settings(Section):
    """The settings of the recorded run.

    The agent's command is not among them: it may hold keys, and a file must not name code to run.
    """

    max_steps: int = Field(default=defaults.MAX_STEPS, ge=1)
    timeout: float = Field(default=defaults.TIMEOUT, gt=0)
    answer: AnswerSource | None = None
    policy_model: str | None = None


class RecordedModelCall(Section):
    """One of the agent's calls to its own model."""

    after_step: int = Field(ge=0)
    api: Literal["chat", "responses", "messages", "gemini"]
    request: JSON
    response: Any = None
    status: int | None = Field(default=None, ge=200, le=599)
    error: str | None = None
    text: str = ""

    @model_validator(mode="after")
    def _has_a_reply(self) -> Self:
        if self.response is None and self.error is None:
            raise ValueError("it has neither a `response` nor an `error`")
        return self

    def as_call(self) -> ModelCall:
        return ModelCall(**dict(self), url="the replay file")


class RecordedSideCall(SideCall):
    """One of the agent's requests for embeddings or the like."""

    status: int = Field(ge=200, le=599)


def checked_pattern(pattern: str) -> str:
    """Return a pattern of text to ignore. Raises ValueError if it is invalid."""
    compile_re2(pattern)
    return pattern


class RecordedEpisode(Section):
    """The contents of a replay file."""

    format: Literal["aw-bridge replay"]
    version: Literal[1, 2, 3, 4]
    task: str | None = None
    faults: list[Kinded] = []
    outcome: RecordedOutcome
    seed: int = Field(ge=0, le=MAX_SEED)
    recorded: AwareDatetime
    """What the agent's clock showed at its start."""
    recorded_again: AwareDatetime | None = None
    """The true time, if the episode was itself a replay, and so ran on an earlier recording's clock."""
    zone: str | None = Field(default=None, pattern=f"^{ZONE}$")
    seconds: int = Field(default=0, ge=0, le=10**9)
    machine: dict[str, Annotated[str, Field(min_length=2)]] = {}
    """The facts of the agent's machine that appear in what it sent."""
    settings: Settings = Settings()
    ignore: list[Annotated[str, AfterValidator(checked_pattern)]] = []
    utterances: list[Utterance] = []
    steps: list[Step] = []
    model_calls: list[RecordedModelCall] = []
    side_calls: list[RecordedSideCall] = []
    findings: list[Finding] = []
    world: World
    """The world, with only the episode's task, and without faults or models."""

    @classmethod
    def of(cls, store: Store, entry: Entry) -> Self:
        """Build the recording of an episode in the store."""
        summary, world = entry.summary, store.world(entry.world_hash)
        utterances, steps = store.dialogue.utterances(entry.key), store.steps(entry.key)
        tasks = [world.task(summary.task)] if summary.task else _task_from(utterances)
        world_faults = [] if summary.real else [spec.model_dump() for spec in world.for_task(summary.task).faults]
        tasks = [without_code(task).model_copy(update={"faults": []}) for task in tasks]
        calls = sorted(store.agents.calls(entry.key), key=lambda call: call.started)
        side_calls, start = store.agents.side_calls(entry.key), store.agents.start(entry.key) or _likely_start(summary)
        sent = [[call.request for call in calls], [call.request for call in side_calls], [s.arguments for s in steps]]
        said = to_json([sent, summary.answer, [each.text for each in utterances]])
        return cls.model_validate(
            {
                "format": FORMAT,
                "version": VERSION,
                "task": tasks[0].id if tasks else None,
                "faults": world_faults if summary.faults is None else summary.faults,
                "outcome": RecordedOutcome.of(summary),
                "seed": summary.seed,
                "recorded": start.time,
                "recorded_again": start.true_time,
                "zone": start.zone,
                "seconds": math.ceil(start.seconds),
                "machine": {name: fact for name, fact in start.machine.items() if to_json(fact)[1:-1] in said},
                "settings": start.settings,
                "utterances": [each.model_dump(exclude={"started"}) for each in utterances],
                "steps": [step.without_costs() for step in steps],
                "model_calls": [call.model_dump(include=set(RecordedModelCall.model_fields)) for call in calls],
                "side_calls": [call.model_dump() for call in side_calls],
                "findings": [finding for verdict in summary.checks for finding in verdict.findings],
                "world": world.with_keys({"faults": [], "tasks": tasks}),
            }
        )

    def routes(self, config: RunConfig, *, live: bool) -> Routes:
        """Return where the agent's model calls go in a replay. Unless it is live, they reach no provider."""
        apis = frozenset(call.api for call in self.model_calls)
        routes = replace(config.routes(), is_offline=not live, recorded_apis=apis)
        if self.model_calls:
            return replace(routes, needs_no_key=True, url=routes.url if live else NOWHERE)
        return replace(routes, needs_no_key=bool(self.side_calls))

    @property
    def code_checks(self) -> list[str]:
        """The kinds of the checks that have to come from a world that the user names."""
        return [spec.kind for task in self.world.tasks for spec in task.checks if runs_code(spec)]


def _likely_start(summary: Summary) -> AgentStart:
    """Return the start of an agent that aw-bridge did not start itself, or did not keep a record of."""
    return AgentStart(
        time=datetime.fromtimestamp(int(summary.started), UTC).astimezone(),
        zone=local_zone(),
        seconds=max((summary.finished or time.time()) - summary.started, 0),
        machine={},
        settings={"max_steps": max(defaults.MAX_STEPS, summary.step_count)},
    )


def _task_from(utterances: Sequence[Utterance]) -> list[Task]:
    """Return a task that repeats the user's turns, for an episode that had none, such as an imported one."""
    if not (turns := [said.text for said in utterances if said.role == "user" and said.text]):
        return []
    return [Task(id=_CONVERSATION, prompt=turns[0], user=User(turns=turns[1:]) if turns[1:] else None)]


def runs_code(check: Kinded) -> bool:
    """Whether this kind of check runs the user's own code."""
    kind = installed_plugins().checks.get(check.kind)
    return kind is not None and kind.runs_code


def without_code(task: Task) -> Task:
    """Return a task with only the kind of each check that runs code, since the rest names a path of this machine."""
    checks = [Kinded(kind=check.kind) if runs_code(check) else check for check in task.checks]
    return task.model_copy(update={"checks": checks})

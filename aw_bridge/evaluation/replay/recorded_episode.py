"""What a replay file holds: one episode, and everything that is needed to run and score it again."""

import math
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import AwareDatetime, Field, model_validator

from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.log.model_calls import ModelCall
from aw_bridge.engine.log.steps import Finding, Status, Step, Summary
from aw_bridge.engine.log.utterances import Utterance
from aw_bridge.engine.store.store import MAX_SEED, Entry, Store
from aw_bridge.engine.world.task import Kinded
from aw_bridge.engine.world.world import World
from aw_bridge.runner import defaults
from aw_bridge.runner.config import AnswerSource, RunConfig
from aw_bridge.util.section import Section
from aw_bridge.util.values import JSON
from aw_bridge_servers.gateway.routes import NOWHERE, Routes

FORMAT = "aw-bridge replay"
VERSION = 3
"""Version 2 added programs, SQL and changes to records, and version 3 conversations. Older files are still valid."""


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


class RecordedEpisode(Section):
    """The contents of a replay file."""

    format: Literal["aw-bridge replay"]
    version: Literal[1, 2, 3]
    task: str | None = None
    faults: list[Kinded] = []
    outcome: RecordedOutcome
    seed: int = Field(ge=0, le=MAX_SEED)
    recorded: AwareDatetime
    seconds: int = Field(default=0, ge=0, le=10**9)
    settings: Settings = Settings()
    utterances: list[Utterance] = []
    steps: list[Step] = []
    model_calls: list[RecordedModelCall] = []
    findings: list[Finding] = []
    world: World
    """The world, with only the episode's task, and without faults or models."""

    @classmethod
    def of(cls, store: Store, entry: Entry, config: RunConfig) -> Self:
        """Build the recording of an episode in the store."""
        summary, world = entry.summary, store.world(entry.world_hash)
        tasks = [world.task(summary.task)] if summary.task else []
        world_faults = [spec.model_dump() for spec in world.for_task(summary.task).faults]
        tasks = [task.model_copy(update={"faults": [], "checks": list(map(_no_code, task.checks))}) for task in tasks]
        calls = sorted(store.agents.calls(entry.key), key=lambda call: call.started)
        return cls.model_validate(
            {
                "format": FORMAT,
                "version": VERSION,
                "task": summary.task,
                "faults": world_faults if summary.faults is None else summary.faults,
                "outcome": RecordedOutcome.of(summary),
                "seed": summary.seed,
                "recorded": datetime.fromtimestamp(int(summary.started), UTC).astimezone(),
                "seconds": math.ceil((summary.finished or summary.started) - summary.started),
                "settings": {name: getattr(config, name) for name in Settings.model_fields},
                "utterances": [said.model_dump(exclude={"started"}) for said in store.dialogue.utterances(entry.key)],
                "steps": [step.without_costs() for step in store.steps(entry.key)],
                "model_calls": [call.model_dump(include=set(RecordedModelCall.model_fields)) for call in calls],
                "findings": [finding for verdict in summary.checks for finding in verdict.findings],
                "world": world.with_keys({"faults": [], "tasks": tasks}),
            }
        )

    def routes(self, config: RunConfig, *, live: bool) -> Routes:
        """Return where the agent's model calls go in a replay. Unless it is live, they reach no provider."""
        apis = frozenset(call.api for call in self.model_calls)
        routes = replace(config.routes(), is_offline=not live, recorded_apis=apis)
        return replace(routes, needs_no_key=True, url=routes.url if live else NOWHERE) if self.model_calls else routes

    @property
    def code_checks(self) -> list[str]:
        """The kinds of the checks that have to come from a world that the user names."""
        return [spec.kind for task in self.world.tasks for spec in task.checks if runs_code(spec)]


def runs_code(check: Kinded) -> bool:
    """Whether this kind of check runs the user's own code."""
    kind = installed_plugins().checks.get(check.kind)
    return kind is not None and kind.runs_code


def _no_code(check: Kinded) -> Kinded:
    return Kinded(kind=check.kind) if runs_code(check) else check

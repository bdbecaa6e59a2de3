"""What a comparison needs to know of a run. A baseline file holds the same."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, StrictBool

from aw_bridge.engine.log.steps import Summary
from aw_bridge.engine.store.catalogue import RunRow
from aw_bridge.engine.store.store import Entry, Store
from aw_bridge.engine.world.world import World
from aw_bridge.evaluation.replay.recorded_episode import without_code
from aw_bridge.runner.budget import TokenCounts, token_counts
from aw_bridge.util.errors import InputError
from aw_bridge.util.section import Section
from aw_bridge.util.values import JSON, digest, sorted_json

FORMAT, VERSION = "aw-bridge baseline", 1
NO_TASK = "-"
_DIGEST_CHARS = 12
_UNFINISHED = "It is still going on, or was killed."
_Count = Annotated[NonNegativeInt, Field(le=10**15)]


class EpisodeResult(Section):
    """One scored episode."""

    task: str
    seed: int
    passed: StrictBool
    steps: _Count
    tokens: dict[str, tuple[_Count, _Count, _Count, _Count]] | None = None
    """For each of the agent's own models: input, output, cache reads and cache writes. None if any is unknown."""
    fault: str | None = None
    """The fault that `stress` injected, as `KIND on TOOL`."""
    variant: str | None = None
    """A digest of that fault's settings, such as the call that it strikes."""
    struck: list[str] = []
    """Outside `stress`, the kinds of the world's own faults that struck."""
    id: str
    problems: list[str] = Field(default=[], exclude=True)

    @classmethod
    def of(cls, summary: Summary, **more: object) -> Self:
        fields = {"task": summary.task or NO_TASK, "steps": summary.step_count, "problems": summary.problems}
        return cls.model_validate(summary.model_dump(include={"id", "seed", "passed"}) | fields | more)


class RunResults(Section):
    """The scored episodes of one run."""

    format: Literal["aw-bridge baseline"]
    version: Literal[1]
    run: str
    name: str | None = None
    incomplete: str | None = None
    """Why the run lacks some of its episodes."""
    scored: NonNegativeInt
    """The length of `episodes`, by which a file that has lost lines is known."""
    left_out: NonNegativeInt = 0
    """The number of episodes that had a simulator error."""
    world: str | None = None
    """A digest of the world without its tasks."""
    tasks: dict[str, str | None] = Field(min_length=1)
    """A digest of each task that the run played. A task may have no scored episode."""
    episodes: list[EpisodeResult]


def results_of(store: Store, run: RunRow) -> RunResults:
    """Read a run's results from the store."""
    if not (entries := store.of_run(run.id)):
        raise InputError(f"{run.id} has no episodes to compare.")
    world = store.world(entries[-1].world_hash)
    scored = [entry for entry in entries if entry.summary.status not in ("running", "simulator_error")]
    has_guesses = any(entry.summary.guessed for entry in entries)
    return RunResults.model_validate(
        {
            "format": FORMAT,
            "version": VERSION,
            "run": run.id,
            "name": run.name,
            "incomplete": run.stopped
            or (None if run.has_ended else _UNFINISHED)
            or ("Episodes were left out because the stand-in guessed in them." if has_guesses else None),
            "scored": len(scored),
            "left_out": max(min(run.planned or len(entries), len(entries)) - len(scored), 0),
            "world": digest(world.with_keys({"tasks": []}).stored)[:_DIGEST_CHARS],
            "tasks": {task or NO_TASK: _task_digest(world, task) for task in {e.summary.task for e in entries}},
            "episodes": [_result(store, entry, is_stress=run.command == "stress") for entry in scored],
        }
    )


def _task_digest(world: World, task: str | None) -> str | None:
    return task and digest(without_code(world.task(task)).model_dump_json(exclude_defaults=True))[:_DIGEST_CHARS]


def _result(store: Store, entry: Entry, *, is_stress: bool) -> EpisodeResult:
    faults = injected(entry.summary) if is_stress else {"struck": store.catalogue.struck(entry.key)}
    return EpisodeResult.of(entry.summary, tokens=_tokens(store, entry), **faults)


def injected(summary: Summary) -> JSON:
    """Return the `fault` and the `variant` of an episode of `stress`. A control has neither."""
    if not (faults := summary.faults):
        return {}
    kinds = "+".join(fault["kind"] for fault in faults)
    tools = "+".join(dict.fromkeys(str(fault.get("tool", "*")) for fault in faults))
    return {"fault": f"{kinds} on {tools}", "variant": digest(sorted_json(faults))[:_DIGEST_CHARS]}


def _tokens(store: Store, entry: Entry) -> dict[str, TokenCounts] | None:
    start, totals = store.agents.start(entry.key), dict[str, TokenCounts]()
    for call in store.agents.calls(entry.key):
        if counts := token_counts(call):
            model = str((start and start.settings["policy_model"]) or call.request.get("model"))
            totals[model] = TokenCounts(*map(sum, zip(counts, totals.get(model, (0, 0, 0, 0)), strict=True)))
        elif call.error is None:
            return None
    return totals

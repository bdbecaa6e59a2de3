"""What a stress test found."""

from typing import Self, get_args

from aw_bridge.engine.log.row_changes import Exactness
from aw_bridge.engine.log.steps import Record
from aw_bridge.evaluation.stress.trials import Conclusion, Suspect
from aw_bridge.runner.report import Cost
from aw_bridge.util.values import JSON

_BASES = {
    "exact": "It is exact: the world model had no part in it.",
    "consistent": "No result in it was predicted. It uses rows that the world model invented.",
    "predicted": "It rests on what the world model predicted for a check, which may be untrue.",
}


class Control(Record):
    runs: int
    passed: int
    interval: tuple[float, float] | None
    """Wilson's 95% interval of the pass rate."""
    failures: dict[str, list[str]]
    """What went wrong, by the episode's id."""
    untested: list[str]
    """The tasks that never passed, and so got no faults."""


class FaultReport(Record):
    kind: str
    tool: str
    """For a combination, both are joined with `+`."""
    verdict: Conclusion
    runs: int
    passed: int
    control_passed: int
    """Of the control runs with the same tasks and seeds."""
    drop: float
    interval: tuple[float, float] | None
    p_value: float
    faults: list[JSON]
    """As a world would list them."""
    listed: bool
    """Whether the world lists it."""
    task: str | None
    episode: str | None = None
    """One that the faults broke."""
    problems: list[str] = []
    repro: str | None = None
    replays: bool | None = None
    """Whether the file was seen to fail in the same way."""
    replay_problem: str | None = None
    exactness: Exactness | None = None
    """Of `episode`, which is the most exact of those that broke."""
    predicted_steps: list[int] = []
    """The steps of that episode whose results the world model wrote."""

    @classmethod
    def of(cls, suspect: Suspect, **more: object) -> Self:
        table = suspect.table
        task, faults = suspect.broken[0].trial.variant if suspect.broken else suspect.candidate.variants[0]
        return cls.model_validate(
            {
                "kind": "+".join(fault["kind"] for fault in faults),
                "tool": "+".join(dict.fromkeys(fault.get("tool", "*") for fault in faults)),
                "verdict": suspect.conclusion,
                **table._asdict(),
                "drop": table.drop,
                "interval": table.interval if table.runs else None,
                "p_value": table.p_value,
                "faults": faults,
                "listed": suspect.candidate.is_listed,
                "task": task,
                **more,
            }
        )

    @property
    def where(self) -> str:
        return self.tool + " (as listed)" * self.listed

    @property
    def basis(self) -> str | None:
        """What the failure rests on, in a sentence."""
        if self.predicted_steps:
            steps = f"step{'s' if len(self.predicted_steps) > 1 else ''} {', '.join(map(str, self.predicted_steps))}"
            return f"It rests on predicted results ({steps}), which may be untrue."
        return self.exactness and _BASES[self.exactness]

    @property
    def rank(self) -> tuple[object, ...]:
        return get_args(Conclusion).index(self.verdict), -round(self.drop, 6), len(self.faults), self.p_value


class StressReport(Record):
    passed: bool
    """Whether every control run passed, every fault could be scored, and none was blamed."""
    run: str
    seed: int
    control: Control
    faults: list[FaultReport]
    """The worst first."""
    repros: list[str]
    combinations: int
    """The runs with several faults that were made in search of a failure."""
    episodes: int
    left_out: int
    """For simulator errors."""
    exact: int | None = None
    """The scored episodes in which the world model had no part. None if that was not counted."""
    guessed: list[str] = []
    """The tools whose results the stand-in guessed, in episodes that were left out for that."""
    real: bool = False
    """Whether real servers answered all calls."""
    budget_left: int
    world_model: Cost
    policy: Cost
    kept: list[str]
    stopped: str | None
    has_checks: bool
    """Without any, only a crash or a limit fails an episode."""

    @property
    def scored(self) -> int:
        return self.episodes - self.left_out

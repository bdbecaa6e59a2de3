"""What a stress test found."""

from typing import Self, get_args

from aw_bridge.engine.log.row_changes import Exactness
from aw_bridge.engine.log.steps import Record
from aw_bridge.evaluation.stress.trials import Conclusion, Suspect
from aw_bridge.runner.report import NO_COST, Cost
from aw_bridge.util.values import JSON

_BASIS_TEXTS = {
    "exact": "It is exact: the world model had no part in it.",
    "consistent": "No result in it was predicted. It uses rows that the world model invented.",
    "predicted": "It rests on what the world model predicted for a check, which may be untrue.",
}


class Control(Record):
    """The results of the control episodes, which have no faults."""

    runs: int
    passed: int
    interval: tuple[float, float] | None
    """Wilson's 95% interval of the pass rate."""
    failures: dict[str, list[str]]
    """What went wrong, by the episode's id."""
    repros: dict[str, str] = {}
    """The path of a replay file, by the episode's id. One failure of each task gets one."""
    replay_problems: dict[str, str] = {}
    """Why such a file did not replay, by the episode's id."""
    untested: list[str]
    """The tasks that never passed, and so got no faults."""


class FaultReport(Record):
    """How the agent did under one fault, or one combination of faults."""

    kind: str
    tool: str
    """The fault's tool. In a combination, the tools are joined with `+`, and so are the kinds."""
    verdict: Conclusion
    runs: int
    passed: int
    control_passed: int
    """How many of the control episodes with the same tasks and seeds passed."""
    drop: float
    """The control episodes' pass rate minus the pass rate with the fault."""
    interval: tuple[float, float] | None
    """Newcombe's 95% interval of `drop`."""
    p_value: float
    faults: list[JSON]
    """The faults, as a world file would list them."""
    listed: bool
    """Whether the world file lists the fault."""
    task: str | None
    episode: str | None = None
    """The id of an episode that the faults broke."""
    problems: list[str] = []
    repro: str | None = None
    """The path of that episode's replay file."""
    replays: bool | None = None
    """Whether the replay file was seen to fail in the same way."""
    replay_problem: str | None = None
    exactness: Exactness | None = None
    """The exactness of `episode`, which is the most exact of those that broke."""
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
        """The tool, with a note if the world file lists the fault."""
        return f"{self.tool} (as listed)" if self.listed else self.tool

    @property
    def basis(self) -> str | None:
        """A sentence that says how far the failure depends on the world model."""
        if self.predicted_steps:
            steps = f"step{'s' if len(self.predicted_steps) > 1 else ''} {', '.join(map(str, self.predicted_steps))}"
            return f"It rests on predicted results ({steps}), which may be untrue."
        return self.exactness and _BASIS_TEXTS[self.exactness]

    @property
    def rank(self) -> tuple[object, ...]:
        """A sort key that puts the worst fault first."""
        return get_args(Conclusion).index(self.verdict), -round(self.drop, 6), len(self.faults), self.p_value


class StressReport(Record):
    """The result of `stress`: how the agent did with no faults and under each one, and the replay files."""

    passed: bool
    """Whether every control episode passed, every fault could be scored, and none was blamed."""
    run: str
    """The run's id in the store."""
    seed: int
    """The run's seed, from which each episode's seed derives."""
    control: Control
    """The results of the runs with no faults."""
    faults: list[FaultReport]
    """The report on each fault that was tried, the worst first."""
    repros: list[str]
    """The paths of the replay files, one for each fault that was blamed. `control` and `faults` name the others."""
    combinations: int
    """The number of runs with several faults that were made in search of a failure."""
    episodes: int
    """The number of episodes that were run."""
    left_out: int
    """The number of episodes that had a simulator error, and so no score."""
    exact: int | None = None
    """The number of scored episodes in which the world model had no part. It is None if that was not counted."""
    guessed: list[str] = []
    """The tools whose results the stand-in guessed, in episodes that were left out for that."""
    real: bool = False
    """Whether real servers answered all calls."""
    budget_left: int
    """How many of the further episodes that `budget` allows were not used."""
    world_model: Cost
    """The cost of the world model, including probes and the judge."""
    policy: Cost
    """The cost of the agent's own model."""
    user_model: Cost = NO_COST
    """The cost of the model that played the user."""
    kept: list[str]
    """The servers that were left real."""
    stopped: str | None
    """Why the test ended early, or None if it didn't."""
    has_checks: bool
    """Whether any task has checks. Without them, only a crash or a limit fails an episode."""

    @property
    def scored(self) -> int:
        """The number of episodes that had no simulator error."""
        return self.episodes - self.left_out

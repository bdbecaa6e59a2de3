"""What a check plugin provides, and how checks become a reward."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import Field

from aw_bridge.engine.steps import Status, Step, Verdict
from aw_bridge.engine.world import Section, World


@dataclass(frozen=True)
class Evidence:
    """What a check may look at."""

    steps: Sequence[Step]
    answer: str | None


class Check(Section, ABC):
    """A kind of condition on a finished episode. A subclass gives `kind` a default."""

    kind: str
    weight: float = Field(default=1, gt=0)

    @abstractmethod
    async def failure(self, evidence: Evidence) -> str | None:
        """Why the check does not hold, or None if it does."""

    def problem_in(self, world: World) -> str | None:
        """Why this can't apply to `world`, or None."""
        return None


async def score(checks: Sequence[Check], evidence: Evidence, status: Status) -> tuple[float | None, list[Verdict]]:
    if status != "completed":
        return (None if status == "simulator_error" else 0.0), []
    verdicts = []
    for check in checks:
        failure = await check.failure(evidence)
        verdicts.append(Verdict(kind=check.kind, passed=failure is None, detail=failure or ""))
    earned = sum(check.weight for check, verdict in zip(checks, verdicts, strict=True) if verdict.passed)
    return (earned / sum(check.weight for check in checks) if checks else None), verdicts

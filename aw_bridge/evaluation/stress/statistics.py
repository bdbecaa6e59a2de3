"""Whether a fault's runs did worse than their control episodes, and by how much."""

import math
from typing import NamedTuple

from aw_bridge.runner.report import newcombe


class ContingencyTable(NamedTuple):
    """The pass counts of some runs with a fault, and of the control episode that each of them has."""

    runs: int
    passed: int
    control_passed: int

    @property
    def drop(self) -> float:
        """The control episodes' pass rate minus the pass rate with the fault."""
        return (self.control_passed - self.passed) / self.runs if self.runs else 0

    @property
    def interval(self) -> tuple[float, float]:
        """Newcombe's 95% interval of the drop, which is built from the two rates' Wilson intervals."""
        return newcombe((self.control_passed, self.runs), (self.passed, self.runs))

    @property
    def p_value(self) -> float:
        """Fisher's exact test, one-sided: the chance of so few passes if the fault did nothing."""
        passes = self.passed + self.control_passed
        ways = sum(math.comb(self.runs, k) * math.comb(self.runs, passes - k) for k in range(self.passed + 1))
        return ways / math.comb(2 * self.runs, passes)

    def pairs_needed(self, level: float, most: int) -> int | None:
        """Return the fewest further pairs that could bring the p-value below `level`, or None if `most` are too few."""
        at_best = (
            ContingencyTable(self.runs + more, self.passed, self.control_passed + more) for more in range(most + 1)
        )
        return next((more for more, table in enumerate(at_best) if table.p_value < level), None)

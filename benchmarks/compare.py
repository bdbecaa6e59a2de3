"""How often `compare` reports a regression that is not there, and one that is: python -m benchmarks.compare

The tests are the real ones. The agent is only a chance of passing each of 50 tasks, so that the truth is known.
"""

from collections.abc import Callable
from itertools import product

from tests.support.comparing import RATES, compared, is_worse

COMPARISONS = 2000
EPISODES = (1, 3, 5, 8, 20)
SEED_SHARES = (None, 0, 0.8)


def row(title: str, worst: Callable[[list[int]], int], is_counted: Callable[..., bool], **truth: object) -> None:
    """Print the worst share over all kinds of rates and of pairing, for each number of episodes."""
    cells = []
    for episodes in EPISODES:
        shares = [
            sum(is_counted(*compared(rates, episodes, share, seed, **truth)) for seed in range(COMPARISONS))
            for rates, share in product(RATES, SEED_SHARES)
        ]
        cells.append(f"{worst(shares) / COMPARISONS:>7.1%}")
    print(f"{title:<42}{''.join(cells)}", flush=True)


if __name__ == "__main__":
    print(f"{'episodes of each task':<42}{''.join(f'{count:>7}' for count in EPISODES)}")
    row("no change: a regression is reported", max, is_worse)
    row("one task from 100% to 0: it is named", min, lambda changes, _: changes[0] == "worse", first=(1, 0))
    row("one task from 100% to 50%: it is named", min, lambda changes, _: changes[0] == "worse", first=(1, 0.5))
    row("all lose a fifth: a regression is reported", min, is_worse, fall=0.2)

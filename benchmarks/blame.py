"""How often `stress` blames the right fault, and a wrong one: python -m benchmarks.blame

The search is the real one, at its defaults. The agent is only a chance of passing, so that the truth is known.
"""

import anyio

from tests.support.searching import searched, with_verdict

TESTS = 500
FLAW = (4, 0)


async def main() -> None:
    print("passes  with the flaw  calls  flaw blamed  another blamed")
    for usual, flawed, calls in [
        (0.9, None, 1),
        (0.7, None, 1),
        (0.5, None, 1),
        (0.7, None, 3),
        (1, 0.5, 1),
        (0.9, 0, 1),
        (0.7, 0, 1),
        (0.9, 0, 3),
    ]:

        def chance(faults: set[tuple[int, int]], usual: float = usual, flawed: float | None = flawed) -> float:
            return flawed if flawed is not None and FLAW in faults else usual

        found = [with_verdict(await searched(chance, calls=calls, seed=seed)) for seed in range(TESTS)]
        flaws = [] if flawed is None else [[FLAW[0]]]
        right = f"{sum(flaws[0] in blamed for blamed in found) / TESTS:.1%}" if flaws else "-"
        wrong = sum(any(each not in flaws for each in blamed) for blamed in found) / TESTS
        print(
            f"{usual:<6.0%}  {'-' if flawed is None else f'{flawed:.0%}':<13}  {calls:<5}  {right:<11}  {wrong:.1%}",
            flush=True,
        )


if __name__ == "__main__":
    anyio.run(main)

"""Fidelity on the corpus's fixed held-out sample, beside two baselines.

    python benchmarks/fidelity/measure.py FOLDER --model NAME --base-url URL [--steps 150]

FOLDER is what corpus.py made. The world is learnt from the training split. For tuning, `--split train` scores the
training episodes that the world did not learn from.
"""

import argparse
import os
from pathlib import Path

import anyio
from baselines import emulated
from sample import SIZE, Results, Sample, learnt_world, results_of

from aw_bridge.engine.results.comparing import compare
from aw_bridge.evaluation.fidelity.report import Scored
from aw_bridge.wiring.concurrency import each
from aw_bridge.wiring.options import checked_url


async def measure(given: argparse.Namespace) -> None:
    sample = Sample(given.folder, await learnt_world(given.folder, given.world), given.split, given.steps)
    every = [(episode.summary.id, number) for episode in sample.episodes for number in episode.numbers]
    exact = await sample.scored(given.model, given.base_url, given.jobs, list(set(every) - set(sample.asked)))
    print(f"Exact state answers {len(exact)} of {len(every)} steps = {len(exact) / len(every):.0%}:", end=" ")
    print(", ".join(f"{key} {sum(getattr(s.comparison, key) for s in exact)}" for key in ("exact", "masked")))

    scored = await sample.scored(given.model, given.base_url, given.jobs)
    sample.say("aw-bridge", ours := results_of(scored))
    sample.say("nearest reply", sample.nearest(scored), ours)
    if given.free:
        misses, total = await sample.first_misses(given.model, given.base_url, given.jobs), len(sample.episodes)
        print(f"Running free, {total - len(misses)} of {total} episodes stay true. The first misses: {misses}")
    if given.emulator:
        theirs: Results = {}

        async def emulate(step: Scored) -> None:
            episode, number, call, _, known, _ = step.pair
            tool = sample.world.servers[call.server].tools_by_name[call.tool]
            result = await emulated(call, tool, given.model, checked_url(given.base_url, add_version=True), 0.3)
            theirs[episode, number] = compare(call.result, result, call.arguments, known)

        await each(scored, emulate, given.jobs)
        sample.say("LLMToolEmulator", theirs, ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--base-url", required=True, help="An OpenAI-compatible server, which the emulator uses too.")
    parser.add_argument("--steps", type=int, default=SIZE, help="The first so many of the sample.")
    parser.add_argument("--split", choices=["test", "train"], default="test")
    parser.add_argument("--world", default="world.yaml", help="In FOLDER. It is learnt if it is missing.")
    parser.add_argument("--jobs", type=int, default=32)
    parser.add_argument("--free", action="store_true", help="Also count the episodes that stay true, running free.")
    parser.add_argument("--no-emulator", dest="emulator", action="store_false")
    os.environ["LANGSMITH_TRACING"] = "false"
    anyio.run(measure, parser.parse_args())


if __name__ == "__main__":
    main()
